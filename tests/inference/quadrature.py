"""Posteriors on a grid, from likelihoods that are written out."""

import math

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import pgmdep as pg
from tests.data import network


class Grid:
    """The log of prior times likelihood, with each parameter's evenly spaced values in the same shape."""

    def __init__(self, values, log_density):
        weights = special.softmax(log_density)
        self.means = {name: (weights * grid).sum() for name, grid in values.items()}
        self.sds = {
            name: (weights * (grid - self.means[name]) ** 2).sum() ** 0.5 for name, grid in values.items()
        }
        cell = math.prod(np.diff(np.unique(grid))[0] for grid in values.values())
        self.evidence = special.logsumexp(log_density) + np.log(cell)

    def check(self, posterior):
        """Within 0.1 sd and 10%, or what so few draws can show."""
        table = posterior.summary()
        for name, sd in self.sds.items():
            tolerance = max(0.1, 3 / np.sqrt(posterior.diagnostics.ess[name]))
            assert tolerance < 0.25
            assert table.estimate[name] == pytest.approx(self.means[name], abs=tolerance * sd)
            assert table.se[name] == pytest.approx(sd, rel=tolerance)

    def check_evidence(self, posterior):
        value, error, _ = posterior.log_evidence
        assert value == pytest.approx(self.evidence, abs=min(0.2, 4 * error))


def lattice_of(side):
    return nx.convert_node_labels_to_integers(nx.grid_2d_graph(side, side))


def pooled_sites(side, count, seed=0):
    """Separate square sites with beta 0.15, and effects of sd 0.3."""
    net = network(nx.disjoint_union_all([lattice_of(side)] * count), site=np.repeat(range(count), side**2))
    params = {"field": np.random.default_rng(seed).normal(0, 0.3, count), "beta": 0.15}
    return net.with_columns(y=pg.simulate(pg.Ising("y ~ 0 + C(site)"), net, params, seed=seed))


def site_grid(net, side, sd_prior):
    """For beta, under its default prior, and `site_sd`. Each site's effect is integrated out."""
    size = side**2
    states = 2 * (np.arange(2**size)[:, None] >> np.arange(size) & 1) - 1
    labels = net.nodes.y.to_numpy().reshape(-1, size)
    bonds, observed = (sum(y[:, a] * y[:, b] for a, b in lattice_of(side).edges) for y in (states, labels))
    (totals, pairs), counts = np.unique([states.sum(axis=1), bonds], axis=1, return_counts=True)
    betas, sds = np.linspace(-0.2, 0.5, 71), np.linspace(0.005, 1.195, 120)
    effects = np.linspace(-6, 6, 2401)[:, None]
    weights = special.softmax(-((effects.T / sds[:, None]) ** 2) / 2, axis=1)
    logs = []
    for beta in betas:
        log_z = special.logsumexp(effects * totals + beta * pairs, b=counts, axis=1, keepdims=True)
        by_site = weights @ np.exp(effects * labels.sum(axis=1) + beta * observed - log_z)
        logs.append(np.log(by_site).sum(axis=1) + sd_prior.logpdf(sds) + stats.t.logpdf(beta, 4, 0, 5 / 4))
    return Grid(dict(zip(("beta", "site_sd"), np.meshgrid(betas, sds, indexing="ij"))), np.array(logs))


def curie_weiss(size, high):
    """A complete graph with so many high spins, under a Normal(0, 1) field and a Normal(0, 0.03) coupling."""
    fields, betas = np.meshgrid(np.linspace(-1, 5, 1201), np.linspace(-0.1, 0.16, 131), indexing="ij")
    counts = np.arange(size + 1)
    totals = 2 * counts - size
    energies = fields[..., None] * totals + betas[..., None] * (totals**2 - size) / 2
    likelihood = energies[..., high] - special.logsumexp(energies, b=special.comb(size, counts), axis=-1)
    density = likelihood + stats.norm.logpdf(fields) + stats.norm.logpdf(betas, 0, 0.03)
    net = network(nx.complete_graph(size), y=np.where(np.arange(size) < high, 1, -1))
    return net, Grid({"field[Intercept]": fields, "beta": betas}, density)

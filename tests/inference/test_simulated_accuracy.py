"""The simulated posterior and its evidence, with no elimination, against exact ones. `-s` prints the figures."""

import networkx as nx
import numpy as np
import pytest
from scipy import special, stats

import pgmdep as pg
from pgmdep.inference import budgets
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.preamble import verb
from tests.data import network, reference
from tests.inference.quadrature import pooled_sites, site_grid
from tests.verbs.test_reference_values import Smoking

pytestmark = pytest.mark.study


class Sites(pg.Ising):
    label = "y"
    site = pg.Random("site")
    beta = pg.Coupling()


def tree():
    rng = np.random.default_rng(0)
    columns = {f"x{number}": rng.normal(size=400) for number in range(28)}
    net = network(nx.random_labeled_tree(400, seed=0), **columns)
    model = pg.Ising("y ~ " + " + ".join(columns))
    labels = pg.simulate(model, net, {"field": rng.normal(0, 0.15, 29), "beta": 0.3}, seed=0)
    return model, net.with_columns(y=labels)


CASES = {
    "karate": lambda: (pg.Ising("faction ~ degree()", coding="binary"), reference("karate")),
    "s50": lambda: (Smoking(), reference("glasgow_s50", "arcs.csv", directed=True)),
    "endive": lambda: (pg.Ising("disease ~ 1"), reference("endive")),
    "tree": tree,
}


@verb()
def importance_evidence(exact, count):
    """Under the default priors, by plain importance sampling."""
    problem = exact.solved.problem
    thetas = exact.solved.thetas(10**6)
    proposal = stats.multivariate_t(thetas.mean(axis=0), np.cov(thetas.T), df=30, seed=0)
    points = proposal.rvs(count)
    likelihood = ExactLikelihood(Likelihood(problem.ground, problem.labels))
    log_prior = stats.t.logpdf(points, 4, 0, 5 / problem.ground.layout.effects).sum(axis=1)
    log_weights = [likelihood.value(point) for point in points] + log_prior - proposal.logpdf(points)
    return special.logsumexp(log_weights) - np.log(count)


def compare(name, model, net, means, sds, evidence, monkeypatch):
    monkeypatch.setattr(budgets, "EXACT_EVIDENCE_COST", 0)
    monkeypatch.setattr("pgmdep.support.limits.ELIMINATION_BYTES", 0)
    posterior = pg.nuts(model, net, likelihood="simulated", seed=0)
    table = posterior.summary().loc[list(means.keys())]
    mean_error = np.abs((table.estimate - list(means.values())) / list(sds.values())).max()
    sd_error = np.abs(table.se / list(sds.values()) - 1).max()
    value, error, _ = posterior.log_evidence
    print(f"\n{name}: {mean_error:.3f} sd, {sd_error:.1%}, evidence {value - evidence:+.3f} +- {error:.3f}")
    assert mean_error < 0.1
    assert sd_error < 0.1
    assert abs(value - evidence) < min(0.2, 4 * error)


@pytest.mark.parametrize("name", CASES)
def test_against_elimination(name, monkeypatch):
    model, net = CASES[name]()
    exact = pg.nuts(model, net, likelihood="exact", draws=5000, seed=1)
    table = exact.summary()
    evidence = importance_evidence(exact, 100 if name == "endive" else 20_000)
    compare(name, model, net, dict(table.estimate), dict(table.se), evidence, monkeypatch)


def test_sites_against_quadrature(monkeypatch):
    net = pooled_sites(4, 100)
    grid = site_grid(net, 4, stats.halfnorm(0, 0.75))
    compare("100 sites", Sites(), net, grid.means, grid.sds, grid.evidence, monkeypatch)

"""Predictive labels follow the law of their own draw of the parameters."""

import networkx as nx
import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import stats

import pgmdep as pg
from pgmdep.inference import budgets
from tests.data import network


def ising(**terms):
    return type("Model", (pg.Ising,), {"label": "y"} | terms)()


def check_path(labels, betas):
    """On a path without a field, neighbours agree independently, with the chance (1 + tanh beta) / 2."""
    agreements = (labels[:, 1:] == labels[:, :-1]).sum(axis=1)
    chances = (1 + np.tanh(betas)) / 2
    edges = labels.shape[1] - 1
    scores = (agreements - edges * chances) / np.sqrt(edges * chances * (1 - chances))
    assert abs(scores.mean()) < 4 / np.sqrt(len(scores))
    assert scores.std() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("by_chains", [False, True])
def test_each_labelling_is_from_its_own_draw(by_chains, monkeypatch):
    if by_chains:
        monkeypatch.setattr(budgets, "QUICK_PRIOR_COST", 0)
        monkeypatch.setattr(budgets, "SLOW_PRIOR_COST", 0)
    model = ising(beta=pg.Coupling(prior=dist.Normal(0, 0.4), bounds=(-0.2, 1)))
    drawn = pg.prior_predictive(model, nx.path_graph(200), seed=0)
    betas = drawn.prior["beta"].to_numpy()[0]
    assert stats.kstest(betas, stats.truncnorm(-0.5, 2.5, 0, 0.4).cdf).pvalue > 0.01
    assert drawn.sample_stats_prior["mixed"].all()
    check_path(drawn.prior_predictive["y"].to_numpy()[0], betas)


@pytest.mark.filterwarnings("ignore:The chains have not converged")
def test_posterior_predictive_labels_are_too():
    net = network(nx.path_graph(200), y=np.arange(200) // 4 % 2)
    posterior = pg.nuts(pg.Ising("y ~ 0"), net, draws=100, predictive=True, seed=0).idata
    labels = posterior.posterior_predictive["y"].to_numpy().reshape(400, -1)
    check_path(labels, posterior.posterior["beta"].to_numpy().ravel())


def test_hyperparameters_are_drawn_and_shown():
    net = network(nx.path_graph(200), site=np.arange(200) // 5)
    prior = pg.prior_predictive(ising(site=pg.Random("site")), net, seed=0).prior
    assert set(prior.data_vars) == {"site", "site_sd"}
    assert stats.kstest((prior["site"] / prior["site_sd"]).to_numpy().ravel(), "norm").pvalue > 0.01


def test_labellings_that_did_not_mix_are_marked():
    """Strong fields of both signs pin the domains of a strong coupling."""
    net = pg.Network.from_lattice({"x": np.random.default_rng(0).normal(size=(30, 30))})
    model = ising(field=pg.Linear("0 + x", fixed=2.0), beta=pg.Coupling(prior=dist.Uniform(0, 3)))
    with pytest.warns(pg.ResultWarning, match="of 32 draws from the prior"):
        drawn = pg.prior_predictive(model, net, draws=32, seed=0)
    mixed = drawn.sample_stats_prior["mixed"]
    assert mixed.where(drawn.prior["beta"] < 0.5).min() == 1
    assert mixed.where(drawn.prior["beta"] > 2).max() == 0


def test_an_improper_prior_is_refused():
    flat = dist.ImproperUniform(dist.constraints.real, (), ())
    with pytest.raises(pg.ModelError, match="improper"):
        pg.prior_predictive(ising(beta=pg.Coupling(prior=flat)), nx.path_graph(5))


def test_no_labelling_is_left_in_a_mode_that_the_field_rules_out():
    model = ising(field=pg.Linear("1", fixed=0.1), beta=pg.Coupling(prior=dist.Normal(1, 0.01)))
    drawn = pg.prior_predictive(model, nx.random_regular_graph(10, 200, seed=0), draws=64, seed=0)
    assert drawn.prior_predictive["y"].mean("node").min() > 0.9


def test_the_default_prior_is_drawn_within_narrow_bounds():
    drawn = pg.prior_predictive(ising(beta=pg.Coupling(bounds=(0, 0.001))), nx.path_graph(200), seed=0)
    assert stats.kstest(drawn.prior["beta"].to_numpy()[0], stats.uniform(0, 0.001).cdf).pvalue > 0.01

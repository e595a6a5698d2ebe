import numpy as np
import numpyro.distributions as dist
import pytest
from scipy import special, stats

import pgmdep as pg
from pgmdep.reports.importance import leave_one_out
from tests.data import lattice


def ising(prior_sd):
    class Model(pg.Ising):
        label = "y"
        field = pg.Linear("0 + x", prior=dist.Normal(0, prior_sd))
        beta = pg.Coupling(prior=dist.Normal(0, 0.5))

    return Model()


def exact_loo(net, prior_sd):
    """-2 times the sum of the left-out log-probabilities under the pseudo-posterior, by quadrature."""
    spins = net.to_grid("y")
    padded = np.pad(spins, 1)
    neighbors = padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]
    slope, beta = np.meshgrid(np.linspace(-6, 6, 201) * prior_sd, np.linspace(-3, 3, 201))
    fields = np.outer(slope, net.to_grid("x")) + np.outer(beta, neighbors)
    log_chances = special.log_expit(2 * spins.ravel() * fields)
    log_prior = stats.norm.logpdf(slope, 0, prior_sd) + stats.norm.logpdf(beta, 0, 0.5)
    log_posterior = log_prior.ravel() + log_chances.sum(axis=1)
    without_each = special.logsumexp(log_posterior[:, None] - log_chances, axis=0)
    return -2 * (special.logsumexp(log_posterior) - without_each).sum()


def test_loo_is_exact_leave_one_out_on_a_small_lattice():
    net = lattice(5)
    posterior = pg.nuts(ising(1), net, likelihood="pseudo", draws=1000, chains=4, seed=0)
    table = pg.rank({"model": posterior})
    assert table["loo"]["model"] == pytest.approx(exact_loo(net, 1), abs=0.2)
    assert table["parameters"]["model"] > 1


def test_a_response_that_decides_a_coefficient_gives_a_warning():
    net = lattice(5)
    lone = net.with_columns(x=np.where(net.ids == 12, 1.0, 0.0))
    posterior = pg.nuts(ising(20), lone, likelihood="pseudo", draws=1000, chains=4, seed=0)
    with pytest.warns(pg.ResultWarning, match=r"'lone'.*Pareto k is above 0.7 at node 12\."):
        pg.rank({"lone": posterior})


def test_only_uneven_weights_are_smoothed_and_little_is_lost():
    spreads = np.geomspace(0.01, 1, 60)
    log_chances = np.random.default_rng(0).normal(-5, spreads, (1000, 60))
    found = leave_one_out(log_chances)
    smoothed = np.isfinite(found.pareto_k)
    assert smoothed[spreads > 0.5].all()
    assert not smoothed[spreads < 0.2].any()
    np.testing.assert_allclose(found.log_chances, -5 - spreads**2 / 2, atol=0.1)


@pytest.mark.parametrize(("draws", "stuck"), [(16, 1), (100, 3), (100, 22)])
def test_a_tail_that_cannot_be_fitted_is_unreliable(draws, stuck):
    log_chances = np.full((draws, 1), -1.0)
    log_chances[:stuck] = -9
    found = leave_one_out(log_chances)
    assert np.isinf(found.pareto_k).all()
    np.testing.assert_allclose(found.log_chances, np.log(stats.hmean(np.exp(log_chances))))


@pytest.mark.parametrize(("verb", "side", "count"), [(pg.mple, 25, 100), (pg.mle, 8, 30)])
@pytest.mark.study
def test_the_error_of_a_difference_is_its_spread_over_networks(verb, side, count):
    net = lattice(side)
    models = {"true": pg.Ising("y ~ x"), "small": pg.Ising("y ~ 1")}
    draws = pg.simulate(models["true"], net, {"field": [0.1, 0.8], "beta": 0.2}, draws=count, seed=0)
    tables = [
        pg.rank({name: verb(model, net.with_columns(y=labels)) for name, model in models.items()})
        for labels in draws
    ]
    deltas, errors = np.array([table.loc["small", ["delta", "delta_se"]] for table in tables]).T
    assert errors.mean() == pytest.approx(deltas.std(), rel=2.5 / np.sqrt(2 * count))
    assert tables[0].delta_se["true"] == 0


def test_the_error_of_a_difference_pairs_responses_by_id():
    net = lattice(20)
    shuffled = pg.Network(net.nodes.sample(frac=1, random_state=0), net.edges)
    best = pg.mple(pg.Ising("y ~ x"), net)
    first, second = (
        pg.rank({"best": best, "other": pg.mple(pg.Ising("y ~ z"), each)}) for each in (net, shuffled)
    )
    np.testing.assert_allclose(first, second, rtol=1e-6)

import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special

import pgmdep as pg
from pgmdep.inference.budgets import Budget
from tests.data import lattice, network
from tests.oracle import cliques

MODEL = pg.Ising("y ~ x")


class Triads(pg.Ising):
    label, coding = "y", "binary"
    field = pg.Linear("1")

    @pg.template(pg.Triangles())
    def closed(self, y, x):
        return y.prod()


GRAPH = nx.Graph(
    [(0, 1), (1, 2), (0, 2), (2, 3), (1, 3), (3, 4), (4, 5), (3, 5), (5, 6), (6, 7), (5, 7), (4, 6)]
)
EIGHT = network(GRAPH, y=[1, 1, 1, np.nan, 0, 0, np.nan, 1])
STATES = np.array(list(itertools.product([0, 1], repeat=8)))
STATISTICS = np.c_[
    STATES.sum(axis=1), sum(STATES[:, list(triangle)].prod(axis=1) for triangle in cliques(GRAPH, 3))
]
COMPLETIONS = (STATES[:, [0, 1, 2, 4, 5, 7]] == [1, 1, 1, 0, 0, 1]).all(axis=1)


def log_likelihood(theta):
    return special.logsumexp(STATISTICS[COMPLETIONS] @ theta, axis=0) - special.logsumexp(
        STATISTICS @ theta, axis=0
    )


def hide(net, share, seed=0):
    return net.with_columns(y=net.nodes.y.mask(np.random.default_rng(seed).random(len(net)) < share))


def test_the_likelihood_sums_over_the_completions():
    best, fit = (
        optimize.minimize(lambda theta: -log_likelihood(theta), [0, 0], tol=1e-10),
        pg.mle(Triads(), EIGHT),
    )
    np.testing.assert_allclose(fit.summary().estimate, best.x, atol=1e-5)
    assert fit.log_likelihood == pytest.approx(-best.fun, abs=1e-10)
    steps = 1e-3 * np.eye(2)
    hessian = [
        [sum(s * t * log_likelihood(best.x + s * a + t * b) for s in (1, -1) for t in (1, -1)) for a in steps]
        for b in steps
    ]
    np.testing.assert_allclose(np.linalg.inv(fit.cov), -np.array(hessian) / 4e-6, rtol=1e-4)
    sampled = pg.mle(Triads(), EIGHT, method="sampled", draws=8000, seed=0).summary()
    assert (np.abs(sampled.estimate - best.x) < 0.1 * fit.summary().se).all()


@pytest.mark.parametrize(("method", "tolerance"), [("auto", 1e-10), ("bp", 2e-3), ("gibbs", 0.03)])
def test_predictions_equal_enumeration(method, tolerance):
    fit = pg.mle(Triads(), EIGHT)
    weights = special.softmax(STATISTICS[COMPLETIONS] @ fit.summary().estimate.to_numpy())
    found = fit.predict(method=method)
    assert list(found.index) == [3, 6]
    np.testing.assert_allclose(found[1], weights @ STATES[COMPLETIONS][:, [3, 6]], atol=tolerance)


def test_fitted_values_sum_over_the_hidden_labels():
    fit = pg.mle(Triads(), EIGHT)
    others = (STATES[:, [0, 1, 2, 4, 7]] == [1, 1, 1, 0, 1]).all(axis=1)
    expected = special.softmax(STATISTICS[others] @ fit.summary().estimate.to_numpy()) @ STATES[others, 5]
    assert fit.fitted().loc[5, 1] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(
    ("verb", "options"),
    [(pg.nuts, {"likelihood": "exact"}), pytest.param(pg.exchange, {"draws": 1500}, marks=pytest.mark.study)],
)
def test_true_posteriors_equal_quadrature(verb, options):
    import numpyro.distributions as dist

    class Informed(Triads):
        field = pg.Linear("1", prior=dist.Normal(0, 1))
        closed = pg.template(pg.Triangles(), prior=dist.Normal(0, 1))(lambda self, y, x: y.prod())

    grid = np.mgrid[-5:5:101j, -5:5:101j].reshape(2, -1)
    weights = special.softmax(log_likelihood(grid) - (grid**2).sum(axis=0) / 2)
    mean = grid @ weights
    table = verb(Informed(), EIGHT, seed=0, **options).summary()
    np.testing.assert_allclose(table.estimate, mean, atol=0.06)
    np.testing.assert_allclose(table.se, np.sqrt(grid**2 @ weights - mean**2), rtol=0.08)


@pytest.mark.parametrize("coding", ["spin", "centered"])
def test_imputation_removes_the_bias_of_ignoring(coding):
    model, truth = pg.Ising("y ~ x", coding=coding), np.array([0.3, 0.5, 0.25 if coding == "spin" else 0.8])
    net = hide(lattice(100, model=model, params={"field": truth[:2], "beta": truth[2]}), 0.3)
    imputed, ignored = (pg.mple(model, net, missing=missing).summary() for missing in ("impute", "ignore"))
    assert (np.abs(imputed.estimate - truth) < 3 * imputed.se).all()
    assert coding == "centered" or (np.abs(ignored.estimate - truth) > 4 * ignored.se).any()


@pytest.mark.study
def test_all_estimators_agree_on_a_strip():
    net = pg.Network.from_lattice({"x": np.random.default_rng(0).normal(size=(200, 4))})
    net = hide(net.with_columns(y=pg.simulate(MODEL, net, {"field": [0.1, 0.5], "beta": 0.25}, seed=0)), 0.3)
    exact, point = pg.mle(MODEL, net).summary(), pg.mple(MODEL, net).summary()
    assert (np.abs(point.estimate - exact.estimate) < 0.5 * exact.se).all()
    assert (point.se / exact.se).between(0.95, 1.25).all()  # the MPLE is the less efficient
    for result, twin in (
        (pg.nuts(MODEL, net, seed=0), point),
        (pg.mle(MODEL, net, method="sampled", seed=0), exact),
    ):
        assert (np.abs(result.summary().estimate - twin.estimate) < 0.2 * twin.se).all()
        np.testing.assert_allclose(result.summary().se, twin.se, rtol=0.1)


def test_ignoring_is_dropping_the_nodes():
    net = hide(lattice(), 0.3)
    expected = pg.mple(MODEL, net.subgraph(net.nodes.y.notna())).summary()
    pd.testing.assert_frame_equal(pg.mple(MODEL, net, missing="ignore").summary(), expected)


def test_separation_is_found_through_imputation():
    net = lattice()
    with pytest.raises(pg.EstimationError, match=r"does not exist.*field\[x\]"):
        pg.mple(MODEL, hide(net.with_columns(y=np.sign(net.nodes.x)), 0.2))


def test_a_bound_that_binds_acts_as_a_fixed_value():
    def fit(**options):
        return pg.mple(
            type(
                "Model",
                (pg.Ising,),
                {"label": "y", "field": pg.Linear("x", **options), "beta": pg.Coupling()},
            ),
            net,
        )

    net = hide(lattice(60), 0.5)
    bounded, fixed = fit(bounds={"x": (None, 0.2)}), fit(fixed={"x": 0.2})
    np.testing.assert_allclose(bounded.summary().estimate, fixed.summary().estimate, atol=0.004)
    assert bounded.params["field"][1] == pytest.approx(0.2, abs=1e-12)
    assert bounded.summary().se.isna().tolist() == [False, True, False]


def test_a_few_missing_labels_change_little():
    net = lattice(40)
    whole, gappy = pg.mple(MODEL, net), pg.mple(MODEL, hide(net, 0.005))
    assert (np.abs(gappy.summary().estimate - whole.summary().estimate) < 0.3 * whole.summary().se).all()
    np.testing.assert_allclose(gappy.summary().se, whole.summary().se, rtol=0.02)
    assert (gappy.fitted() - whole.fitted()).abs().median().max() < 0.005


def test_a_model_with_nothing_free_imputes():
    class Known(pg.Ising):
        label = "y"
        beta = pg.Coupling(fixed=0.5)

    net = network(nx.path_graph(6), y=[1, np.nan, -1, np.nan, -1, np.nan])
    found = pg.mple(Known(), net).predict()[1]
    np.testing.assert_allclose(found[[1, 3, 5]], special.expit([0, -2, -1]), atol=1e-9)


def test_leaving_one_out_counts_the_parameters():
    import arviz as az

    posterior = pg.nuts(MODEL, hide(lattice(20), 0.3), log_likelihood=True, draws=400, chains=2, seed=0)
    found = az.loo(posterior.idata)
    assert 2 < found.p < 6


def test_a_network_too_large_for_many_imputations_gives_the_same_root(monkeypatch):
    net = hide(lattice(60), 0.02)
    expected = pg.mple(MODEL, net).summary()
    monkeypatch.setattr("pgmdep.inference.budgets.IMPUTATIONS", Budget(0, 0, 0))
    np.testing.assert_allclose(pg.mple(MODEL, net).summary(), expected, atol=0.1 * expected.se.min())

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import pgmdep as pg
from tests.data import disjoint_pairs, lattice, network, two_triangles

MODEL, NO_FIELD = pg.Ising("y ~ x"), pg.Ising("y ~ 0")


@pytest.fixture(scope="module")
def net():
    return lattice(20)


def model(**terms):
    return type("Model", (pg.Ising,), {"label": "y", "coding": "spin"} | terms)()


@pytest.mark.parametrize("verb", [pg.mple, pg.mle])
def test_disjoint_pairs(verb):
    row = verb(NO_FIELD, disjoint_pairs()).summary().loc["beta"]
    assert (row.estimate, row.se) == pytest.approx((np.log(4) / 2, np.sqrt(1 / 32)), abs=1e-7)


def test_a_large_fit_equals_statsmodels():
    net = lattice(270)
    grid = np.pad(net.to_grid("y"), 1)
    sums = (grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]).ravel()
    peer = sm.Logit(net.nodes.y == 1, 2 * np.c_[np.ones(len(net)), net.nodes.x, sums]).fit(disp=0, tol=1e-12)
    fit = pg.mple(MODEL, net)
    np.testing.assert_allclose(fit.summary().estimate, peer.params, atol=1e-9)
    np.testing.assert_allclose(fit.naive_cov, peer.cov_params(), rtol=1e-6)
    np.testing.assert_allclose(fit.fitted()[1], peer.predict(), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "net", "names"),
    [
        (NO_FIELD, network(nx.path_graph(6), y=[1, 1, 1, 0, 0, 0]), ["beta"]),
        (pg.Ising("y ~ 1"), two_triangles(), ["beta"]),
        (pg.Ising("y ~ 1"), network(nx.complete_graph(10), y=[1] * 7 + [0] * 3), ["Intercept", "beta"]),
        (pg.Ising("y ~ 1"), network(nx.complete_graph(10), y=[1] * 5 + [0] * 5), ["Intercept", "beta"]),
        (
            pg.Ising("y ~ degree()"),
            network(nx.cycle_graph(9), y=[1, 1, 1, 0, 1, 0, 0, 0, 1]),
            ["Intercept", "degree"],
        ),
        (pg.Ising("y ~ 1"), network(nx.empty_graph(4), y=[1, 0, 1, 0]), ["beta"]),
        (
            model(closed=pg.template(pg.Triangles())(lambda self, y, x: y.prod())),
            network(nx.path_graph(4), y=[1, 0, 1, 0]),
            ["closed"],
        ),
    ],
)
def test_an_estimate_that_does_not_exist_names_its_terms(model, net, names):
    with pytest.raises(pg.EstimationError, match="MPLE does not exist") as error:
        pg.mple(model, net)
    assert all(name in str(error.value) for name in names)


def test_separation_names_only_the_columns_that_cause_it(net):
    noise = np.random.default_rng(1).normal(size=len(net))
    split = net.with_columns(y=np.sign(net.nodes.x - net.nodes.z), w=noise)
    with pytest.raises(pg.EstimationError, match=r"'field\[x\]', 'field\[z\]' can predict") as error:
        pg.mple(pg.Ising("y ~ w + x + z"), split)
    assert "field[w]" not in str(error.value)


def test_one_separated_node_among_many_is_found():
    net = lattice(270)
    with pytest.raises(pg.EstimationError, match=r"field\[rare\]"):
        pg.mple(pg.Ising("y ~ x + rare"), net.with_columns(rare=net.ids == 5))


def test_aliasing_leaves_out_bystanders(net):
    with pytest.raises(pg.EstimationError, match=r"because 'field\[x\]', 'field\[twice\]' are aliased"):
        pg.mple(pg.Ising("y ~ x + z + twice"), net.with_columns(twice=2 * net.nodes.x))


def test_units_change_only_their_own_coefficient(net):
    base = pg.mple(MODEL, net).summary()
    scaled = pg.mple(MODEL, net.with_columns(x=net.nodes.x * 1e6)).summary()
    np.testing.assert_allclose(scaled.mul([1, 1e6, 1], axis=0), base, rtol=1e-7)
    shifted = pg.mple(MODEL, net.with_columns(x=net.nodes.x + 1e9)).summary()
    np.testing.assert_allclose(shifted[1:], base[1:], rtol=1e-5)
    doubled = pg.mple(MODEL, pg.Network(net.nodes, net.edges.assign(weight=2))).summary()
    np.testing.assert_allclose(doubled.mul([1, 1, 2], axis=0), base, rtol=1e-7)


def test_a_fixed_intercept_is_an_offset(net):
    fixed = pg.mple(model(field=pg.Linear("x", fixed={"Intercept": 0.3}), beta=pg.Coupling()), net)
    offset = pg.mple(
        model(field=pg.Linear("0 + x"), known=pg.Offset("o"), beta=pg.Coupling()), net.with_columns(o=0.3)
    )
    pd.testing.assert_frame_equal(fixed.cov, offset.cov)
    assert list(fixed.cov.index) == ["field[x]", "beta"]
    assert fixed.params["field"][0] == 0.3
    assert fixed.summary().se.isna().tolist() == [True, False, False]


def test_a_huge_offset_is_absorbed(net):
    fit = pg.mple(
        model(field=pg.Linear("x"), known=pg.Offset("o"), beta=pg.Coupling()), net.with_columns(o=800.0)
    )
    np.testing.assert_allclose(
        fit.summary().estimate + [800, 0, 0], pg.mple(MODEL, net).summary().estimate, atol=1e-7
    )


def test_an_estimate_at_its_bound_has_no_interval(net):
    bounded = pg.mple(model(field=pg.Linear("x"), beta=pg.Coupling(bounds=(None, 0.05))), net)
    fixed = pg.mple(model(field=pg.Linear("x"), beta=pg.Coupling(fixed=0.05)), net)
    np.testing.assert_allclose(bounded.summary().estimate, fixed.summary().estimate, atol=1e-8)
    assert bounded.summary().loc["beta"].isna().tolist() == [False, True, True, True]


def test_a_bound_stops_separation():
    assert pg.mple(model(beta=pg.Coupling(bounds=(0, 2))), two_triangles()).params["beta"] == 2


def test_log_odds_scale_agrees_between_codings():
    net = pg.Network.from_lattice({"y": lattice(20).to_grid("y")}, periodic=True)
    models = pg.Ising("y ~ 1"), pg.Ising("y ~ 1", coding="binary"), pg.Potts("y ~ 1")
    spin, binary, potts = (pg.mple(model, net).summary(scale="log_odds").loc["beta"] for model in models)
    np.testing.assert_allclose([binary, potts], [spin, spin], rtol=1e-6)
    ones = net.to_grid("y") == 1
    neighbors = sum(np.roll(ones, step, axis).astype(int) for step in (1, -1) for axis in (0, 1))
    peer = sm.Logit(ones.ravel(), sm.add_constant(neighbors.ravel())).fit(disp=0, tol=1e-12)
    assert spin.estimate == pytest.approx(peer.params[1], rel=1e-8)


def test_tiny_graphs_get_finite_errors_from_sweeps():
    graph, fits = nx.karate_club_graph(), []
    nx.set_edge_attributes(graph, 1, "weight")
    model = pg.Ising("y ~ degree()", coding="binary")
    for labels in pg.simulate(model, graph, {"field": [0.535, -0.832], "beta": 1.46}, draws=40, seed=0):
        try:
            fits.append(pg.mple(model, network(graph, y=labels)))
        except pg.Error:  # one class only, or separated
            continue
    assert any("Gibbs sweeps" in repr(fit) for fit in fits)
    assert all((fit.summary().se > 0.05).all() for fit in fits)


@pytest.mark.parametrize("coding", ["spin", "centered"])
@pytest.mark.study
def test_intervals_cover(coding):
    net, model, truth = lattice(25), pg.Ising("y ~ x", coding=coding), {"field": [0.1, 0.5], "beta": -0.3}
    tables = [
        pg.mple(model, net.with_columns(y=y)).summary()
        for y in pg.simulate(model, net, truth, draws=150, seed=0)
    ]
    covered = np.mean([(t.lower < [0.1, 0.5, -0.3]) & (t.upper > [0.1, 0.5, -0.3]) for t in tables], axis=0)
    assert (covered > 0.9).all()
    spread = np.std([table.estimate for table in tables], axis=0, ddof=1)
    np.testing.assert_allclose(np.mean([table.se for table in tables], axis=0), spread, rtol=0.15)

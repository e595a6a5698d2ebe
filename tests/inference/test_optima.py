"""Missing labels in patterns that give the likelihood several optima."""

import itertools
import warnings

import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from scipy import optimize

import pgmdep as pg
from tests.data import network

NO_FIELD = pg.Ising("y ~ 0")
ROW, COLUMN = np.divmod(np.arange(1600), 40)
SURVEYS = {"sub-grid": (ROW % 2 == 0) & (COLUMN % 2 == 0), "checkerboard": (ROW + COLUMN) % 2 == 0}
RIVAL = r"rival at beta = -0\.[34]"


def ising(field, **coupling):
    return type("Model", (pg.Ising,), {"label": "y", "field": field, "beta": pg.Coupling(**coupling)})()


def surveyed(model, net, params, known, seed=0):
    labels = pg.simulate(model, net, params, seed=seed)[0].to_series()
    return net.with_columns(y=labels.where(np.asarray(known)))


def field_survey(name):
    net = pg.Network.from_lattice({"x": np.random.default_rng(0).normal(size=(40, 40))})
    return surveyed(NO_FIELD, net, {"beta": 0.35}, SURVEYS[name])


def assert_near(result, name, truth):
    row = result.summary().loc[name]
    assert abs(row.estimate - truth) < 3 * row.se < abs(truth)


@pytest.mark.parametrize("verb", ["mple", "mle", "nuts"])
@pytest.mark.parametrize("survey", SURVEYS)
def test_a_survey_of_plots_that_never_touch_gives_the_positive_root(survey, verb):
    with pytest.warns(pg.ResultWarning, match=RIVAL):
        result = getattr(pg, verb)(NO_FIELD, field_survey(survey), seed=0)
    assert_near(result, "beta", 0.35)
    assert "rival at beta" in repr(result)


@pytest.mark.parametrize("field", [pg.Linear("x", l2=1e-4), pg.Linear("x", l1="auto"), pg.MLP("x")], ids=repr)
def test_so_it_does_beside_a_flexible_field(field):
    with pytest.warns(pg.ResultWarning, match=RIVAL):
        fit = pg.mple(ising(field), field_survey("checkerboard"))
    assert fit.params["beta"] == pytest.approx(0.35, abs=0.07)


@pytest.mark.parametrize(
    ("verb", "coupling"),
    [
        ("mple", {"bounds": (None, 0)}),
        ("nuts", {"bounds": (None, 0)}),
        ("nuts", {"prior": dist.Normal(-0.4, 0.2)}),
    ],
)
def test_a_bound_or_a_prior_settles_the_sign(verb, coupling):
    result = getattr(pg, verb)(ising(None, **coupling), field_survey("checkerboard"), seed=0)
    assert_near(result, "beta", -0.35)


def test_one_side_of_a_bipartite_graph():
    graph = nx.bipartite.configuration_model([3] * 600, [3] * 600, nx.Graph, seed=0)
    net = surveyed(NO_FIELD, network(graph), {"beta": 0.35}, np.arange(1200) < 600)
    with pytest.warns(pg.ResultWarning, match=RIVAL):
        assert_near(pg.mple(NO_FIELD, net), "beta", 0.35)


@pytest.mark.parametrize(
    ("verb", "options"), [("mple", {}), ("mle", {}), ("mle", {"method": "sampled"}), ("nuts", {})]
)
def test_a_field_tells_a_repelling_coupling_from_its_local_rival(verb, options):
    net = network(nx.path_graph(2000), x=np.random.default_rng(0).normal(size=2000))
    model = pg.Ising("y ~ x")
    net = surveyed(model, net, {"field": [0.8, 0.1], "beta": -0.8}, net.ids % 2 == 0)
    result = getattr(pg, verb)(model, net, seed=0, **options)
    assert_near(result, "beta", -0.8)
    assert "best of several" in repr(result)


def test_every_third_label_of_a_path_has_a_closed_form():
    """Known labels three steps apart have the correlation tanh(beta)^3."""
    net = network(nx.path_graph(2000))
    net = surveyed(NO_FIELD, net, {"beta": 0.8}, net.ids % 3 == 0)
    known = net.nodes.y.dropna().to_numpy()
    expected = np.arctanh(np.cbrt(np.mean(known[1:] * known[:-1])))
    assert pg.mle(NO_FIELD, net).params["beta"] == pytest.approx(expected, abs=1e-6)
    assert pg.mple(NO_FIELD, net).params["beta"] == pytest.approx(expected, abs=0.03)


PATTERNS = {
    "alternate": (nx.cycle_graph(8), [1, 3, 5, 7]),
    "one side": (nx.complete_bipartite_graph(4, 3), [4, 5, 6]),
    "around hubs": (nx.Graph([(0, 1), (0, 2), (0, 3), (4, 2), (4, 3), (4, 5), (6, 5), (6, 1)]), [1, 2, 3, 5]),
    "hubs": (nx.star_graph(5), [0]),
}


def enumerated_likelihood(part, net):
    """Of a network made of copies of `part`, as a function of (intercept, slope, beta)."""
    states = np.array(list(itertools.product((-1, 1), repeat=len(part))))
    bonds = sum(states[:, a] * states[:, b] for a, b in part.edges)
    x, y = (net.nodes[name].to_numpy().reshape(-1, len(part)) for name in "xy")
    fits = (np.isnan(y)[:, None] | (y[:, None] == states)).all(axis=2)

    def value(theta):
        energies = (theta[0] + theta[1] * x) @ states.T + theta[2] * bonds
        weights = np.exp(energies - energies.max(axis=1, keepdims=True))
        chances = (weights * fits).sum(axis=1) / weights.sum(axis=1)
        return np.log(chances + 1e-300).sum()  # a line search may try a wild step

    return value


def patterned(pattern, truth, rng):
    """A network of 150 copies of a pattern, with the best peak of its enumerated likelihood."""
    part, hidden = PATTERNS[pattern]
    part = nx.Graph(nx.to_numpy_array(part, sorted(part)))
    net = network(nx.disjoint_union_all([part] * 150), x=rng.normal(size=150 * len(part)))
    net = surveyed(pg.Ising("y ~ x"), net, truth, ~np.isin(net.ids % len(part), hidden))
    value = enumerated_likelihood(part, net)
    starts = itertools.product((-1.5, 0, 1.5), [0], (-0.7, 0.5))
    return net, min(
        (optimize.minimize(lambda t: -value(t), start) for start in starts), key=lambda peak: peak.fun
    )


@pytest.mark.parametrize(
    ("field", "beta"),
    [
        pytest.param([0.33, 0.32], -0.57, marks=pytest.mark.study),
        ([0.55, 0.3], -0.68),
        pytest.param([0.6, 0.25], -0.7, marks=pytest.mark.study),
    ],
)
def test_hidden_labels_that_reverse_the_field_give_no_false_root(field, beta):
    """The MPLE's equation then slopes the wrong way at the truth, or hardly at all."""
    net, best = patterned("around hubs", {"field": field, "beta": beta}, np.random.default_rng([11, 0]))
    with warnings.catch_warnings(action="ignore", category=pg.ResultWarning):
        try:
            table = pg.mple(pg.Ising("y ~ x"), net).summary()
        except pg.EstimationError:
            table = pg.mle(pg.Ising("y ~ x"), net).summary()
    assert (np.abs(table.estimate - best.x) < 2 * table.se).all()


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.parametrize("sign", [pytest.param(1, marks=pytest.mark.study), -1])
def test_estimates_are_at_the_enumerated_global_maximum(pattern, sign):
    rng = np.random.default_rng([len(pattern), sign + 1])
    model = pg.Ising("y ~ x")
    truth = {"field": rng.uniform([0.05, 0.3], [0.35, 0.8]), "beta": sign * rng.uniform(0.35, 0.6)}
    net, best = patterned(pattern, truth, rng)
    with warnings.catch_warnings(action="ignore", category=pg.ResultWarning):
        exact, point = pg.mle(model, net), pg.mple(model, net)
    assert exact.log_likelihood == pytest.approx(-best.fun, abs=1e-5)
    np.testing.assert_allclose(exact.summary().estimate, best.x, atol=1e-3)
    assert (np.abs(point.summary().estimate - best.x) < 2 * point.summary().se).all()


def test_observe_does_not_calibrate_at_an_optimum_that_the_callers_prior_may_rule_out():
    net = field_survey("checkerboard")
    with pytest.raises(pg.EstimationError, match="two optima"):
        pg.compile(NO_FIELD, net).observe("y", {"beta": 0.3})
    compiled = pg.compile(ising(None, bounds=(None, 0)), net)

    def density(beta):
        return numpyro.infer.util.log_density(lambda: compiled.observe("y", {"beta": beta}), (), {}, {})[0]

    assert density(-0.35) > max(density(-0.25), density(-0.45))


@pytest.mark.parametrize(
    ("field", "options"), [(pg.MLP("x", smooth=0.5), {}), (pg.MLP("x"), {"patience": None})]
)
def test_every_kind_of_training_tries_both_signs(field, options):
    with pytest.warns(pg.ResultWarning, match="rival at beta = -"):
        assert pg.mple(ising(field), field_survey("checkerboard"), **options).params["beta"] > 0.2

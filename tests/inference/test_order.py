"""Nothing depends on the order of the classes, the nodes or the terms, through the samplers too."""

import networkx as nx
import numpy as np
import pytest
from scipy import special

import pgmdep as pg
from tests.data import network


def favouring(classes, favoured, strength, cost):
    """A model and parameters in which pairs of one class gain `strength`, and each of its nodes pays `cost`."""

    class Model(pg.Potts):
        label = "y"
        field = pg.Linear("1")
        pairs = pg.Compatibility()

    is_favoured = np.array(classes) == favoured
    table = strength * np.outer(is_favoured, is_favoured)
    return Model(classes=classes), {"field": -cost * is_favoured[None, 1:], "pairs": table}


def complete_graph_law(size, classes, strength, cost):
    """log Z and the favoured class's share, by its count."""
    count = np.arange(size + 1)
    ways = special.gammaln(size + 1) - special.gammaln(count + 1) - special.gammaln(size - count + 1)
    logs = ways + (size - count) * np.log(classes - 1) + strength * count * (count - 1) / 2 - cost * count
    return special.logsumexp(logs), special.softmax(logs) @ count / size


@pytest.mark.parametrize(
    ("size", "classes", "place", "strength"),
    [
        (40, 8, 7, 0.25),
        (40, 8, 1, 0.25),
        (40, 12, 11, 0.27),
        pytest.param(40, 12, 6, 0.27, marks=pytest.mark.study),
        pytest.param(120, 9, 8, 0.085, marks=pytest.mark.study),
    ],
)
def test_a_mode_in_any_class_is_found(size, classes, place, strength):
    model, params = favouring(list(range(classes)), place, strength, 2)
    net = network(nx.complete_graph(size))
    log_z, share = complete_graph_law(size, classes, strength, 2)
    draws = pg.simulate(model, net, params, draws=200, seed=0)
    assert float((draws == place).mean()) == pytest.approx(share, abs=0.01)
    estimate = pg.log_partition(model, net, params, seed=0)
    assert abs(estimate.value - log_z) < 4 * estimate.se + 0.01 < 0.5


def test_a_small_frozen_block_is_found_in_a_large_network():
    model, params = favouring(list(range(8)), 7, 0.25, 2)
    net = network(nx.disjoint_union(nx.complete_graph(40), nx.empty_graph(3000)))
    draws = pg.simulate(model, net, params, draws=50, seed=0)
    assert float((draws[:, :40] == 7).mean()) == pytest.approx(0.997, abs=0.01)


TERMS = {
    "field": pg.Linear("x"),
    "beta": pg.Coupling(),
    "trio": pg.template(pg.Triangles())(lambda self, y, x: (y[0] == y[1]) & (y[1] == y[2])),
}


def arrangements(classes, seed, missing):
    """One labelled network and model, and the same with classes, nodes, edges and terms shuffled."""
    rng = np.random.default_rng(seed)
    size = 60 * classes
    net = network(nx.watts_strogatz_graph(size, 4, 0.3, seed=seed), x=rng.normal(size=size))
    model = type("Model", (pg.Potts,), {"label": "y", "classes": range(classes)} | TERMS)()
    params = {"field": rng.normal(0, 0.3, (2, classes - 1)), "beta": 0.5, "trio": 0.3}
    labels = pg.simulate(model, net, params, warmup=50, seed=seed)[0].to_series()
    net = net.with_columns(y=labels.mask(rng.random(size) < missing))
    terms = {name: TERMS[name] for name in rng.permutation(list(TERMS)).tolist()}
    other = type("Model", (pg.Potts,), {"label": "y", "classes": rng.permutation(classes).tolist()} | terms)()
    edges = net.edges.sample(frac=1, random_state=seed).rename(
        columns={"source": "target", "target": "source"}
    )
    return (model, net), (other, pg.Network(net.nodes.sample(frac=1, random_state=seed), edges))


def assert_same_chances(first, second, tolerance):
    np.testing.assert_allclose(first, second.loc[first.index, first.columns], atol=tolerance)


@pytest.mark.parametrize(("classes", "seed"), [(2, 0), (2, 1), (5, 0), (5, 1), (12, 0)])
def test_the_mple_is_the_same(classes, seed):
    first, second = (pg.mple(*pair) for pair in arrangements(classes, seed, 0))
    rows = ["beta", "trio"]
    np.testing.assert_allclose(first.summary().loc[rows], second.summary().loc[rows], rtol=1e-6)
    assert_same_chances(first.fitted(), second.fitted(), 1e-7)


@pytest.mark.parametrize(
    ("verb", "classes"), [("mple", 3), pytest.param("mple", 12, marks=pytest.mark.study), ("mle", 3)]
)
def test_so_are_estimates_and_predictions_that_sample(verb, classes):
    options = {"method": "sampled"} if verb == "mle" else {}
    first, second = (getattr(pg, verb)(*pair, seed=0, **options) for pair in arrangements(classes, 0, 0.2))
    one, other = (fit.summary().loc[["beta", "trio"]] for fit in (first, second))
    assert (np.abs(one.estimate - other.estimate) < 0.2 * one.se).all()
    np.testing.assert_allclose(one.se, other.se, rtol=0.1)
    assert_same_chances(first.fitted(), second.fitted(), 0.05)
    assert_same_chances(first.predict(method="gibbs"), second.predict(method="gibbs"), 0.06)


def test_so_is_the_posterior_of_the_cliques():
    first, second = (pg.nuts(*pair, seed=0).summary().loc[["beta", "trio"]] for pair in arrangements(3, 1, 0))
    assert (np.abs(first.estimate - second.estimate) < 0.15 * first.se).all()
    np.testing.assert_allclose(first.se, second.se, rtol=0.1)

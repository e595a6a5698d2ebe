import tracemalloc

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import pgmdep as pg
from tests.data import network
from tests.oracle import CASES

NO_FIELD = pg.Ising("y ~ 0")
BONDS_ONLY = ("spin", "centered", "levels", "potts", "directed")


def matches(draws, table):
    """A chi-squared test over all configurations, with the rare ones pooled."""
    expected = special.softmax(table).ravel() * len(draws)
    counts = np.bincount(np.ravel_multi_index(draws.T, table.shape), minlength=table.size)
    rare = expected < 5
    pooled = [np.append(values[~rare], values[rare].sum() + 1) for values in (counts, expected)]
    return stats.chisquare(*pooled).pvalue > 1e-3


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, method) for name in CASES for method in ("exact", "gibbs")),
        *((name, "swendsen-wang") for name in BONDS_ONLY),
        *((name, "tempering") for name in ("spin", "compatibility", "binary templates")),
        ("potts", "field tempering"),
    ],
)
def test_samplers_match_enumeration(name, method):
    case = CASES[name](1)
    draws = pg.simulate(case.model, case.graph, case.params, draws=4000, method=method, chains=32, seed=0)
    assert draws.attrs["method"] == method
    assert matches(draws.to_numpy(), case.table())


PATH = nx.path_graph(3)
HUB = nx.Graph([(0, 1), (0, 2), (0, 3), (0, 4), (1, 2)])


@pytest.mark.parametrize(
    ("graph", "classes"),
    [
        pytest.param(HUB, 3, id="9 bits"),
        pytest.param(PATH, 16, id="32 bits"),
        pytest.param(HUB, 11, id="33 bits"),
        pytest.param(PATH, 32, id="64 bits"),
        pytest.param(PATH, 33, id="66 bits"),
    ],
)
def test_unweighted_potts_sweeps_match_enumeration(graph, classes):
    """A sweep packs the neighbours' count of every class into a word of 32 or 64 bits, where they fit.

    A count takes 2 bits on the path and 3 around the hub. The field favours the classes at the ends of the word.
    """
    field = np.append(0, np.linspace(-3, -2, classes - 1))
    field[-1] = 0.2
    beta = 0.9
    axes = np.indices((classes,) * len(graph), sparse=True)
    table = sum(field[y] for y in axes) + beta * sum(axes[i] == axes[j] for i, j in graph.edges)
    model = pg.Potts("y ~ 1", classes=range(classes))
    params = {"field": field[None, 1:], "beta": beta}
    draws = pg.simulate(
        model, graph, params, draws=8000, method="gibbs", chains=32, warmup=50, thin=20, seed=0
    )
    assert matches(draws.to_numpy(), table)


@pytest.mark.parametrize("method", ["exact", "gibbs"])
@pytest.mark.parametrize("name", ["centered", "class templates"])
def test_given_labels_condition_the_draws(name, method):
    case = CASES[name](2)
    draws = pg.simulate(
        case.model, case.graph, case.params, draws=4000, given={0: 1, 3: 0}, method=method, seed=0
    )
    assert (draws[:, [0, 3]] == [1, 0]).all()
    assert matches(draws.drop_sel(node=[0, 3]).to_numpy(), case.table()[1, :, :, 0])


def test_path_with_held_ends():
    draws = pg.simulate(
        NO_FIELD, nx.path_graph(3), {"beta": 0.5}, draws=20_000, given=pd.Series(1, [0, 2]), seed=0
    )
    np.testing.assert_allclose((draws == 1).mean("draw"), [1, 0.8808, 1], atol=0.008)


def test_both_modes_of_a_cold_complete_graph_appear():
    draws = pg.simulate(NO_FIELD, nx.complete_graph(30), {"beta": 0.5}, draws=1000, seed=0)
    assert (np.abs(draws.mean("node")) == 1).all()
    assert abs(draws.mean()) < 0.12


def test_gibbs_alone_says_when_it_has_not_mixed():
    with pytest.raises(pg.EstimationError, match="did not mix"):
        pg.simulate(NO_FIELD, nx.complete_graph(30), {"beta": 0.5}, method="gibbs", seed=0)


def test_mirror_modes_and_small_frozen_parts_are_noticed():
    cold = nx.disjoint_union(nx.complete_bipartite_graph(30, 30), nx.empty_graph(3000))
    draws = pg.simulate(NO_FIELD, cold, {"beta": -0.5}, draws=200, seed=0)
    first = draws[:, 0].to_numpy()
    assert draws.attrs["method"] == "swendsen-wang"
    assert 0.35 < (first[8:] != first[:-8]).mean() < 0.65


def test_tempering_weighs_the_modes_of_a_template():
    class Triads(pg.Potts):
        classes = range(3)
        field = pg.Linear("1")

        @pg.template(pg.Triangles())
        def alike(self, y, x):
            return (y == y[0]).all()

    params = {"field": [[0.05, -0.05]], "alike": 0.3}
    draws = pg.simulate(Triads(), nx.complete_graph(16), params, draws=600, chains=8, seed=0)
    assert draws.attrs["method"] == "tempering"
    np.testing.assert_allclose(np.bincount(draws[:, 0]) / 600, special.softmax([0, 0.8, -0.8]), atol=0.07)


@pytest.mark.study
def test_a_huge_star_takes_linear_memory():
    leaves = 100_000
    star = pg.Network(
        pd.DataFrame(index=range(leaves + 1)), pd.DataFrame({"source": 0, "target": range(1, leaves + 1)})
    )
    tracemalloc.start()
    draws = pg.simulate(NO_FIELD, star, {"beta": 0.3}, draws=4, seed=0)
    fit = pg.mple(NO_FIELD, star.with_columns(y=draws[0]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4000 * leaves
    assert fit.params["beta"] == pytest.approx(0.3, abs=0.015)


@pytest.mark.parametrize(
    "options", [{}, {"method": "gibbs"}, {"method": "gibbs", "chains": 3, "warmup": 5, "thin": 2}]
)
def test_a_seed_fixes_the_draws(options):
    model, net = pg.Potts("y ~ 0", classes=["ash", "oak", "elm"]), network(nx.grid_2d_graph(4, 4))
    one, again, other = (
        pg.simulate(model, net, {"beta": 0.3}, draws=5, seed=seed, **options) for seed in (1, 1, 2)
    )
    assert one.dims == ("draw", "node")
    assert list(one.node.values) == list(net.ids)
    assert set(one.values.flat) == {"ash", "oak", "elm"}
    assert one.equals(again)
    assert not one.equals(other)


@pytest.mark.study
def test_a_cold_graph_pinned_by_a_mixed_field():
    graph = nx.complete_bipartite_graph(4, 4)
    graph.add_edges_from((hub, leaf) for leaf in range(8, 308) for hub in (leaf % 4, 4 + leaf // 4 % 4))
    field = np.append([0.05] * 8, np.resize([1.2, -1.2], 300) * np.resize([1] * 16 + [-1] * 16, 300))
    net, model, params = network(graph, h=field), pg.Ising("y ~ 0 + h"), {"field": [1], "beta": 0.6}
    exact = pg.simulate(model, net, params, draws=4000, method="exact", seed=0)
    drawn = pg.simulate(model, net, params, draws=400, method="field tempering", chains=4, seed=0)
    assert float(drawn[:, :8].mean()) == pytest.approx(float(exact[:, :8].mean()), abs=0.15)

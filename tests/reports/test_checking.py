import networkx as nx
import numpy as np
import pytest
from matplotlib import pyplot

import pgmdep as pg
from pgmdep.reports.gof import score_test
from tests.data import lattice, network

MODEL, TRUTH = pg.Ising("y ~ x"), {"field": [0.1, 0.5], "beta": 0.2}


class Far(pg.Ising):
    label = "y"
    field = pg.Linear("x")
    beta = pg.Coupling(by="direction")


def far_reaching(side, draws):
    """Lattices whose labels also interact at distance 2."""
    net = lattice(side)
    truth = pg.Network.from_lattice(
        {"x": net.to_grid("x")}, offsets=[(0, 1), (1, 0), (0, 2), (2, 0), (1, 1), (1, -1)]
    )
    params = {
        "field": [0, 0.3],
        "beta": {
            step: 0.1 if step in ("(0, 1)", "(1, 0)") else 0.05 for step in truth.edges.direction.unique()
        },
    }
    return [net.with_columns(y=labels) for labels in pg.simulate(Far(), truth, params, draws=draws, seed=0)]


def p_values(model, nets):
    fits = (pg.mple(model, net) for net in nets)
    return np.array([score_test(fit, fit.solved.problem.labels).p_value for fit in fits])


@pytest.mark.parametrize(
    ("model", "graph", "truth"),
    [
        (MODEL, nx.grid_2d_graph(25, 25), TRUTH),
        (
            pg.Potts("y ~ x", classes=range(3)),
            nx.gnm_random_graph(500, 1000, seed=0),
            {"field": [[0, 0], [0.5, -0.5]], "beta": 0.4},
        ),
    ],
)
@pytest.mark.study
def test_the_score_test_has_its_nominal_size(model, graph, truth):
    net = network(graph, x=np.random.default_rng(0).normal(size=len(graph)))
    found = p_values(
        model, (net.with_columns(y=labels) for labels in pg.simulate(model, net, truth, draws=300, seed=0))
    )
    assert 0.02 < (found < 0.05).mean() < 0.085
    assert found.mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.study
def test_an_omitted_coupling_is_flagged_and_robust_errors_cover():
    nets = far_reaching(40, 200)
    assert (p_values(MODEL, nets[:40]) < 0.05).mean() > 0.9
    assert "further than the model allows" in " ".join(
        repr(pg.gof(pg.mple(MODEL, nets[0]), draws=50, seed=0)).split()
    )
    plain, robust = (
        [pg.mple(MODEL, net, robust=flag).summary().iloc[0] for net in nets] for flag in (False, True)
    )
    plain, robust = (np.mean([row.lower < 0 < row.upper for row in rows]) for rows in (plain, robust))
    assert plain < 0.9 < robust


def test_the_mle_matches_its_own_statistics():
    net = lattice(10)
    table = pg.gof(pg.mle(MODEL, net), statistics={"corner": lambda y: y[0] + y[1]}, draws=2000, seed=0)
    assert table.t_ratio[table.in_model].abs().max() < 0.1
    assert table.observed["beta"] == pg.compile(MODEL, net).statistics()["beta"]
    assert table.observed["corner"] == net.nodes.y[:2].sum()
    alike = nx.subgraph_view(net.to_networkx(), filter_edge=lambda a, b: net.nodes.y[a] == net.nodes.y[b])
    assert table.observed["patches"] == nx.number_connected_components(alike)


def test_posterior_predictive_checks_are_wider_and_catch_independence():
    class Independent(pg.Ising):
        beta = None

    net = lattice(24)
    point, bayes = (pg.gof(verb(MODEL, net, seed=0), draws=300, seed=0) for verb in (pg.mple, pg.nuts))
    assert bayes.sd["beta"] / point.sd["beta"] == pytest.approx(np.sqrt(2), rel=0.2)
    assert (
        pg.gof(pg.mple(Independent("y ~ x"), net), draws=100, seed=0).t_ratio["correlation across edges"] > 4
    )
    gappy = net.with_columns(y=net.nodes.y.mask(net.ids % 9 == 0))
    for missing in ("impute", "ignore"):
        assert pg.gof(pg.mple(MODEL, gappy, missing=missing), draws=100, seed=0).t_ratio.abs().max() < 4


@pytest.mark.study
def test_rank_picks_the_true_model_in_most_replicates():
    net, models = lattice(25), {"small": pg.Ising("y ~ 1"), "true": MODEL, "large": pg.Ising("y ~ x * z")}
    nets = [net.with_columns(y=labels) for labels in pg.simulate(MODEL, net, TRUTH, draws=40, seed=0)]
    assert (
        np.mean([pg.rank({k: pg.mple(m, n) for k, m in models.items()}).index[0] == "true" for n in nets])
        > 0.7
    )
    clic, loo = (pg.rank({k: verb(m, net, seed=0) for k, m in models.items()}) for verb in (pg.mple, pg.nuts))
    np.testing.assert_allclose(loo["loo"][clic.index], clic["clic"], atol=1)
    fits = {name: pg.mle(model, lattice(10)) for name, model in models.items()}
    assert pg.rank(fits)["aic"]["true"] == fits["true"].aic


def test_rank_refuses_unlike_responses_and_methods():
    net = lattice(10)
    fit = pg.mple(MODEL, net)
    for other in (pg.mple(MODEL, net, responses=net.ids[1:]), pg.mple(MODEL, lattice(10, seed=1))):
        with pytest.raises(pg.DataError, match="different responses"):
            pg.rank({"one": fit, "other": other})
    with pytest.raises(pg.ModelError, match="cannot rank"):
        pg.rank({"one": fit, "other": pg.mle(MODEL, net)})


def test_plots_show_the_values_at_their_nodes():
    net = lattice()
    fit = pg.mple(MODEL, net)
    np.testing.assert_array_equal(pg.plot.labels(fit).axes[0].images[-1].get_array(), net.to_grid("y") == 1)
    np.testing.assert_allclose(
        pg.plot.probabilities(fit).axes[0].images[-1].get_array(), net.to_grid(fit.fitted()[1])
    )
    graph = pg.mple(MODEL, pg.Network(net.nodes, net.edges))
    for position in (None, ("x", "z")):
        dots = pg.plot.residuals(graph, position=position).axes[0].collections[-1]
        np.testing.assert_allclose(dots.get_array(), (net.nodes.y == 1) - fit.fitted()[1])
    np.testing.assert_allclose(dots.get_offsets(), net.nodes[["x", "z"]])
    ends = net.nodes.y.to_numpy()[net.edges[["source", "target"]].to_numpy()]
    curve = pg.plot.correlation(fit, draws=20, seed=0).axes[0].lines[1].get_ydata()
    assert curve[0] == pytest.approx(np.corrcoef(ends.ravel(), ends[:, ::-1].ravel())[0, 1])
    assert len(pg.gof(fit, draws=20, seed=0).plot().axes[0].get_yticklabels()) == 10
    pyplot.close("all")

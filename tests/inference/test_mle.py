import networkx as nx
import numpy as np
import pytest
from scipy import special

import pgmdep as pg
from tests.data import lattice, network, two_triangles

NO_FIELD = pg.Ising("y ~ 0")
METHODS = ["exact", "sampled"]


class Triads(pg.Potts):
    @pg.template(pg.Triangles())
    def alike(self, y, x):
        return (y == y[0]).all()


@pytest.mark.parametrize("method", METHODS)
def test_the_mle_exists_where_the_mple_does_not(method):
    fit = pg.mle(NO_FIELD, network(nx.path_graph(6), y=[1, 1, 1, 0, 0, 0]), method=method, seed=0)
    assert fit.params["beta"] == pytest.approx(np.log(2), abs=1e-8 if method == "exact" else 0.05)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("formula", "net", "name"),
    [
        ("y ~ 1", two_triangles(), "beta"),
        ("y ~ 0", network(nx.grid_2d_graph(4, 4), y=np.indices((4, 4)).sum(axis=0).ravel() % 2), "beta"),
        ("y ~ x", network(nx.cycle_graph(9), y=[1, 1, 0, 1, 0, 0, 1, 0, 1], x=[1] + [0] * 8), r"field\[x\]"),
        ("y ~ degree()", network(nx.cycle_graph(9), y=[1, 1, 0, 1, 0, 0, 1, 0, 1]), "degree.*aliased"),
    ],
)
def test_an_mle_that_does_not_exist_is_named(formula, net, name, method):
    with pytest.raises(pg.EstimationError, match=f"MLE does not exist.*{name}"):
        pg.mle(pg.Ising(formula), net, method=method, seed=0)


def test_a_degenerate_model_is_recognised():
    """Two opposed camps, in a model whose likely labellings all have one camp."""
    camps = nx.disjoint_union(nx.complete_graph(40), nx.complete_graph(40))
    camps.add_edges_from((i, 40 + (i + step) % 40) for i in range(40) for step in range(6))
    with pytest.raises(pg.EstimationError, match="degenerate"):
        pg.mle(pg.Ising("y ~ 1"), network(camps, y=[1] * 40 + [0] * 40), seed=0)


@pytest.mark.study
def test_templates_and_responses_agree_between_methods():
    rng, model = np.random.default_rng(0), Triads("y ~ x", classes=range(3))
    net = pg.Network.from_lattice({"x": rng.normal(size=(60, 4))}, offsets=[(0, 1), (1, 0), (1, 1)])
    net = net.with_columns(
        y=pg.simulate(model, net, {"field": [[0, 0.2], [0.5, -0.5]], "beta": 0.2, "alike": 0.3}, seed=0)
    )
    exact, sampled = (pg.mle(model, net, method=method, responses=net.ids[9:], seed=0) for method in METHODS)
    assert (np.abs(sampled.summary().estimate - exact.summary().estimate) < 0.1 * exact.summary().se).all()
    np.testing.assert_allclose(sampled.summary().se, exact.summary().se, rtol=0.1)


def test_the_likelihood_of_responses_is_conditional():
    net = lattice(4, seed=3)
    fit = pg.mle(pg.Ising("y ~ x"), net, responses=net.ids[4:])
    spins = np.tile(net.nodes.y, (2**12 + 1, 1))
    spins[1:, 4:] = 2 * (np.arange(2**12)[:, None] >> np.arange(12) & 1) - 1
    (intercept, slope), edges = fit.params["field"], net.edges
    energies = spins @ (intercept + slope * net.nodes.x.to_numpy())
    energies += fit.params["beta"] * (spins[:, edges.source] * spins[:, edges.target]).sum(axis=1)
    assert fit.log_likelihood == pytest.approx(energies[0] - special.logsumexp(energies[1:]), abs=1e-9)

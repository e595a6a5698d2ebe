import itertools

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pgmdep as pg
from tests.data import edge_table, lattice
from tests.oracle import cliques

MODEL = pg.Ising("y ~ x")
NODES = pd.DataFrame({"id": [1, 2, 3], "y": [0, 1, 0]})


def pairs(net):
    return {frozenset(edge) for edge in net.edges[["source", "target"]].itertuples(index=False)}


def test_text_ids_in_any_order_give_the_same_fit():
    net = lattice()
    nodes = net.nodes.reset_index().astype({"id": str}).sample(frac=1, random_state=0)
    edges = net.edges.astype(str).sample(frac=1, random_state=1)
    fit, expected = pg.mple(MODEL, pg.Network(nodes, edges)), pg.mple(MODEL, net)
    pd.testing.assert_frame_equal(fit.summary(), expected.summary())
    np.testing.assert_allclose(fit.fitted().loc[net.ids.astype(str)], expected.fitted())


def test_masks_follow_the_table_that_they_came_from():
    net = lattice()
    nodes = net.nodes.reset_index().sample(frac=1, random_state=0).reset_index(drop=True)
    shuffled, expected = pg.Network(nodes, net.edges), set(net.ids[net.nodes.x > 0])
    for mask in (nodes.x > 0, net.nodes.x > 0, (nodes.x > 0).to_numpy(), list(nodes.x > 0), expected):
        assert set(shuffled.subgraph(mask).ids) == expected


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        (NODES, [(1, 2), (2, 7)], "not in the node table: 7"),
        (NODES.assign(id=[1, 2, 2]), [(1, 2)], "repeats the id 2"),
        (NODES.astype(str), [(1, 2)], "1. They are of type int and the nodes' ids of type str"),
        (NODES, [(1, 2), (2, 1), (2, 3)], "directed=True or directed=False"),
        (NODES, [(1, 2), (2, None)], "missing"),
        (NODES.assign(id=[1, 2, None]), [(1, 2)], "id is missing in row 2"),
    ],
)
def test_bad_tables(nodes, edges, message):
    with pytest.raises(pg.DataError, match=message):
        pg.Network(nodes, edge_table(edges))


def test_copies_merge_and_loops_drop():
    net = lattice()
    back = net.edges.rename(columns={"source": "target", "target": "source"})
    doubled = pg.Network(net.nodes, pd.concat([net.edges, back, edge_table([(3, 3)])]))
    pd.testing.assert_frame_equal(pg.mple(MODEL, doubled).summary(), pg.mple(MODEL, net).summary())
    assert "364 undirected edges, with 'direction', 364 copies merged, 1 self-loops dropped" in repr(doubled)


def test_copies_that_disagree_matter_only_when_used():
    net = pg.Network(NODES, edge_table([(1, 2), (2, 1)], weight=[1, 2]))
    with pytest.raises(pg.DataError, match="nodes 1, 2 has copies"):
        pg.compile(pg.Ising("y ~ 1"), net)

    class Unweighted(pg.Ising):
        beta = pg.Coupling(weight=None)

    assert pg.compile(Unweighted("y ~ 1"), net).statistics()["beta"] == -1


def test_a_network_is_immutable():
    nodes = NODES.copy()
    net = pg.Network(nodes, edge_table([(1, 2)]))
    nodes.loc[0, "y"] = 9
    view = net.nodes
    view.loc[1, "y"] = 9
    assert list(net.with_columns(y=5).nodes.y) == [5, 5, 5]
    assert list(net.nodes.y) == [0, 1, 0]


def test_adjacency():
    matrix = np.array([[0, 2, 1], [2, 0, 0], [1, 0, 0]])
    labelled = pd.DataFrame(matrix, NODES.id, NODES.id).iloc[::-1]
    for given in (matrix, labelled):
        assert pg.Network.from_adjacency(given, NODES).edges.to_numpy().tolist() == [[1, 2, 2], [1, 3, 1]]
    with pytest.raises(pg.DataError, match=r"No joint distribution.*Symmetrise"):
        pg.Network.from_adjacency(matrix / matrix.sum(axis=1, keepdims=True), NODES)


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("shape", [(4, 5), (3, 4, 5)])
def test_lattices_equal_networkx(shape, periodic):
    net = pg.Network.from_lattice({"x": np.zeros(shape)}, periodic=periodic)
    grid = nx.grid_graph(shape[::-1], periodic)
    assert pairs(net) == {frozenset(np.ravel_multi_index(end, shape) for end in edge) for edge in grid.edges}


def test_a_masked_lattice_goes_back_to_its_grid():
    values = np.arange(9.0).reshape(3, 3)
    net = pg.Network.from_lattice({"x": values}, neighbors=8, mask=values != 4)
    assert net.edges.direction.value_counts().to_dict() == {
        "(0, 1)": 4,
        "(1, 0)": 4,
        "(1, 1)": 2,
        "(1, -1)": 2,
    }
    np.testing.assert_array_equal(net.to_grid(net.nodes.x[::-1]), np.where(values == 4, np.nan, values))


def test_coordinates():
    points = pd.DataFrame(np.random.default_rng(0).random((40, 2)), columns=["u", "v"])
    gaps = np.linalg.norm(points.to_numpy()[:, None] - points.to_numpy(), axis=2)
    within = {frozenset(pair) for pair in itertools.combinations(range(40), 2) if gaps[pair] <= 0.2}
    nearest = {frozenset((i, j)) for i in range(40) for j in np.argsort(gaps[i])[1:4]}
    assert pairs(pg.Network.from_coordinates(points, ["u", "v"], radius=0.2)) == within
    assert pairs(pg.Network.from_coordinates(points, ["u", "v"], k=3)) == nearest


@pytest.mark.parametrize("kind", [nx.Graph, nx.DiGraph])
def test_networkx_round_trip_with_tuple_ids(kind):
    graph = kind(nx.grid_2d_graph(3, 3))
    nx.set_node_attributes(graph, {node: sum(node) for node in graph}, "x")
    nx.set_edge_attributes(graph, 2.0, "weight")
    assert nx.utils.graphs_equal(pg.Network.from_networkx(graph).to_networkx(), graph)


def test_a_subgraph_takes_its_arrays_and_edges():
    net = pg.Network(NODES, edge_table([(1, 2), (2, 3)]), arrays={"m": np.eye(3)}).subgraph([3, 2])
    assert pairs(net) == {frozenset((2, 3))}
    np.testing.assert_array_equal(net.arrays["m"], np.eye(3)[1:])


@pytest.mark.parametrize("size", [2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(3))
def test_cliques_equal_brute_force(size, seed):
    graph = nx.gnp_random_graph(16, 0.55, seed=seed)
    found = pg.Cliques(size).members(pg.Network.from_networkx(graph))
    assert sorted(tuple(sorted(clique)) for clique in found.T) == cliques(graph, size)


def test_an_index_that_could_be_rows_or_ids_is_refused():
    nodes = pd.DataFrame({"id": [2, 0, 3, 1], "v": [20, 0, 30, 10]})
    net = pg.Network(nodes, edge_table([(1, 2)]), arrays={"m": nodes.set_index("id").sort_index()})
    assert net.arrays["m"].ravel().tolist() == [20, 0, 30, 10]
    with pytest.raises(pg.DataError, match="node ids or the node table's row labels"):
        net.with_columns(w=pd.Series(nodes.v.to_numpy()))


def test_a_cylinder():
    assert len(pg.Network.from_lattice({"x": np.zeros((6, 6))}, periodic=(True, False)).edges) == 66

"""Rounded coordinates, nested columns, and tables that change after the network is built."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pgmdep as pg
from tests.data import edge_table


def grid(origin, step, dtype):
    cells = np.indices((10, 10)).reshape(2, -1).T
    return pd.DataFrame(origin + step * cells, columns=["east", "north"]).astype(dtype)


def pairs(points, **options):
    edges = pg.Network.from_coordinates(points, ["east", "north"], **options).edges
    return set(map(frozenset, zip(edges.source, edges.target)))


GRIDS = [
    ((500_000, 4_500_000), 0.1, "float64"),
    ((50, 450), 0.1, "float32"),
    ((500_000, 4_500_000), 1, "float32"),
]


@pytest.mark.parametrize(("origin", "step", "dtype"), GRIDS)
def test_rounding_and_row_order_do_not_decide_neighbours(origin, step, dtype):
    points = grid(origin, step, dtype).sample(frac=1, random_state=0)
    assert len(pairs(points, radius=step)) == 180
    assert len(pairs(points, radius=step * 2**0.5)) == 180 + 162
    cells = grid((0, 0), 1, int).to_numpy()
    squares = ((cells[:, None] - cells) ** 2).sum(axis=2)
    for k in (1, 3, 4, 5):
        is_near = (squares > 0) & (squares <= np.sort(squares)[:, [k]])
        assert pairs(points, k=k) == set(map(frozenset, np.argwhere(is_near)))


@pytest.mark.parametrize("option", [{"radius": 0.1}, {"k": 4}])
def test_coordinates_too_coarse_for_their_spacing_are_refused(option):
    with pytest.raises(pg.DataError, match="float64"):
        pairs(grid((500_000, 4_500_000), 0.1, "float32"), **option)


def test_points_that_coincide_are_all_nearest():
    points = pd.DataFrame({"east": [0, 0, 0, 5, 6], "north": 0})
    assert pairs(points, k=1) == set(map(frozenset, [(0, 1), (0, 2), (1, 2), (3, 4)]))
    assert len(pairs(points, k=4)) == 10


def test_nested_polars_columns():
    labels = [0, 0, 1, 1, 0, 1, 1, 1]
    depths = [1, 4, 2, 7, 5, 3, 6, 8]
    nodes = pl.DataFrame(
        {
            "y": labels,
            "soil": [{"depth": depth, "at": {"row": 1}} for depth in depths],
            "tags": [["a", "b"], []] * 4,
            "pair": pl.Series([[1, 2]] * 8, dtype=pl.Array(pl.Int64, 2)),
        }
    )
    edges = pl.DataFrame({"source": [0, 1, 2, 3], "target": [1, 0, 3, 2], "days": [[1], [1], [2], [2]]})
    net = pg.Network(nodes, edges)
    assert net.nodes.iloc[0].to_dict() == {
        "y": 0,
        "soil.depth": 1,
        "soil.at.row": 1,
        "tags": ("a", "b"),
        "pair": (1, 2),
    }
    assert net.edges.days.tolist() == [(1,), (2,)]
    totals = pg.compile(pg.Ising("y ~ I(soil.depth)"), net).statistics()
    assert totals["field"][1] == pytest.approx((2 * np.array(labels) - 1) @ depths)
    with pytest.raises(pg.Error):
        pg.compile(pg.Ising("y ~ scale(tags)"), net)


def test_copies_of_an_edge_may_hold_lists():
    net = pg.Network(pd.DataFrame(index=range(2)), edge_table([(0, 1), (1, 0)], days=[[1], [1]]))
    assert net.edges.days.tolist() == [[1]]


def test_no_table_that_went_in_or_came_out_can_change_a_network():
    nodes = pd.DataFrame({"id": [5, 3, 9], "x": [1.0, 2, 3]})
    edges, added = edge_table([(5, 3), (3, 9)], weight=[1.0, 2]), np.ones(3)
    net = pg.Network(nodes, edges).with_columns(z=added)
    for table in (nodes, edges, net.nodes, net.edges):
        for column in range(table.shape[1]):
            table.iloc[0, column] = 7
    column = net.column("x")
    column.iloc[1] = added[0] = 7
    assert net.nodes.to_dict("index") == {5: {"x": 1, "z": 1}, 3: {"x": 2, "z": 1}, 9: {"x": 3, "z": 1}}
    assert net.edges.to_numpy().tolist() == [[5, 3, 1], [3, 9, 2]]


def test_an_edge_index_holds_positions():
    nodes = pd.DataFrame({"id": [2, 0, 1]})
    both_ways = pg.Network.from_edge_index([[0, 1, 1, 2], [1, 0, 2, 1]], nodes, arrays={"x": np.eye(3)})
    assert both_ways.edges.to_numpy().tolist() == [[2, 0], [0, 1]]
    assert not both_ways.relation().directed
    assert both_ways.arrays["x"].shape == (3, 3)
    assert pg.Network.from_edge_index([[0, 1, 1], [1, 0, 2]], nodes).relation().directed
    for wrong, message in [([[0], [3]], "holds 3"), ([[0], [-1]], "holds -1"), ([[0, 1]] * 3, "Transpose")]:
        with pytest.raises(pg.DataError, match=message):
            pg.Network.from_edge_index(wrong, nodes)

import libpysal
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pytest

import pgmdep as pg
from tests.data import lattice, shared

MODEL = pg.Ising("y ~ x")


@pytest.mark.parametrize(
    ("files", "nodes", "edges", "directed"),
    [
        (["LesMiserables.gexf"], 77, 254, True),
        (["football.gml"], 115, 613, False),
        (["karate.net"], 34, 78, False),
        (["s50-friendships-directed.net"], 50, 113, True),
        (["political-books-network.graphml"], 105, 441, False),
        (["political-books-edges.csv"], 105, 441, False),
        (["political-books-nodes.csv", "political-books-edges.csv"], 105, 441, False),
        (["political-books-nodes.csv", "political-books-network.graphml"], 105, 441, False),
        (["virginia_queen.mtx"], 136, 293, False),
        (["columbus.gal"], 49, 118, False),
        (["columbus.dbf", "columbus.gal"], 49, 118, False),
        (["baltim.dbf", "baltim_k4.gwt"], 211, 844, True),
    ],
)
def test_files_as_their_users_saved_them(files, nodes, edges, directed):
    net = pg.read_network(*(shared("graph_files") / name for name in files))
    assert (len(net), len(net.edges), net.relation().directed) == (nodes, edges, directed)
    if len(files) == 2:
        assert "on column" in repr(net)
    if "political_ideology" in net.nodes:
        leaning = net.nodes.political_ideology
        assert (leaning[net.edges.source].to_numpy() == leaning[net.edges.target].to_numpy()).sum() == 371
    for key in {"POLYID", "STATION"} & set(net.nodes):
        assert list(net.ids) == list(net.nodes[key])


@pytest.fixture(scope="module")
def clean():
    net = lattice(9)
    nodes = net.nodes.reset_index().assign(y=np.where(net.nodes.y > 0, "yes", "no"))
    return nodes, net.edges[["source", "target"]].assign(weight=np.resize([0.5, 1.25], len(net.edges)))


def read(folder, *texts, **options):
    for name, text in zip(("nodes.csv", "edges.csv"), texts):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return pg.read_network(folder / "nodes.csv", folder / "edges.csv", **options)


SAVINGS = {
    "semicolons and decimal commas": lambda t: t.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": lambda t: t.to_csv(index=False, decimal=","),
    "tabs": lambda t: t.to_csv(index=False, sep="\t"),
    "spaces": lambda t: t.to_csv(index=False, sep=" "),
    "byte-order mark and Windows line ends": lambda t: (
        "\ufeff" + t.to_csv(index=False, lineterminator="\r\n")
    ),
    "header case": lambda t: t.rename(
        columns={"id": "ID", "source": "Source", "target": "TARGET", "weight": "Weight"}
    ).to_csv(index=False),
    "blank rows": lambda t: "\n" + t.to_csv(index=False).replace("\n", "\n\n,,\n", 3) + "\n\n",
    "title": lambda t: "Survey of May 2024, field 2\n\n" + t.to_csv(index=False),
    "padded title": lambda t: "Survey;;;\n;;;\n" + t.to_csv(index=False, sep=";"),
    "spaces round cells": lambda t: t.to_csv(index=False).replace(",", " , "),
    "trailing separators": lambda t: t.to_csv(index=False).replace("\n", ",\n"),
    "R's write.table": lambda t: t.to_csv(sep=" ", quoting=2).removeprefix('"" '),
    "old Mac line ends": lambda t: t.to_csv(index=False, lineterminator="\r"),
    "trailing separators below the header": lambda t: (
        t.to_csv(index=False).replace("\n", ",,\n").replace(",,\n", "\n", 1)
    ),
    "from and to, as floats": lambda t: (
        t.astype({c: float for c in t if c == "source"})
        .rename(columns={"source": "from", "target": "to"})
        .to_csv(index=False)
    ),
    "row names": lambda t: t.to_csv(),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_tables_as_people_save_them_give_the_same_fit(clean, saving, tmp_path):
    fit = pg.mple(MODEL, read(tmp_path, *map(SAVINGS[saving], clean)))
    pd.testing.assert_frame_equal(fit.fitted(), pg.mple(MODEL, pg.Network(*clean)).fitted())


@pytest.mark.parametrize(
    "ids", [["007", "7", "NA"], ["007", "008", "9"], ["1.0", "1", "1e3"], ["True", "False", "nan"]]
)
def test_ids_survive(ids, tmp_path):
    net = read(
        tmp_path,
        "id,y\n" + "".join(f"{i},None\n" for i in ids),
        "source,target\n{},{}\n{},{}\n".format(*ids[:2], *ids[1:]),
    )
    assert list(net.ids) == list(pg.read_network(tmp_path / "edges.csv").ids) == ids
    assert net.edges.to_numpy().tolist() == [ids[:2], ids[1:]]
    assert list(net.nodes.y) == ["None"] * 3


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ("id,y\n1,yes\n2,Yes\n3,yes \n4,no\n", "source,target\n1,2\n", "case or spaces"),
        ("id,Y\n1,0\n2,1\n", "source,target\n1,2\n", "case-sensitive, and there is 'Y'"),
        ("id,y\n1,0\n2,1\n", "source,target\n1,2,3\n", "more cells in line 2"),
        ("id,y\n1,0\n2,1\n", "source,target\n1,2\n2,\n", "target is blank"),
        ("id,y\n1,0\n2,1\nTotal,1\n", "source,target\n1,2\n", "ends with a row 'Total'"),
        ("id,y\n1,a\nid,y\n2,b\n", "source,target\n1,2\n", "repeats its header"),
        ("id\ty\n1\t1,250\n2\t2,500\n", "source,target\n1,2\n", "decimals or thousands"),
        ("id,y,y\n1,0,0\n", "source,target\n", "repeats the column 'y'"),
        ("", "source,target\n", "nodes.csv is empty"),
    ],
)
def test_unclear_tables_name_the_cause(nodes, edges, message, tmp_path):
    with pytest.raises(pg.DataError, match=message):
        pg.mple(pg.Potts("y ~ 1"), read(tmp_path, nodes, edges))


def test_gephis_type_sets_the_direction(tmp_path):
    net = read(tmp_path, "Id,Label\n0,a\n1,b\n", "Source,Target,Type,Id,Weight\n1,0,Directed,e1,2\n")
    assert net.edges[["source", "target", "weight"]].to_numpy().tolist() == [[1, 0, 2]]


def test_other_containers_give_the_same_fit(clean, tmp_path):
    nodes, edges = clean
    net = pg.Network(nodes, edges)
    nodes.to_parquet(tmp_path / "nodes.parquet")
    edges.to_parquet(tmp_path / "edges.parquet")
    nx.write_graphml(net.to_networkx(), tmp_path / "net.graphml")
    nx.write_gml(net.to_networkx(), tmp_path / "net.gml")
    weights = libpysal.weights.W.from_networkx(net.to_networkx())
    for other in (
        pg.read_network(tmp_path / "nodes.parquet", tmp_path / "edges.parquet"),
        pg.read_network(tmp_path / "net.graphml"),
        pg.read_network(tmp_path / "net.gml"),
        pg.Network(pl.from_pandas(nodes), pl.from_pandas(edges)),
        pg.Network(nodes, weights),
        pg.Network(nodes, libpysal.graph.Graph.from_W(weights)),
    ):
        pd.testing.assert_frame_equal(pg.mple(MODEL, other).summary(), pg.mple(MODEL, net).summary())


@pytest.mark.parametrize(
    "nodes",
    [
        "id;z;x\n1;0,5;1.200\n2;1,5;950\n",
        "id;z;x\n1;0,5;1.200,0\n2;1,5;950\n",
        'id,z,x\n1,0.5,"1,200"\n2,1.5,950\n',
        ",z,x\n1,0.5,1200\n2,1.5,950\n,,\n",
    ],
)
def test_thousands_marks_and_row_names(nodes, tmp_path):
    assert read(tmp_path, nodes, "source,target\n1,2\n").nodes.to_dict() == {
        "z": {1: 0.5, 2: 1.5},
        "x": {1: 1200, 2: 950},
    }


def test_weights_by_position_are_not_matched_to_shuffled_ids():
    with pytest.raises(pg.DataError, match="use_index=True"):
        pg.Network(pd.DataFrame(index=[2, 0, 3, 1]), libpysal.weights.lat2W(2, 2))


def test_a_polars_mask():
    nodes = pl.DataFrame({"id": [5, 6, 7]})
    assert list(
        pg.Network(nodes, pl.DataFrame({"source": [5], "target": [6]})).subgraph(nodes["id"] > 5).ids
    ) == [6, 7]

import numpy as np
import pandas as pd
import pytest

import pgmdep as pg
from tests.data import shared
from tests.files.writing import dbf, links, pairs, read

PATH_GAL = "1 1\n2\n2 2\n1 3\n3 1\n2\n4 0\n\n"
PATH_PAJEK = "*Vertices 4\n*Edges\n1 2\n2 3\n"
NAMED_PAJEK = '*Vertices 4\n1 "ann"\n2 "bo"\n3 "cy"\n4 "di"\n*Edges\n1 2\n2 3\n'
PATH_MTX = "%%MatrixMarket matrix coordinate pattern symmetric\n4 4 2\n2 1\n3 2\n"
PATH_EDGES = "source,target\n1,2\n2,3\n"


def gml(*labels):
    nodes = "".join(f'node [ id {number} label "{label}" ]\n' for number, label in enumerate(labels))
    return f"graph [\n{nodes}edge [ source 0 target 1 ]\nedge [ source 1 target 2 ]\n]"


def by_y(net):
    """The edges, with each end named by its y. In every case here the right ones are a-b and b-c."""
    return {frozenset(net.nodes.y[list(pair)]) for pair in pairs(net)}


def numbered_dbf(**columns):
    fields = dict.fromkeys(columns, ("N", 4)) | {"y": ("C", 1)}
    return dbf(fields, list(zip(*columns.values(), "abcd")))


JOINS = {
    "no ids, Pajek": ("y\na\nb\nc\nd\n", "g.net", PATH_PAJEK, "in row order"),
    "a title above one column": ("Survey\n\ny\na\nb\nc\nd\n", "g.net", PATH_PAJEK, "in row order"),
    "classes that are numbers": ("k,y\n2,a\n1,b\n3,c\n1,d\n", "g.net", PATH_PAJEK, "in row order"),
    "no ids, labelled Pajek": ("y\na\nb\nc\nd\n", "g.net", NAMED_PAJEK, "in row order"),
    "pandas's row numbers, Pajek": (",y\n0,a\n1,b\n2,c\n3,d\n", "g.net", PATH_PAJEK, "in row order"),
    "a column of vertex numbers": ("node,y\n3,c\n1,a\n4,d\n2,b\n", "g.net", PATH_PAJEK, "column 'node'"),
    "Pajek's labels": (",who,y\n1,cy,c\n2,ann,a\n3,di,d\n4,bo,b\n", "g.net", NAMED_PAJEK, "'who'"),
    "a DBF's ID, a matrix": (numbered_dbf(ID=[1, 2, 3, 4]), "g.mtx", PATH_MTX, "in row order"),
    "a DBF's shuffled ID, a matrix": (numbered_dbf(ID=[2, 0, 3, 1]), "g.mtx", PATH_MTX, "in row order"),
    "row numbers and names": (
        '"","name","y"\n"1","cy","c"\n"2","ann","a"\n"3","bo","b"\n',
        "e.csv",
        "from,to\nann,bo\nbo,cy\n",
        "column 'name'",
    ),
    "row numbers and node_id": (",node_id,y\n0,3,c\n1,1,a\n2,2,b\n", "e.csv", PATH_EDGES, "column 'node_id'"),
    "row names alone": (",y\n3,c\n1,a\n2,b\n", "e.csv", PATH_EDGES, "the row names"),
    "id before other columns": ("rank,id,y\n1,3,c\n2,1,a\n3,2,b\n", "e.csv", PATH_EDGES, "column 'id'"),
    "codes with zeros": ("code,y\n007,c\n7,a\n07,b\n", "e.csv", "source,target\n7,07\n07,007\n", "'code'"),
    "GML's labels": ("id,y\n14,c\n12,a\n13,b\n", "g.gml", gml(12, 13, 14), "the graph's 'label'"),
    "GML's ids": ("id,y\n2,c\n0,a\n1,b\n", "g.gml", gml(12, 13, 14), "column 'id'"),
    "GAL's key": (
        numbered_dbf(ID=[4, 3, 2, 1], CODE=[1, 2, 3, 4]),
        "w.gal",
        "0 4 towns CODE\n" + PATH_GAL,
        "'CODE'",
    ),
    "GAL's key, shuffled": ("code,y\n3,c\n1,a\n4,d\n2,b\n", "w.gal", "0 4 towns CODE\n" + PATH_GAL, "'code'"),
    "GAL's records from 1": (numbered_dbf(CODE=[71, 52, 93, 14]), "w.gal", "4\n" + PATH_GAL, "in row order"),
    "GAL's records from 0": (
        numbered_dbf(ID=[3, 1, 4, 2]),
        "w.gal",
        "4\n1 2\n0 2\n0 1\n1\n2 1\n1\n3 0\n",
        "in row order",
    ),
    "GWT's records, with an island": (
        "y\na\nb\nd\nc\n",
        "w.gwt",
        "4\n1 2 5\n2 1 5\n2 4 7\n4 2 7\n",
        "in row order",
    ),
    "R's exponents": (
        "id,y\n1e+05,a\n2,b\n1.1e+07,c\n",
        "e.csv",
        "source,target\n100000,2\n2,11000000\n",
        "'id'",
    ),
    "R's exponents in the edges": (
        "id,y\n100000,a\n2,b\n3,c\n",
        "e.csv",
        "source,target\n1e+05,2\n2,3\n2,100000\n3,2\n",
        "'id'",
    ),
    "a GWT's ids, with an island": (
        "id,y\n1,a\n2,b\n4,c\n7,d\n",
        "w.gwt",
        "4\n1 2 5\n2 1 5\n2 4 1\n4 2 1\n",
        "'id'",
    ),
    "names under any heading": (
        ",town,y\n0,C,c\n1,A,a\n2,B,b\n",
        "g.gml",
        gml(*"ABC").replace("label", "nm"),
        "'nm'",
    ),
    "large numbers": (
        "plot,y\n300,c\n100,a\n200,b\n",
        "m.csv",
        "100,200,300\n0,1,0\n1,0,1\n0,1,0\n",
        "'plot'",
    ),
    "a DBF's empty Id": (numbered_dbf(Id=[0, 0, 0, 0]), "w.gal", "4\n" + PATH_GAL, "in row order"),
    "igraph's names": (
        "name,y\ncy,c\nann,a\nbo,b\n",
        "g.gml",
        gml("ann", "bo", "cy").replace("label", "name"),
        "the graph's 'name'",
    ),
}


def files_of(table, name, graph):
    return {"nodes.dbf" if isinstance(table, bytes) else "nodes.csv": table, name: graph}


@pytest.mark.parametrize("case", JOINS)
def test_the_join_is_right_and_is_reported(case, tmp_path):
    *files, said = JOINS[case]
    net = read(tmp_path, files_of(*files))
    assert by_y(net) == links("ab", "bc")
    assert said in repr(net)


AMBIGUOUS = {
    "row numbers or node_id": (
        ",node_id,y\n1,3,c\n2,1,a\n3,2,b\n",
        "e.csv",
        PATH_EDGES,
        "node_id",
        "column 1",
    ),
    "GML's ids or labels": ("id,y\n2,a\n0,b\n1,c\n", "g.gml", gml(2, 0, 1), "label", "id"),
    "the same under another heading": (
        "n,y\n2,a\n0,b\n1,c\n",
        "g.gml",
        gml(2, 0, 1),
        ("n", "label"),
        ("n", "id"),
    ),
    "id against names": ("id,who,y\n0,bo,b\n1,ann,a\n2,cy,c\n", "g.gml", gml("ann", "bo", "cy"), "who", "id"),
    "a counter or a key": (
        "FID,POLYID,y\n1,3,c\n2,1,a\n3,4,d\n4,2,b\n",
        "w.gal",
        "4\n" + PATH_GAL,
        "POLYID",
        "FID",
    ),
    "a factor or rows": ("risk_factor,y\n3,a\n1,b\n4,c\n2,d\n", "g.net", PATH_PAJEK, False, "risk_factor"),
    "ranks or rows": ("rank,y\n3,a\n1,b\n4,c\n2,d\n", "g.net", PATH_PAJEK, False, "rank"),
    "GAL's records or a column": (numbered_dbf(NEIG=[3, 1, 4, 2]), "w.gal", "4\n" + PATH_GAL, False, "NEIG"),
}


@pytest.mark.parametrize("case", AMBIGUOUS)
def test_two_readings_are_an_error_that_names_both_options(case, tmp_path):
    *files, right, other = AMBIGUOUS[case]
    with pytest.raises(pg.DataError, match="two ways") as error:
        read(tmp_path, files_of(*files))
    assert f"id={right!r}" in str(error.value)
    assert f"id={other!r}" in str(error.value)
    assert by_y(read(tmp_path, files_of(*files), id=right)) == links("ab", "bc")
    assert by_y(read(tmp_path, files_of(*files), id=other)) != links("ab", "bc")


@pytest.mark.parametrize(
    ("table", "name", "graph", "message"),
    [
        ("y\na\nb\nc\n", "e.csv", PATH_EDGES, "No column of nodes.csv holds the ids"),
        ("y\na\nb\nc\n", "g.gml", gml(5, 6, 7), "id=False"),
        (",who,y\n1,cy,c\n2,Ann,a\n3,di,d\n4,bo,b\n", "g.net", NAMED_PAJEK, "not in the node table: 'ann'"),
        ("id,who\n1,cy\n2,Ann\n3,di\n4,bo\n", "g.net", NAMED_PAJEK, "not in the node table: 'ann'"),
        (",node_id,y\n1,3,c\n2,1,a\n3,2,b\n4,2,b\n", "e.csv", PATH_EDGES, "repeats the id 2"),
        ("fips,y\n1005,c\n1001,a\n1003,b\n", "m.csv", "01001,01003,01005\n0,1,0\n1,0,1\n0,1,0\n", "'01001'"),
        (
            "site,y\nSite C,c\nSite A,a\nSite B,b\n",
            "m.csv",
            "Site.A,Site.B,Site.C\n0,1,0\n1,0,1\n0,1,0\n",
            "'Site.A'",
        ),
        ("site,y\n103,c\n101,a\n102,b\n", "m.csv", "X101,X102,X103\n0,1,0\n1,0,1\n0,1,0\n", "'X101'"),
        ("id,y\n003,c\n001,a\n004,d\n002,b\n", "g.net", PATH_PAJEK, "begins '003'"),
        ("site,y\n003,c\n001,a\n004,d\n002,b\n", "w.gal", "4\n" + PATH_GAL, "begins '003'"),
        ("pupil,y\n3,c\n1,a\n44,d\n2,b\n", "g.net", PATH_PAJEK, "not in the node table: 4"),
        ("name\nCy Young\nAnn Lee\nBo Ray\nDi Orr\n", "g.net", NAMED_PAJEK, "begins 'Cy Young'"),
        ("id,h\n-,cm\nann,1\nbo,0\n", "e.csv", "source,target\nann,bo\n", "begins with a row '-'"),
        ("OBJECTID\n1\n2\n3\n4\n", "w.gal", "0 4 towns CODE\n" + PATH_GAL, "'CODE' is not there"),
        ("y\na\nb\nc\n", "g.net", PATH_PAJEK, "3 rows for 4 nodes"),
        ("name,y\ncy,c\nAnn,a\ndi,d\nbo,b\n", "g.net", NAMED_PAJEK, "not in the node table: 'ann'"),
        ("id,y\n2,c\n0,a\n3,d\n1,b\n", "g.net", PATH_PAJEK, "not in the node table: 4"),
        ("id,y\n3,c\n1,a\n9,d\n2,b\n", "w.gal", "4\n" + PATH_GAL, "not in the node table: 4"),
        ("y\na\nb\nc\nd\n", "w.gal", "0 4 towns CODE\n" + PATH_GAL, "'CODE' is not there"),
        ("id,name\n1,ann\n2,bo\n", "e.csv", "source,target\nann,bo\n", "pass id='name'"),
        ("id,y\n1,a\n2,b\n2,b\n3,c\n", "e.csv", PATH_EDGES, "repeats the id 2"),
        ("id,y\n1,a\n2,b\n,b\n3,c\n", "e.csv", PATH_EDGES, "is blank in the row"),
        ("id,y\nann,1\nbo,0\nTotal,1\n", "e.csv", "source,target\nann,bo\n", "ends with a row 'Total'"),
        ("id,y\nann,1\nbo,0\nFrom the 2020 survey,\n", "e.csv", "source,target\nann,bo\n", "'From the 2020"),
        (
            "id,y\nann,1\nbo,0\nSource: survey\n",
            "e.csv",
            "source,target\nann,bo\n",
            "line 4, 'Source: survey'",
        ),
    ],
)
def test_a_table_that_does_not_fit_is_never_joined_by_guess(table, name, graph, message, tmp_path):
    with pytest.raises(pg.DataError, match=message):
        read(tmp_path, files_of(table, name, graph))


def test_rows_in_order_on_request(tmp_path):
    files = {"n.csv": "y\na\nb\nc\n", "e.csv": PATH_EDGES}
    assert by_y(read(tmp_path, files, id=False)) == links("ab", "bc")
    with pytest.raises(pg.DataError, match="from 0 or from 1"):
        read(tmp_path, files | {"n.csv": "y\na\nb\nc\nd\n"}, id=False)


def test_a_named_key_keeps_the_column_called_id(tmp_path):
    net = read(tmp_path, {"n.csv": "id,pupil\n1,3\n2,1\n3,2\n", "e.csv": PATH_EDGES}, id="Pupil")
    assert net.nodes.to_dict() == {"id_": {3: 1, 1: 2, 2: 3}, "pupil": {3: 3, 1: 1, 2: 2}}


def test_a_node_named_total_and_isolated_rows_stay(tmp_path):
    net = read(tmp_path, {"n.csv": "id,y\nBP,0\nEni,1\nTotal,1\n", "e.csv": "source,target\nBP,Total\n"})
    assert list(net.ids) == ["BP", "Eni", "Total"]
    assert "1 of its rows" in repr(net)


def test_the_graphs_attributes_follow_the_join(tmp_path):
    net = read(tmp_path, {"n.csv": "id,y\n2,c\n0,a\n1,b\n", "g.gml": gml("ann", "bo", "cy")})
    assert net.nodes.label.to_dict() == {0: "ann", 1: "bo", 2: "cy"}
    assert list(pg.read_network(tmp_path / "g.gml", id="label").ids) == ["ann", "bo", "cy"]


def test_alaamees_own_files():
    graph = shared("originals") / "s50-friendships-directed.net"
    net = pg.read_network(shared("originals") / "s50-outcome.txt", graph)
    fit = pg.mple(pg.Ising("smoke ~ 1", coding="binary"), net)
    assert fit.summary().estimate["beta"] == pytest.approx(0.446, abs=5e-4)
    covariates = pg.read_network(shared("originals") / "s50-contattr.txt", graph)
    reference = pd.read_csv(shared("glasgow_s50") / "nodes.csv")
    np.testing.assert_array_equal(covariates.nodes.alcohol, reference.alcohol)
    assert list(covariates.ids) == list(range(1, 51))

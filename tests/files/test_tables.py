import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pgmdep as pg
from pgmdep.files.numbering import number_ends
from tests.files.writing import links, pairs, read

PATH = "source,target\n1,2\n2,3\n"


def nodes_of(folder, text, edges=PATH):
    return read(folder, {"nodes.csv": text, "edges.csv": edges}).nodes


@pytest.mark.parametrize(
    "text",
    [
        "1,2\n2,3\n",
        "1 2\n2 3",
        "  1   2 \n  2 \t 3\n",
        "# Undirected graph: a.txt\n# Nodes: 3 Edges: 2\n# FromNodeId\tToNodeId\n1\t2\n2\t3\n",
        "% sym unweighted\n% 2 3 3\n1 2\n2 3\n",
        "# a graph\n1 2\n# more\n#3 1\n# and a longer remark\n2 3\n",
        "# source, target\n1,2\n2,3\n",
        "#source target\n1 2\n2 3\n",
        "node_1,node_2\n1,2\n2,3\n",
        "id1;id2\n1;2\n2;3\n",
        '"","V1","V2"\n"1",1,2\n"2",2,3\n',
        "Friendships in May\n\nSender\tReceiver\n1\t2\n2\t3\n",
        "source,target\n1.0,2\n2.0,3\n",
        "1 2 {}\n2 3 {}\n",
        ",0,1\n0,1,2\n1,2,3\n2,2,3\n",
        "source_id,target_id,source,target\n7,8,1,2\n8,9,2,3\n",
        ",1,2,3\n1,FALSE,TRUE,FALSE\n2,TRUE,FALSE,TRUE\n3,FALSE,TRUE,FALSE\n",
        "0,1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n",
        ",1,2,3\n1,0,1,0\n2,1,0,1\n3,0,1,0\n",
        "node;3;1;2\n1;0;0;1\n2;1;1;0\n3;0;0;1\n",
        '"","X1","X2","X3"\n"1",NA,1,0\n"2",1,NA,1\n"3",0,1,NA\n',
        '"1" "2" "3"\n"1" 0 1 0\n"2" 1 0 1\n"3" 0 1 0\n',
        "1\t2\t3\n0\t1\t0\n1\t0\t1\n0\t1\t0\n",
    ],
)
@pytest.mark.parametrize("name", ["a.txt", "a.edges"])
def test_edge_lists_and_named_matrices(name, text, tmp_path):
    net = read(tmp_path, {name: text})
    assert pairs(net) == links((1, 2), (2, 3))
    assert len(net) == 3


@pytest.mark.parametrize(
    "text", ["0 1 0\n1 0 1\n0 1 0\n", "0,0;0,5;0\n0,5;0;1\n0;1;0\n", "0.0e+00 1.0e+00 0\n1 0 1\n0 1 0\n"]
)
def test_a_bare_matrix_follows_the_tables_rows(text, tmp_path):
    net = read(tmp_path, {"nodes.csv": "id,y\nc,0\na,1\nb,0\n", "a.dat": text})
    assert pairs(net) == links("ca", "ab")


def test_a_matrix_that_is_not_symmetric_is_directed(tmp_path):
    assert pairs(read(tmp_path, {"a.csv": ",a,b\na,0,1\nb,0,0\n"})) == {("a", "b")}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ann bo\nbo cy\n", [("ann", "bo"), ("bo", "cy")]),
        ("node1 node2\nnode2 node3\n", [("node1", "node2"), ("node2", "node3")]),
        ("node0 node1\nnode1 node2\n", [("node0", "node1"), ("node1", "node2")]),
        ("node1 node2\nnode3 node4\n", [("node1", "node2"), ("node3", "node4")]),
        ("\N{MINUS SIGN}1 2\n-1 3\n", [(-1, 2), (-1, 3)]),
        ("0,1\na,b\n", ["ab"]),
        ("0 1 5\n0 2 3\n2 0 3\n1 0 5\n", [(0, 1), (0, 2)]),
        ("1 2\n0 1\n2 0\n", [(1, 2), (0, 1), (2, 0)]),
        ("1 1 0\n1 1 1\n0 1 1\n", [(0, 1), (1, 2)]),
        ("node1,node2,node3\n0,1,0\n1,0,0\n0,0,0\n", [("node1", "node2")]),
        ("#a,#b\n#b,cy\n", [("#a", "#b"), ("#b", "cy")]),
        ('source, target\n"Lee, Ann", "Bo"\n', [("Lee, Ann", "Bo")]),
        ("1e+05 2\n3 100000\n", [(100000, 2), (3, 100000)]),
    ],
)
def test_a_first_row_of_ids_is_an_edge(text, expected, tmp_path):
    assert pairs(read(tmp_path, {"a.txt": text})) == links(*expected)


def test_a_first_row_that_may_be_a_header_is_settled_by_the_table_or_the_options(tmp_path):
    edges = {"a.csv": "ann,bo\ncy,di\n"}
    with pytest.raises(pg.DataError, match="source= and target="):
        read(tmp_path, edges)
    both = links(("ann", "bo"), ("cy", "di"))
    assert pairs(read(tmp_path, {"n.csv": "id\nann\nbo\ncy\ndi\n"} | edges)) == both
    assert pairs(read(tmp_path, edges, source="column 1", target="column 2")) == both
    assert pairs(read(tmp_path, edges, source="bo", target="ann", directed=True)) == {("di", "cy")}


def test_weights(tmp_path):
    def weights(text, **options):
        return (
            read(tmp_path, {"a.txt": text}, **options)
            .edges.drop(columns=["source", "target"])
            .to_dict("list")
        )

    assert weights("1 2 0.5\n2 3 1\n3 1 2\n") == {"weight": [0.5, 2, 1]}
    assert weights("1 2 1082040961\n") == {"column 3": [1082040961]}
    assert weights("1 2 {'weight': 3}\n") == {"weight": [3]}
    table = "from,to,Weight,calls\n1,2,5,7\n"
    assert weights(table, weight=False) == {"weight_": [5], "calls": [7]}
    assert weights(table, weight="calls") == {"weight_": [5], "calls": [7], "weight": [7]}
    with pytest.raises(pg.DataError, match="'weight', 'calls'"):
        weights(table, weight="visits")


def test_an_edge_file_with_only_its_header(tmp_path):
    for nodes in ("id,y\n1,0\n2,1\n", "y\n0\n1\n"):
        net = read(tmp_path, {"nodes.csv": nodes, "edges.csv": "source,target,weight\n"})
        assert (len(net), len(net.edges)) == (2, 0)


@pytest.mark.parametrize("mark", [".", "#DIV/0!", '""', "?", "-", "#N/A", " "])
def test_a_mark_of_a_missing_label_is_no_third_class(mark, tmp_path):
    nodes = nodes_of(tmp_path, f"id,y,z\n1,0,yes\n2,{mark},{mark}\n3,1,no\n")
    np.testing.assert_array_equal(nodes.y, [0, np.nan, 1])
    assert nodes.z.isna().tolist() == [False, True, False]


def test_an_empty_cell_of_a_single_column_keeps_its_row(tmp_path):
    net = read(tmp_path, {"y.txt": 'y\n0\n""\n1\n\n', "g.net": "*Vertices 3\n"})
    np.testing.assert_array_equal(net.nodes.y, [0, np.nan, 1])


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["\N{MINUS SIGN}1.5", "2", "3e\N{MINUS SIGN}1"], [-1.5, 2, 0.3]),
        (["1\N{NO-BREAK SPACE}250,5", "2", "-0,5"], [1250.5, 2, -0.5]),
        (["1'250.5", "2", "+3"], [1250.5, 2, 3]),
        (["1.250.000", "2.500", "3"], [1250000, 2500, 3]),
        (["+", "-", "+"], ["+", "-", "+"]),
        (["TRUE", "FALSE", "TRUE"], [True, False, True]),
    ],
)
def test_spellings_of_values(cells, values, tmp_path):
    assert nodes_of(tmp_path, "id;x\n1;{}\n2;{}\n3;{}\n".format(*cells)).x.tolist() == values


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(encoding, tmp_path):
    nodes = nodes_of(
        tmp_path, "id\ttarget\n007\tné €\n7\tb\n".encode(encoding), "from,to\n007,7\n".encode(encoding)
    )
    assert nodes.target.to_dict() == {"007": "né €", "7": "b"}


def test_another_encoding_on_request(tmp_path):
    assert list(read(tmp_path, {"a.csv": "from,to\nЯ,Ж\n".encode("cp1251")}, encoding="cp1251").ids) == [
        "Я",
        "Ж",
    ]


def test_a_workbook_of_nodes_and_edges(tmp_path):
    path = tmp_path / "study.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Name": ["007", "7"], "x": [1.25, None]}).to_excel(
            book, sheet_name="Nodes", startrow=2, index=False
        )
        book.sheets["Nodes"]["A1"] = "Survey, May"
        pd.DataFrame({"From": ["007"], "To": [7]}).to_excel(book, sheet_name="Edges", index=False)
    net = pg.read_network(path)
    assert pairs(net) == links(("007", "7"))
    np.testing.assert_array_equal(net.nodes.x, [1.25, np.nan])


@pytest.mark.parametrize(
    ("nodes", "edges", "message"),
    [
        ("id,x,y\n1,0,0\n\n2,1\n3,0,1\n", PATH, "fewer cells in line 4"),
        ('id,y\n1,a\n2,"b\n3,c\n', PATH, "quote before 'b' is never closed"),
        ("1,0\n2,1\n3,1\n", PATH, "needs a header"),
        ("id,y\n1,0\n2,1\n3,x\n", PATH, "'x' among numbers, at node 3"),
        ("id,y,side\n1,0,south\n2,1,South\n3,1,south\n", PATH, "'South' at node 2"),
        ("id,y,side\n" + "".join(f"{i},{i % 2},{i}%\n" for i in range(1, 30)), PATH, "holds numbers as text"),
        ("id,y\n1,0\n2,1\n3,1?\n", PATH, "'1\\?' among numbers"),
        ("a,1,0\nb,0,1\n", "from,to\na,b\n", "needs a header"),
        ('id,x,visits\n1,1.250,"1,2"\n2,2.125,3\n3,3.375,"4,5"\n', PATH, "point of '1.250'"),
        ("id;y;p\n1;0;1.250\n2;1;12.000\n3;0;300\n", PATH, "point of '1.250'"),
        ("id,y\na,0\nb,1\nc,0\n", "a b\nb c 4\nc a 5\n", "source= and target=|not as long"),
        ("id,y\n1,0\n2,1\n3,0\n", "0 1 0 1\n1 0 1 0\n0 1 0 0\n", "not a square matrix"),
        ("id,y\n1,0\n2,1\n3,0\n", "% bip unweighted\n1 1\n1 2\n", "two modes"),
        ("id,y\n1,0\n2,1\n3,0\n", "1353303380 1 2\n1353303400 2 3\n", "time stamps"),
        ("id,y\n1,0\n2,1\n3,0\n", "3 6\n1 2\n2 1\n2 3\n3 2\n1 3\n3 1\n", "may count its nodes"),
        ("id,y\n1,0\n2,1\n3,0\n", PATH + "source,target\n", "repeats its header"),
        ("id,y\n1,0\n2,1\n3,0\n", PATH + "3,NA\n", "'NA' among ids"),
        ("id,y\n1,0\n2,1\n3,0\n", "caller,callee\n1,2\n", "source= and target="),
        ("id,y\n1,0\n2,1\n3,0\n", "0 1 0\n1 0 NA\n0 1 0\n", "'NA' in row 2"),
        ("id,y\n1,0\n2,1\n3,0\n", "0 1 0 0 1\n1 0 1 0 0\n", "not a square matrix"),
        ("id,y\n1,0\n2,1\n3,0\n", ",a,b,c\na,0,1,0\nb,1,0,0\nd,0,0,0\n", "different names"),
    ],
)
def test_a_slip_names_its_cell_or_line(nodes, edges, message, tmp_path):
    model = pg.Potts("y ~ side" if "side" in nodes else "y ~ 1")
    with pytest.raises(pg.DataError, match=message):
        pg.mple(model, read(tmp_path, {"nodes.csv": nodes, "edges.csv": edges}))


@pytest.mark.parametrize(
    "spelling", ["{}", "-{}1", "{}000000000001", "0{}", "né {}@example.org", "x" * 70 + "{}"]
)
def test_numbering_ends_keeps_every_id(spelling, monkeypatch):
    monkeypatch.setattr("pgmdep.files.numbering._IDS_PER_BLOCK", 100)  # as in a large file
    numbers = np.random.default_rng(0).integers(1, 300, size=(2, 3, 200))
    cells = np.vectorize(spelling.format)(numbers)
    source, target = (
        pa.chunked_array([pa.array(chunk.tolist())[1:] for chunk in column]) for column in cells
    )
    ids, ends = number_ends(source, target)
    assert ids.is_unique
    if ids.dtype.kind != "i":
        assert list(ids) == list(pd.unique(cells[:, :, 1:].ravel()))
    np.testing.assert_array_equal(ids.astype(str).to_numpy()[ends], cells[:, :, 1:].reshape(2, -1))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("#id,y\na,1\nb,0\nc,1\n", ["y"]),
        ("#,name,y\n1,a,1\n2,b,0\n3,c,1\n", ["#", "name", "y"]),
        ("% cover,id\n3,a\n4,b\n5,c\n", ["% cover"]),
        ("unit,id\nkg,a\n%,b\n# x,c\n", ["unit"]),
        ("name,abbr\na,AK\nb,ID\nc,OH\n", ["name", "abbr"]),
        ("Year,2020\nid,y\na,1\nb,0\nc,1\n", ["y"]),
        ("x y\na 0.5 0\nb 0.7 1\nc 0.1 1\n", ["x", "y"]),
        (",2001,2002\na,0,1\nb,1,1\nc,0,0\n", ["2001", "2002"]),
        ('id,note\na,\nb,\nc,"moved away\nin the spring"\n', ["note"]),
    ],
)
def test_no_row_is_lost_to_a_header_or_a_comment(text, columns, tmp_path):
    nodes = nodes_of(tmp_path, text, "source,target\na,b\n")
    assert (list(nodes.index), list(nodes.columns)) == (list("abc"), columns)


def test_a_formula_may_tidy_a_covariate(tmp_path):
    rows = "".join(f"{i},{i // 2 % 2},{['n', 'N', 's'][i % 3]}\n" for i in range(1, 30))
    net = read(tmp_path, {"nodes.csv": "id,y,side\n" + rows, "edges.csv": "1 2\n2 3\n4 5\n"})
    assert len(pg.mple(pg.Ising("y ~ C(side.str.lower())"), net).summary()) == 3


def test_a_decimal_comma_far_down(tmp_path):
    rows = "".join(f"{i};1\n" for i in range(1, 500))
    assert nodes_of(tmp_path, f"id;x\n{rows}500;0,5\n").x[500] == 0.5


@pytest.mark.parametrize(
    ("nodes", "edges"),
    [
        ("id,x,y\na,1,0\n#python,1\nb,0,1\n", "source,target\na,b\n"),
        ("id,x,y\na,1,0\n#python\nb,0,1\n", "source,target\na,b\n"),
        ("id,x,y\n#a,1,0\n#c,1,0,1\n#b,0,1\n", "source,target\n#a,#b\n"),
        ("unit\tid\ty\nkg\ta\t0\n%\tc\nm\tb\t1\n", "source,target\na,b\n"),
        ("x,id,y\n1,a,0\n#N/A,c\n2,b,1\n", "source,target\na,b\n"),
        ("id,y\na,0\nb,1\n#c,1\n", "source,target,weight\na,b,1\n#c,a\nb,#c,2\n"),
    ],
)
def test_a_ragged_row_that_may_be_a_comment_or_data_names_its_line(nodes, edges, tmp_path):
    with pytest.raises(pg.DataError, match=r"cells in line 3.*If it is a comment"):
        nodes_of(tmp_path, nodes, edges)


@pytest.mark.parametrize(
    ("comment", "ids"),
    [
        *((comment, "ab") for comment in ("# wave 2", "% a, b", "#", "##########", "#the second wave")),
        *((comment, "12") for comment in ("#Wave2", "#3,1", "%old")),
    ],
)
def test_a_comment_below_the_header_is_skipped(comment, ids, tmp_path):
    first, second = ids
    text = f"id,x,y\n{first},1,0\n{comment}\n{second},0,1\n"
    assert nodes_of(tmp_path, text, f"source,target\n{first},{second}\n").y.tolist() == [0, 1]

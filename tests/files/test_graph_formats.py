import bz2
import gzip
import io
import re
import zipfile

import numpy as np
import pytest

import pgmdep as pg
from pgmdep.support import limits
from tests.files.writing import dbf, links, pairs, read


def graphml(
    body, keys="", direction="undirected", namespace=' xmlns="http://graphml.graphdrawing.org/xmlns"'
):
    return f'<graphml{namespace}>{keys}<graph edgedefault="{direction}">{body}</graph></graphml>'


def gexf(body, namespace="http://www.gexf.net/1.3"):
    return f'<gexf xmlns="{namespace}"><graph>{body}</graph></gexf>'


NODES = '<node id="1"/><node id="2"/><node id="3"/>'
EDGES = '<edge source="2" target="1"/><edge source="2" target="3"/>'
GML = "graph [ node [ id 1 ] node [ id 2 ] node [ id 3 ] edge [ source 2 target 1 ] edge [ source 2 target 3 ] ]"
PAJEK = "% a comment\n*Vertices 3\n*Edges\n2 1\n2 3\n"
UNDIRECTED = {
    "a.graphml": graphml(NODES + EDGES),
    "no namespace.graphml": graphml(NODES + EDGES, namespace=""),
    "a.gexf": gexf(f"<nodes>{NODES}</nodes><edges>{EDGES}</edges>"),
    "a.gml": GML,
    "a.net": PAJEK,
    "pajek.txt": PAJEK,
    "lists.net": "*Network x\r\n*vertices 3\r\n1\r\n*Edgeslist\r\n2 1 3\r\n",
    "matrix.net": "*Vertices 3\n*Matrix\n0 1 0\n1 0 1\n0 1 0\n",
    "gephi.csv": "Source,Target,Type\n2,1,Undirected\n2,3,Undirected\n",
    "a.dl": "DL\nN=3\nFORMAT = FULLMATRIX DIAGONAL PRESENT\nDATA:\n0 1 0\n1 0 1\n0 1 0\n",
    "old Mac.gal": "3\r1 1\r2\r2 2\r1 3\r3 1\r2\r",
    "a.gal": "3\n1 1\n2\n2 2\n1 3\n3 1\n2\n",
}


@pytest.mark.parametrize("name", UNDIRECTED)
def test_an_undirected_file_gets_no_invented_directions(name, tmp_path):
    files = {name: UNDIRECTED[name]}
    assert pairs(read(tmp_path, files)) == links((1, 2), (2, 3))
    assert pairs(read(tmp_path, files, directed=True)) == {(1, 2), (2, 1), (2, 3), (3, 2)}


MIXED = {
    "a.graphml": graphml(NODES + EDGES.replace('target="1"', 'target="1" directed="true"')),
    "a.gexf": gexf(
        f"<nodes>{NODES}</nodes><edges>{EDGES}</edges>".replace('target="1"', 'target="1" type="directed"')
    ),
    "a.net": "*Vertices 3\n*Arcs\n2 1\n*Edges\n2 3\n",
    "gephi.csv": "Source,Target,Type\n2,1,Directed\n2,3,Undirected\n",
    "a.dl": "dl n=3 format=nodelist1\ndata:\n2 1 3\n3 2\n",
    "b.dl": "dl n=3, format=edgelist1\nlabels embedded:\ndata:\n2 1\n2 3\n3 2\n",
}


@pytest.mark.parametrize("name", MIXED)
def test_beside_arcs_an_edge_is_two_arcs(name, tmp_path):
    assert pairs(read(tmp_path, {name: MIXED[name]})) == {(2, 1), (2, 3), (3, 2)}


def test_gml_numbers(tmp_path):
    values = ["2e-05", "-3E+2", "1.5e3", "NaN", "INF", "-Inf"]
    nodes = "".join(f'node [ id {i} label "a 2e-05 b" x {value} ]\n' for i, value in enumerate(values))
    net = read(tmp_path, {"a.gml": f"graph [\n{nodes}edge [ source 0 target 1 weight 2e-05 ] ]"})
    np.testing.assert_array_equal(net.nodes.x, list(map(float, values)))
    assert net.edges.weight.tolist() == [2e-05]
    assert set(net.nodes.label) == {"a 2e-05 b"}


def test_graphml_defaults_and_reserved_names(tmp_path):
    keys = """
        <key id="s" for="node" attr.name="smokes" attr.type="boolean"><default>false</default></key>
        <key id="w" for="edge" attr.name="weight" attr.type="double"><default>0.5</default></key>
        <key id="a" for="all" attr.name="year" attr.type="int"><default>2020</default></key>
        <key id="i" for="node" attr.name="id" attr.type="string"/>
        <key id="l" for="node" attr.name="label" attr.type="string"/>"""
    body = """
        <node id="1"><data key="s">true</data><data key="i">p</data><data key="l">x</data></node>
        <node id="2"><data key="i">q</data><data key="l">y</data></node>
        <edge source="1" target="2"/>"""
    net = read(tmp_path, {"a.graphml": graphml(body, keys)})
    expected = {"smokes": [True, False], "year": [2020, 2020], "id_": ["p", "q"], "label": ["x", "y"]}
    assert net.nodes.to_dict("list") == expected
    assert net.edges.weight.tolist() == [0.5]


@pytest.mark.parametrize(
    "namespace", ["http://www.gexf.net/1.3", "http://gexf.net/1.3", "http://www.gexf.net/1.2draft"]
)
def test_gexf_defaults_and_reserved_names(namespace, tmp_path):
    body = """
        <attributes class="node">
          <attribute id="0" title="label" type="integer"><default>0</default></attribute>
          <attribute id="1" title="id" type="string"><default>q</default></attribute>
        </attributes>
        <nodes>
          <node id="1" label="Ann">
            <attvalues><attvalue for="0" value="1"/><attvalue for="1" value="p"/></attvalues>
          </node>
          <node id="2" label="Bo"/>
        </nodes>
        <edges><edge source="1" target="2"/></edges>"""
    net = read(tmp_path, {"a.gexf": gexf(body, namespace)})
    assert net.nodes.to_dict("list") == {"label": [1, 0], "id_": ["p", "q"], "label_": ["Ann", "Bo"]}


def test_a_pajek_project(tmp_path):
    text = """*Network club
        *Vertices 4 2
        1 "ann" 0.1 0.2
        2 "bo" 0.3 0.4
        3 "chess club" 0.5 0.6
        4 "choir" 0.7 0.8
        *Edges :1 "member"
        1 3 2,5 c Blue
        2 3
        *Arcs :2 "leads"
        2 4
        *Partition smokes.clu
        *Vertices 4
        1
        0
        9999998
        9999998
        *Vector age
        *Vertices 4
        14.5
        15
        3
        4
    """
    net = read(tmp_path, {"a.paj": text})
    assert net.nodes["mode"].tolist() == list("AABB")
    np.testing.assert_array_equal(
        net.nodes[["smokes", "age", "x"]].T, [[1, 0, np.nan, np.nan], [14.5, 15, 3, 4], [0.1, 0.3, 0.5, 0.7]]
    )
    assert pairs(net, "member") == links(("ann", "chess club"), ("bo", "chess club"))
    assert net.edges["member"].weight.tolist() == [2.5, 1]
    assert pairs(net, "leads") == {("bo", "choir")}


@pytest.mark.parametrize("labels", [("", "", "c"), ("a", "a", "c")])
def test_pajek_with_empty_or_repeated_labels_is_numbered(labels, tmp_path):
    net = read(tmp_path, {"a.net": '*Vertices 3\n1 "{}"\n2 "{}"\n3 "{}"\n*Edges\n1 2\n2 3\n'.format(*labels)})
    assert pairs(net) == links((1, 2), (2, 3))
    assert net.nodes.label[3] == "c"


def test_ucinet_with_several_matrices(tmp_path):
    text = "DL\nN=2 NM=2\nROW LABELS:\nann\nbo\nCOLUMN LABELS:\nann\nbo\n"
    text += "LEVEL LABELS:\nlikes\nknows\nDATA:\n0 1\n0 0\n0 2\n2 0\n"
    net = read(tmp_path, {"a.dat": text})
    assert pairs(net, "likes") == {("ann", "bo")}
    assert net.edges["knows"].to_numpy().tolist() == [["ann", "bo", 2]]


def test_gwt_distances_are_weights_only_on_request(tmp_path):
    files = {"n.csv": "CODE,y\n30,0\n10,1\n20,0\n", "w.gwt": "0 3 towns CODE\n10 20   7.5\n20 10   7.5\n"}
    net = read(tmp_path, files)
    assert list(net.ids) == [30, 10, 20]
    assert net.edges.to_dict("list") == {"source": [10], "target": [20], "distance": [7.5]}
    for weight in ("distance", True):
        assert read(tmp_path, files, weight=weight).edges.weight.tolist() == [7.5]
    assert list(read(tmp_path, {"w.gwt": "3\n1 3 2\n3 1 2\n"}).ids) == [1, 2, 3]
    with pytest.raises(pg.DataError, match="islands"):
        read(tmp_path, {"w.gwt": files["w.gwt"]})


@pytest.mark.parametrize(
    ("encoding", "code_page"), [("cp1252", 0), ("cp1252", 3), ("cp1252", 0x57), ("utf-8", 0)]
)
def test_a_dbfs_text_and_logicals(encoding, code_page, tmp_path):
    rows = [("Škoda né", "T"), ("b", "?"), ("c", "n"), ("d", " ")]
    table = dbf({"NAME": ("C", 12), "SICK": ("L", 1)}, rows, encoding, code_page)
    nodes = read(tmp_path, {"n.dbf": table, "g.net": "*Vertices 4\n"}).nodes
    assert nodes.NAME[1] == "Škoda né"
    assert nodes.SICK.dropna().to_dict() == {1: True, 3: False}


ENTITIES = '<?xml version="1.0"?><!DOCTYPE g [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>'


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.graphml", graphml(NODES + '</graph><graph edgedefault="undirected">'), "holds 2 graphs"),
        ("a.graphml", graphml(f'<node id="g"><graph>{NODES}</graph></node>'), "nested graph"),
        ("a.gexf", gexf(f'<nodes><node id="g"><nodes>{NODES}</nodes></node></nodes>'), "nested graph"),
        ("a.graphml", graphml(NODES + NODES), "repeats the node '1'"),
        ("a.graphml", graphml(NODES + '<edge source="1" target="9"/>'), "names the node '9'"),
        ("a.graphml", ENTITIES + graphml('<node id="&b;"/>'), "XML entity"),
        ("a.gexf", (ENTITIES + gexf("")).encode("utf-16"), "XML entity"),
        ("a.gml", GML + GML, "more than one graph"),
        ("a.paj", f"*Network a\n{PAJEK}*Network b\n{PAJEK}", "holds 2 networks"),
        ("a.net", "*Vertices 2\n*Arcs\n0 1\n", "names the node 0"),
        ("a.gal", "2\n1 1\n2\n2 1\n1\n3 0\n\n", "the 2 nodes of its header"),
        ("a.dl", "dl n=2\ndata:\n0 1\n1\n", "3 entries"),
        ("a.bin", b"\x1f\x00\x00", "not a text table"),
        ("a.sif", "a pp b\nb pp c\n", "Export it"),
        ("a.dl", "dl n=2\ndata:\n0 1E38\n1 0\n", "missing values"),
    ],
)
def test_a_faulty_graph_file_names_the_cause(name, text, message, tmp_path):
    with pytest.raises(pg.DataError, match=message) as error:
        read(tmp_path, {name: text})
    assert name in str(error.value)


def zipped(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return data.getvalue()


def test_compressed_files(tmp_path):
    edges = b"1 2\n2 3\n"
    both = {
        "data/nodes.csv": "id,y\n1,0\n2,1\n3,0\n",
        "data/edges.txt": edges,
        "README.txt": "",
        "__MACOSX/._edges.txt": "",
    }
    for name, data in {
        "a.txt.gz": gzip.compress(edges),
        "a.gml.bz2": bz2.compress(GML.encode()),
        "one.zip": zipped({"a.net": PAJEK}),
        "both.zip": zipped(both),
    }.items():
        net = read(tmp_path, {name: data})
        assert pairs(net) == links((1, 2), (2, 3))
    assert net.nodes.y.tolist() == [0, 1, 0]
    with pytest.raises(pg.DataError, match=r"holds 'a\.csv', 'b\.csv'"):
        read(tmp_path, {"unclear.zip": zipped({"a.csv": edges, "b.csv": edges})})


@pytest.mark.parametrize("name", ["a.csv.gz", "a.zip", "a.xlsx"])
def test_a_file_that_expands_past_the_limit_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "ANY_EXPANSION_BYTES", 2**20)
    zeros = bytes(2**23)
    with pytest.raises(pg.DataError, match="expands to over"):
        read(tmp_path, {name: gzip.compress(zeros) if name.endswith("gz") else zipped({"a.csv": zeros})})


def test_yeds_layout_does_not_replace_an_attribute(tmp_path):
    keys = '<key id="d" for="node" attr.name="y" attr.type="int"/><key id="g" for="node" yfiles.type="nodegraphics"/>'
    shape = '<ShapeNode xmlns="http://www.yworks.com/xml/graphml"><Geometry x="10" y="20"/></ShapeNode>'
    body = f'<node id="1"><data key="d">1</data><data key="g">{shape}</data></node>'
    assert read(tmp_path, {"a.graphml": graphml(body, keys)}).nodes.y.tolist() == [1]


@pytest.mark.parametrize("keyword", ["COLUMN LABELS", "col labels"])
@pytest.mark.parametrize(
    ("form", "data"),
    [("fullmatrix", "0 0 1\n1 0 0\n0 0 0"), ("edgelist1", "1 3\n2 1"), ("nodelist1", "1 3\n2 1")],
)
def test_ucinet_columns_may_have_their_own_order(keyword, form, data, tmp_path):
    text = f"dl n=3 format={form}\nrow labels:\nann bo cy\n{keyword}:\nCY ann bo\ndata:\n{data}\n"
    assert pairs(read(tmp_path, {"a.dl": text})) == {("ann", "bo"), ("bo", "cy")}


def test_ucinet_column_labels_name_the_nodes_or_are_refused(tmp_path):
    text = "dl n=2\n{}column labels:\nann bo\ndata:\n0 1\n0 0\n"
    assert pairs(read(tmp_path, {"a.dl": text.format("")})) == {("ann", "bo")}
    with pytest.raises(pg.DataError, match=r"different labels.*'bo'"):
        read(tmp_path, {"a.dl": text.format("row labels:\nann cy\n")})


@pytest.mark.parametrize("weight", ["NA", "nan", "NaN", "null", "None", "N/A", "?", "high", "True"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.net", "*Vertices 3\n*Edges\n1 2 4\n2 3 {}\n"),
        ("a.net", "*Vertices 3\n*Arcs\n1 2 {} c Blue\n"),
        ("a.net", "*Vertices 2\n*Matrix\n0 {}\n2 0\n"),
        ("a.dl", "dl n=3 format=edgelist1\ndata:\n1 2 4\n2 3 {}\n"),
    ],
)
def test_a_weight_that_is_no_number_is_refused_by_name(name, text, weight, tmp_path):
    with pytest.raises(pg.DataError, match=f"'{re.escape(weight)}'"):
        read(tmp_path, {name: text.format(weight)})


def test_ucinets_missing_value_is_no_weight(tmp_path):
    with pytest.raises(pg.DataError, match="'1E38'"):
        read(tmp_path, {"a.dl": "dl n=3 format=edgelist1\ndata:\n1 2 4\n2 3 1E38\n"})


def test_pajeks_drawing_words_may_stand_in_place_of_a_weight(tmp_path):
    text = '*Vertices 5\n*Edges\n1 2 c Blue\n2 3 3 w 2\n3 4 L "old friends"\n4 5\n'
    assert read(tmp_path, {"a.net": text}).edges.weight.tolist() == [1, 3, 1, 1]

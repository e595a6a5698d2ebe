"""GraphML and GEXF, through networkx.

networkx leaves defaults unapplied, merges or drops further graphs, lets a node's display label replace an attribute
of that name, and refuses arcs beside edges. So the document is checked and adjusted before networkx reads it.
"""

import contextlib
import copy
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers import expat

import pandas as pd

from pgmdep.files.graph import Graph
from pgmdep.support.errors import DataError, listing

# Declared attributes whose names networkx uses itself. They bear this prefix while it reads.
_RESERVED = ("id", "key", "label", "pid", "start", "end", "x", "y", "shape_type")
_SHIELD = "declared "


class _RootReached(Exception):
    """Ends the search for entities, which can be declared only above the root."""


def read_graphml(path: Path) -> Graph:
    """A file of one graph."""
    from networkx.readwrite.graphml import GraphMLReader

    reader = GraphMLReader(force_multigraph=True)
    root = _parse(path, reader.NS_GRAPHML)
    element = _only_graph(path, root)
    is_directed = element.get("edgedefault") == "directed"
    kinds = {"true": "directed", "false": "undirected"}
    for edge in element.findall("{*}edge"):
        edge.set(
            "type", kinds.get(edge.attrib.pop("directed", ""), "directed" if is_directed else "undirected")
        )
    element.set("edgedefault", _unify_directions(element, element.get("edgedefault", "undirected")))
    for key in root.findall("{*}key"):
        _shield(key, "attr.name")
    with warnings.catch_warnings(
        action="ignore", category=UserWarning
    ):  # of ports, and of keys without a type
        keys, defaults = reader.find_graphml_keys(root)
        graph = reader.make_graph(element, keys, {})

    def defaults_of(kind: str) -> dict[str, Any]:
        return {
            keys[key]["name"]: value
            for key, value in defaults.items()
            if keys[key]["for"] in (kind, "all", None)
        }

    return _finish(path, graph, element, defaults_of("node"), defaults_of("edge"))


def read_gexf(path: Path) -> Graph:
    """A file of one graph, in any version."""
    from networkx.readwrite.gexf import GEXFReader

    reader = GEXFReader()
    root = _parse(path, reader.NS_GEXF)
    element = _only_graph(path, root)
    default = element.get("defaultedgetype", "undirected")
    for edges in element.findall("{*}edges"):
        for edge in edges:
            edge.set("type", edge.get("type", default))
        element.set("defaultedgetype", _unify_directions(edges, default))
    for attribute in element.iterfind("{*}attributes/{*}attribute"):
        _shield(attribute, "title")
    graph = reader.make_graph(element)
    return _finish(path, graph, element, graph.graph.get("node_default", {}), graph.graph["edge_default"])


def _parse(path: Path, namespace: str) -> Element:
    """The root, moved into the namespace that networkx expects: tools differ in version and spelling."""
    _refuse_entities(path)
    root = ElementTree.parse(path).getroot()
    own = root.tag[: root.tag.find("}") + 1]
    if own != f"{{{namespace}}}":
        for element in root.iter():
            local = element.tag.removeprefix(own)
            if not local.startswith("{"):
                element.tag = f"{{{namespace}}}{local}"
    return root


def _refuse_entities(path: Path) -> None:
    def refuse(name: str, *details: object) -> NoReturn:
        raise DataError(
            f"{path.name} declares the XML entity {name!r}. Entities can expand without limit, and are refused."
        )

    def stop(*details: object) -> NoReturn:
        raise _RootReached

    parser = expat.ParserCreate()
    parser.EntityDeclHandler = refuse
    parser.StartElementHandler = stop
    with path.open("rb") as file, contextlib.suppress(_RootReached):
        parser.ParseFile(file)


def _only_graph(path: Path, root: Element) -> Element:
    graphs = root.findall("{*}graph")
    if len(graphs) != 1:
        raise DataError(f"{path.name} holds {len(graphs)} graphs. Save one in a file of its own.")
    (graph,) = graphs
    for node in _node_elements(graph):
        if any(child.tag.endswith(("}graph", "}nodes", "}edges")) for child in node):
            raise DataError(
                f"In {path.name}, the node {node.get('id')!r} holds a nested graph. Ungroup it and save again."
            )
    return graph


def _node_elements(graph: Element) -> list[Element]:
    return graph.findall("{*}node") + graph.findall("{*}nodes/{*}node")


def _unify_directions(parent: Element, default: str) -> str:
    """Give all the edges in `parent` one `type`, and return it. Beside arcs, any other edge becomes two arcs."""
    edges = parent.findall("{*}edge")
    kinds = {edge.get("type") for edge in edges} or {default}
    if kinds == {"undirected"}:
        return "undirected"
    for edge in edges:
        if edge.attrib.pop("type") != "directed":
            back = copy.deepcopy(edge)
            back.attrib.update(source=edge.attrib["target"], target=edge.attrib["source"])
            parent.append(back)
    return "directed"


def _shield(declaration: Element, field: str) -> None:
    if declaration.get(field) in _RESERVED:
        declaration.set(field, _SHIELD + declaration.attrib[field])


def _finish(
    path: Path, graph: Any, element: Element, node_defaults: dict[str, Any], edge_defaults: dict[str, Any]
) -> Graph:
    listed = pd.Index([node.get("id") for node in _node_elements(element)])
    if listed.has_duplicates:
        raise DataError(f"{path.name} repeats the node {listing(listed[listed.duplicated()].unique())}.")
    if len(listed) < len(graph):
        unknown = [node for node in graph if node not in listed]
        raise DataError(
            f"In {path.name}, an edge names the node {listing(unknown)}, which the file does not list."
        )
    if node_defaults:
        for _, data in graph.nodes(data=True):
            data.update(node_defaults | data)
    if edge_defaults:
        for _, _, data in graph.edges(data=True):
            data.update(edge_defaults | data)
    found = Graph.from_networkx(graph)
    edges = found.relations[None]
    nodes = _unshielded(found.nodes).rename(columns={"id": "id_"})
    return replace(
        found, nodes=nodes, relations={None: replace(edges, attributes=_unshielded(edges.attributes))}
    )


def _unshielded(table: Any) -> pd.DataFrame:
    """A declared attribute has its name back, and the format's own of that name gains an underscore."""
    declared = [name for name in _RESERVED if _SHIELD + name in table]
    return table.rename(
        columns={name: f"{name}_" for name in declared} | {_SHIELD + name: name for name in declared}
    )

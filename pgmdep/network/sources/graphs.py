"""Node and edge tables from a networkx graph, and back."""

from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.network.ids import as_index
from pgmdep.support.types import Ints


def networkx_tables(graph: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The node table and the edge table. The graph's keys are the ids."""
    ids = as_index(graph)
    (source, target), attributes = networkx_edges(graph)
    return networkx_nodes(graph).assign(id=ids), attributes.assign(source=ids[source], target=ids[target])


def networkx_nodes(graph: Any) -> pd.DataFrame:
    """The nodes' attributes. One named `id` gains an underscore."""
    nodes = pd.DataFrame([data for _, data in graph.nodes(data=True)], index=range(len(graph)))
    return nodes.rename(columns={"id": "id_"})


def networkx_edges(graph: Any) -> tuple[Ints, pd.DataFrame]:
    """The ends as positions, shape (2, edges), and the attributes. `source` and `target` gain an underscore."""
    source, target, records = _list_edges(graph)
    edges = pd.DataFrame(records if any(records) else {}, index=range(len(records)))
    if "weight" in edges:
        edges["weight"] = [record.get("weight", 1) for record in records]
    return np.stack([source, target]), edges.rename(columns={"source": "source_", "target": "target_"})


def _list_edges(graph: Any) -> tuple[Ints, Ints, list[dict[Any, Any]]]:
    """Each edge's source position, target position and attributes."""
    # Walking objects that exist already is far cheaper than graph.edges, which makes a tuple for each edge.
    adjacency = dict(graph.adjacency())
    neighborhoods = adjacency.values()
    position = {node: number for number, node in enumerate(graph)}
    source = np.repeat([position[node] for node in adjacency], list(map(len, neighborhoods)))
    target = np.fromiter(map(position.get, chain.from_iterable(neighborhoods)), int, len(source))
    data = np.fromiter(chain.from_iterable(near.values() for near in neighborhoods), object, len(source))
    if not graph.is_directed():
        is_first_listing = source <= target
        source = source[is_first_listing]
        target = target[is_first_listing]
        data = data[is_first_listing]
    records = list(data)
    if graph.is_multigraph():
        copies = list(map(len, records))
        source = np.repeat(source, copies)
        target = np.repeat(target, copies)
        records = [record for by_key in records for record in by_key.values()]
    return source.astype(int), target, records


def to_networkx(nodes: pd.DataFrame, relations: Mapping[Any, tuple[pd.DataFrame, bool]]) -> Any:
    """A graph from each relation's edge table and whether it is directed, by name (`None` if unnamed).

    Beside a directed relation, an undirected edge becomes two arcs.
    """
    import networkx as nx

    any_directed = any(is_directed for _, is_directed in relations.values())
    are_named = None not in relations
    if are_named:
        graph = nx.MultiDiGraph() if any_directed else nx.MultiGraph()
    else:
        graph = nx.DiGraph() if any_directed else nx.Graph()
    graph.add_nodes_from(nodes.to_dict("index").items())
    for name, (table, is_directed) in relations.items():
        key = (name,) if are_named else ()
        for data in table.to_dict("records"):
            source = data.pop("source")
            target = data.pop("target")
            arcs = [(source, target, *key, data)]
            if any_directed and not is_directed:
                arcs.append((target, source, *key, data))
            graph.add_edges_from(arcs)
    return graph

"""A `Network` from a file's graph and, perhaps, a node table with its match."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pgmdep.files.footers import check_no_footer
from pgmdep.files.graph import Graph, RowOrder
from pgmdep.files.ids import as_ids, first_number, whole_numbers
from pgmdep.files.join import COLUMNS_IN_ERROR, Key
from pgmdep.files.matches import Match, counts_rows
from pgmdep.files.node_tables import ROW_NAMES, NodeTable
from pgmdep.files.numbering import look_up
from pgmdep.files.values import with_missing
from pgmdep.network.ids import NodeIds
from pgmdep.network.network import Network, network_of
from pgmdep.network.parts import Parts
from pgmdep.network.relation import build_relation
from pgmdep.network.sources.tables import find_column, standard_names
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Ints


@dataclass(frozen=True, eq=False)
class Nodes:
    """The network's nodes.

    Attributes:
        table: Their other columns.
        rows: Each of the graph's nodes' row in it.
        join: A sentence on how the two were matched, if there were two files.
    """

    ids: NodeIds
    table: pd.DataFrame
    rows: Ints
    join: str | None = None


def own_nodes(graph: Graph, graph_file: str, key: Key) -> Nodes:
    """The nodes of a file that is read alone. `key` may name the attribute that holds their ids."""
    if graph.unlisted:
        graph = _with_islands(graph, graph_file)
    if len(graph.ids) == 0:
        raise DataError(f"{graph_file} has no nodes. If it is a list of no edges, give the node table too.")
    table = _attributes(graph)
    rows = np.arange(len(table))
    ids = graph.ids
    if key is not None:
        ids = _chosen_ids(graph, graph_file, key)
    elif graph.row_order is RowOrder.UNLISTED and ids.dtype.kind != "i":
        numbers = whole_numbers(ids)
        if numbers is None or ids.str.endswith(".0").all():
            # They are distinct as they were numbered, and hashing them again is slow.
            return Nodes(NodeIds(ids.rename("id"), table.index), table, rows)
        # R and pandas may spell one column as 1e+05 or 7.0, and the other as integers.
        rows, ids = pd.factorize(numbers)
        table = table[: len(ids)]
    return Nodes(NodeIds.checked(ids, table.index), table, rows)


def _with_islands(graph: Graph, graph_file: str) -> Graph:
    """Islands that a file does not name can be known only among record numbers."""
    first = first_number(graph.ids, graph.size)
    if first is None or graph.row_order is not RowOrder.STATED:
        raise DataError(
            f"{graph_file} has {graph.unlisted:,} islands that it does not name. Give the node table too."
        )
    edges = graph.relations[None]
    ends = graph.ids.to_numpy()[edges.ends] - first
    return Graph.of(pd.RangeIndex(first, first + graph.size), replace(edges, ends=ends), RowOrder.STATED)


def _attributes(graph: Graph) -> pd.DataFrame:
    return pd.DataFrame(index=range(len(graph.ids))) if graph.nodes is None else with_missing(graph.nodes)


def _chosen_ids(graph: Graph, graph_file: str, key: Key) -> pd.Index:
    attributes = pd.DataFrame() if graph.nodes is None else graph.nodes
    if isinstance(key, str) and key in graph.names:
        return graph.names[key]
    column = find_column(attributes.columns, key) if isinstance(key, str) else None
    if column is None:
        known = listing([*graph.names, *attributes.columns], COLUMNS_IN_ERROR)
        raise DataError(f"id={key!r} is no attribute of the nodes in {graph_file}, which have {known}.")
    return as_ids(attributes[column])


def joined_nodes(table: NodeTable, graph: Graph, graph_file: str, match: Match) -> Nodes:
    """The table's rows in its own order, with the graph's attributes that it lacks."""
    is_matched = np.zeros(len(table), bool)
    is_matched[match.rows] = True
    check_no_footer(table, match.column, is_matched)
    nodes = table.values
    if match.column is not None:
        ids = table.ids(match.column)
        is_only_id = match.column in (ROW_NAMES, find_column(nodes.columns, "id"))
        nodes = nodes.drop(columns=match.column) if is_only_id else nodes.assign(**{match.column: ids})
    elif len(graph.ids) == len(table):
        ids = graph.ids[np.argsort(match.rows)]
    else:
        first = graph.ids[0] - match.rows[0] if len(graph.ids) else 0
        ids = pd.RangeIndex(first, first + len(table))
    if ROW_NAMES in nodes and counts_rows(table.ids(ROW_NAMES)):
        nodes = nodes.drop(columns=ROW_NAMES)
    if graph.nodes is not None:
        own = _attributes(graph).drop(columns=nodes.columns, errors="ignore")
        nodes = nodes.join(own.set_axis(match.rows))
    nodes = nodes.rename(columns={"id": "id_"})

    join = f"{table.name} joined to {graph_file} {match}"
    if not is_matched.all():
        join += f"; {np.count_nonzero(~is_matched):,} of its rows are not in the graph, and have no edges"
    return Nodes(NodeIds.checked(ids, nodes.index), nodes, match.rows, join)


def assemble(nodes: Nodes, graph: Graph, directed: bool | None, weight: str | bool | None) -> Network:
    """The network, with the user's choices of direction and weights. It uses up the graph's edges."""
    ids = nodes.ids.index
    is_in_order = np.array_equal(nodes.rows, np.arange(len(nodes.rows)))
    relations = {}
    for name, edges in graph.relations.items():
        if directed and edges.are_pairs:
            edges = edges.both_ways(np.ones(len(edges.attributes), bool))
        source, target = edges.ends if is_in_order else look_up(nodes.rows, edges.ends)
        attributes = _with_weight(edges.attributes, weight)
        relation = build_relation(
            ids, source, target, attributes, edges.directed if directed is None else directed
        )
        if edges.directed is False and not edges.are_pairs and not relation.directed:
            # A matrix's two halves are no copies.
            relation = replace(relation, merged=relation.merged - len(relation))
        relations[name] = relation
    return network_of(Parts(nodes.ids, nodes.table.set_axis(ids), relations, arrays={}, join=nodes.join))


def _with_weight(attributes: pd.DataFrame, weight: str | bool | None) -> pd.DataFrame:
    """Couplings read the column `weight`. One of that name that is not to be read gains an underscore."""
    attributes = standard_names(attributes, ["weight"])
    if weight is None or (weight in (True, "weight") and "weight" in attributes):
        return attributes
    if weight is False:
        return attributes.rename(columns={"weight": "weight_"})
    if weight in (True, "weight"):
        column = attributes.columns[0] if attributes.shape[1] == 1 else None
    else:
        column = find_column(attributes.columns, str(weight))
    if column is None:
        raise DataError(
            f"weight={weight!r} picks no column of the edges, which have {listing(attributes.columns)}."
        )
    if column == "weight":
        return attributes
    return attributes.rename(columns={"weight": "weight_"}).assign(weight=attributes[column])

"""A `Network` from a file's graph and, perhaps, a node table with the reading that matches it."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.files.graph import Graph, RowOrder
from pgmdep.files.ids import as_ids, whole_numbers
from pgmdep.files.join import Key, Reading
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

# How the lines begin that spreadsheets and statistical offices put under a table.
_FOOTER = re.compile(r"(?i)((grand |sub)?totals?|sum|mean|average|sources?|notes?|generated|exported)\b|[*©]")
# Only so many rows at the end are looked at.
_MAX_FOOTER_ROWS = 5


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
    if graph.size:
        raise DataError(
            f"{graph_file} has {graph.size - len(graph.ids):,} islands that it does not name. Give the node table too."
        )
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


def _attributes(graph: Graph) -> pd.DataFrame:
    return pd.DataFrame(index=range(len(graph.ids))) if graph.nodes is None else with_missing(graph.nodes)


def _chosen_ids(graph: Graph, graph_file: str, key: Key) -> pd.Index:
    attributes = pd.DataFrame() if graph.nodes is None else graph.nodes
    if isinstance(key, str) and key in graph.names:
        return graph.names[key]
    column = find_column(attributes.columns, key) if isinstance(key, str) else None
    if column is None:
        known = listing([*graph.names, *attributes.columns], 20)
        raise DataError(f"id={key!r} is no attribute of the nodes in {graph_file}, which have {known}.")
    return as_ids(attributes[column])


def joined_nodes(table: NodeTable, graph: Graph, graph_file: str, reading: Reading) -> Nodes:
    """The table's rows in its own order, with the graph's attributes that it lacks."""
    is_matched = np.zeros(len(table), bool)
    is_matched[reading.rows] = True
    _check_no_footer(table, is_matched, reading)
    nodes = table.values
    if reading.column is not None:
        ids = table.ids(reading.column)
        is_only_id = reading.column in (ROW_NAMES, find_column(nodes.columns, "id"))
        nodes = nodes.drop(columns=reading.column) if is_only_id else nodes.assign(**{reading.column: ids})
    elif len(graph.ids) == len(table):
        ids = graph.ids[np.argsort(reading.rows)]
    else:
        first = graph.ids[0] - reading.rows[0] if len(graph.ids) else 0
        ids = pd.RangeIndex(first, first + len(table))
    if graph.nodes is not None:
        own = _attributes(graph).drop(columns=nodes.columns, errors="ignore")
        nodes = nodes.join(own.set_axis(reading.rows))
    nodes = nodes.rename(columns={"id": "id_"})

    join = f"{table.name} joined to {graph_file} {reading}"
    if not is_matched.all():
        join += f"; {np.count_nonzero(~is_matched):,} of its rows are not in the graph, and have no edges"
    return Nodes(NodeIds.checked(ids, nodes.index), nodes, reading.rows, join)


def _check_no_footer(table: NodeTable, is_matched: Any, reading: Reading) -> None:
    """A last row that the graph does not know may be a total or a note, which would pass for an isolated node."""
    key = table.written.columns[0] if reading.column is None else reading.column
    for row in range(len(table) - 1, max(len(table) - 1 - _MAX_FOOTER_ROWS, 0), -1):
        if is_matched[row]:
            return
        written = table.written.iloc[row]
        label = str(written[key])
        is_lone_remark = " " in label and table.values.iloc[row].count() == 1 and len(written) > 1
        is_under_numbers = label[:1].isalpha() and table.ids(key)[:row].astype("str").str.isdigit().all()
        if _FOOTER.match(label) or is_lone_remark or is_under_numbers:
            raise DataError(
                f"{table.name} ends with a row {label!r}, which is no node of the graph. Delete it."
            )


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
        relations[name] = build_relation(
            ids, source, target, attributes, edges.directed if directed is None else directed
        )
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

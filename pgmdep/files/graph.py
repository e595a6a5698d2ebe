"""What every reader of a graph, edge or weights file returns."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.files.ids import as_ids
from pgmdep.network.sources.graphs import networkx_edges, networkx_nodes
from pgmdep.network.sources.weights import is_one_sided
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Ints, Mask

# Drawing instructions are not data.
_DRAWING = ["viz", "graphics"]


class RowOrder(Enum):
    """What a format says of a table whose rows follow the file's nodes."""

    UNLISTED = auto()
    """The file has no list of nodes, and so no order."""
    UNUSUAL = auto()
    """Tables are matched by id, unless the user says otherwise."""
    USUAL = auto()
    """Such tables are the convention, as with Pajek."""
    STATED = auto()
    """The file's ids are the numbers of the table's rows, from 0 or from 1, as with a bare matrix."""

    @property
    def is_convention(self) -> bool:
        """Whether a table without a key is taken to follow the file's nodes."""
        return self in (RowOrder.USUAL, RowOrder.STATED)


@dataclass(frozen=True, eq=False)
class Edges:
    """One relation as a file lists it.

    Attributes:
        ends: Positions among the graph's nodes, shape (2, edges).
        attributes: A row per edge.
        directed: What the file says, or `None` if nothing.
        are_pairs: Whether the file calls them undirected and lists each once, in an order that means nothing.
    """

    ends: Ints
    attributes: pd.DataFrame
    directed: bool | None
    are_pairs: bool = False

    @classmethod
    def declared(cls, ends: Ints, attributes: pd.DataFrame, is_arc: Mask, default: bool = False) -> "Edges":
        """From a file that gives each edge's kind. Beside arcs, an undirected edge becomes two arcs."""
        if is_arc.any() or (default and len(is_arc) == 0):
            return cls(ends, attributes, directed=True).both_ways(~is_arc)
        return cls(ends, attributes, directed=False, are_pairs=True)

    @classmethod
    def of_matrix(cls, ends: Ints, attributes: pd.DataFrame) -> "Edges":
        """From a file that lists each node's neighbours. It is directed if some pair is listed one way only."""
        return cls(ends, attributes, directed=is_one_sided(ends))

    def both_ways(self, which: Mask) -> "Edges":
        """With the reverse of some edges added."""
        if not which.any():
            return self
        ends = np.hstack([self.ends, self.ends[::-1, which]])
        attributes = pd.concat([self.attributes, self.attributes[which]], ignore_index=True)
        return replace(self, ends=ends, attributes=attributes, are_pairs=False)


@dataclass(frozen=True, eq=False)
class Graph:
    """A file's nodes and edges.

    Attributes:
        ids: The nodes' ids when the file is read alone.
        relations: By name. An only relation has the name `None`.
        names: Each way in which a table may refer to the nodes, such as "id" and "label". A bare matrix has none.
        nodes: The nodes' attributes, a row per node, or `None`.
        key: The column of a table that the file says holds its ids.
        unlisted: How many islands the file counts but does not name.
    """

    ids: pd.Index
    relations: dict[Any, Edges]
    row_order: RowOrder
    names: dict[str, pd.Index]
    nodes: pd.DataFrame | None = None
    key: str | None = field(default=None, kw_only=True)
    unlisted: int = field(default=0, kw_only=True)

    @property
    def size(self) -> int:
        """The number of nodes."""
        return len(self.ids) + self.unlisted

    @classmethod
    def of(
        cls, ids: pd.Index, edges: Edges, row_order: RowOrder, nodes: pd.DataFrame | None = None
    ) -> "Graph":
        """A graph of one relation, whose nodes have one id each."""
        if row_order is not RowOrder.UNLISTED and not ids.is_unique:
            raise DataError(f"The file repeats the node {listing(ids[ids.duplicated()].unique())}.")
        return cls(ids, {None: edges}, row_order, {"id": ids}, nodes)

    @classmethod
    def from_networkx(cls, graph: Any) -> "Graph":
        """From what networkx read. The graph's keys are the ids."""
        nodes = networkx_nodes(graph).drop(columns=_DRAWING, errors="ignore")
        ends, attributes = networkx_edges(graph)
        is_arc = np.full(len(attributes), graph.is_directed())
        attributes = attributes.drop(columns=_DRAWING, errors="ignore")
        edges = Edges.declared(ends, attributes, is_arc, graph.is_directed())
        return cls.of(as_ids(graph), edges, RowOrder.UNUSUAL, nodes)


def positions_among(ids: pd.Index, named: Any) -> Ints:
    """Where the nodes that a file's edges name stand in its own list of nodes."""
    named = np.asarray(named)
    positions = ids.get_indexer(named.ravel())
    if (positions < 0).any():
        unknown = pd.unique(named.ravel()[positions < 0])
        raise DataError(f"An edge names the node {listing(unknown)}, which the file does not list.")
    return positions.reshape(named.shape)

"""What a `Network` is made of, in the form that the library's other layers read."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.network.cells import Cells, nested_cells
from pgmdep.network.ids import NodeIds
from pgmdep.network.relation import Relation
from pgmdep.network.sources.shapes import has_geometry
from pgmdep.support.arrays import distinct_pairs
from pgmdep.support.hashing import Keys, keys_of
from pgmdep.support.types import Ints

# The usual names of the columns that place a node across and up a map, in order of preference.
_MAP_COLUMNS = (("col", "row"), ("lon", "lat"), ("longitude", "latitude"), ("easting", "northing"))


@dataclass(frozen=True, eq=False)
class Parts:
    """A network's own data. They are not copies, so nothing may write to them.

    Attributes:
        ids: The node ids, with their look-up.
        nodes: The node columns, indexed by id.
        relations: The edges by relation name. An unnamed relation has the key `None`.
        arrays: Dense or sparse matrices by name, with a row per node.
        grid: The shape of the lattice that the network was built from, if any.
        coordinates: The two columns that it was built from, across and up, if any.
        join: How a file's table was joined to its graph, if it was read so.
    """

    ids: NodeIds
    nodes: pd.DataFrame
    relations: Mapping[Any, Relation]
    arrays: Mapping[str, Any]
    grid: tuple[int, ...] | None = None
    coordinates: tuple[str, ...] | None = None
    join: str | None = None

    def all_ends(self) -> Ints:
        """The ends of all relations' edges, shape (2, edges)."""
        return np.hstack([relation.ends for relation in self.relations.values()])

    @cached_property
    def joined(self) -> Ints:
        """The distinct pairs of nodes that any relation joins in either direction, shape (2, pairs)."""
        if len(self.relations) > 1:
            return distinct_pairs(self.all_ends())
        (relation,) = self.relations.values()
        return relation.undirected().ends

    @cached_property
    def keys(self) -> Keys:
        """A hash of each node's id."""
        return keys_of(self.nodes.index)

    @cached_property
    def cells(self) -> Cells:
        """The graph cut into nested cells."""
        return nested_cells(self.keys, self.joined)

    def position_columns(self) -> tuple[str, ...] | None:
        """The two columns that place the nodes in a plot by default, across and up, if there are any."""
        usual = (pair for pair in _MAP_COLUMNS if set(pair) <= set(self.nodes))
        return self.coordinates or next(usual, None)

    def drawn_columns(self) -> set[str]:
        """The columns that a plot needs to place the nodes."""
        shapes = {"geometry"} if has_geometry(self.nodes) else set()
        return shapes | set(self.position_columns() or ())

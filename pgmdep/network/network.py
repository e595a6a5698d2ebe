"""`Network`: nodes with columns, joined by one or several relations.

A relation is one set of edges, such as friendship or roads. A network keeps its data in `parts`, which the
library's other layers read; users get copies.
"""

import copy
import html
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from pgmdep.network.ids import NodeIds, detached
from pgmdep.network.parts import Parts
from pgmdep.network.relation import Relation, build_relation, no_attributes
from pgmdep.network.sources import graphs, lattices, matrices, points, shapes, tables, weights
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Matrix

# How many column names fit a summary, and how many an error lists so that the user finds the one meant.
_COLUMNS_IN_SUMMARY = 12
_COLUMNS_IN_ERROR = 20


class Network:
    """One observed network. It is immutable, and matches its tables by node id, never by position.

    Self-loops are dropped, and copies of an edge are merged.

    Args:
        nodes: A row per node. Ids are the `id` column, else the index.
        edges: A table with `source`, `target` and any attributes, or a dict of them by relation name.
            pandas and Polars frames both work, and so do libpysal weights.
        directed: Whether an edge runs from source to target; a dict sets it by relation. By default a
            list with every pair once, or every pair both ways, is undirected, and any other is an error.
        arrays: Dense or sparse matrices by name, with one row per row of `nodes`. A data frame
            is matched by its index.

    Raises:
        DataError: If an id is missing or repeated, an edge names an unknown node, the direction is unclear,
            or a table or an array is malformed.

    Examples:
        >>> nodes = pd.DataFrame({"id": ["a", "b", "c"], "smokes": [1, 0, 1]})
        >>> edges = pd.DataFrame({"source": ["a", "b"], "target": ["b", "c"]})
        >>> len(pg.Network(nodes, edges))
        3
    """

    def __init__(
        self,
        nodes: pd.DataFrame,
        edges: pd.DataFrame | Mapping[str, pd.DataFrame],
        *,
        directed: bool | Mapping[str, bool] | None = None,
        arrays: Mapping[str, Any] | None = None,
    ) -> None:
        ids, columns = tables.node_table(nodes)
        relations = _read_relations(ids, edges, directed)
        copies = {}
        for name, matrix in (arrays or {}).items():
            if name in columns:
                raise DataError(f"{name!r} names both a column and an array. Rename one.")
            copies[name] = matrices.node_array(name, matrix, ids)
        self.parts = Parts(ids, columns.set_axis(ids.index), relations, copies)

    @classmethod
    def from_networkx(cls, graph: Any) -> "Network":
        """Convert a networkx graph. Its keys become the ids, and its attributes become columns.

        Args:
            graph: Any networkx graph. Where only some edges have a `weight`, the rest have weight 1. A node's
                `id` attribute gains an underscore, and so do an edge's `source` and `target`.

        Returns:
            A network with one relation, which is directed if the graph is.

        Raises:
            DataError: If the graph has no nodes.
        """
        nodes, edges = graphs.networkx_tables(graph)
        return cls(nodes, edges, directed=graph.is_directed())

    @classmethod
    def from_adjacency(
        cls, matrix: Any, nodes: pd.DataFrame, *, arrays: Mapping[str, Any] | None = None
    ) -> "Network":
        """Read a symmetric adjacency matrix.

        Args:
            matrix: Sparse or dense, shape (nodes, nodes), in the row order of `nodes`. A data frame's rows
                and columns are matched by id.
            nodes: A row per node, as in `Network`.
            arrays: Matrices by name, as in `Network`.

        Returns:
            An undirected network. Each entry off the diagonal that is not zero is an edge's `weight`.

        Raises:
            DataError: If the matrix has the wrong shape, is not finite or is not symmetric.
        """
        ids, _ = tables.node_table(nodes)
        return cls(nodes, matrices.adjacency_edges(matrix, ids), directed=False, arrays=arrays)

    @classmethod
    def from_lattice(
        cls,
        columns: Mapping[str, Any],
        *,
        neighbors: int = 4,
        offsets: Sequence[Sequence[int]] | None = None,
        periodic: bool | Sequence[bool] = False,
        mask: ArrayLike | None = None,
    ) -> "Network":
        """Make a node of every cell of 2-D or 3-D arrays. Ids are flat row-major positions.

        Args:
            columns: Arrays of one shape, by name.
            neighbors: 4 or 8 in two dimensions; 6 (which 4 also gives), 18 or 26 in three.
            offsets: Steps to the neighbours, such as `[(0, 1), (1, 0), (0, 2)]`, in place of `neighbors`.
                Each edge's step is in its `direction` column.
            periodic: Whether opposite borders are joined, for all axes or for each.
            mask: A boolean array, true at the cells to keep.

        Returns:
            An undirected network, whose `to_grid` puts values back in the arrays' shape.

        Raises:
            DataError: If the shapes differ or have neither 2 nor 3 axes, a column is named `id`, or
                `neighbors`, `offsets` or `periodic` does not suit the shape.

        Examples:
            >>> net = pg.Network.from_lattice({"moisture": np.zeros((2, 3))})
            >>> len(net.edges)
            7
        """
        nodes, edges, shape = lattices.lattice_tables(columns, neighbors, offsets, periodic, mask)
        return with_parts(cls(nodes, edges, directed=False), grid=shape)

    @classmethod
    def from_coordinates(
        cls, nodes: pd.DataFrame, columns: Sequence[str], *, radius: float | None = None, k: int | None = None
    ) -> "Network":
        """Join nodes within `radius` of each other, or each node to its `k` nearest and any that tie with them.

        Args:
            nodes: A row per node, as in `Network`.
            columns: The columns that hold the coordinates. Distance is Euclidean in them.
            radius: The greatest distance of an edge.
            k: How many neighbours each node chooses, in place of `radius`. Either end's choice makes an edge.

        Returns:
            An undirected network with the edge column `distance`.

        Raises:
            DataError: Unless exactly one of `radius` and `k` is given; if the radius is not positive or `k`
                is not below the number of nodes; if the coordinates are absent, not finite or too coarsely
                rounded; or if there would be too many edges.
            ModelError: If `k` is not a positive whole number.
        """
        ids, table = tables.node_table(nodes)
        net = cls(nodes, points.nearby_edges(table, ids.index, columns, radius, k), directed=False)
        if len(columns) != 2 or isinstance(columns, str):
            return net
        across_and_up = ("col", "row") if set(columns) == {"col", "row"} else tuple(columns)
        return with_parts(net, coordinates=across_and_up)

    @classmethod
    def from_geodataframe(cls, frame: Any, *, contiguity: str = "queen") -> "Network":
        """Join the polygons that touch. It needs the extra `spatial`.

        Args:
            frame: A GeoDataFrame of polygons, with a row per node. Ids are the `id` column, else the index.
            contiguity: `"queen"` joins polygons that share a point, and `"rook"` those that share a stretch of
                border. Gaps as small as rounding are bridged, and polygons that overlap are joined.

        Returns:
            An undirected network. Its column `geometry` holds the shapes, which plots draw.

        Raises:
            DataError: If `frame` is no GeoDataFrame, or a shape is missing or no polygon.
            ModelError: If `contiguity` is neither of its choices.
        """
        nodes = shapes.without_placeholder_ids(shapes.with_geometry(frame))
        return cls.from_edge_index(
            shapes.touching_pairs(nodes["geometry"], contiguity), nodes, directed=False
        )

    @classmethod
    def from_edge_index(
        cls,
        edge_index: ArrayLike,
        nodes: pd.DataFrame,
        *,
        arrays: Mapping[str, Any] | None = None,
        directed: bool | None = None,
    ) -> "Network":
        """Read edges as PyTorch Geometric and other graph-learning libraries keep them.

        Args:
            edge_index: Integers of shape (2, edges): positions in `nodes`, whatever its ids are.
            nodes: A row per node, as in `Network`.
            arrays: Matrices by name, as in `Network`.
            directed: By default the network is undirected if every pair is listed both ways, as in those libraries.

        Returns:
            A network with one relation.

        Raises:
            DataError: If `edge_index` has another shape, or holds anything but positions in `nodes`.

        Examples:
            >>> len(pg.Network.from_edge_index([[0, 1], [1, 0]], pd.DataFrame({"y": [0, 1]})).edges)
            1
        """
        net = cls(nodes, pd.DataFrame(columns=["source", "target"]), arrays=arrays)
        ends = matrices.checked_positions(edge_index, len(net))
        if directed is None:
            directed = weights.is_one_sided(ends)
        return with_parts(
            net, relations={None: build_relation(net.ids, ends[0], ends[1], no_attributes(ends), directed)}
        )

    def __len__(self) -> int:
        return len(self.parts.nodes)

    @property
    def ids(self) -> pd.Index:
        """The node ids, in the order of `nodes`."""
        return self.parts.ids.index

    @property
    def nodes(self) -> pd.DataFrame:
        """The node columns, indexed by id."""
        return detached(self.parts.nodes)

    @property
    def edges(self) -> Any:
        """The distinct edges with their attributes: a table, or a dict of tables if relations were named."""
        by_name = {name: self._edge_table(relation) for name, relation in self.parts.relations.items()}
        return by_name.get(None, by_name)

    @property
    def arrays(self) -> dict[str, Matrix]:
        """Copies of the matrices, by name."""
        return {name: matrix.copy() for name, matrix in self.parts.arrays.items()}

    def _edge_table(self, relation: Relation) -> pd.DataFrame:
        source, target = relation.ends
        ends = pd.DataFrame({"source": self.ids[source], "target": self.ids[target]})
        return pd.concat([ends, relation.attributes], axis=1)

    def relation(self, name: str | None = None) -> Relation:
        """One relation, in the form that the compiler reads. For a table by id, use `edges`.

        Args:
            name: The relation's name. It may be left out if there is only one.

        Returns:
            The edges between node positions. They are not a copy, so do not write to them.

        Raises:
            DataError: If there is no such relation, or there are several and none is named.
        """
        if name is None and len(self.parts.relations) == 1:
            return next(iter(self.parts.relations.values()))
        if name not in self.parts.relations:
            problem = "Name the relation to use" if name is None else f"There is no relation {name!r}"
            known = "one unnamed relation" if None in self.parts.relations else listing(self.parts.relations)
            raise DataError(f"{problem}: the network has {known}.")
        return self.parts.relations[name]

    def with_columns(self, /, **columns: Any) -> "Network":
        """Add or replace node columns.

        Args:
            **columns: By name: a series, a dict or one simulated draw, which is matched by id and leaves
                other nodes missing; an array in node order, or in the shape of the lattice; or one value.

        Returns:
            A new network. This one is unchanged.

        Raises:
            DataError: If a name is `id` or an array's, or the values cannot be matched to the nodes.
        """
        taken = columns.keys() & {"id", *self.parts.arrays}
        if taken:
            raise DataError(f"{listing(taken)} is the name of the ids or of an array. Choose another.")
        nodes = self.nodes
        for name, values in columns.items():
            if isinstance(values, np.ndarray) and values.shape == self.parts.grid:
                values = values.ravel()[self.ids]
            nodes[name] = self.parts.ids.align(values, repr(name))
        return with_parts(self, nodes=nodes)

    def subgraph(self, ids: Any) -> "Network":
        """Keep some nodes, and the edges among them.

        Args:
            ids: A list of node ids, or a boolean mask over the nodes.

        Returns:
            A new network, whose nodes are in this one's order.

        Raises:
            DataError: If an id is unknown, the mask does not cover every node, or no node is kept.
        """
        keep = self.parts.ids.mask(ids, "`ids`")
        kept_ids = NodeIds.checked(self.ids[keep], self.parts.ids.rows[keep])
        position = np.cumsum(keep, dtype=np.int32) - 1
        relations = {}
        for name, relation in self.parts.relations.items():
            source, target = relation.ends
            inside = relation.select(keep[source] & keep[target])
            relations[name] = replace(inside, size=len(kept_ids.index), ends=position[inside.ends])
        return with_parts(
            self,
            ids=kept_ids,
            nodes=self.parts.nodes[keep].set_axis(kept_ids.index),
            relations=relations,
            arrays={name: matrix[keep] for name, matrix in self.parts.arrays.items()},
        )

    def to_grid(self, values: Any) -> NDArray[Any]:
        """Put values back on the lattice that the network was built from.

        Args:
            values: A column's name, a value per node, a data frame, or draws of shape (draws, nodes).

        Returns:
            An array in the lattice's shape, with NaN at absent cells. A data frame's columns add a last axis,
            and draws a first.

        Raises:
            DataError: If `from_lattice` did not make the network, or the values do not match its nodes.
        """
        if self.parts.grid is None:
            raise DataError("to_grid needs a network made by Network.from_lattice.")
        if isinstance(values, pd.DataFrame):
            return np.stack([self.to_grid(column) for _, column in values.items()], axis=-1)
        if np.ndim(values) == 2:
            return np.stack([self.to_grid(draw) for draw in values])
        column = self.column(values) if isinstance(values, str) else self.parts.ids.align(values, "`values`")
        cells = column.reindex(range(np.prod(self.parts.grid)))
        return cells.to_numpy(copy=True).reshape(self.parts.grid)

    def column(self, name: str) -> pd.Series:
        """One node column.

        Args:
            name: The column's name, which is case-sensitive.

        Returns:
            A copy of the column, indexed by id.

        Raises:
            DataError: If there is no such column.
        """
        if name not in self.parts.nodes:
            alike = [column for column in self.parts.nodes if str(column).lower() == str(name).lower()]
            if alike:
                hint = f"Names are case-sensitive, and there is {alike[0]!r}"
            else:
                hint = f"They have {listing(self.parts.nodes.columns, _COLUMNS_IN_ERROR)}"
            raise DataError(f"The nodes have no column {name!r}. {hint}.")
        return self.parts.nodes[name]

    def to_networkx(self) -> Any:
        """Convert to networkx, with all node and edge columns as attributes.

        Returns:
            A graph, which is directed if any relation is; an undirected edge then becomes two arcs. Named
            relations give a multigraph whose keys are their names.
        """
        relations = {
            name: (self._edge_table(relation), relation.directed)
            for name, relation in self.parts.relations.items()
        }
        return graphs.to_networkx(self.parts.nodes, relations)

    def __repr__(self) -> str:
        columns = listing(self.parts.nodes.columns, _COLUMNS_IN_SUMMARY)
        lines = [f"Network of {len(self):,} nodes, with columns {columns}"]
        for name, relation in self.parts.relations.items():
            heading = "" if name is None else f"{name}: "
            lines.append(f"  {heading}{_describe(relation)}")
        for name, matrix in self.parts.arrays.items():
            lines.append(f"  array {name}: {matrix.shape[1]:,} columns")
        if self.parts.join is not None:
            lines.append(f"  {self.parts.join}")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        first_rows = self.parts.nodes.head().to_html(max_cols=_COLUMNS_IN_SUMMARY, border=0)
        return f"<pre>{html.escape(repr(self))}</pre>{first_rows}"


def network_of(parts: Parts) -> Network:
    """A network of parts that were built elsewhere. Nothing checks that they fit together."""
    net = object.__new__(Network)
    net.parts = parts
    return net


def with_parts(net: Network, **parts: Any) -> Network:
    """A copy of a network with some of its `Parts` replaced. Nothing checks that they fit together."""
    changed = copy.copy(net)
    changed.parts = replace(net.parts, **parts)
    return changed


def rebuild_network(
    nodes: pd.DataFrame,
    relations: dict[Any, Relation],
    arrays: Mapping[str, Any],
    grid: tuple[int, ...] | None,
    coordinates: tuple[str, ...] | None,
) -> Network:
    """A network whose relations are built already. `nodes` is indexed by id."""
    # With an `id` column in place, a column such as `ID` is not taken for the ids.
    table = nodes.assign(id=nodes.index)
    net = Network(table, pd.DataFrame(columns=["source", "target"]), arrays=arrays)
    return with_parts(net, relations=relations, grid=grid, coordinates=coordinates)


def as_network(net: Any) -> Network:
    """What a verb was given as its network: a `Network`, or a networkx graph."""
    if isinstance(net, Network):
        return net
    if hasattr(net, "is_multigraph"):
        return Network.from_networkx(net)
    raise DataError(f"Expected a pg.Network or a networkx graph, not {type(net).__name__}.")


def _read_relations(
    ids: NodeIds, edges: Any, directed: bool | Mapping[str, bool] | None
) -> dict[Any, Relation]:
    """The relations by name. A single edge table has the name `None`."""
    by_name: dict[Any, Any] = dict(edges) if isinstance(edges, Mapping) else {None: edges}
    directions = directed if isinstance(directed, Mapping) else dict.fromkeys(by_name, directed)
    if not by_name or directions.keys() - by_name.keys():
        raise DataError(f"The relations are {listing(by_name)}, but `directed` has {listing(directions)}.")
    return {name: _read_relation(ids, table, name, directions.get(name)) for name, table in by_name.items()}


def _read_relation(ids: NodeIds, edges: Any, name: str | None, directed: bool | None) -> Relation:
    what = "the edge table" if name is None else f"the edge table {name!r}"
    if weights.is_spatial_weights(edges):
        weights.check_spatial_ids(edges, ids.index)
        edges = weights.spatial_edges(edges)
        if directed is None:
            directed = weights.one_sided(edges)
    edges = tables.edge_table(edges, what)
    source = ids.positions(edges["source"], what)
    target = ids.positions(edges["target"], what)
    return build_relation(ids.index, source, target, edges.drop(columns=["source", "target"]), directed)


def _describe(relation: Relation) -> str:
    kind = "directed" if relation.directed else "undirected"
    facts = [f"{len(relation):,} {kind} edges"]
    if len(relation.attributes.columns):
        facts.append(f"with {listing(relation.attributes.columns)}")
    if relation.merged:
        facts.append(f"{relation.merged:,} copies merged")
    if relation.loops:
        facts.append(f"{relation.loops:,} self-loops dropped")
    return ", ".join(facts)

"""Node and edge tables from other descriptions of a graph, and back to networkx."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.network.ids import NodeIds, as_index
from pgmdep.support import limits
from pgmdep.support.errors import DataError, check_count, listing

# By dimensions and number of neighbours: along how many axes one step may move.
_AXES_PER_STEP = {(2, 4): 1, (2, 8): 2, (3, 4): 1, (3, 6): 1, (3, 18): 2, (3, 26): 3}


def networkx_tables(graph: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The graph's keys are the ids, so attributes named `id`, `source` or `target` gain an underscore."""
    nodes = pd.DataFrame([data for _, data in graph.nodes(data=True)], index=range(len(graph)))
    nodes = nodes.rename(columns={"id": "id_"}).assign(id=as_index(graph))
    ids = as_index(graph)
    # Lists of objects that exist already are far cheaper than graph.edges, which makes a tuple for each edge.
    position, adjacency = {node: number for number, node in enumerate(graph)}, dict(graph.adjacency())
    source = np.repeat([position[node] for node in adjacency], list(map(len, adjacency.values())))
    target = np.fromiter(
        map(position.get, itertools.chain.from_iterable(adjacency.values())), int, len(source)
    )
    data = np.fromiter(
        itertools.chain.from_iterable(near.values() for near in adjacency.values()), object, len(source)
    )
    if not graph.is_directed():
        source, target, data = (part[source <= target] for part in (source, target, data))
    records = list(data)
    if graph.is_multigraph():
        source, target = (np.repeat(end, list(map(len, records))).astype(int) for end in (source, target))
        records = [one for copies in records for one in copies.values()]
    edges = pd.DataFrame(records if any(records) else {}, index=range(len(records)))
    if "weight" in edges:
        edges["weight"] = [record.get("weight", 1) for record in records]
    edges = edges.rename(columns={"source": "source_", "target": "target_"})
    return nodes, edges.assign(source=ids[source.astype(int)], target=ids[target])


def to_networkx(nodes: pd.DataFrame, edges: Mapping[Any, tuple[pd.DataFrame, bool]]) -> Any:
    """Beside a directed relation, an undirected edge becomes two arcs."""
    import networkx as nx

    directed, named = any(flag for _, flag in edges.values()), None not in edges
    graph = [[nx.Graph, nx.DiGraph], [nx.MultiGraph, nx.MultiDiGraph]][named][directed]()
    graph.add_nodes_from(nodes.to_dict("index").items())
    for name, (table, one_way) in edges.items():
        key = (name,) if named else ()
        for data in table.to_dict("records"):
            source, target = data.pop("source"), data.pop("target")
            ends = [(source, target)] if one_way == directed else [(source, target), (target, source)]
            graph.add_edges_from((*pair, *key, data) for pair in ends)
    return graph


def from_polars(table: Any) -> pd.DataFrame:
    """A Polars frame, with an Enum's order kept. It needs no pyarrow."""
    columns = {}
    for column in table.lazy().collect():
        ordered = type(column.dtype).__name__ == "Enum"
        values = column.to_numpy()
        columns[column.name] = (
            pd.Categorical(values, column.dtype.categories.to_list()) if ordered else values
        )
    return pd.DataFrame(columns)


def spatial_edges(weights: Any) -> pd.DataFrame:
    """The entries of a libpysal `W` or `Graph`."""
    listed = (
        weights.to_adjlist(drop_islands=True)
        if hasattr(weights, "id_order")
        else weights.adjacency.reset_index()
    )
    return listed[listed["weight"] != 0].rename(columns={"focal": "source", "neighbor": "target"})


def one_sided(edges: pd.DataFrame) -> bool:
    """Whether a list that should hold every pair both ways lacks some."""
    codes, ids = pd.factorize(pd.concat([edges["source"], edges["target"]]))
    matrix = sparse.csr_array((np.ones(len(edges), bool), np.split(codes, 2)), (len(ids),) * 2)
    return bool((matrix != matrix.T).nnz)


def adjacency_edges(matrix: Any, nodes: NodeIds) -> pd.DataFrame:
    """The upper triangle of a symmetric matrix. A data frame's rows and columns are matched by id."""
    ids = nodes.index
    if np.shape(matrix) != (len(ids), len(ids)):
        raise DataError(
            f"The adjacency matrix has shape {np.shape(matrix)}, but there are {len(ids):,} nodes."
        )
    if isinstance(matrix, pd.DataFrame):
        rows, columns = (np.argsort(nodes.positions(axis, "the adjacency matrix")) for axis in matrix.axes)
        matrix = matrix.to_numpy()[np.ix_(rows, columns)]
    matrix = sparse.csr_array(
        matrix if sparse.issparse(matrix) else np.asarray(matrix), dtype=float, copy=True
    )
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocoo()
        rows = np.unique(entries.row[~np.isfinite(entries.data)])
        raise DataError(f"The adjacency matrix has a NaN or infinite weight at node {listing(ids[rows])}.")
    gap = abs(matrix - matrix.T).tocoo()
    if gap.nnz and gap.data.max() > 1e-7 * abs(matrix.data).max():
        i, j = gap.row[gap.data.argmax()], gap.col[gap.data.argmax()]
        raise DataError(
            f"The adjacency matrix is not symmetric: between nodes {listing(ids[[i, j]])} it has "
            f"{matrix[i, j]:g} one way and {matrix[j, i]:g} the other. No joint distribution has such "
            "conditionals (row-standardised weights are the usual cause). Symmetrise it with (A + A.T) / 2, "
            "or pass the raw weights and use Coupling(normalize='symmetric'). For a directed network, "
            "use Network(nodes, edges, directed=True)."
        )
    upper = sparse.triu(matrix, format="coo")
    return pd.DataFrame({"source": ids[upper.row], "target": ids[upper.col], "weight": upper.data})


def lattice_tables(
    columns: Mapping[str, Any],
    neighbors: int,
    offsets: Sequence[Sequence[int]] | None,
    periodic: bool | Sequence[bool],
    mask: Any,
) -> tuple[pd.DataFrame, pd.DataFrame, tuple[int, ...]]:
    """The cells of a lattice, the steps between them, and its shape."""
    shapes = {name: np.shape(values) for name, values in columns.items()}
    if "id" in map(str.lower, columns):
        raise DataError("A lattice's ids are its flat positions, so no column may be named `id`.")
    if mask is not None:
        shapes["mask="] = np.shape(mask)
    shape = next(iter(shapes.values()), ())
    if len(set(shapes.values())) != 1 or len(shape) not in (2, 3):
        raise DataError(f"A lattice needs 2-D or 3-D arrays of one shape, but their shapes are {shapes}.")
    if np.shape(periodic) not in ((), (len(shape),)):
        raise DataError(
            f"periodic takes one value, or one for each of the {len(shape)} axes, not {periodic!r}."
        )
    keep = np.ones(shape, bool) if mask is None else np.asarray(mask, bool)
    cells = np.where(keep, np.arange(keep.size).reshape(shape), -1)
    steps = _steps(len(shape), neighbors, offsets)
    ends = []
    for step in steps:
        target = np.roll(cells, [-move for move in step], range(len(shape)))
        for axis, move in enumerate(np.where(periodic, 0, step)):
            beyond = slice(-move, None) if move > 0 else slice(0, -move)
            np.moveaxis(target, axis, 0)[beyond] = -1
        inside = keep & (target >= 0)
        ends.append((cells[inside], target[inside]))
    sources, targets = zip(*ends)
    codes = np.repeat(np.arange(len(steps), dtype=np.int16), [len(source) for source in sources])
    direction = pd.Categorical.from_codes(codes, [str(step) for step in steps])
    edges = {"source": np.concatenate(sources), "target": np.concatenate(targets), "direction": direction}
    nodes = {name: np.asanyarray(values)[keep] for name, values in columns.items()}
    return pd.DataFrame(nodes, index=cells[keep]), pd.DataFrame(edges), shape


def _steps(dimensions: int, neighbors: int, offsets: Sequence[Sequence[int]] | None) -> list[tuple[int, ...]]:
    """One of each pair of opposite steps, sorted by name."""
    if offsets is None:
        if (dimensions, neighbors) not in _AXES_PER_STEP:
            known = [count for axes, count in _AXES_PER_STEP if axes == dimensions]
            raise DataError(
                f"neighbors={neighbors!r} is not one of {listing(known)}. Use offsets= for others."
            )
        reach = _AXES_PER_STEP[dimensions, neighbors]
        offsets = [
            s for s in itertools.product((1, 0, -1), repeat=dimensions) if 0 < np.abs(s).sum() <= reach
        ]
    steps: list[tuple[int, ...]] = []
    for offset in offsets:
        if np.shape(offset) != (dimensions,) or not np.any(offset) or np.any(np.mod(offset, 1)):
            raise DataError(f"An offset needs {dimensions} whole numbers, not all zero; found {offset!r}.")
        step = tuple(int(move) for move in offset)
        if step not in steps and tuple(-move for move in step) not in steps:
            steps.append(step)
    if not steps:
        raise DataError("offsets= is empty. Give at least one step, such as (0, 1).")
    return sorted(steps, key=str)


def nearby_edges(
    nodes: pd.DataFrame, ids: pd.Index, columns: Sequence[str], radius: float | None, k: int | None
) -> pd.DataFrame:
    """Pairs within a radius, or in which one node is among the other's k nearest."""
    from scipy.spatial import KDTree

    columns = [columns] if isinstance(columns, str) else list(columns)
    if (radius is None) == (k is None):
        raise DataError("Give exactly one of radius= and k=.")
    if absent := [name for name in columns if name not in nodes]:
        raise DataError(f"The nodes have no column {listing(absent)}. They have {listing(nodes.columns)}.")
    points = nodes[columns].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    if (bad := ~np.isfinite(points).all(axis=1)).any():
        raise DataError(
            f"The coordinates {listing(columns)} are not finite numbers at node {listing(ids[bad])}."
        )
    tree = KDTree(points)
    if radius is not None:
        if not radius > 0:
            raise DataError(f"radius must be positive, not {radius!r}.")
        radius *= 1 + 1e-9  # on a grid of spacing 0.1, rounding must not decide who is a neighbour
        probes = points[:: max(len(points) // 200, 1)]
        _check_pairs(tree.query_ball_point(probes, radius, return_length=True).mean() * len(points), "radius")
        source, target = tree.query_pairs(radius, output_type="ndarray").T
    else:
        assert k is not None
        check_count("k", k)
        if k >= len(points):
            raise DataError(f"k={k} needs more than {k} nodes, and there are {len(points)}.")
        _check_pairs(k * len(points), "k")
        nearest = tree.query(points, k + 1, workers=-1)[1]
        others = nearest != np.arange(len(points))[:, None]
        others &= others.cumsum(axis=1) <= k  # where points coincide, a node need not come first
        source, target = np.nonzero(others)[0], nearest[others]
    distance = np.linalg.norm(points[source] - points[target], axis=1)
    return pd.DataFrame({"source": ids[source], "target": ids[target], "distance": distance})


def _check_pairs(ends: float, option: str) -> None:
    if ends > limits.CLIQUES:
        raise DataError(
            f"That {option} gives about {ends / 2:,.0f} edges, over the limit of {limits.CLIQUES // 2:,}. "
            f"Use a smaller {option}, in the units of the coordinates."
        )

"""Users' matrices: an adjacency matrix as an edge table, and arrays with a row per node."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.network.ids import NodeIds
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Ints, Matrix

# An asymmetry below this share of the largest weight is taken for rounding: it is about float32's precision.
_SYMMETRY_TOLERANCE = 1e-7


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
    if not sparse.issparse(matrix):
        matrix = np.asarray(matrix)
    matrix = sparse.csr_array(matrix, dtype=float, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    _check_finite(matrix, ids)
    _check_symmetric(matrix, ids)
    upper = sparse.triu(matrix, format="coo")
    return pd.DataFrame({"source": ids[upper.row], "target": ids[upper.col], "weight": upper.data})


def _check_finite(matrix: sparse.csr_array, ids: pd.Index) -> None:
    if not np.isfinite(matrix.data).all():
        entries = matrix.tocoo()
        rows = np.unique(entries.row[~np.isfinite(entries.data)])
        raise DataError(f"The adjacency matrix has a NaN or infinite weight at node {listing(ids[rows])}.")


def _check_symmetric(matrix: sparse.csr_array, ids: pd.Index) -> None:
    gap = abs(matrix - matrix.T).tocoo()
    if gap.nnz and gap.data.max() > _SYMMETRY_TOLERANCE * abs(matrix.data).max():
        worst = gap.data.argmax()
        i = gap.row[worst]
        j = gap.col[worst]
        raise DataError(
            f"The adjacency matrix is not symmetric: between nodes {listing(ids[[i, j]])} it has "
            f"{matrix[i, j]:g} one way and {matrix[j, i]:g} the other. No joint distribution has such "
            "conditionals (row-standardised weights are the usual cause). Symmetrise it with (A + A.T) / 2, "
            "or pass the raw weights and use Coupling(normalize='symmetric'). For a directed network, "
            "use Network(nodes, edges, directed=True)."
        )


def checked_positions(edge_index: Any, size: int) -> Ints:
    """Pairs of positions among `size` nodes as int32, shape (2, edges)."""
    ends = np.asarray(edge_index)
    if ends.ndim != 2 or len(ends) != 2:
        raise DataError(f"edge_index has shape {ends.shape}; it needs (2, edges). Transpose a list of pairs.")
    if ends.size and ends.dtype.kind not in "iu":
        raise DataError(f"edge_index must hold integers, which are positions in `nodes`, not {ends.dtype}.")
    if ends.min(initial=0) < 0 or ends.max(initial=0) >= size:
        outside = np.unique(ends[(ends < 0) | (ends >= size)])
        raise DataError(
            f"edge_index holds {listing(outside)}, but the nodes' positions are 0 to {size - 1:,}."
        )
    return ends.astype(np.int32)


def node_array(name: str, matrix: Any, nodes: NodeIds) -> Matrix:
    """A checked copy, shape (nodes, columns). A data frame's rows are matched by its index."""
    size = len(nodes.index)
    if isinstance(matrix, pd.DataFrame) and len(matrix) == size:
        positions, _ = nodes.keyed(matrix, f"array {name!r}")
        matrix = matrix.iloc[np.argsort(positions)]
    try:
        matrix = sparse.csr_array(matrix, copy=True) if sparse.issparse(matrix) else np.array(matrix, float)
    except ValueError as error:
        raise DataError(f"Array {name!r} must hold numbers: {error}") from error
    if matrix.ndim != 2 or matrix.shape[0] != size:
        raise DataError(f"Array {name!r} has shape {matrix.shape}; it needs {size:,} rows and 2 axes.")
    return matrix

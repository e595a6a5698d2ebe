"""Adjacency matrices: in Matrix Market through SciPy, or as a square table of text."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgmdep.files.cells import read_cells, unnamed
from pgmdep.files.dialect import Layout, filled_width, is_number
from pgmdep.files.edge_headers import MAX_UNNAMED_COLUMNS
from pgmdep.files.graph import Edges, Graph, RowOrder
from pgmdep.files.ids import as_ids
from pgmdep.files.values import typed_table
from pgmdep.network.relation import no_attributes
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Floats, Ints

_NO_LOOP = re.compile(r"[0.,]*(e[-+]0+)?|NA|-|FALSE|False")
_BINARY = {"0", "1", "0.0", "1.0", "TRUE", "FALSE", "True", "False"}
# Blank rows and comments make a file this many times longer than its rows, at most.
_MAX_LINES_PER_ROW = 3
_MAX_OTHER_LINES = 300


def read_matrix_market(path: Path) -> Graph:
    """Rows count from 0."""
    from scipy import io, sparse

    matrix = sparse.coo_array(io.mmread(path, spmatrix=False))
    if matrix.shape[0] != matrix.shape[1]:
        raise DataError(f"{path.name} has shape {matrix.shape}, and a network's matrix is square.")
    matrix.eliminate_zeros()
    return _bare(matrix.shape[0], matrix_edges(np.stack(matrix.coords), matrix.data))


def matrix_edges(ends: Ints, values: Floats) -> Edges:
    """A matrix's entries that are not zero. They become `weight`."""
    return Edges.of_matrix(ends, no_attributes(ends).assign(weight=values))


def _bare(size: int, edges: Edges) -> Graph:
    return Graph(pd.RangeIndex(size), {None: edges}, RowOrder.STATED, names={})


def read_square(name: str, data: bytes, layout: Layout) -> Graph | None:
    """A text table as a matrix, with names above, at the left, on both sides or on neither. `None` if it is none."""
    first = layout.first.cells
    width = max(map(filled_width, [first, *layout.below]))
    most_lines = _MAX_LINES_PER_ROW * width + _MAX_OTHER_LINES
    if width < 3 or len(first) < width or not layout.below or _has_more_lines(data, most_lines):
        return None
    if not any(is_number(cell) or cell in _BINARY for cells in layout.below for cell in cells[1:]):
        return None
    names = [unnamed(position) for position in range(width)]
    top = first[:width]
    below = read_cells(name, data, layout, names, with_first=False)
    cells = pa.concat_tables([pa.table([[cell] for cell in top], names), below])
    left = cells.column(0).to_pylist()
    if len(cells) == width and (_has_both_names(top, left) or _has_zero_corner(top, left, layout)):
        rows, columns = _matched_names(name, left[1:], top[1:])
        return _named(name, rows, columns, cells.drop_columns(names[0])[1:], layout)
    if len(cells) == width + 1 and len(set(top)) == width:
        return _if_matrix(name, top, cells[1:], layout)
    if len(cells) == width - 1 and len(set(left)) == len(left):
        return _if_matrix(name, left, cells.drop_columns(names[0]), layout)
    if len(cells) == width and all(is_number(cell) or cell in _BINARY for cell in top[1:]):
        return _if_matrix(name, None, cells, layout)
    return None


def _has_more_lines(data: bytes, most: int) -> bool:
    """It looks no further than it must, since a large edge list comes here too."""
    return any(number == most for number, _ in enumerate(re.finditer(rb"\r\n?|\n", data)))


def _has_both_names(top: list[str], left: list[str]) -> bool:
    """Whether the first row and column are names. A bare symmetric matrix has equal ones too, but a number first."""
    are_distinct = len(set(top[1:])) == len(top) - 1
    is_wide = len(top) > MAX_UNNAMED_COLUMNS
    has_blank_corner = not top[0] and len(top) == MAX_UNNAMED_COLUMNS  # with fewer, R's list of two edges
    is_corner_free = not is_number(top[0]) and top[0].upper() not in ("NA", "NAN", "-")
    return are_distinct and is_corner_free and (is_wide or has_blank_corner or set(top[1:]) == set(left[1:]))


def _has_zero_corner(top: list[str], left: list[str], layout: Layout) -> bool:
    """Whether the first row and column are distinct numbers round a matrix of zeros and ones."""
    is_binary = all(_BINARY.issuperset(cells[1:]) for cells in layout.below)
    return top == left and len(set(top)) == len(top) > 3 and is_binary


def _matched_names(name: str, left: list[str], top: list[str]) -> tuple[list[str], list[str]]:
    """The names of the rows and of the columns, spelled alike. R and pandas may number or respell one side."""
    if sorted(top) == sorted(left):
        return left, top
    numbers = [[str(number + base) for number in range(len(top))] for base in (0, 1)]
    as_r_names = [re.sub(r"\W", ".", label if label[:1].isalpha() else f"X{label}") for label in left]
    if top in (as_r_names, [f"V{number}" for number in numbers[1]], *numbers):
        return left, left
    if left in numbers:
        return top, top
    unmatched = set(left) ^ set(top) or [label for label in left if left.count(label) > 1]
    raise DataError(f"The rows and columns of {name} have different names: {listing(sorted(unmatched))}.")


def _if_matrix(name: str, ids: list[str] | None, cells: pa.Table, layout: Layout) -> Graph | None:
    """A small table may be an edge list as well. It is a matrix if it is binary, or its diagonal is empty."""
    if len(cells) <= MAX_UNNAMED_COLUMNS:
        entries = np.array([column.to_pylist() for column in cells.columns])
        has_no_loops = all(map(_NO_LOOP.fullmatch, entries.diagonal()))
        # A first row or column of numbers is more often an edge or an end than names.
        is_unusual = ids is not None and is_number(ids[0]) and (entries != entries.T).any()
        if len(cells) < 2 or not (_BINARY.issuperset(entries.flat) or (has_no_loops and not is_unusual)):
            return None
    if ids is not None:
        return _named(name, ids, ids, cells, layout)
    return _bare(len(cells), _entries(name, cells, layout, np.arange(len(cells))))


def _named(name: str, rows: list[str], columns: list[str], cells: pa.Table, layout: Layout) -> Graph:
    edges = _entries(name, cells, layout, pd.Index(rows).get_indexer(columns))
    return Graph.of(as_ids(rows), edges, RowOrder.USUAL)


def _entries(name: str, cells: pa.Table, layout: Layout, node_of_column: Ints) -> Edges:
    """Only the cells that are not plainly zero are converted, and the diagonal is not read."""
    size = len(cells)
    flat = pa.chunked_array([chunk for column in cells.columns for chunk in column.chunks])
    is_written = pc.invert(pc.is_in(flat, pa.array(["0", "0.0", "", "FALSE", "False"])))
    places = pc.indices_nonzero(is_written).to_numpy()
    columns, rows = np.divmod(places.astype(np.int64), size)
    ends = np.stack([rows, node_of_column[columns]])
    is_off_diagonal = ends[0] != ends[1]
    ends = ends[:, is_off_diagonal]
    written = flat.filter(is_written).filter(pa.array(is_off_diagonal, pa.bool_()))
    values: Any = typed_table(name, pa.table({"weight": written}), layout.separator)["weight"]
    values = pd.to_numeric(values, errors="coerce").to_numpy(float, na_value=np.nan)
    if not np.isfinite(values).all():
        first = int(np.isfinite(values).argmin())
        raise DataError(
            f"The matrix in {name} has {written[first].as_py()!r} in row {ends[0, first] + 1:,} of its numbers. "
            "A network must be fully observed: write 0 where there is no edge."
        )
    return matrix_edges(ends[:, values != 0], values[values != 0])

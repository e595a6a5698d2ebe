"""Edge lists, with a header or without, and the choice between such a list and a square matrix."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgmdep.files.cells import read_cells, unnamed
from pgmdep.files.dialect import Layout, filled_width, find_layout, is_number
from pgmdep.files.graph import Edges, Graph, RowOrder
from pgmdep.files.matrices import read_square
from pgmdep.files.numbering import number_ends
from pgmdep.files.values import typed_table
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing

# Headings of the two ends, in order of preference. They may be joined to "node" or "id", as in FromNodeId.
_END_WORDS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("origin", "destination"),
    ("sender", "receiver"),
    ("ego", "alter"),
    ("focal", "neighbor"),
    ("1", "2"),
]
# These may as well be ids, so they are headings only above numbers.
_END_LETTERS = [("u", "v"), ("i", "j"), ("a", "b"), ("v1", "v2")]
# KONECT's lists have a weight and a time after the ends. A wider table is more likely a matrix that is not square.
_MAX_UNNAMED_COLUMNS = 4
# SNAP's lists have seconds since 1970 where others have a weight. This was in 1973.
_LEAST_TIMESTAMP = 10**8


@dataclass(frozen=True)
class EndColumns:
    """The columns that the user named as the edges' ends, or `None` for either."""

    source: str | None
    target: str | None

    @property
    def are_given(self) -> bool:
        """Whether either was named."""
        return self.source is not None or self.target is not None

    def among(self, headings: list[str], pairs: list[tuple[str, str]] = _END_WORDS) -> tuple[str, str] | None:
        """The headings of the two ends, if they are there."""
        by_word = {_end_word(heading): heading for heading in reversed(headings)}
        for first, second in pairs:
            source = by_word.get(first) if self.source is None else find_column(headings, self.source)
            target = by_word.get(second) if self.target is None else find_column(headings, self.target)
            if source is not None and target is not None and source != target:
                return source, target
        return None


def _end_word(heading: str) -> str:
    """`from` for FromNodeId, and `1` for node_1. A bare number is no heading."""
    word = re.sub(r"[\W_]|node|vertex|id(?=\d?$)|^id", "", heading.lower())
    return "" if heading.strip(" +-.0123456789") == "" else word


def read_edge_text(name: str, data: bytes, wanted: EndColumns, known_ids: Any) -> Graph:
    """An edge list or a square matrix.

    Args:
        known_ids: Tells whether a cell is in the node table, or is `None` without one. It settles whether a
            first row of text is a header.
    """
    if re.match(rb"[^\n{]+ \{('[^\n]*)?\}\r?\n", data):
        return _read_networkx_list(data)
    layout = find_layout(name, data, lambda cells: wanted.among(cells) is not None)
    if not wanted.are_given and wanted.among(layout.first.cells) is None:
        matrix = read_square(name, data, layout)
        if matrix is not None:
            return matrix
    header, ends, with_first = _find_header(name, layout, wanted, known_ids)
    cells = read_cells(name, data, layout, header, with_first=with_first)
    attributes = typed_table(name, cells.drop_columns(list(ends)), layout.separator, ids=("id", "Id", "ID"))
    if header == [unnamed(position) for position in range(len(header))] and not wanted.are_given:
        attributes = _with_third_as_weight(attributes)
    return _edge_list(name, cells, ends, attributes)


def read_edge_parquet(path: Path, wanted: EndColumns) -> Graph:
    """An edge list in Parquet."""
    table = pd.read_parquet(path).reset_index(drop=True)
    ends = wanted.among(list(map(str, table.columns)), _END_WORDS + _END_LETTERS)
    if ends is None:
        raise _no_ends(path.name, list(table.columns), wanted)
    cells = pa.Table.from_pandas(table[list(ends)], preserve_index=False)
    return _edge_list(path.name, cells, ends, table.drop(columns=list(ends)))


def _find_header(
    name: str, layout: Layout, wanted: EndColumns, known_ids: Any
) -> tuple[list[str], tuple[str, str], bool]:
    """The headings, those of the ends, and whether the first row is data."""
    first = layout.first.cells
    is_above_numbers = all(is_number(cells[0]) for cells in layout.below[:1])
    pairs = _END_WORDS + _END_LETTERS if is_above_numbers else _END_WORDS
    ends = wanted.among(first, pairs)
    is_data = _is_data(first, layout.below, known_ids)
    # Headings such as node_1 and node_2 may be ids as well.
    if ends is not None and (wanted.are_given or not (is_data and _end_word(ends[0]) == "1")):
        return first, ends, False
    width = filled_width(first)
    if len(layout.comment) == width and (ends := wanted.among(layout.comment, _END_WORDS + _END_LETTERS)):
        return layout.comment, ends, True
    numbered = [unnamed(position) for position in range(width)]
    if wanted.are_given and (ends := wanted.among(numbered)):
        return numbered, ends, True
    if wanted.are_given or not is_data or width < 2:
        raise _no_ends(name, first, wanted)
    if width > _MAX_UNNAMED_COLUMNS:
        raise DataError(
            f"{name} has {width:,} columns and no header, and is not a square matrix. If it is an edge list, "
            f"pass source={unnamed(0)!r} and target={unnamed(1)!r}."
        )
    return numbered, (unnamed(0), unnamed(1)), True


def _is_data(first: list[str], below: list[list[str]], known_ids: Any) -> bool:
    """Whether the first row shows that it is an edge: by a number, or by ids that are met again."""
    if any(map(is_number, first)) and all(first[:2]):
        return True
    if known_ids is not None:
        return all(map(known_ids, first[:2]))
    return any(cell in first[:2] for cells in below if cells != first for cell in cells[:2])


def _no_ends(name: str, headings: list[Any], wanted: EndColumns) -> DataError:
    if wanted.are_given:
        asked = listing([wanted.source or "source", wanted.target or "target"])
        return DataError(f"{name} needs two different columns {asked}, but has {listing(headings, 20)}.")
    return DataError(
        f"{name} does not say which columns are the edges' source and target: it begins {listing(headings, 20)}. "
        f"Name them with source= and target=; without a header they are {unnamed(0)!r} and {unnamed(1)!r}."
    )


def _with_third_as_weight(attributes: pd.DataFrame) -> pd.DataFrame:
    """Lists without a header have their weights in the third column, as in networkx, igraph and KONECT."""
    third = attributes.get(unnamed(2))
    if third is None or third.dtype.kind not in "if" or third.min() >= _LEAST_TIMESTAMP:
        return attributes
    return attributes.rename(columns={unnamed(2): "weight"})


def _edge_list(name: str, cells: pa.Table, ends: tuple[str, str], attributes: pd.DataFrame) -> Graph:
    source, target = (cells[end] for end in ends)
    if source.null_count or target.null_count:
        raise _blank_end(name, cells, ends)
    ids, positions = number_ends(source, target)
    if ids.dtype.kind != "i" and (ids == "").any():
        raise _blank_end(name, cells, ends)
    _check_no_stray_rows(name, ids, positions, ends)
    attributes = attributes.set_axis(pd.RangeIndex(len(cells))).rename(
        columns={"source": "source_", "target": "target_"}
    )
    is_arc = _gephi_arcs(attributes)
    edges = (
        Edges(positions, attributes, None)
        if is_arc is None
        else Edges.declared(positions, attributes, is_arc)
    )
    return Graph.of(ids, edges, RowOrder.UNLISTED)


def _blank_end(name: str, cells: pa.Table, ends: tuple[str, str]) -> DataError:
    blanks = {end: pc.equal(cells[end].cast(pa.string()), "").fill_null(True) for end in ends}
    end = next(end for end in ends if pc.any(blanks[end]).as_py())
    (row,) = cells.filter(blanks[end])[:1].to_pylist()
    return DataError(f"In {name}, {end} is blank in the row {listing(row.values())}.")


def _check_no_stray_rows(name: str, ids: pd.Index, positions: Any, ends: tuple[str, str]) -> None:
    """Refuse a repeated header, and a total or a missing value among numbers, which would become nodes."""
    if ids.dtype.kind == "i":
        return
    source, target = positions
    headings = [np.flatnonzero(ids == end) for end in ends]
    if all(map(len, headings)) and ((source == headings[0]) & (target == headings[1])).any():
        raise DataError(f"{name} repeats its header further down. Delete that row.")
    is_stray = ids.isin(["NA", "NaN", "nan", "NULL", "#N/A", ".", "?", "Total", "total", "TOTAL"])
    if is_stray.any() and ids[~is_stray].str.fullmatch(r"-?[1-9]\d*|0").all():
        raise DataError(f"{name} has {listing(ids[is_stray])} among ids that are numbers. Delete those rows.")


def _gephi_arcs(attributes: pd.DataFrame) -> Any:
    """Which edges the column `Type` calls directed, or `None` if there is no such column."""
    column = find_column(attributes.columns, "type")
    if column is None or attributes.empty:
        return None
    codes, kinds = pd.factorize(attributes[column], use_na_sentinel=False)
    words = np.array([str(kind).lower() for kind in kinds])
    return (words == "directed")[codes] if set(words) <= {"directed", "undirected"} else None


def _read_networkx_list(data: bytes) -> Graph:
    """What `write_edgelist` writes by default: two ids and a dict. It does not say whether they are directed."""
    import networkx as nx

    graph = Graph.from_networkx(nx.parse_edgelist(data.decode().splitlines(), create_using=nx.MultiDiGraph))
    edges = graph.relations[None]
    return Graph.of(graph.ids, Edges(edges.ends, edges.attributes, None), RowOrder.UNLISTED)

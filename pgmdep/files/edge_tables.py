"""Edge lists, with a header or without, and the choice between such a list and a square matrix."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgmdep.files.cells import read_cells, unnamed
from pgmdep.files.dialect import find_layout
from pgmdep.files.edge_headers import ALL_PAIRS, SURE_PAIRS, EndColumns, find_header, is_timestamp
from pgmdep.files.footers import TOTAL
from pgmdep.files.graph import Edges, Graph, RowOrder
from pgmdep.files.matrices import read_square
from pgmdep.files.numbering import number_ends
from pgmdep.files.values import DASHES, MISSING, typed_table
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing

# With fewer edges than this, a first edge could well look like the counts of nodes and edges by chance.
_FEWEST_COUNTED = 5
# So many ids show whether any are numbers, without a search of a million.
_SAMPLE_IDS = 100


def read_edge_text(
    name: str, data: bytes, wanted: EndColumns, is_in_table: Callable[[str], bool] | None
) -> Graph:
    """An edge list or a square matrix.

    Args:
        is_in_table: Whether the node table has a cell, if there is such a table. It tells a header from an edge.
    """
    if not wanted.are_given and re.match(rb"[^\n{]+ \{('[^\n]*)?\}\r?\n", data):
        return _read_networkx_list(data)
    layout = find_layout(name, data, lambda cells: wanted.among(cells, SURE_PAIRS) is not None)
    if not wanted.are_given and wanted.among(layout.first.cells, SURE_PAIRS) is None:
        matrix = read_square(name, data, layout)
        if matrix is not None:
            return matrix
    headings, ends, with_first = find_header(name, layout, wanted, is_in_table)
    cells = read_cells(name, data, layout, headings, with_first=with_first)
    attributes = typed_table(name, cells.drop_columns(list(ends)), layout.separator, ids=("id", "Id", "ID"))
    is_bare = ends == (unnamed(0), unnamed(1)) and not wanted.are_given
    if is_bare and len(headings) > 2 and not is_timestamp(layout.first.cells[2]):
        attributes = _with_third_as_weight(attributes)
    graph = _edge_list(name, cells, ends, attributes)
    if is_bare:
        _check_not_counts(name, layout.first.cells, graph)
    # SNAP and KONECT say so in a comment. Some such lists have every pair both ways, and are undirected in effect.
    if re.search(r"(?m)^(# Directed graph|% asym)\b", "".join(layout.lines[: layout.first.start])):
        edges = graph.relations[None]
        return replace(graph, relations={None: Edges.of_matrix(edges.ends, edges.attributes)})
    return graph


def read_edge_parquet(path: Path, wanted: EndColumns) -> Graph:
    """An edge list in Parquet."""
    table = pd.read_parquet(path).reset_index(drop=True)
    ends = wanted.among(list(map(str, table.columns)), ALL_PAIRS)
    if ends is None:
        raise wanted.absent(path.name, list(table.columns))
    cells = pa.Table.from_pandas(table[list(ends)], preserve_index=False)
    return _edge_list(path.name, cells, ends, table.drop(columns=list(ends)))


def _check_not_counts(name: str, first: list[str], graph: Graph) -> None:
    """Some lists begin with their numbers of nodes and edges, which would pass for an edge."""
    others = graph.relations[None].ends[:, 1:]
    if (
        others.shape[1] < _FEWEST_COUNTED
        or graph.ids.dtype.kind != "i"
        or first[1:] != [str(others.shape[1])]
    ):
        return
    highest = graph.ids[others.ravel()].max()
    if int(first[0]) in (highest, highest + 1):
        raise DataError(
            f"{name} begins {listing(first)}, which may count its nodes and edges. Delete that line or, if it is an "
            f"edge, pass source={unnamed(0)!r} and target={unnamed(1)!r}."
        )


def _with_third_as_weight(attributes: pd.DataFrame) -> pd.DataFrame:
    """Lists without a header have their weights in the third column, as in networkx, igraph and KONECT."""
    third = attributes.get(unnamed(2))
    if third is None or third.dtype.kind not in "if":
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
    if not ids[:_SAMPLE_IDS].str.isdigit().any():
        return
    is_stray = ids.isin(MISSING + DASHES) | ids.str.fullmatch(TOTAL, case=False)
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

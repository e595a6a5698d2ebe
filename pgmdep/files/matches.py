"""The evidence for a join: which of a table's columns hold a graph's ids, wholly or nearly.

A graph may *name* its nodes in several ways, such as by id and by label. A name is *distinctive* if its values are
text, or numbers past the count of rows. Unlike numbers such as 1 to n, those fit no column by chance.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.files.graph import Graph
from pgmdep.files.ids import as_ids, rows_of, whole_numbers
from pgmdep.files.node_tables import ROW_NAMES, NodeTable
from pgmdep.network.sources.tables import find_column
from pgmdep.support.types import Ints

type Names = dict[str, pd.Index]

# The attributes in which graph tools keep a node's name.
_NAME_ATTRIBUTES = ("label", "label_", "name", "id_")
# Ranks and scores may run from 1 to n as ids do, and only a heading such as node_id or POLYID tells them apart.
_LIKE_A_KEY = re.compile(
    rf"(?i:\b(id|node|vertex|actor|name|label|code|key|no|number)\b)|(ID|[a-z]Id)\b|^{ROW_NAMES}$"
)
# A column that has more than this share of the graph's ids, and of distinct values, was meant as a key.
_MOST = 0.5
# Without a key's heading it needs this share of distinct values, which a few rows of classes do not reach.
_NEARLY_ALL = 0.9
# In fewer rows than this, a covariate's values may all differ.
_MANY_ROWS = 10


@dataclass(frozen=True, eq=False)
class Match:
    """One way to match the table's rows to the graph's nodes.

    Attributes:
        rows: Each of the graph's nodes' row in the table, or -1 where a near match has none.
        column: The table's column that holds the nodes' ids, or `None` if the graph's ids are kept.
        name: The graph's name that the column matched, or `None` for the order of the rows.
        is_exact: Whether the column is a sound key that has every id. If not, spelling was overlooked too.
        is_counter: Whether the column merely numbers the rows.
    """

    rows: Ints
    column: Any
    name: str | None = None
    is_exact: bool = True
    is_distinctive: bool = False
    is_counter: bool = False

    @property
    def is_like_key(self) -> bool:
        """Whether its heading says that the column holds ids."""
        return is_like_key(self.column)

    def contradicts(self, other: "Match") -> bool:
        """Whether it gives some node another row than a complete match does."""
        return bool(((self.rows >= 0) & (self.rows != other.rows)).any())

    def __str__(self) -> str:
        if self.name is None:
            return "in row order"
        column = "the row names" if self.column == ROW_NAMES else f"column {self.column!r}"
        return f"on {column}" if self.name == "id" else f"on {column} and the graph's {self.name!r}"


def is_like_key(heading: Any) -> bool:
    """Whether a heading says that its column holds ids."""
    return _LIKE_A_KEY.search(str(heading).replace("_", " ")) is not None


def is_run(ids: pd.Index) -> bool:
    """Whether the ids are consecutive integers, in any order."""
    return ids.dtype.kind in "iu" and ids.is_unique and ids.max() - ids.min() == len(ids) - 1


def counts_rows(ids: pd.Index) -> bool:
    """Whether a column merely numbers its rows."""
    return is_run(ids) and ids.is_monotonic_increasing


def attribute_ids(graph: Graph, name: Any) -> pd.Index | None:
    """The nodes' attribute of this name as ids, if it tells them all apart."""
    nodes = graph.nodes
    found = None if nodes is None else find_column(nodes.columns, str(name))
    if nodes is None or found is None or not _may_be_ids(nodes[found]):
        return None
    ids = as_ids(nodes[found])
    return ids if ids.is_unique and not ids.hasnans else None


def names_of(graph: Graph, table: NodeTable) -> Names:
    """The graph's own names, and each attribute that may be one: by its heading, or by distinctive values."""
    names = dict(graph.names)
    for attribute in () if graph.nodes is None else graph.nodes.columns:
        ids = attribute_ids(graph, attribute)
        is_shared_key = (
            is_like_key(attribute) and find_column(table.values.columns, str(attribute)) is not None
        )
        if ids is not None and (
            attribute in _NAME_ATTRIBUTES or is_shared_key or _is_distinctive(ids, len(table))
        ):
            names.setdefault(attribute, ids)
    return names


def candidates(table: NodeTable) -> list[Any]:
    """The columns that may hold ids, by their headings or their values."""
    return [name for name, column in table.values.items() if is_like_key(name) or _may_be_ids(column)]


def columns_of_names(table: NodeTable) -> list[Any]:
    """The columns of text that tell all the rows apart, and not by chance."""
    return [
        name
        for name, column in table.values.select_dtypes("str").items()
        if column.is_unique and (is_like_key(name) or len(column) >= _MANY_ROWS)
    ]


def matches_of(table: NodeTable, columns: list[Any], names: Names) -> list[Match]:
    """Each of some columns that holds all of one of the names or, unless that settles the join, most of one."""
    keys = {column: table.ids(column) for column in columns}
    keys = {column: ids for column, ids in keys.items() if _is_nearly_distinct(column, ids)}
    matches = []
    for column, ids in keys.items():
        is_counter = counts_rows(ids)
        for name, wanted in names.items():
            rows = _exact_rows(ids, wanted)
            matches.append(
                Match(rows, column, name, bool(len(rows)), _is_distinctive(wanted, len(table)), is_counter)
            )
    exact = [match for match in matches if match.is_exact]
    if any(match.is_distinctive for match in exact):
        return exact
    loose = [
        match
        if match.is_exact
        else replace(match, rows=_loose_rows(keys[match.column], names[str(match.name)]))
        for match in matches
    ]
    return [match for match in loose if np.count_nonzero(match.rows >= 0) > _MOST * len(match.rows)]


def _is_nearly_distinct(heading: Any, ids: pd.Index) -> bool:
    least = _MOST if is_like_key(heading) else _NEARLY_ALL
    return ids.is_unique or ids.nunique() > least * len(ids)


def _exact_rows(ids: pd.Index, wanted: pd.Index) -> Ints:
    """Each wanted id's row, or no rows at all unless the column is a sound key that has every one."""
    none = np.zeros(0, int)
    if ids.hasnans or not ids.is_unique or (ids.dtype.kind in "iu" and whole_numbers(wanted) is None):
        return none
    rows = rows_of(ids, wanted)
    return rows if rows.min(initial=0) >= 0 else none


def _may_be_ids(column: pd.Series) -> bool:
    """Text and whole numbers may; measurements and shapes may not."""
    if column.dtype.kind == "f":
        return bool((column.dropna() % 1 == 0).all())
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "integer", "mixed-integer")
    return column.dtype.kind in "iuO" and column.dtype.name != "geometry"


def _is_distinctive(ids: pd.Index, rows: int) -> bool:
    numbers = whole_numbers(ids)
    return numbers is None or bool(np.mean(numbers > rows) > _MOST)


def _loose_rows(ids: pd.Index, wanted: pd.Index) -> Ints:
    """As `rows_of`, but blind to what people and programs do to ids. An id that is repeated has its first row."""
    if ids.dtype.kind not in "iu" or wanted.dtype.kind not in "iu":
        ids = _loosely(ids)
        wanted = _loosely(wanted)
    firsts = np.flatnonzero(~ids.duplicated())
    found = ids[firsts].get_indexer(wanted)
    return np.where((found < 0) | wanted.duplicated(keep=False), -1, firsts[found])


def _loosely(ids: pd.Index) -> pd.Index:
    """Without case, accents, punctuation, and what comes before a number: X007, p7 and 7.0 are all 7."""
    text = ids.astype("str").str.normalize("NFKD").str.lower().str.removesuffix(".0")
    text = text.str.replace("[\\s!-/:-@\\[-`\u0300-\u036f]", "", regex=True)
    return text.str.replace(r"^[a-z]*0*(\d+)$", r"\1", regex=True)

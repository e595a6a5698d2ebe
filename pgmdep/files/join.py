"""The one rule that matches a node table's rows to a graph's nodes, for every format.

1. The key that the user or the graph's file names. A column called `id` counts.
2. Else the only column that holds the graph's ids.
3. Else the order of the rows, where that is the format's convention.

A *reading* is one way to match them. If two readings fit and differ, that is an error which names both.
"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from pgmdep.files.graph import Graph, RowOrder
from pgmdep.files.ids import as_ids, first_number, rows_of, whole_numbers
from pgmdep.files.node_tables import ROW_NAMES, NodeTable
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Ints

type Key = str | tuple[str, str] | Literal[False] | None
"""What the user gave as `id=`."""

# The attributes in which graph tools keep a node's name.
_NAME_ATTRIBUTES = ("label", "label_", "name", "id_")
# Ranks and codes may run from 1 to n as well, so against the order of the rows only such a heading marks a key.
_LIKE_A_KEY = re.compile(
    rf"id\b|^id|node|vertex|actor|name|label|code|key|index|number|^no\b|^{ROW_NAMES}$", re.IGNORECASE
)
# A column that holds more than this share of the graph's ids was meant as the key, and has slips.
_NEARLY_ALL = 0.5
_COLUMNS_IN_ERROR = 20
_IDS_IN_ERROR = 4


@dataclass(frozen=True, eq=False)
class Reading:
    """One way to match the table to the graph.

    Attributes:
        rows: Each of the graph's nodes' row in the table.
        column: The table's column that holds the nodes' ids, or `None` if the graph's ids are kept.
        name: Which of the graph's ways to name its nodes that column matched. `None` for the order of the rows.
        is_by_text: Whether text matched. Unlike numbers, it does not by chance.
    """

    rows: Ints
    column: Any
    name: str | None
    is_by_text: bool = False

    def __str__(self) -> str:
        if self.name is None:
            return "in row order"
        column = "the row names" if self.column == ROW_NAMES else f"column {self.column!r}"
        return f"on {column}" if self.name == "id" else f"on {column} and the graph's {self.name!r}"


def find_reading(table: NodeTable, graph: Graph, graph_file: str, key: Key) -> Reading:
    """The only reading that the rule leaves.

    Raises:
        DataError: If none fits, or two fit and differ.
    """
    return _Join(table, graph, graph_file).reading(key)


@dataclass(frozen=True, eq=False)
class _Join:
    table: NodeTable
    graph: Graph
    graph_file: str

    def reading(self, key: Key) -> Reading:
        if key is False:
            return self._by_rows(self._column("id"))
        column, names = self._named(key)
        is_named = column is not None
        column = column if is_named else self._column("id")
        if column is not None:
            readings = self._readings([column], names)
            if readings:
                return self._settled(readings if is_named else readings + self._by_other_names(readings), key)
            if not self._has_only_numbers():
                raise self._misfit(column, names)
        readings = [] if is_named else self._readings(self._candidates, names)
        if readings:
            return self._settled(self._weighed(readings), key)
        return self._by_convention(column, names)

    def _column(self, name: str | None) -> Any:
        return None if name is None else find_column(self.table.values.columns, name)

    def _attribute(self, name: Any) -> pd.Index | None:
        """The graph's nodes' attribute of this name as ids, if it tells them all apart."""
        nodes = self.graph.nodes
        found = None if nodes is None else find_column(nodes.columns, str(name))
        if nodes is None or found is None or not _may_be_ids(nodes[found]):
            return None
        ids = as_ids(nodes[found])
        return ids if ids.is_unique and not ids.hasnans else None

    def _named(self, key: Key) -> tuple[Any, dict[str, pd.Index]]:
        """The column that the user or the file names, if any, and the graph's names that are in question."""
        attributes = {name: self._attribute(name) for name in _NAME_ATTRIBUTES}
        names = self.graph.names | {name: ids for name, ids in attributes.items() if ids is not None}
        if not key:
            return self._column(self.graph.key), names
        of_table, of_graph = (key, key) if isinstance(key, str) else key
        column = self._column(of_table)
        ids = names.get(of_graph, self._attribute(of_graph))
        if isinstance(key, str) and column is not None:
            return column, names if ids is None else names | {key: ids}
        if ids is None or (column is None and not isinstance(key, str)):
            raise DataError(
                f"id={key!r} is not there. {self.table.name} has {self._columns_listed()}, and {self.graph_file} "
                f"names its nodes by {listing(names)}."
            )
        return column, {of_graph: ids}

    def _columns_listed(self) -> str:
        return f"the columns {listing(self.table.values.columns, _COLUMNS_IN_ERROR)}"

    @cached_property
    def _candidates(self) -> list[Any]:
        return [name for name, column in self.table.values.items() if _may_be_ids(column)]

    def _readings(self, columns: list[Any], names: dict[str, pd.Index]) -> list[Reading]:
        """Each column against each of the graph's names, and against the graph's attribute of its own name."""
        readings = []
        for column in columns:
            ids = self.table.ids(column)
            if ids.hasnans or not ids.is_unique:
                continue
            for name, wanted in (names | self._namesake(column, names)).items():
                rows = rows_of(ids, wanted)
                if rows.min(initial=0) >= 0 and (len(rows) or _is_like_key(column)):
                    is_by_text = len(wanted) > 0 and whole_numbers(wanted) is None
                    readings.append(Reading(rows, column, name, is_by_text))
        return readings

    def _namesake(self, column: Any, names: dict[str, pd.Index]) -> dict[str, pd.Index]:
        """The graph's attribute that has a column's name, unless it is more likely a covariate of both."""
        ids = None if column in names else self._attribute(column)
        if ids is None or not (ids.dtype.kind == "O" or _is_like_key(column) or not names):
            return {}
        return {column: ids}

    def _by_other_names(self, readings: list[Reading]) -> list[Reading]:
        """Where `id` fits the graph's numbers, a column of its labels must agree."""
        _, names = self._named(None)
        others = {name: ids for name, ids in names.items() if all(found.name != name for found in readings)}
        if any(found.is_by_text for found in readings) or (not others and self.graph.nodes is None):
            return []
        return [found for found in self._readings(self._candidates, others) if found.is_by_text]

    def _weighed(self, readings: list[Reading]) -> list[Reading]:
        """The readings that stand where no key is named, with the order of the rows if that is a rival."""
        by_text = [found for found in readings if found.is_by_text]
        if by_text or not self._follows_rows() or len(self.table) != len(self.graph.ids):
            return by_text or readings
        in_order = self._by_rows(None)
        if self.graph.row_order is RowOrder.USUAL:
            return (
                readings if all(_is_like_key(found.column) for found in readings) else [*readings, in_order]
            )
        # The file says that it counts records, and a column of the table's own bears that out.
        counting = [found for found in readings if found.column != ROW_NAMES and _agree(found, in_order)]
        return counting[:1] or [*readings, in_order]

    def _settled(self, readings: list[Reading], key: Key) -> Reading:
        readings = [found for found in readings if key is not None and found.name == key] or readings
        first = next((found for found in readings if found.column != ROW_NAMES), readings[0])
        rival = next((found for found in readings if not _agree(found, first)), None)
        if rival is None:
            return first
        flags = "--id or --row-order" if rival.name is None else "--id"
        raise DataError(
            f"{self.table.name} fits {self.graph_file} in two ways that differ: {first}, and {rival}. Pass "
            f"id={self._option(first, rival)!r} or id={self._option(rival, first)!r} (on the command line, {flags})."
        )

    def _option(self, reading: Reading, rival: Reading) -> Key:
        """The value of `id=` that chooses a reading."""
        if reading.name is None:
            return False
        if reading.column != rival.column:
            return reading.column
        is_plain = self._column(reading.name) in (None, reading.column) and reading.column == self._column(
            "id"
        )
        return reading.name if is_plain else (reading.column, reading.name)

    def _follows_rows(self) -> bool:
        return self.graph.row_order in (RowOrder.USUAL, RowOrder.STATED)

    def _has_only_numbers(self) -> bool:
        """Whether the graph merely counts its nodes, so that a table's own ids need not be those."""
        return self._follows_rows() and self.graph.names.keys() <= {"id"} and _counts_rows(self.graph.ids)

    def _by_convention(self, column: Any, names: dict[str, pd.Index]) -> Reading:
        """No column fits. `column` holds the table's own ids, if it has any."""
        for candidate in self._candidates:
            if any(self._nearly_fits(candidate, wanted) for wanted in names.values()):
                raise self._misfit(candidate, names)
        if len(self.graph.ids) == 0:
            return Reading(np.zeros(0, int), None, None)
        if not self._follows_rows():
            examples = listing(self.graph.ids, _IDS_IN_ERROR)
            named = "" if self.graph.key is None else f" Its key {self.graph.key!r} is not there either."
            raise DataError(
                f"No column of {self.table.name} holds the ids in {self.graph_file}, {examples}: it has "
                f"{self._columns_listed()}.{named} Add a column `id` or, if its rows are in order, pass id=False."
            )
        if column is None and self.graph.row_order is RowOrder.STATED:
            column = self._column(ROW_NAMES)
        return self._by_rows(column)

    def _nearly_fits(self, column: Any, wanted: pd.Index) -> bool:
        ids = self.table.ids(column)
        if ids.dtype.kind in "iu":
            is_run = ids.is_unique and ids.max() - ids.min() == len(ids) - 1
            # Such numbers are the table's own, and say nothing against the order of its rows.
            is_own = ids.is_monotonic_increasing or (is_run and self.graph.row_order is RowOrder.STATED)
            if not _is_like_key(column) or (is_own and self._follows_rows()):
                return False
        found = wanted.astype("str").str.lower().isin(ids.astype("str").str.lower())
        return len(found) > 0 and bool(found.mean() > _NEARLY_ALL)

    def _by_rows(self, column: Any) -> Reading:
        size = self.graph.size or len(self.graph.ids)
        if self.graph.row_order is RowOrder.UNLISTED or self.graph.size:
            return Reading(self._row_numbers(), column, None)
        if len(self.table) != size:
            raise DataError(
                f"{self.table.name} has no column of the ids in {self.graph_file}, and cannot follow its order: it "
                f"has {len(self.table):,} rows for {size:,} nodes, and ends {listing(self.table.written.iloc[-1])}."
            )
        return Reading(np.arange(size), column, None)

    def _row_numbers(self) -> Ints:
        """A list of edges has no order of nodes, but its ids may count the rows."""
        first = first_number(self.graph.ids, len(self.table))
        if first is None:
            raise DataError(
                f"The ids in {self.graph_file} do not show that they count the {len(self.table):,} rows of "
                f"{self.table.name}, from 0 or from 1. Give the table a column `id`."
            )
        return self.graph.ids.to_numpy() - first

    def _misfit(self, column: Any, names: dict[str, pd.Index]) -> DataError:
        """Why a column that should hold the graph's ids does not."""
        ids = self.table.ids(column)
        what = f"Column {column!r} of {self.table.name}"
        if ids.hasnans:
            row = self.table.written.iloc[int(ids.isna().argmax())]
            return DataError(f"{what} is blank in the row {listing(row)}.")
        if not ids.is_unique:
            return DataError(
                f"{what} repeats the id {listing(ids[ids.duplicated()].unique())}. Give each node one row."
            )
        lacking = min(
            (wanted[rows_of(ids, wanted) < 0] for wanted in names.values()), key=len, default=self.graph.ids
        )
        others = self._readings(self._candidates, names)
        if others:
            advice = (
                f"Column {others[0].column!r} has them all: if it is the key, pass id={others[0].column!r}."
            )
        elif self.graph.row_order is RowOrder.UNLISTED:
            advice = "Give each node a row."
        else:
            advice = "Give each node a row or, if the rows are in the graph's order, pass id=False."
        return DataError(
            f"Ids in {self.graph_file} are not in the node table: {listing(lacking)}. {what} begins "
            f"{listing(ids[:_IDS_IN_ERROR])}. {advice}"
        )


def _may_be_ids(column: pd.Series) -> bool:
    """Text and whole numbers may; measurements and shapes may not."""
    if column.dtype.kind == "f":
        return bool((column.dropna() % 1 == 0).all())
    if column.dtype == object:
        return pd.api.types.infer_dtype(column) in ("string", "integer", "mixed-integer")
    return column.dtype.kind in "iuO" and column.dtype.name != "geometry"


def _is_like_key(column: Any) -> bool:
    return _LIKE_A_KEY.search(str(column)) is not None


def _counts_rows(ids: pd.Index) -> bool:
    return ids.equals(pd.RangeIndex(len(ids))) or ids.equals(pd.RangeIndex(1, len(ids) + 1))


def _agree(first: Reading, second: Reading) -> bool:
    return np.array_equal(first.rows, second.rows)

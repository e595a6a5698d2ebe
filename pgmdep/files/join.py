"""The one rule that joins a node table to a graph, for every format.

1. The key that the user or the graph's file names. A column called `id` counts.
2. Else the only column that holds the graph's ids.
3. Else the order of the rows, where that is the format's convention.

The choice then faces its *rivals*: the other matches, whole or near, that may have been meant. If one contradicts it,
that is an error which names both.
"""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from pgmdep.files.graph import Graph, RowOrder
from pgmdep.files.ids import first_number, rows_of, whole_numbers
from pgmdep.files.matches import (
    Match,
    Names,
    attribute_ids,
    candidates,
    columns_of_names,
    is_run,
    matches_of,
    names_of,
)
from pgmdep.files.node_tables import ROW_NAMES, NodeTable
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing

type Key = str | tuple[str, str] | Literal[False] | None
"""What the user gave as `id=`."""

COLUMNS_IN_ERROR = 20
_IDS_IN_ERROR = 4


def join(table: NodeTable, graph: Graph, graph_file: str, key: Key) -> Match:
    """The only match that the rule leaves.

    Raises:
        DataError: If none fits, or two fit and differ.
    """
    return _Join(table, graph, graph_file, names_of(graph, table)).match(key)


@dataclass(frozen=True, eq=False)
class _Join:
    table: NodeTable
    graph: Graph
    graph_file: str
    names: Names

    def match(self, key: Key) -> Match:
        own_ids = self._column("id")
        if len(self.graph.ids) == 0:
            column = self._column(key) if isinstance(key, str) else own_ids
            return Match(np.zeros(0, int), column, None if column is None else "id")
        if key is False:
            return self._by_rows(own_ids)
        if key is not None:
            return self._as_asked(key)
        if (stated := self._column(self.graph.key)) is not None:
            return self.by_key(stated)
        return self._unasked(own_ids)

    def _column(self, name: str | None) -> Any:
        return None if name is None else find_column(self.table.values.columns, name)

    def _matches(self, columns: Any = None) -> list[Match]:
        return matches_of(self.table, candidates(self.table) if columns is None else columns, self.names)

    def _as_asked(self, key: str | tuple[str, str]) -> Match:
        """One word may name the table's column, the graph's attribute, or both."""
        of_table, of_graph = (key, key) if isinstance(key, str) else key
        column = self._column(of_table)
        ids = self.names[of_graph] if of_graph in self.names else attribute_ids(self.graph, of_graph)
        found = [column is not None, ids is not None]
        if not (any(found) if isinstance(key, str) else all(found)):
            raise DataError(f"id={key!r} is not there. {self._contents()}")
        if ids is None:
            return self.by_key(column)
        if column is None:
            return replace(self, names={of_graph: ids}).match(None)
        fits = any(match.is_exact for match in matches_of(self.table, [column], {of_graph: ids}))
        names = {of_graph: ids} if fits or not isinstance(key, str) else self.names
        return replace(self, names=names).by_key(column)

    def by_key(self, column: Any) -> Match:
        """A named key must fit, unless the graph has no ids but the numbers of the table's rows."""
        matches = self._matches([column])
        exact = [match for match in matches if match.is_exact]
        if exact:
            return self._unrivalled(exact[0], exact)
        if self.graph.row_order is not RowOrder.STATED:
            raise self._misfit(column)
        return self._in_order(column, matches)

    def _unasked(self, own_ids: Any) -> Match:
        on_own = [] if own_ids is None else [match for match in self._matches([own_ids]) if match.is_exact]
        if on_own:
            # Where `id` fits only the graph's numbers, a column of its labels must agree.
            labels = {name: ids for name, ids in self.names.items() if name != on_own[0].name}
            columns = candidates(self.table) if labels and not on_own[0].is_distinctive else []
            others = matches_of(self.table, columns, labels)
            return self._unrivalled(on_own[0], on_own + [match for match in others if match.is_distinctive])
        if own_ids is not None and not self._may_have_own_ids(own_ids):
            raise self._misfit(own_ids)
        matches = self._matches()
        # If the file's own key is absent, only a sure match may stand in for it.
        exact = [
            match for match in matches if match.is_exact and (match.is_distinctive or not self.graph.key)
        ]
        if not exact:
            return self._in_order(own_ids, matches)
        best = max(
            exact, key=lambda match: (match.is_distinctive, match.is_like_key and match.column != ROW_NAMES)
        )
        return self._unrivalled(best, self._rivals(best, matches))

    def _may_have_own_ids(self, column: Any) -> bool:
        """Whether a column `id` need not hold the graph's ids, because the graph only counts its nodes."""
        if self.graph.row_order is RowOrder.STATED:
            return True
        only_counts = (
            self.graph.row_order is RowOrder.USUAL and list(self.names) == ["id"] and is_run(self.graph.ids)
        )
        return only_counts and self.table.ids(column).is_monotonic_increasing

    def _rivals(self, best: Match, matches: list[Match]) -> list[Match]:
        """What may have been meant in place of a column that nobody named."""
        if best.is_distinctive:
            return [match for match in matches if match.is_exact and match.is_distinctive]
        rivals = [
            match
            for match in matches
            if match.is_exact or match.is_distinctive or (best.is_counter and not match.is_counter)
        ]
        if not self._has_row_order():
            return rivals
        in_order = self._by_rows(None)
        if self.graph.row_order is RowOrder.USUAL:
            return rivals if best.is_like_key else [*rivals, in_order]
        if best.contradicts(in_order):
            return [in_order]
        # The file says that it counts records and a column bears that out, so only another key is a rival.
        return rivals if best.column == ROW_NAMES else [match for match in rivals if match.is_like_key]

    def _has_row_order(self) -> bool:
        return self.graph.row_order.is_convention and len(self.table) == self.graph.size

    def _in_order(self, own_ids: Any, matches: list[Match]) -> Match:
        """No column fits. `own_ids` is the column of the table's own ids, if it has one."""
        near = [match for match in matches if not match.is_exact and not self._is_own_numbering(match.column)]
        if not self._has_row_order() and near:
            raise self._misfit(near[0].column, near[0].name)
        if not self.graph.row_order.is_convention:
            absent = "" if self.graph.key is None else f" Its key {self.graph.key!r} is not there either."
            raise DataError(
                f"No column of {self.table.name} holds the ids in {self.graph_file}.{absent} {self._contents()} "
                "Name the key with id= or, if the rows are in the graph's order, pass id=False."
            )
        if whole_numbers(self.graph.ids) is None and (other_names := columns_of_names(self.table)):
            raise self._misfit(other_names[0])
        if own_ids is None and self.graph.row_order is RowOrder.STATED:
            own_ids = self._column(ROW_NAMES)
        return self._unrivalled(self._by_rows(own_ids), near)

    def _is_own_numbering(self, column: Any) -> bool:
        """Whether a column shares numbers with the graph only because the table counts its rows in another way."""
        ids = self.table.ids(column)
        if self.graph.row_order.is_convention and ids.dtype.kind in "iu":
            return ids.is_monotonic_increasing or (is_run(ids) and self.graph.row_order is RowOrder.STATED)
        return False

    def _by_rows(self, own_ids: Any) -> Match:
        graph = self.graph
        table = self.table
        if graph.row_order is not RowOrder.UNLISTED and len(table) != graph.size:
            raise DataError(
                f"{table.name} has no column of the ids in {self.graph_file}, and cannot follow its order: it has "
                f"{len(table):,} rows for {graph.size:,} nodes, and ends {listing(table.written.iloc[-1])}."
            )
        if graph.row_order not in (RowOrder.UNLISTED, RowOrder.STATED) and not graph.unlisted:
            return Match(np.arange(graph.size), own_ids)
        first = first_number(graph.ids, len(table))
        if first is None:
            raise DataError(
                f"The ids in {self.graph_file} do not show that they count the {len(table):,} rows of {table.name}, "
                "from 0 or from 1. Give the table a column `id`."
            )
        return Match(graph.ids.to_numpy() - first, own_ids)

    def _unrivalled(self, chosen: Match, rivals: list[Match]) -> Match:
        rival = next((match for match in rivals if match.contradicts(chosen)), None)
        if rival is None:
            return chosen
        if not rival.is_exact:
            raise self._misfit(rival.column, rival.name)
        flags = "--id or --row-order" if rival.name is None else "--id"
        raise DataError(
            f"{self.table.name} fits {self.graph_file} in two ways that differ: {chosen}, and {rival}. Pass "
            f"id={self._option(chosen, rival)!r} or id={self._option(rival, chosen)!r} (on the command line, {flags})."
        )

    def _option(self, match: Match, rival: Match) -> Key:
        """The value of `id=` that chooses a match."""
        if match.name is None:
            return False
        if match.column != rival.column:
            return match.column
        is_plain = match.column == self._column("id") and self._column(match.name) in (None, match.column)
        return match.name if is_plain else (match.column, match.name)

    def _contents(self) -> str:
        examples = [f"{name!r} ({listing(ids[:2])}...)" for name, ids in self.names.items()]
        return (
            f"{self.table.name} has the columns {listing(self.table.values.columns, COLUMNS_IN_ERROR)}, and "
            f"{self.graph_file} names its nodes by {', '.join(examples[:COLUMNS_IN_ERROR]) or 'nothing'}."
        )

    def _misfit(self, column: Any, name: str | None = None) -> DataError:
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
        if not self.names:
            return DataError(
                f"{self.graph_file} has no ids for {column!r} to match. If the rows are in order, pass id=False."
            )
        names = list(self.names.values()) if name is None else [self.names[name]]
        lacking = min((wanted[rows_of(ids, wanted) < 0] for wanted in names), key=len)
        advice = "Give each node a row, spelled as in the graph."
        others = [match for match in self._matches() if match.is_exact and match.column != column]
        if others and not others[0].is_counter:
            advice += (
                f" Column {others[0].column!r} has them all: if it is the key, pass id={others[0].column!r}."
            )
        elif self._has_row_order() and name is None:  # a near match, which has a name, contradicts it
            advice += " If the rows are in the graph's order, pass id=False."
        return DataError(
            f"Ids in {self.graph_file} are not in the node table: {listing(lacking)}. {what} begins "
            f"{listing(self.table.written[column][:_IDS_IN_ERROR])}. {advice}"
        )

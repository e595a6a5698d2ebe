"""Totals, notes and rows of units in a table, which would pass for nodes."""

import re
from typing import Any

import numpy as np

from pgmdep.files.node_tables import NodeTable
from pgmdep.support.errors import DataError
from pgmdep.support.types import Mask

TOTAL = r"((grand |sub)?totals?|totale|totaal|gesamt|summe|sum|all|mean|average)(\s*[:(].*)?"
_NOTE = r"(sources?|notes?|data)\s*:.*|(generated|exported|downloaded) .*|[*©].*|\W+"
# So many rows at the end are looked at, and the first.
_MAX_FOOTER_ROWS = 5
# A cell that stands alone in its row is a remark if it has this many words, and more than any node's name.
_LEAST_REMARK_WORDS = 3


def check_no_footer(table: NodeTable, key: Any, is_in_graph: Mask) -> None:
    """Refuse such a row, unless the graph knows it as a node. `key` is the column of ids, or `None`."""
    key = table.written.columns[0] if key is None else key
    last_rows = np.arange(len(table))[-_MAX_FOOTER_ROWS:]
    for row in (0, *last_rows):
        if not is_in_graph[row] and _is_footer(table, key, row, is_in_graph):
            label = str(table.written[key].iloc[row])
            place = "ends" if row else "begins"
            raise DataError(
                f"{table.name} {place} with a row {label!r}, which is no node of the graph. Delete it."
            )


def _is_footer(table: NodeTable, key: Any, row: int, is_in_graph: Mask) -> bool:
    label = str(table.written[key].iloc[row])
    if re.fullmatch(f"{TOTAL}|{_NOTE}", label, re.IGNORECASE):
        return True
    if not label[:1].isalpha() or not is_in_graph.any():
        return False
    known = table.written[key][is_in_graph].astype("str")
    if known.str.isdigit().all():
        return row > 0 and table.written[key][:row].astype("str").str.isdigit().all()
    stands_alone = table.values.iloc[row].count() == 1 < table.values.shape[1]
    words = len(label.split())
    return stands_alone and words >= _LEAST_REMARK_WORDS and words > 1 + known.str.count(" ").max()

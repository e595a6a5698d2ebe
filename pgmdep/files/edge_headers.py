"""Which columns of an edge list are its ends, and whether its first row is a header."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from pgmdep.files.cells import unnamed
from pgmdep.files.dialect import Layout, filled_width, is_number
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing

MAX_UNNAMED_COLUMNS = 4
"""KONECT's lists have a weight and a time after the ends. A wider table without a header is a matrix."""

# Headings of the two ends, in order of preference. They may be joined to "node" or "id", as in FromNodeId.
SURE_PAIRS = [
    ("source", "target"),
    ("from", "to"),
    ("src", "dst"),
    ("src", "dest"),
    ("source", "destination"),
    ("origin", "destination"),
    ("sender", "receiver"),
    ("ego", "alter"),
    ("focal", "neighbor"),
]
# These may as well be ids, or a matrix's names. The first stands for node_1, id1 and the like.
ALL_PAIRS = [*SURE_PAIRS, ("1", "2"), ("u", "v"), ("i", "j"), ("v1", "v2")]
# So many rows show a list's habits.
_SAMPLE_ROWS = 20


class Header(NamedTuple):
    """The columns' headings, those of the two ends, and whether the first row is an edge."""

    headings: list[str]
    ends: tuple[str, str]
    with_first: bool


@dataclass(frozen=True)
class EndColumns:
    """The columns that the user named as the edges' ends, or `None` for either."""

    source: str | None
    target: str | None

    @property
    def are_given(self) -> bool:
        """Whether either was named."""
        return self.source is not None or self.target is not None

    def among(self, headings: list[str], pairs: list[tuple[str, str]]) -> tuple[str, str] | None:
        """The headings of the two ends, if they are there. Plain `source` comes before `source_id`."""
        by_word = {_end_word(heading): heading for heading in sorted(headings, key=len, reverse=True)}
        for first, second in pairs:
            source = by_word.get(first) if self.source is None else find_column(headings, self.source)
            target = by_word.get(second) if self.target is None else find_column(headings, self.target)
            if source is not None and target is not None and source != target:
                return source, target
        return None

    def absent(self, name: str, headings: list[Any]) -> DataError:
        """The error for a table in which they are not found."""
        if self.are_given:
            asked = listing([self.source or "source", self.target or "target"])
            return DataError(f"{name} needs two different columns {asked}, but has {listing(headings)}.")
        return DataError(
            f"{name} does not say which columns are the edges' source and target: it begins {listing(headings)}. "
            f"Name them with source= and target=; without a header they are {unnamed(0)!r} and {unnamed(1)!r}. "
            "If it is a node table, give it first and the edges second."
        )


def _end_word(heading: str) -> str:
    """`from` for FromNodeId, and `1` for node_1. A bare number is no heading."""
    word = re.sub(r"[\W_]|node|vertex|id(?=\d?$)|^id", "", heading.lower())
    return "" if is_number(heading) else word


def find_header(
    name: str, layout: Layout, wanted: EndColumns, is_in_table: Callable[[str], bool] | None
) -> Header:
    """`is_in_table` tells whether the node table has a cell, if there is such a table."""
    first = layout.first.cells
    if ends := wanted.among(first, SURE_PAIRS):
        return Header(first, ends, with_first=False)
    if _is_pandas_default(layout):
        return Header(first, ("0", "1"), with_first=False)
    is_edge = _is_edge(layout, is_in_table)
    if not is_edge and (ends := wanted.among(first, ALL_PAIRS)) and _is_unlike_ids(ends[0], layout):
        return Header(first, ends, with_first=False)
    width = filled_width(first)
    if len(layout.comment) == width and (ends := wanted.among(layout.comment, ALL_PAIRS)):
        return Header(layout.comment, ends, with_first=True)
    numbered = [unnamed(position) for position in range(width)]
    if wanted.are_given and (ends := wanted.among(numbered, SURE_PAIRS)):
        return Header(numbered, ends, with_first=True)
    if wanted.are_given or not is_edge or width < 2:
        raise wanted.absent(name, first)
    if doubt := _doubt(layout, width):
        raise DataError(
            f"{name} has no header, and {doubt}. If it is a plain edge list, name its ends, as in "
            f"source={unnamed(0)!r} and target={unnamed(1)!r}."
        )
    return Header(numbered, (unnamed(0), unnamed(1)), with_first=True)


def _is_pandas_default(layout: Layout) -> bool:
    """Whether the first row numbers the columns, where it cannot be an edge: beside an index, or above text."""
    first = layout.first.cells
    numbers = first if first[0] else first[1:]
    is_above_text = any(not any(map(is_number, cells[:2])) for cells in layout.below[:1])
    return (
        len(numbers) > 1
        and numbers == list(map(str, range(len(numbers))))
        and (not first[0] or is_above_text)
    )


def _is_edge(layout: Layout, is_in_table: Callable[[str], bool] | None) -> bool:
    """Whether the first row shows that it is an edge: by a number, or by ids that are met again."""
    ends = layout.first.cells[:2]
    if any(map(is_number, ends)) and all(ends):
        return True
    if is_in_table is not None:
        return all(map(is_in_table, ends))
    stem = re.sub(r"\d+$", "", ends[0])
    others = [cell for cells in layout.below if cells != layout.first.cells for cell in cells[:2]]
    is_numbered_alike = stem not in ("", ends[0]) and any(
        re.sub(r"\d+$", "", cell) == stem for cell in others
    )
    return is_numbered_alike or not set(ends).isdisjoint(others)


def _is_unlike_ids(heading: str, layout: Layout) -> bool:
    """Whether a heading that may be an id is none: `u` may be one among letters."""
    return _end_word(heading) in ("1", "v1") or all(
        len(cells[0]) != len(heading) or is_number(cells[0]) for cells in layout.below
    )


def _doubt(layout: Layout, width: int) -> str | None:
    """Why a table without a header may be something else than an edge list."""
    rows = [cells[:width] for cells in [layout.first.cells, *layout.below[:_SAMPLE_ROWS]]]
    is_binary = width > 2 and len(rows) > 2 and {cell for cells in rows for cell in cells} <= {"0", "1"}
    if width > MAX_UNNAMED_COLUMNS or is_binary:
        return f"is not a square matrix, with its {width:,} columns"
    if re.search(r"(?m)^% bip\b", "".join(layout.lines)):
        return "numbers its two modes separately, so that they would be merged"
    if not is_number(rows[0][0]) and (short := [cells for cells in layout.titles if filled_width(cells) > 1]):
        return f"its row {listing(short[0])} is not as long as the rest"
    if width > 2 and all(
        is_timestamp(cells[0]) and not is_timestamp(cells[1]) for cells in rows if len(cells) > 1
    ):
        return "its first column looks like time stamps"
    return None


def is_timestamp(cell: str) -> bool:
    """Whether a cell may be seconds since 1970, which have had nine digits or ten since 1973."""
    return cell.isdigit() and len(cell) in (9, 10)

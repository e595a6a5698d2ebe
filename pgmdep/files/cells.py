"""A text table's cells, as they are written.

Arrow reads a regular table on all cores. It cannot mend a row, so a ragged table goes through `csv`, which also
finds the line of a fault.
"""

import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from pgmdep.files.dialect import COMMENT, COMMENT_MARKS, Layout, filled_width, is_number, split_rows
from pgmdep.files.values import MISSING
from pgmdep.support.errors import DataError, listing

# A block holds the longest row, and the work on one of its columns fits the cache.
_BYTES_PER_BLOCK = 2**22
_ROWS_PER_BATCH = 2**16

type _CommentTest = Callable[[list[str]], bool]


def unnamed(position: int) -> str:
    """The name of a column that has no heading."""
    return f"column {position + 1}"


def read_cells(name: str, data: bytes, layout: Layout, header: list[str], *, with_first: bool) -> pa.Table:
    """Columns of text, without blank rows, comments, and empty columns that have no heading.

    Args:
        header: The headings. Where one is empty, the column's name is `unnamed`.
        with_first: Whether the layout's first row is data.
    """
    names = [heading or unnamed(position) for position, heading in enumerate(header)]
    repeated = [heading for heading, count in Counter(names).items() if count > 1]
    if repeated:
        raise DataError(f"{name} repeats the column {listing(repeated)}.")
    skipped = layout.first.start if with_first else layout.first.stop
    offset = len("".join(layout.lines[:skipped]).encode())
    among_numbers = _is_among_numbers(layout, with_first=with_first)
    is_comment = partial(_is_ragged_comment, separator=layout.separator, among_numbers=among_numbers)
    table = _read_regular(data, offset, layout, names, is_comment)
    if table is None:
        least = filled_width(header)
        table = _read_ragged(name, data[offset:], skipped, layout.separator, names, least, is_comment)
    _check_quotes_close(name, table, data)
    table = _without_empty_rows(table)
    if any(data.find(mark.encode(), offset) >= 0 for mark in COMMENT_MARKS):
        table = _without_comments(table, layout, is_bare=with_first, among_numbers=among_numbers)
    for column, heading in zip(names, header):
        if not heading and not pc.any(pc.not_equal(table[column], "")).as_py() and len(table):
            table = table.drop_columns(column)
    return table


def _is_among_numbers(layout: Layout, *, with_first: bool) -> bool:
    """Whether the rows begin with numbers, so that a mark there cannot be part of a value."""
    rows = [layout.first.cells, *layout.below] if with_first else layout.below
    first_cells = [cells[0] for cells in rows if not cells[0].startswith(COMMENT_MARKS)]
    return bool(first_cells) and all(map(is_number, first_cells))


def _is_ragged_comment(cells: list[str], *, separator: str, among_numbers: bool) -> bool:
    """Whether a row of the wrong width is surely a comment. Among text, `#name` and `%` may be values."""
    first, *rest = cells
    if not first.startswith(COMMENT_MARKS) or first in MISSING:
        return False
    if among_numbers:
        return True
    if first in COMMENT_MARKS:
        return separator == " " or not any(rest)
    is_phrase = " " in first and not rest
    return is_phrase or COMMENT.match(first) is not None


def _read_regular(
    data: bytes, offset: int, layout: Layout, names: list[str], is_comment: _CommentTest
) -> pa.Table | None:
    """`None` unless every row has a cell for each name."""
    separator = layout.separator
    has_quotes = data.find(b'"', offset) >= 0
    sample = "".join(layout.lines[layout.first.stop :])
    body = memoryview(data)[offset:]
    if separator == " " and re.search(r"(?m)^ | $| [ \r]|\t", sample):
        if has_quotes:
            return None
        body = _single_spaced(body)
    elif separator != " " and ' "' in sample:
        return None  # Arrow knows a quote only at the very start of a cell

    def on_ragged(row: csv.InvalidRow) -> str:
        is_blank = not row.text.replace(separator, "").strip()
        return "skip" if is_blank or is_comment(row.text.split(separator)) else "error"

    try:
        table = csv.read_csv(
            pa.py_buffer(body),
            csv.ReadOptions(column_names=names, block_size=_BYTES_PER_BLOCK),
            csv.ParseOptions(
                delimiter=separator, newlines_in_values=has_quotes, invalid_row_handler=on_ragged
            ),
            csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        return None
    spaces = {" ", "\t", "\N{NO-BREAK SPACE}"} - {separator}
    if has_quotes or any(data.find(space.encode()[-1:], offset) >= 0 for space in spaces):
        return pa.table([pc.utf8_trim_whitespace(column) for column in table.columns], names)
    return table


def _single_spaced(body: memoryview) -> memoryview:
    """Aligned columns with one space between cells, and none at the ends of lines."""
    text = np.frombuffer(body, np.uint8)
    text = np.where(text == ord("\t"), np.uint8(ord(" ")), text)
    # Line ends come before the space in ASCII.
    text = text[(text != ord(" ")) | np.append(text[1:] > ord(" "), False)]
    return text[(text != ord(" ")) | np.append(False, text[:-1] > ord(" "))].data


def _read_ragged(
    name: str,
    body: bytes,
    skipped: int,
    separator: str,
    names: list[str],
    least: int,
    is_comment: _CommentTest,
) -> pa.Table:
    """Rows may differ in the empty cells at their ends, but have at least `least` cells."""
    width = len(names)

    def rows() -> Iterator[list[str]]:
        for cells, line, _ in split_rows(io.StringIO(body.decode(), newline=""), separator):
            if least <= len(cells) and not any(cells[width:]):
                yield cells[:width] + [""] * (width - len(cells))
            elif not is_comment(cells):
                amount = "fewer" if len(cells) < least else "more"
                is_marked = cells[0].startswith(COMMENT_MARKS)
                advice = f" If it is a comment, begin it with '{cells[0][0]} '." if is_marked else ""
                raise DataError(
                    f"{name} has {amount} cells in line {skipped + line + 1:,}, {listing(cells)}, than it has "
                    f"columns, {listing(names)}.{advice}"
                )

    schema = pa.schema(dict.fromkeys(names, pa.string()))
    batches = [
        pa.record_batch(list(zip(*batch)), schema) for batch in itertools.batched(rows(), _ROWS_PER_BATCH)
    ]
    return pa.Table.from_batches(batches, schema)


def _check_quotes_close(name: str, table: pa.Table, data: bytes) -> None:
    """An open quote in the last column would take in the rest of the file unnoticed."""
    last = table.columns[-1][-1].as_py() if len(table) else ""
    if len(last.splitlines()) > 1 and data.count(b'"') % 2:
        raise DataError(f"In {name}, the quote before {last.splitlines()[0]!r} is never closed.")


def _without_empty_rows(table: pa.Table) -> pa.Table:
    """In a table of one column, `""` is a missing value, and blank lines are gone already."""
    if table.num_columns == 1:
        return table
    is_empty = True
    for column in table.columns:
        is_empty = pc.and_(is_empty, pc.equal(pc.binary_length(column), 0))
        if not pc.any(is_empty).as_py():
            return table
    return table.filter(pc.invert(is_empty))


def _without_comments(table: pa.Table, layout: Layout, *, is_bare: bool, among_numbers: bool) -> pa.Table:
    """Drop the comments that have as many cells as a row.

    Below a plain header, `%` may be a value. In any file, `#name` may be an id and `#N/A` a missing value.
    """
    if not (among_numbers or is_bare or layout.comment or layout.separator == " "):
        return table
    pattern = COMMENT.pattern + (r"|^[#%][\da-z]" if among_numbers else "")
    return table.filter(pc.invert(pc.match_substring_regex(table.column(0), pattern)))

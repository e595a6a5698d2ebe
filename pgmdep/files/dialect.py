"""A text table's separator and first row, judged from its first lines.

The two are found together, because titles and comments mislead a judge of separators alone. `csv.Sniffer` and
CleverCSV are such judges, and they also take decimal commas for separators.
"""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from pgmdep.support.errors import DataError

COMMENT_MARKS = ("#", "%")
COMMENT = re.compile(r"^[#%]([\s#%]|$)")
"""A line that is a comment wherever it stands."""
# In order of preference, where two fit equally well: the later ones also occur inside cells.
_SEPARATORS = "\t;|, "
# The dialect is judged in Python, cell by cell, so only from the start of the file.
_SAMPLE_LINES = 150
_SAMPLE_BYTES = 2**18
# Titles and notes are short, so a row further down that holds "id" is taken for data.
_MAX_ROWS_TO_HEADER = 30
_NUMBER = re.compile(r"[-+\u2212]?(\d[\d.,]*|[.,]\d+)([eE][-+\u2212]?\d+)?")

type HeaderTest = Callable[[list[str]], bool]


class Row(NamedTuple):
    """A row's cells, and the lines that it takes: from `start` up to `stop`, counted from 0."""

    cells: list[str]
    start: int
    stop: int


@dataclass(frozen=True)
class Layout:
    """How a text table begins.

    Attributes:
        lines: The file's first lines.
        first: The table's first row, which may be a header or data.
        below: The cells of the sampled rows below it.
        comment: The cells of the last comment above it, without the mark. They may be a header.
        titles: The cells of the other rows above it.
    """

    separator: str
    lines: list[str]
    first: Row
    below: list[list[str]]
    comment: list[str]
    titles: list[list[str]]


class _Merit(NamedTuple):
    """How well a separator fits. Earlier fields outrank later ones."""

    has_known_header: bool
    has_several_columns: bool
    rows_that_fit: int
    numbers: int


def is_number(cell: str) -> bool:
    """Whether a cell is a number in some country's spelling."""
    return _NUMBER.fullmatch(cell) is not None


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """The rows that are not blank, without the spaces round their cells. A space stands for any white space."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    start = 0
    for cells in reader:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield Row(cells, start, reader.line_num)
        start = reader.line_num


def find_layout(name: str, data: bytes, is_known_header: HeaderTest) -> Layout:
    """Above the table there may be titles, comments and blank rows.

    Args:
        is_known_header: Recognises the header by its names. Failing that, the table begins with the first row
            that has the usual width and is mostly filled.
    """
    lines = _first_lines(data)
    if any("\0" in line for line in lines):
        raise DataError(f"{name} is not a text table, or is UTF-16 without a mark (then give encoding=).")
    options: dict[_Merit, Layout] = {}
    sample = "".join(lines)
    # Any separator that does not occur gives one column, as the first does.
    for separator in [mark for mark in _SEPARATORS if mark in sample or mark == _SEPARATORS[0]]:
        if option := _try_separator(separator, lines, is_known_header):
            options.setdefault(*option)
    if not options:
        raise DataError(f"{name} is empty.")
    return options[max(options)]


def _first_lines(data: bytes) -> list[str]:
    lines = data[:_SAMPLE_BYTES].splitlines(keepends=True)
    if len(data) > _SAMPLE_BYTES:
        lines.pop()  # it may be cut short
    return [line.decode() for line in lines[:_SAMPLE_LINES]]


def _try_separator(separator: str, lines: list[str], is_known: HeaderTest) -> tuple[_Merit, Layout] | None:
    try:
        rows = list(split_rows(lines, separator))
    except csv.Error:  # a cell past the module's limit: a whole line of a wide table, unsplit
        return None
    comments = _leading_comments(rows, lines, is_known)
    rows = [row for row in rows[len(comments) :] if not COMMENT.match(lines[row.start])]
    comment = _uncommented(comments[-1], separator) if comments else []
    if not rows:
        return None
    [(width, _)] = Counter(len(row.cells) for row in rows).most_common(1)
    _add_heading_of_row_names(rows, width, lines, is_known)
    known = _known_header(rows, width, separator, is_known)
    start = _first_filled(rows, width) if known is None else known
    first, *rest = rows[start:]
    below = [row.cells for row in rest]
    numbers = sum(is_number(cell) for cells in below[:_MAX_ROWS_TO_HEADER] for cell in cells)
    # A column of phrases splits at spaces too, and its heading then looks like a title.
    is_phrases = separator == " " and start > 0 and known is None and not numbers
    merit = _Merit(
        has_known_header=known is not None or is_known(comment),
        has_several_columns=width > 1 and not is_phrases,
        rows_that_fit=1 + sum(len(cells) == width for cells in below),
        numbers=numbers,
    )
    return merit, Layout(separator, lines, first, below, comment, [row.cells for row in rows[:start]])


def _leading_comments(rows: list[Row], lines: list[str], is_known: HeaderTest) -> list[Row]:
    """A row of hashtags is no comment."""
    is_marked = [lines[row.start].lstrip().startswith(COMMENT_MARKS) for row in rows]
    count = is_marked.index(False) if False in is_marked else len(rows)
    plain = rows[count].cells if count < len(rows) else None
    for number, (cells, _, _) in enumerate(rows[:count]):
        fits = plain is None or (len(cells) == len(plain) and not is_number(plain[0]))
        if fits and re.match(r"#\w", cells[0]) and not is_known([cells[0][1:], *cells[1:]]):
            return rows[:number]
    return rows[:count]


def _uncommented(comment: Row, separator: str) -> list[str]:
    """The mark stays where it belongs to a heading, as in `#`, `# of visits` and `% cover`."""
    first, *rest = comment.cells
    if separator == " " and not first.strip("#%"):
        return rest
    word = first.lstrip("# ")
    return [word if word and " " not in word else first, *rest]


def _add_heading_of_row_names(rows: list[Row], width: int, lines: list[str], is_known: HeaderTest) -> None:
    """R's write.table leaves it out. Such a header is quoted, or is text right above data."""
    header, *below = rows
    if len(header.cells) != width - 1 or not any(row.cells[-1] for row in below):
        return
    # Above two columns one cell may be a title, unless it is quoted as the row names are.
    are_quoted = all(lines[row.start].startswith('"') for row in (rows if width == 2 else [header]))
    is_above_data = (
        below[0].start == header.stop and has_number(below[0].cells) and not is_known(header.cells)
    )
    is_repeated = all(row.cells[0] == name for row, name in zip(below, header.cells))
    if are_quoted or (width > 2 and (is_repeated or (is_above_data and not has_number(header.cells)))):
        header.cells.insert(0, "")


def has_number(cells: list[str]) -> bool:
    """Whether some cell is a number."""
    return any(map(is_number, cells))


def _known_header(rows: list[Row], width: int, separator: str, is_known: HeaderTest) -> int | None:
    """A row of data may hold the word "ID" too. So below rows as full as itself, a header must stand apart."""
    for number, (cells, start, _) in enumerate(rows[:_MAX_ROWS_TO_HEADER]):
        # Split at spaces, a title may hold that word, so it must also have the table's width.
        if not is_known(cells) or (separator == " " and len(cells) != width):
            continue
        if all(filled_width(row.cells) != filled_width(cells) for row in rows[:number]):
            return number
        is_above_numbers = any(has_number(row.cells) for row in rows[number + 1 : number + 2])
        if not has_number(cells) and (is_above_numbers or rows[number - 1].stop < start):
            return number
    return None


def _first_filled(rows: list[Row], width: int) -> int:
    """The first row that reaches the last column in use, and has most of its cells."""
    if width == 1 and len(rows) > 2 and rows[0].stop < rows[1].start and rows[1].stop == rows[2].start:
        return 0 if has_number(rows[1].cells) else 1  # above one column, only a blank line sets a title apart
    usual = [row.cells for row in rows if len(row.cells) == width]
    in_use = max(filled_width(cells) for cells in usual)
    fullest = max(sum(map(bool, cells)) for cells in usual)
    for number, (cells, _, _) in enumerate(rows):
        headings = 1 + sum(map(bool, cells[1:]))  # row names need no heading
        is_data = is_number(cells[0]) and len(cells) > 1  # if it is short, it is an error and not a title
        if is_data or (in_use <= len(cells) <= width and headings > fullest / 2):
            return number
    return 0


def filled_width(cells: list[str]) -> int:
    """The number of cells, without empty ones at the end."""
    return max((number for number, cell in enumerate(cells, 1) if cell), default=0)

"""Where a text table's header is, and how its cells and numbers are written."""

import csv
import re
from collections import Counter
from typing import NamedTuple

from pgmdep.support.errors import DataError

_NUMBER = r"[-+]?\d*{0}\d+([eE][-+]?\d+)?"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}({0}\d{{3}})+"


class Header(NamedTuple):
    """The header's line and cells, and the sampled rows below it."""

    separator: str
    line: int
    cells: list[str]
    rows: list[list[str]]


def find_header(name: str, lines: list[str]) -> Header:
    """Above the header there may be titles and blank rows. One that names the id columns wins."""
    options = []
    for separator in ",;\t| ":
        parsed = (
            next(csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
            for line in lines
        )
        rows = [[cell.strip() for cell in row] for row in parsed]
        filled = [sum(map(bool, row)) for row in rows]
        if not any(filled):
            continue
        width, agreeing = Counter(len(row) for row, count in zip(rows, filled) if count).most_common(1)[0]
        if separator == " " and len(rows[0]) == width - 1 and lines[0].startswith('"'):
            rows[0].insert(0, "")  # R's write.table gives its row names no heading
        fits = [len(row) == width for row in rows]
        named = [n for n, row in enumerate(rows[:30]) if _names_ids(row) and (fits[n] or separator != " ")]
        full = [
            n
            for n, row in enumerate(rows)
            if fits[n] and filled[n] and filled[n] + (not row[0]) > max(filled) / 2
        ]
        for line in (named or full)[:1]:
            merit = bool(named), width > 1, separator != " ", agreeing
            options.append((merit, Header(separator, line, rows[line], rows[line + 1 :])))
    if not options:
        raise DataError(f"{name} is empty.")
    return max(options, key=lambda option: option[0])[1]


def _names_ids(row: list[str]) -> bool:
    cells = {cell.lower() for cell in row}
    return "id" in cells or {"source", "target"} <= cells or {"from", "to"} <= cells


def number_marks(name: str, separator: str, cells: list[str]) -> tuple[str, str | None]:
    """The decimal mark and the thousands mark. A cell such as 1,250 is evidence for neither."""

    def matching(pattern: str) -> list[str]:
        return list(filter(re.compile(pattern).fullmatch, cells))

    grouped, proof = {}, {}
    for mark, other in ((r"\.", ","), (",", r"\.")):
        grouped[mark[-1]] = matching(_GROUPED.format(mark) + rf"({other}\d+)?")
        plain = [
            cell for cell in matching(_NUMBER.format(mark)) if not re.fullmatch(_GROUPED.format(mark), cell)
        ]
        proof[mark[-1]] = plain + matching(_GROUPED.format(other) + rf"{mark}\d+")
    if proof["."] and proof[","]:
        return ".", None  # the columns with commas stay text, and a model that reads them says so
    if proof[","] or (separator == ";" and grouped[","] and not proof["."] and not grouped["."]):
        return ",", "." if grouped["."] else None
    if grouped[","] and not proof["."]:
        raise DataError(
            f"In {name}, the comma of {grouped[','][0]!r} may mark decimals or thousands. Save plain numbers."
        )
    return ".", "," if grouped[","] else None

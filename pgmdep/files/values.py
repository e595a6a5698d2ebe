"""Cells as numbers, booleans, text or missing values."""

import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pgmdep.support.errors import DataError
from pgmdep.support.parallel import on_cores

_SPREADSHEET_ERRORS = ["#N/A", "#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!"]
# Unlike pandas's own list, this lacks "None", which is a common name for a class.
MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", ".", "?", *_SPREADSHEET_ERRORS]
# Missing too, unless the column also has a plus sign, as test results do.
DASHES = ["-", "--", "\N{EN DASH}", "\N{EM DASH}"]
_BOOLEANS = ["True", "TRUE", "true", "False", "FALSE", "false"]
# Arrow would read these as numbers: hexadecimals, and more digits than an integer holds.
_CODE = r"^(0[xX][0-9a-fA-F]+|\d{20,})$"
# These mark thousands and nothing else: an apostrophe and three kinds of space.
_OTHER_THOUSANDS = "' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
# Number marks are judged in Python, from this many rows. A conversion that fails is slow, so is tried on them first.
_SAMPLE_ROWS = 300


class Marks(NamedTuple):
    """How a table writes its numbers."""

    decimal: str
    thousands: str


def typed_table(name: str, cells: pa.Table, separator: str, ids: tuple[str, ...] = ()) -> pd.DataFrame:
    """Each column in the first type that holds all its cells. The columns `ids` say nothing of number marks."""
    sampled = [_telling(cells[column]) for column in cells.column_names if column not in ids]
    samples = [column.unique().to_pylist() for column in sampled]
    marks = number_marks(name, separator, [cell for sample in samples for cell in sample])
    for sample in samples:
        _check_points(name, separator, marks, sample)
    columns = on_cores(lambda column: _typed(column, marks), cells.columns, len(cells) * cells.num_columns)
    if not columns:
        return pd.DataFrame(index=range(len(cells)))
    return pa.table(columns, cells.column_names).to_pandas()


def _telling(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The first cells or, if those show no number mark, the first with a comma."""
    head = cells[:_SAMPLE_ROWS]
    if len(cells) == len(head) or pc.any(pc.match_substring_regex(head, r"[^\d-]")).as_py():
        return head
    return cells.filter(pc.match_substring(cells, ","))[:_SAMPLE_ROWS]


def with_missing(table: pd.DataFrame) -> pd.DataFrame:
    """A table from a format that has types, with the marks of missing values in its text made missing."""
    table = table.copy(deep=False)
    for name, column in table.items():
        if column.dtype == object or isinstance(column.dtype, pd.StringDtype):
            is_marked = np.array(
                [isinstance(value, str) and value.strip() in MISSING for value in column.tolist()]
            )
            table[name] = column.mask(is_marked.astype(bool)).infer_objects()
    return table


def _typed(cells: pa.ChunkedArray, marks: Marks) -> pa.ChunkedArray:
    head = cells[:_SAMPLE_ROWS]
    if pc.any(pc.match_substring_regex(head, _CODE)).as_py():
        return cells
    is_plain = marks.thousands != "." and not pc.any(pc.starts_with(head, "+")).as_py()
    if is_plain and (numbers := _as_numbers(cells)) is not None:
        return numbers
    has_plus = pc.any(pc.is_in(cells, pa.array(["+", "++"]))).as_py()
    is_missing = pc.is_in(cells, pa.array(MISSING if has_plus else MISSING + DASHES))
    cells = pc.if_else(is_missing, None, cells)
    if cells.null_count == len(cells):
        return cells.cast(pa.float64())
    if _as_numbers(_respelled(cells[:_SAMPLE_ROWS], marks)) is not None:
        numbers = _as_numbers(_respelled(cells, marks))
        if numbers is not None:
            return numbers
    if pc.all(pc.is_in(cells.drop_null(), pa.array(_BOOLEANS))).as_py():
        return cells.cast(pa.bool_())
    return cells


def _as_numbers(cells: pa.ChunkedArray) -> Any:
    """Integers, else floats, else `None`."""
    for kind in (pa.int64(), pa.float64()):
        try:
            cells[:_SAMPLE_ROWS].cast(kind)
            return cells.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def _respelled(cells: pa.ChunkedArray, marks: Marks) -> pa.ChunkedArray:
    """Numbers as Python writes them."""
    cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
    if pc.any(pc.starts_with(cells, "+")).as_py():
        cells = pc.replace_substring_regex(cells, r"^\+(\d)", r"\1")
    thousands = f"[{marks.thousands}{_OTHER_THOUSANDS}]"
    is_grouped = pc.match_substring_regex(cells, f"^{_grouped(thousands, marks.decimal)}$")
    if pc.any(is_grouped).as_py():
        cells = pc.if_else(is_grouped, pc.replace_substring_regex(cells, thousands, ""), cells)
    return cells if marks.decimal == "." else pc.replace_substring(cells, marks.decimal, ".")


def number_marks(name: str, separator: str, cells: list[str]) -> Marks:
    """The decimal mark and the thousands mark, if any. A cell such as 1,250 is evidence for neither."""
    cells = [cell.replace("\N{MINUS SIGN}", "-") for cell in cells if "." in cell or "," in cell]
    has_decimal_point = _proves_decimal(cells, ".", ",")
    has_decimal_comma = _proves_decimal(cells, ",", ".")
    if has_decimal_point and has_decimal_comma:
        return Marks(".", "")  # the columns with commas stay text, and a model that reads them says so
    if has_decimal_point:
        return Marks(".", ",")
    if has_decimal_comma:
        return Marks(",", ".")
    grouped_by_comma = list(filter(re.compile(_grouped(",", ".")).fullmatch, cells))
    if not grouped_by_comma:
        return Marks(".", "")
    if separator == ";" and not any(map(re.compile(_grouped(r"\.", ",")).fullmatch, cells)):
        return Marks(",", "")  # spreadsheets separate by semicolons where the comma marks decimals
    raise DataError(
        f"In {name}, the comma of {grouped_by_comma[0]!r} may mark decimals or thousands. Save plain numbers."
    )


def _check_points(name: str, separator: str, marks: Marks, cells: list[str]) -> None:
    """Refuse a column of cells such as 1.250 where the rest of the table does not settle what the point is."""
    unclear = (
        [cell for cell in cells if re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", cell)]
        if "." in "".join(cells)
        else []
    )
    if not unclear or marks == Marks(".", ","):
        return
    if marks.thousands == ".":
        # In a file of commas, a cell such as "1,2" may be a list.
        is_unclear = separator == "," and not _proves_decimal(cells, ",", ".")
    else:
        # With a fixed count of decimals 300 would be 300.000, and without one 1.250 would be 1.25.
        is_unclear = (
            any(cell.endswith("0") for cell in unclear)
            and any(map(str.isdigit, cells))
            and not _proves_decimal(cells, ".", ",")
        )
    if is_unclear:
        raise DataError(
            f"In {name}, the point of {unclear[0]!r} may mark decimals or thousands. Save plain numbers."
        )


def _grouped(thousands: str, decimal: str) -> str:
    """The pattern of a number such as 1,250,000 or 1,250.5, given the pattern of its thousands mark."""
    return rf"[-+]?[1-9]\d{{0,2}}({thousands}\d{{3}})+({re.escape(decimal)}\d+)?"


def _proves_decimal(cells: list[str], decimal: str, thousands: str) -> bool:
    """Whether some cell is a number only with this decimal mark, as 0.5, 1,250.5 and 1,250,000 are with a point."""
    plain = rf"[-+]?\d*{re.escape(decimal)}\d+([eE][-+]?\d+)?"
    grouped = _grouped(f"[{thousands}{_OTHER_THOUSANDS}]", decimal)
    is_number = re.compile(f"{plain}|{grouped}").fullmatch
    is_ambiguous = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}").fullmatch
    return any(is_number(cell) and not is_ambiguous(cell) for cell in cells)

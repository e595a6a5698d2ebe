"""Node and edge tables, as spreadsheets and Gephi save them."""

import csv
import io
import itertools
import re
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.network.ids import standard_names
from pgmdep.support.errors import DataError, listing
from pgmdep.support.extras import require

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq")
_ID_COLUMNS = ("id", "source", "target")
_MISSING = [
    "",
    "NA",
    "N/A",
    "n/a",
    "#N/A",
    "NaN",
    "nan",
    "NULL",
    "null",
    "<NA>",
]  # but not None, a common class
_SAMPLE_LINES = 300


def read_table(path: Path, encoding: str, text_ids: bool | None = None) -> pd.DataFrame:
    """Ids keep their exact spelling. With `text_ids=None` they become integers if nothing is lost by that."""
    if path.suffix.lower() in (".parquet", ".pq"):
        require("pyarrow", "parquet")
        return standard_names(pd.read_parquet(path), _ID_COLUMNS)
    with path.open(encoding=encoding, newline="") as file:
        lines = list(itertools.islice(file, _SAMPLE_LINES))
    separator, start, header = _find_header(path, lines)
    names = [
        name.lower() if name.lower() in _ID_COLUMNS else name or f"column {n + 1}"
        for n, name in enumerate(header)
    ]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"{path.name} repeats the column {listing(repeated)}.")
    ids = [name for name in names if name in _ID_COLUMNS and (name != "id" or "source" not in names)]
    options: dict[str, Any] = {
        "sep": r"\s+" if separator == " " else separator,
        "encoding": encoding,
        "skiprows": start + 1,
        "names": names,
        "index_col": False,
        "skipinitialspace": True,
        "keep_default_na": False,
        "na_values": {name: [""] if name in ids else _MISSING for name in names},
        "decimal": _decimal_mark(path, separator, lines[start + 1 :], [name not in ids for name in names]),
    }
    table = (
        None
        if text_ids or _has_padded_numbers(path, len("".join(lines[: start + 1])))
        else pd.read_csv(path, **options)
    )
    if table is None or not all(table[name].dtype.kind in "iO" and _uniform(table[name]) for name in ids):
        table = pd.read_csv(path, dtype=dict.fromkeys(ids, str), **options)
    return _tidy(path, table, [name for name, given in zip(names, header) if not given], ids, text_ids)


def whole_numbers(*columns: Any) -> list[Any]:
    """Columns of text as integers if every one spells an integer the way Python would, else as they are."""
    try:
        numbers = [np.asarray(column, object).astype(np.int64) for column in columns]
    except (ValueError, TypeError, OverflowError):
        return list(columns)
    same = all(list(map(str, found.tolist())) == list(column) for found, column in zip(numbers, columns))
    return numbers if same else list(columns)


def _uniform(column: pd.Series) -> bool:
    """pandas guesses types a block at a time, so a long column can come out as a mix."""
    return bool(column.dtype != object)


def _find_header(path: Path, lines: list[str]) -> tuple[str, int, list[str]]:
    """The separator, the header's line and its names. Above the header there may be titles and blank rows."""
    options = []
    for separator in ",;\t| ":
        rows = [
            [
                cell.strip()
                for cell in next(
                    csv.reader([line.strip("\r\n")], delimiter=separator, skipinitialspace=True), []
                )
            ]
            for line in lines
        ]
        filled = [sum(map(bool, row)) for row in rows]
        width, agreeing = (
            Counter(len(row) for row, count in zip(rows, filled) if count).most_common(1)[0]
            if any(filled)
            else (0, 0)
        )
        named = [
            n
            for n, row in enumerate(rows[:30])
            if "id" in (low := {c.lower() for c in row}) or {"source", "target"} <= low
        ]
        named = [n for n in named if len(rows[n]) == width or separator != " "]
        full = [n for n, count in enumerate(filled) if count > max(filled) / 2 and len(rows[n]) == width]
        if start := named or full:
            options.append(
                ((bool(named), width > 1, separator != " ", agreeing), separator, start[0], rows[start[0]])
            )
    if not options:
        raise DataError(f"{path.name} is empty.")
    return max(options, key=lambda option: option[0])[1:]


def _decimal_mark(path: Path, separator: str, lines: list[str], measured: list[bool]) -> str:
    rows = csv.reader(io.StringIO("".join(lines)), delimiter=separator, skipinitialspace=True)
    cells = [cell.strip() for row in rows for cell, wanted in zip(row, measured) if wanted]
    commas = [cell for cell in cells if re.fullmatch(r"[-+]?\d*,\d+([eE][-+]?\d+)?", cell)]
    if any(re.fullmatch(r"[-+]?\d*\.\d+([eE][-+]?\d+)?", cell) for cell in cells) or not commas:
        return "."
    if separator != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2},\d{3}", cell) for cell in commas):
        raise DataError(
            f"In {path.name}, the comma of {commas[0]!r} may mark decimals or thousands. Save it with decimal points."
        )
    return ","


def _has_padded_numbers(path: Path, start: int) -> bool:
    """Whether some field begins like 007 or +7, which would not survive as a number."""
    data = np.memmap(path, np.uint8, "r")
    for first in range(max(start - 1, 0), len(data), 2**18):
        part = np.asarray(data[first : first + 2**18 + 2])
        digit = part - np.uint8(ord("0")) < 10
        opening = (
            ~digit[:-2] & (part[:-2] != ord(".")) & (part[:-2] | 32 != ord("e")) & (part[:-2] != ord("-"))
        )
        if (opening & ((part[1:-1] == ord("0")) | (part[1:-1] == ord("+"))) & digit[2:]).any():
            return True
    return False


def _tidy(
    path: Path, table: pd.DataFrame, unnamed: list[str], ids: list[str], text_ids: bool | None
) -> pd.DataFrame:
    for name in table.select_dtypes("str"):
        if any(value != value.strip() for value in table[name].dropna().unique()):
            table[name] = table[name].str.strip().replace("", None)
    if not any(column.dtype.kind in "ib" for _, column in table.items()):
        table = table.dropna(how="all").infer_objects()
    table = table.drop(columns=[name for name in unnamed if table[name].isna().all()])
    if "column 1" in table and not ids:  # R and pandas save row names under an empty heading
        table = table.rename(columns={"column 1": "id"})
    if not text_ids and ids and any(table[name].dtype.kind != "i" for name in ids):
        table = table.assign(**dict(zip(ids, whole_numbers(*(table[name].astype(str) for name in ids)))))
    if table.empty and "source" not in table:
        raise DataError(f"{path.name} has no rows below its header, {listing(table.columns)}.")
    return table.reset_index(drop=True)

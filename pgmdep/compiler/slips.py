"""Slips of typing in the columns that a model reads, which would pass for further classes or levels."""

import re
from collections import defaultdict
from typing import Any

import pandas as pd

from pgmdep.support.errors import DataError, listing

_NUMBER = re.compile(r"\s*[-+]?\d+(\.0*)?\s*")
# A class such as 2+, <1, 3-5 or "4 or more" belongs among numbers.
_RANGE = re.compile(r"\d\s*(\+|-\s*\d|or |to )|[<>≤≥]=?\s*\d")
# A number as a spreadsheet may show it: with a currency, a per cent sign, or brackets or a sign behind for a minus.
_SHOWN_NUMBER = re.compile(r"[-+($€£<>]*[\d.,\N{FULLWIDTH FULL STOP} ]*\d\s*[-%$€£)]?")
# More such values than this are measurements, where fewer may be doses or bands.
_MAX_BANDS = 20


def check_strays(column: pd.Series, classes: tuple[Any, ...]) -> None:
    """Refuse a label with stray text among classes that are numbers."""
    words = [value for value in classes if isinstance(value, str)]
    strays = [value for value in words if not _NUMBER.fullmatch(value) and not _RANGE.search(value)]
    has_numbers = sum(bool(_NUMBER.fullmatch(value)) for value in words) >= 2
    if strays and has_numbers and not isinstance(column.dtype, pd.CategoricalDtype):
        raise DataError(
            f"Column {column.name!r} has {listing(strays)} among numbers, {_place(column, strays)}. "
            f"Leave such cells empty if they are missing or, if all are classes, list them in `classes`."
        )


def check_levels(column: pd.Series) -> None:
    """Refuse a covariate of text that is numbers in disguise, or has two spellings of one level."""
    if not pd.api.types.is_string_dtype(column.dtype) or pd.api.types.infer_dtype(column) != "string":
        return
    advice = "convert it with .astype('category')"
    levels = column.dropna().unique().tolist()
    check_spelling(column, levels, advice)
    shown = [level for level in levels if _SHOWN_NUMBER.fullmatch(level)]
    dressed = [level for level in shown if not _NUMBER.fullmatch(level)]
    if len(shown) == len(levels) > _MAX_BANDS and dressed:
        raise DataError(
            f"Column {column.name!r} holds numbers as text: {listing(dressed, 4)}. Save plain numbers or, if each "
            f"value is a level, {advice}."
        )


def check_spelling(column: pd.Series, levels: list[Any], advice: str) -> None:
    """Refuse levels that differ only by case or spaces. `advice` says how to keep both."""
    spellings = defaultdict(list)
    for level in levels:
        tidy = level.strip().casefold() if isinstance(level, str) else level
        spellings[tidy].append(level)
    for alike in spellings.values():
        if len(alike) > 1:
            rarest = min(alike, key=lambda level: (column == level).sum())
            raise DataError(
                f"Column {column.name!r} has values that differ only in case or spaces: {listing(alike)}, with "
                f"{rarest!r} {_place(column, [rarest])}. Clean it with .str.strip().str.lower() or, if they really "
                f"differ, {advice}."
            )


def _place(column: pd.Series, values: list[Any]) -> str:
    kind = "node" if column.index.name == "id" else "edge number"
    return f"at {kind} {listing(column.index[column.isin(values)], 3)}"

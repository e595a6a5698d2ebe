"""The ids in a file. An id keeps its exact spelling: 007 and 7 are different nodes."""

from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from pgmdep.network.ids import as_index
from pgmdep.support.types import Ints

_INTEGER = r"(0|-?[1-9]\d{0,17})"
# R writes 100000 as 1e+05, since that is shorter.
_R_INTEGER = r"-?[1-9](\.\d+)?e\+(0\d|1[0-7])"
_FLOAT_INTEGER = rf"{_INTEGER}\.0+"
# A conversion that fails is slow, so it is tried on this many ids first.
_SAMPLE_IDS = 100
# A float64 holds every whole number below this exactly.
_EXACT_INTEGERS = 2**53


def plain_integers(cells: pa.Array) -> Ints | None:
    """Text as integers if every cell spells one the way Python would, else `None`."""
    try:
        cells[:_SAMPLE_IDS].cast(pa.int64())
        numbers = cells.cast(pa.int64())
    except pa.ArrowInvalid:
        return None
    if cells.null_count:
        return None
    values = numbers.to_numpy()
    if len(values) == 0:
        return values
    offsets, text = text_buffers(cells)
    leading = text.take(offsets[:-1] + (values < 0) if values.min() < 0 else offsets[:-1])
    zeros = np.flatnonzero(leading == ord("0"))
    return values if (offsets[zeros + 1] - offsets[zeros] == 1).all() else None


def text_buffers(cells: pa.Array) -> tuple[Ints, NDArray[np.uint8]]:
    """Where each cell of Arrow's `string` starts, with one more entry for the end, and the bytes."""
    _, offsets, text = cells.buffers()
    return np.frombuffer(offsets, np.int32)[cells.offset :][: len(cells) + 1], np.frombuffer(text, np.uint8)


def as_ids(values: Any) -> pd.Index:
    """A column as ids: integers if all spell integers and stay as distinct, else as they are. Blanks are missing."""
    ids = as_index(values).rename(None)
    if ids.dtype.kind == "f":
        is_whole = ((ids % 1 == 0) & (abs(ids) < _EXACT_INTEGERS)).all()
        return ids.astype(np.int64) if is_whole else ids
    if ids.inferred_type != "string":
        return ids
    ids = ids.astype("str")
    numbers = plain_integers(pa.chunked_array(pa.array(ids)).cast(pa.string()).combine_chunks())
    if numbers is not None:
        return pd.Index(numbers)
    respelled = _integers(ids, f"{_INTEGER}|{_R_INTEGER}")
    if respelled is not None and respelled.is_unique:
        return respelled
    return ids.where(ids != "")


def whole_numbers(ids: pd.Index) -> pd.Index | None:
    """The integers that ids mean, if all are spelled like 7, 7.0 or 1e+05. Else `None`."""
    if ids.dtype.kind in "iu":
        return ids
    return _integers(ids.astype("str"), f"{_INTEGER}|{_R_INTEGER}|{_FLOAT_INTEGER}")


def _integers(ids: pd.Index, pattern: str) -> pd.Index | None:
    if not _with_hyphens(ids[:_SAMPLE_IDS]).str.fullmatch(pattern).all():
        return None
    ids = _with_hyphens(ids)
    if not ids.str.fullmatch(pattern).all():
        return None
    is_plain = ids.str.fullmatch(_INTEGER)
    others = [Decimal(text) for text in ids[~is_plain]]
    if any(value % 1 for value in others):
        return None
    numbers = np.empty(len(ids), np.int64)
    numbers[is_plain] = pa.array(ids[is_plain]).cast(pa.int64())
    numbers[~is_plain] = list(map(int, others))
    return pd.Index(numbers)


def _with_hyphens(ids: pd.Index) -> pd.Index:
    return ids.str.replace("\N{MINUS SIGN}", "-")


def rows_of(ids: pd.Index, wanted: pd.Index) -> Ints:
    """Where each wanted id stands among distinct `ids`, or -1. Failing their spelling, 7.0 is 7 and 1e+05 is 100000."""
    if (ids.dtype.kind in "iu") == (wanted.dtype.kind in "iu"):
        rows = ids.get_indexer(wanted)
    else:
        rows = ids.astype("str").get_indexer(wanted.astype("str"))
    if rows.min(initial=0) >= 0:
        return rows
    numbers = whole_numbers(ids)
    wanted_numbers = whole_numbers(wanted)
    if numbers is None or wanted_numbers is None or not numbers.is_unique:
        return rows
    return numbers.get_indexer(wanted_numbers)


def first_number(ids: pd.Index, size: int) -> int | None:
    """0 or 1, if the ids can count `size` rows from that number and not from the other."""
    if ids.dtype.kind != "i" or len(ids) == 0:
        return None
    fitting = [first for first in (0, 1) if first <= ids.min() and ids.max() < first + size]
    return fitting[0] if len(fitting) == 1 else None

"""Columns, tables and matrices in format 2, as JSON whose NumPy arrays become members of the archive.

Format 2 is the layout in which results are saved: a zip archive of one JSON document and some `.npy` files. A
column is a dictionary whose "kind" says how it is stored. "array" is a NumPy array as it stands, "values" is a
list of single values, and each other kind holds the parts of one of pandas' own types.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.storage.values import (
    UnknownType,
    decode_value,
    decode_values,
    decode_zone,
    encode_value,
    encode_values,
    encode_zone,
)
from pgmdep.support.errors import DataError, warn
from pgmdep.support.extras import require_spatial
from pgmdep.support.types import Matrix

# What pandas raises for the name of a dtype that only another library knows.
_UNKNOWN_DTYPE = (TypeError, ValueError, ImportError, NotImplementedError)


def encode_column(column: pd.Series | pd.Index, what: str) -> dict[str, Any]:
    """A series or an index, without its name.

    Raises:
        DataError: If the format has no type for one of its values. `what` names the column.
    """
    try:
        return _encode(column)
    except UnknownType as error:
        (value,) = error.args
        raise DataError(
            f"{what} cannot be saved, because it holds objects of type {type(value).__name__}, which "
            "would not be read back as they are. Convert them to text or numbers, and fit again."
        ) from None


def _encode(column: pd.Series | pd.Index) -> dict[str, Any]:
    dtype = column.dtype
    array = column.array
    if isinstance(dtype, pd.CategoricalDtype):
        return {
            "kind": "categorical",
            "codes": array.codes,
            "categories": _encode(array.categories),
            "ordered": array.ordered,
        }
    if isinstance(dtype, pd.IntervalDtype):
        ends = {"left": _encode(array.left), "right": _encode(array.right)}
        return {"kind": "interval", **ends, "closed": array.closed}
    if isinstance(dtype, pd.PeriodDtype):
        return {"kind": "period", "ordinals": array.asi8, "frequency": array.freqstr}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"kind": "zoned", "utc": array.tz_convert(None).to_numpy(), "zone": encode_zone(dtype.tz)}
    if dtype.name == "geometry":
        return _encode_shapes(array)
    if not isinstance(dtype, np.dtype):
        values = np.where(array.isna(), None, array.to_numpy(object))
        return {"kind": "values", "values": encode_values(values), "dtype": str(dtype)}
    if dtype.kind == "O":
        return {"kind": "values", "values": encode_values(column), "dtype": "object"}
    return {"kind": "array", "values": column.to_numpy()}


def _encode_shapes(shapes: Any) -> dict[str, Any]:
    """GeoPandas's shapes as well-known binary, end to end. A missing one has length 0."""
    each = [text or b"" for text in require_spatial("shapely").to_wkb(np.asarray(shapes))]
    return {
        "kind": "geometry",
        "wkb": np.frombuffer(b"".join(each), np.uint8),
        "lengths": np.array(list(map(len, each)), np.int64),
        "crs": None if shapes.crs is None else shapes.crs.to_wkt(),
    }


def _decode_shapes(encoded: dict[str, Any]) -> pd.Series:
    each = [part.tobytes() or None for part in np.split(encoded["wkb"], np.cumsum(encoded["lengths"]))[:-1]]
    return pd.Series(require_spatial("geopandas").GeoSeries.from_wkb(each, crs=encoded["crs"]).array)


def decode_column(encoded: dict[str, Any]) -> pd.Series:
    """The inverse of `encode_column`."""
    match encoded["kind"]:
        case "array":
            return pd.Series(encoded["values"])
        case "categorical":
            categories = as_index(decode_column(encoded["categories"]))
            return pd.Series(pd.Categorical.from_codes(encoded["codes"], categories, encoded["ordered"]))
        case "interval":
            left = decode_column(encoded["left"])
            right = decode_column(encoded["right"])
            return pd.Series(pd.arrays.IntervalArray.from_arrays(left, right, encoded["closed"]))
        case "period":
            return pd.Series(pd.PeriodIndex.from_ordinals(encoded["ordinals"], freq=encoded["frequency"]))
        case "zoned":
            return pd.Series(encoded["utc"]).dt.tz_localize("UTC").dt.tz_convert(decode_zone(encoded["zone"]))
        case "geometry":
            return _decode_shapes(encoded)
    return _decode_objects(encoded)


def _decode_objects(encoded: dict[str, Any]) -> pd.Series:
    """A column of kind "values", in its own dtype where pandas knows that."""
    values = decode_values(encoded["values"])
    objects = pd.Series(np.fromiter(values, object, len(values)), dtype=object)
    try:
        return objects.astype(encoded["dtype"])
    except _UNKNOWN_DTYPE:
        return objects


def as_index(column: pd.Series) -> pd.Index:
    """A column as an index of the same dtype, in which tuples stay tuples."""
    return pd.Index(column, dtype=column.dtype, tupleize_cols=False)


def encode_table(table: pd.DataFrame, unread: Collection[Any] = ()) -> list[dict[str, Any]]:
    """A table's columns, without its index.

    Args:
        unread: The columns that no model reads. Objects in them that the format has no type for are kept as
            text, with a warning.
    """
    columns = []
    for name, column in table.items():
        try:
            encoded = encode_column(column, f"Column {name!r}")
        except DataError:
            if name not in unread:
                raise
            warn(f"Column {name!r} is saved as text, because the format has no type for its values.")
            encoded = _encode(pd.Series(column, dtype=object).map(str, na_action="ignore"))
        columns.append({"name": encode_value(name), **encoded})
    return columns


def decode_table(columns: list[dict[str, Any]], rows: int) -> pd.DataFrame:
    """The inverse of `encode_table`."""
    decoded = {decode_value(column["name"]): decode_column(column) for column in columns}
    return pd.DataFrame(decoded, pd.RangeIndex(rows))


def encode_matrix(matrix: Matrix) -> dict[str, Any]:
    """A dense matrix, or a sparse one by compressed rows."""
    if isinstance(matrix, np.ndarray):
        return {"values": matrix}
    return {
        "values": matrix.data,
        "columns": matrix.indices,
        "row_starts": matrix.indptr,
        "shape": list(map(int, matrix.shape)),
    }


def decode_matrix(encoded: dict[str, Any]) -> Matrix:
    """The inverse of `encode_matrix`."""
    if "row_starts" not in encoded:
        return encoded["values"]
    parts = encoded["values"], encoded["columns"], encoded["row_starts"]
    return sparse.csr_array(parts, tuple(encoded["shape"]))

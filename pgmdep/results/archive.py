"""Nested data in one zip file of JSON and .npy arrays, without pickle."""

import json
import os
import secrets
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.support.errors import DataError

FORMAT, VERSION = "pgmdep result", 1


def write(path: Path, content: Any) -> None:
    """Write beside the target and then rename, so that a failure leaves any earlier file as it was."""
    arrays: list[np.ndarray] = []
    text = json.dumps({"format": FORMAT, "version": VERSION, "content": _encode(content, arrays)})
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        with draft.open("xb") as file:
            with zipfile.ZipFile(file, "w") as archive:
                archive.writestr("content.json", text, zipfile.ZIP_DEFLATED)
                for number, array in enumerate(arrays):
                    with archive.open(f"{number}.npy", "w", force_zip64=True) as member:
                        np.save(member, array, allow_pickle=False)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}.") from error
    finally:
        draft.unlink(missing_ok=True)


def read(path: Path) -> Any:
    """What `write` was given. The zip's checksums catch damage."""
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(archive.read("content.json"))
            if document["format"] != FORMAT or archive.testzip():
                raise ValueError("its checksums or its header are wrong")
            if document["version"] <= VERSION:
                return _decode(document["content"], archive)
    except FileNotFoundError as error:
        raise DataError(f"There is no file {path}.") from error
    except (
        OSError,
        ValueError,
        KeyError,
        TypeError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(f"{path} is damaged, or is not a saved result: {error}") from error
    raise DataError(
        f"{path} has format {document['version']}, and this pgmdep reads up to {VERSION}. Upgrade it."
    )


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    """JSON's own values stand for themselves, and anything else is {kind: parts}."""

    def parts(kind: str, *items: Any) -> Any:
        return {kind: [_encode(item, arrays) for item in items]}

    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        return parts("tuple" if isinstance(value, tuple) else "list", *value)
    if isinstance(value, dict):
        return parts("dict", *value.items())
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return parts("objects", value.tolist())
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if sparse.issparse(value):
        return parts("sparse", value.data, value.indices, value.indptr, value.shape)
    if isinstance(value, pd.DataFrame):
        return parts("frame", value.index, {name: column.array for name, column in value.items()})
    if isinstance(value, pd.RangeIndex):
        return parts("range", value.start, value.stop, value.step, value.name)
    if isinstance(value, pd.Index):
        return parts("index", value.array, value.name)
    if isinstance(value, pd.Categorical):
        return parts("categorical", value.codes, value.categories, value.ordered)
    if isinstance(value, pd.api.extensions.ExtensionArray):
        plain = isinstance(pd.Series(value).dtype, np.dtype)
        return (
            _encode(value.to_numpy(), arrays)
            if plain
            else parts("column", value.to_numpy(object, na_value=None), str(value.dtype))
        )
    if isinstance(value, pd.Timestamp):
        return parts("time", value.isoformat())
    return (
        None if value is pd.NA or value is pd.NaT else str(value)
    )  # such as a geometry, which no model reads


def _decode(value: Any, archive: zipfile.ZipFile) -> Any:
    if not isinstance(value, dict):
        return value
    ((kind, parts),) = value.items()
    if kind == "array":
        with archive.open(f"{parts}.npy") as member:
            return np.lib.format.read_array(member, allow_pickle=False)
    return _BUILDERS[kind](*(_decode(part, archive) for part in parts))


def _column(values: np.ndarray, dtype: str) -> Any:
    try:
        return pd.array(values, dtype=dtype)
    except (TypeError, ValueError, ImportError):  # a type that only another library knows
        return values


_BUILDERS: dict[str, Any] = {
    "list": lambda *items: list(items),
    "tuple": lambda *items: items,
    "dict": lambda *items: dict(items),
    "objects": lambda items: np.fromiter(items, object, len(items)),
    "sparse": lambda data, indices, starts, shape: sparse.csr_array((data, indices, starts), shape),
    "frame": lambda index, columns: pd.DataFrame(columns, index),
    "range": lambda start, stop, step, name: pd.RangeIndex(start, stop, step, name=name),
    "index": lambda values, name: pd.Index(values, name=name, tupleize_cols=False),
    "categorical": lambda codes, categories, ordered: pd.Categorical.from_codes(codes, categories, ordered),
    "column": _column,
    "time": pd.Timestamp,
}

"""Node and edge tables from pandas and Polars frames."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.network.ids import NodeIds, is_polars
from pgmdep.support.errors import DataError, listing


def node_table(nodes: Any) -> tuple[NodeIds, pd.DataFrame]:
    """The ids, which are the `id` column or else the index, and the other columns."""
    nodes = _as_frame(nodes, "the node table")
    table = standard_names(nodes, ["id"])
    ids = NodeIds.checked(table.get("id", table.index), nodes.index)
    return ids, table.drop(columns="id", errors="ignore")


def edge_table(edges: Any, what: str) -> pd.DataFrame:
    """A pandas frame with the columns `source` and `target`. `what` names it in an error."""
    table = standard_names(_as_frame(edges, what), ["source", "target", "weight"])
    if "source" not in table or "target" not in table:
        raise DataError(
            f"Columns `source` and `target` are needed in {what}; it has {listing(table.columns)}."
        )
    return table


def standard_names(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """Spell the columns that have a meaning (`id`, `source`...) in lower case, however they were typed."""
    if table.columns.has_duplicates:
        raise DataError(f"The table repeats the column {listing(table.columns[table.columns.duplicated()])}.")
    for name in names:
        found = find_column(table.columns, name)
        if found not in (None, name):
            table = table.rename(columns={found: name})
    return table


def find_column(columns: Iterable[Any], name: str) -> Any:
    """The column of this name, else the first that differs from it only in case or spaces, else `None`."""
    alike = [column for column in columns if str(column).strip().lower() == name.lower()]
    return name if name in alike else next(iter(alike), None)


def _as_frame(table: Any, what: str) -> pd.DataFrame:
    if is_polars(table):
        return _from_polars(table)
    if not isinstance(table, pd.DataFrame):
        raise DataError(f"Expected a data frame as {what}, not {type(table).__name__}.")
    return table


def _from_polars(table: Any) -> pd.DataFrame:
    """Convert column by column, because Polars's own `to_pandas` needs pyarrow."""
    columns: list[tuple[str, Any]] = []
    for column in table.lazy().collect():
        columns.extend(_polars_columns(column.name, column))
    names = pd.Index([name for name, _ in columns])
    if names.has_duplicates:
        repeated = names[names.duplicated()]
        raise DataError(f"{listing(repeated)} names a column and a struct's field. Rename one.")
    return pd.DataFrame(dict(columns))


def _polars_columns(name: str, column: Any) -> Iterator[tuple[str, Any]]:
    """A struct gives a column `name.field` per field, a list becomes a tuple, and an Enum keeps its order."""
    kind = type(column.dtype).__name__
    if kind == "Struct":
        for part in column.struct.unnest():
            yield from _polars_columns(f"{name}.{part.name}", part)
    elif kind in ("List", "Array"):
        yield name, np.fromiter(map(_hashable, column.to_list()), object, len(column))
    elif kind == "Enum":
        yield name, pd.Categorical(column.to_numpy(), column.dtype.categories.to_list())
    else:
        yield name, column.to_numpy()


def _hashable(value: Any) -> Any:
    """Nested lists and structs as tuples, which can be compared, counted and saved."""
    if isinstance(value, dict):
        value = list(value.values())
    return tuple(map(_hashable, value)) if isinstance(value, list) else value

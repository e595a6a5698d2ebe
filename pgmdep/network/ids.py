"""Node ids, and matching other data to them.

An id is the user's name for a node, and a position is its row in the node table, counted from 0. The argument
`what` is how an error message refers to the user's input, such as "the edge table".
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.support.errors import DataError, listing
from pgmdep.support.parallel import blocks, on_cores
from pgmdep.support.types import Ints, Mask

# A look-up table takes a pass over all nodes to build, which only many look-ups repay.
_MIN_IDS_FOR_TABLE = 2**12
# The table has a slot for every integer in the ids' range, so widely spaced ids would waste memory.
_MAX_SLOTS_PER_NODE = 4
# The ids that one thread looks up at a time, which keeps its temporary arrays small.
_IDS_PER_BLOCK = 2**17


def is_polars(value: Any) -> bool:
    """Recognise a Polars object without importing Polars, which is optional."""
    return type(value).__module__.startswith("polars")


def detached(table: Any) -> Any:
    """A frame or series whose changes do not reach the original. pandas copies only when either is written."""
    return table.copy(deep=False)


def as_index(values: Any) -> pd.Index:
    """A flat index of ids, in which tuples stay tuples."""
    if isinstance(values, pd.MultiIndex):
        values = values.to_flat_index()
    elif not isinstance(values, pd.Index | pd.Series | np.ndarray):
        values = list(values)
    is_shared = isinstance(values, np.ndarray)
    index = pd.Index(values, tupleize_cols=False, copy=is_shared)
    return index.astype(index.categories.dtype) if isinstance(index, pd.CategoricalIndex) else index


@dataclass(frozen=True, eq=False)
class NodeIds:
    """The ids in node order, and the index of the table that they came from."""

    index: pd.Index
    rows: pd.Index

    @classmethod
    def checked(cls, values: Any, rows: pd.Index) -> "NodeIds":
        """Refuse ids that are missing or repeated, and a table without rows."""
        index = as_index(values).rename("id")
        if len(index) == 0:
            raise DataError("The node table has no rows.")
        if index.hasnans:
            raise DataError(f"The id is missing in row {listing(rows[index.isna()])} of the node table.")
        if not index.is_unique:
            repeated = index[index.duplicated()].unique()
            raise DataError(f"The node table repeats the id {listing(repeated)}. Give each node one row.")
        is_sorted_integers = index.dtype.kind == "i" and index.is_monotonic_increasing
        if is_sorted_integers and index[-1] - index[0] < len(index):
            index = pd.RangeIndex(index[0], index[-1] + 1, name="id")  # looked up without hashing
        return cls(index, rows)

    def positions(self, ids: Any, what: str) -> Ints:
        """Where each id stands in the node table, as int32. An unknown id is an error."""
        if isinstance(getattr(ids, "dtype", None), pd.CategoricalDtype) and not pd.isna(ids).any():
            coded = pd.Categorical(ids)  # each distinct id is looked up once
            found = self.index.get_indexer(coded.categories).astype(np.int32)[coded.codes]
            if found.min(initial=0) >= 0:
                return found
        wanted = as_index(ids)
        found = self._by_table(wanted)
        if found is None:
            found = self.index.get_indexer(wanted)
        if found.min(initial=0) < 0:
            raise DataError(self._explain_unknown(wanted[found < 0].unique(), what))
        return found.astype(np.int32, copy=False)

    def _by_table(self, ids: pd.Index) -> Ints | None:
        """Look up integers without hashing, with -1 for an unknown one. `None` where a table does not suit."""
        if ids.dtype != np.int64 or self.index.dtype != np.int64 or len(ids) <= _MIN_IDS_FOR_TABLE:
            return None
        wanted = ids.to_numpy()
        low = int(self.index.min())
        high = int(self.index.max())
        if high - low > _MAX_SLOTS_PER_NODE * len(self.index) or wanted.min() < low or wanted.max() > high:
            return None
        table = np.full(high - low + 1, -1, np.int32)
        table[self.index.to_numpy() - low] = np.arange(len(self.index))
        is_consecutive = isinstance(self.index, pd.RangeIndex) and self.index.step == 1
        found = np.empty(len(wanted), np.int32)

        def look_up(part: slice) -> None:
            slots = wanted[part] - low
            found[part] = slots if is_consecutive else table.take(slots)

        on_cores(look_up, blocks(len(wanted), _IDS_PER_BLOCK), len(wanted))
        return found

    def _explain_unknown(self, unknown: pd.Index, what: str) -> str:
        if unknown.hasnans:
            return f"An id is missing (NaN) in {what}. Drop those rows or fill them in."
        theirs = _type_name(unknown)
        ours = _type_name(self.index)
        if theirs != ours:
            advice = (
                f"They are of type {theirs} and the nodes' ids of type {ours}, such as "
                f"{listing(self.index[:1])}: convert one to the other."
            )
        else:
            examples = listing(self.index[:3])
            advice = f"The nodes' ids (their `id` column, else the index) begin {examples}. Add the rest."
        return f"Ids in {what} are not in the node table: {listing(unknown)}. {advice}"

    def keyed(self, values: Any, what: str) -> tuple[Ints, pd.Series]:
        """For a series, a mapping or a `DataArray` over some nodes: each entry's position, and the entries."""
        if hasattr(values, "dims"):
            values = _one_draw(values, what)
        elif isinstance(values, Mapping):
            values = pd.Series(list(values.values()), index=as_index(values).rename("id"))
        index = values.index
        if index.has_duplicates:
            raise DataError(f"{what} repeats the id {listing(index[index.duplicated()])}.")
        # A column of the user's own table is keyed by that table's rows, which need not be the ids.
        if index.is_(self.rows) or (index.equals(self.rows) and not index.isin(self.index).all()):
            return np.arange(len(index)), values
        if index.name != "id" and index.equals(self.rows) and not index.equals(self.index):
            raise DataError(
                f"The index of {what} could be node ids or the node table's row labels, which differ. Pass "
                ".rename_axis('id') of it to mean ids, or .to_numpy() to mean rows."
            )
        return self.positions(index, what), values

    def align(self, values: Any, what: str) -> pd.Series:
        """One value per node, in node order: by id where the values carry ids, else by position."""
        if isinstance(values, pd.Series | Mapping) or hasattr(values, "dims"):
            positions, values = self.keyed(values, what)
            return values.set_axis(self.index[positions]).reindex(self.index)
        shape = np.shape(values)
        if shape not in ((), self.index.shape):
            raise DataError(f"{what} has shape {shape}, but there are {len(self.index):,} nodes.")
        return pd.Series(values, index=self.index)

    def mask(self, ids: Any, what: str) -> Mask:
        """A boolean mask over the nodes, from ids or from a mask."""
        if not pd.api.types.is_list_like(ids):
            raise DataError(f"{what} takes a list of node ids or a boolean mask, not {ids!r}.")
        values = ids if hasattr(ids, "dtype") and not is_polars(ids) else as_index(ids)
        if pd.api.types.is_bool_dtype(values.dtype):
            return self._aligned_mask(values, what)
        mask = np.zeros(len(self.index), bool)
        mask[self.positions(values, what)] = True
        # A 0 or a 1 for every node would otherwise be read as the ids 0 and 1.
        if len(values) == len(mask) > 2 and mask.sum() <= 2:
            raise DataError(f"{what} looks like a mask of numbers. Pass booleans, or list each id once.")
        return mask

    def _aligned_mask(self, values: Any, what: str) -> Mask:
        aligned = self.align(np.asarray(values) if isinstance(values, pd.Index) else values, what)
        if aligned.hasnans:
            raise DataError(f"The mask {what} has no value at node {listing(self.index[aligned.isna()])}.")
        return aligned.to_numpy(bool)


def _type_name(ids: pd.Index) -> str:
    """The Python type of the first id: `int`, where indexing would give NumPy's `int64`."""
    (first,) = ids[:1].tolist()
    return type(first).__name__


def _one_draw(array: Any, what: str) -> pd.Series:
    """A `DataArray` of one draw, whose last axis is the nodes, as a series by id."""
    if array.size != array.shape[-1]:
        raise DataError(f"{what} holds several draws, shape {array.shape}. Choose one: `draws[0]`.")
    ids = as_index(array.get_index(array.dims[-1])).rename("id")
    return pd.Series(array.to_numpy().ravel(), index=ids)

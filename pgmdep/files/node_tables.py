"""Node tables: a row per node, as spreadsheets, R, Gephi and ALAAMEE save them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from pgmdep.files.cells import read_cells, unnamed
from pgmdep.files.dialect import filled_width, find_layout, is_number
from pgmdep.files.ids import as_ids
from pgmdep.files.values import typed_table, with_missing
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing

ROW_NAMES = unnamed(0)
"""The name of the first column where R or pandas saved it without a heading."""


@dataclass(frozen=True, eq=False)
class NodeTable:
    """A table before it is joined, when any column may turn out to hold the ids.

    Attributes:
        name: The file's.
        values: The columns in their types, with a `RangeIndex`.
        written: The same as the file has them, where `007` is not 7 and `NA` is not missing.
    """

    name: str
    values: pd.DataFrame
    written: pd.DataFrame

    @classmethod
    def typed(cls, name: str, written: pd.DataFrame) -> "NodeTable":
        """From a format that has types."""
        return cls(name, with_missing(written), written)

    def __len__(self) -> int:
        return len(self.values)

    def ids(self, column: Any) -> pd.Index:
        """One column, read as ids."""
        return as_ids(self.written[column])

    def has_cell(self, text: str) -> bool:
        """Whether some cell is spelled so."""
        return any((column == text).any() for _, column in self.written.select_dtypes("str").items())


def read_node_text(name: str, data: bytes, key: str | None) -> NodeTable:
    """A text table. `key`, the column that the user named, helps to find the header below titles."""
    keys = {"id", (key or "id").lower()}

    def names_key(cells: list[str]) -> bool:
        return not keys.isdisjoint(cell.lower() for cell in cells)

    layout = find_layout(name, data, names_key)
    header = layout.first.cells
    has_key = names_key(header)
    # NumPy's savetxt writes the header as a comment, and a heading such as `% cover` looks like one.
    is_commented = len(layout.comment) == len(header) and not has_key
    is_data = not has_key and _looks_like_data(header)
    if is_commented and (is_data or names_key(layout.comment)):
        header = layout.comment
        is_data = True
    elif is_data:
        raise DataError(f"{name} needs a header that names its columns, but begins {listing(header)}.")
    cells = read_cells(name, data, layout, header[: filled_width(header)], with_first=is_data)
    if len(cells) == 0:
        raise DataError(f"{name} has no rows below its header, {listing(header)}.")
    written = cells.to_pandas()
    _check_header_not_repeated(name, written)
    ids = tuple(find_column(written.columns, key) for key in keys)
    return NodeTable(name, typed_table(name, cells, layout.separator, ids), written)


def _looks_like_data(cells: list[str]) -> bool:
    """Whether a row has numbers, other than rising ones that may head columns: years, or the items 1, 2, 3..."""
    numbers = [cell for cell in cells if is_number(cell)]
    if not all(map(str.isdigit, numbers)) or (numbers and len(numbers) == len(cells)):
        return True
    values = list(map(int, numbers))
    are_years = all(len(cell) == 4 for cell in numbers)
    are_items = len(values) > 2 and values == list(range(values[0], values[0] + len(values)))
    return not (are_years or are_items)


def _check_header_not_repeated(name: str, written: pd.DataFrame) -> None:
    """One heading alone may be a value, as in a node whose id is "id"."""
    is_header = True
    for heading in written.columns[-2:]:
        is_header &= written[heading] == heading
    if written.shape[1] > 1 and pd.Series(is_header).any():
        raise DataError(f"{name} repeats its header further down. Delete that row.")


def read_node_parquet(path: Path) -> NodeTable:
    """A Parquet table. An index that pandas saved becomes a column."""
    table = pd.read_parquet(path)
    if table.index.name is not None and table.index.name not in table:
        table = table.reset_index()
    elif not table.index.equals(pd.RangeIndex(len(table))):
        table = table.set_axis(table.index.to_flat_index()).reset_index(names=ROW_NAMES)
    return NodeTable(path.name, table, table)

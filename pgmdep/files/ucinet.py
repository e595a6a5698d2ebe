"""UCINET's DL format, which no library under a permissive licence reads.

A header of settings, such as `dl n=5 format=edgelist1`, and of lists of labels is followed by `data:`.
"""

import re

import numpy as np
import pandas as pd

from pgmdep.files.dialect import is_number
from pgmdep.files.graph import Edges, Graph, RowOrder, positions_among
from pgmdep.files.ids import as_ids
from pgmdep.files.matrices import matrix_edges
from pgmdep.files.text import words_of
from pgmdep.network.relation import no_attributes
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Ints

_FORMATS = {"fullmatrix": "fm", "edgelist1": "el1", "nodelist1": "nl1"}
_KEYWORD = re.compile(r"(?i)\b((?:(?:row|col|column|matrix|level)[ \t]+)?labels|data)\s*:")
# UCINET's mark of a missing value is 1E38.
_MISSING = 1e37


def read_dl(name: str, text: str) -> Graph:
    """Full matrices, edge lists and node lists of one mode. Several become named relations."""
    settings, *rest = _KEYWORD.split(text)
    blocks = {" ".join(keyword.lower().split()): body for keyword, body in zip(rest[::2], rest[1::2])}
    if "data" not in blocks:
        raise DataError(f"{name} is no DL file, which has a line `data:`.")
    header = " ".join([settings, *(body for keyword, body in blocks.items() if keyword != "data")]).lower()
    size = int(_setting(header, "n", "0"))
    count = int(_setting(header, "nm", "1"))
    written = _setting(header, "format", "fullmatrix")
    form = next((form for form, short in _FORMATS.items() if written in (form, short)), None)
    if form is None or size == 0 or re.search(r"diagonal\W+absent", header):
        raise DataError(
            f"{name} must give n=, have its diagonal, and be in one of the formats {listing(_FORMATS)}."
        )
    columns = _labels(blocks.get("column labels") or blocks.get("col labels") or blocks.get("labels", ""))
    labels = _labels(blocks.get("row labels") or blocks.get("labels", "")) or columns
    is_embedded = re.search(r"labels\s+embedded", header) is not None
    if labels and not is_embedded:
        _check_count(name, size, labels)
    # Embedded labels say for themselves which node a column is.
    targets = np.arange(size) if is_embedded else _column_nodes(name, size, labels, columns)

    if form == "fullmatrix":
        labels, relations = _matrices(blocks["data"], targets, count, is_embedded, labels)
    else:
        labels, relations = _lists(blocks["data"], targets, form, is_embedded, labels)
    if labels:
        _check_count(name, size, labels)
    titles = _labels(blocks.get("matrix labels") or blocks.get("level labels", ""))
    if len(set(titles)) != len(relations):
        titles = [str(number) for number in range(1, len(relations) + 1)]
    numbers = pd.RangeIndex(1, size + 1)
    ids = as_ids(labels) if labels else numbers
    by_name = dict(zip(titles, relations)) if len(relations) > 1 else {None: relations[0]}
    # Embedded labels of a list come in the order of their first mentions, which no table follows.
    if is_embedded and form != "fullmatrix":
        return Graph(ids, by_name, RowOrder.UNUSUAL, {"label": ids})
    return Graph(ids, by_name, RowOrder.USUAL, {"label": ids, "id": numbers} if labels else {"id": ids})


def _setting(header: str, name: str, default: str) -> str:
    match = re.search(rf"\b{name}\s*=\s*(\w+)", header) or re.search(rf"^\s*dl\s+{name}\s+(\w+)", header)
    return match[1] if match else default


def _words(text: str) -> list[str]:
    return words_of(text, separators=",")


def _labels(block: str) -> list[str]:
    """Settings may follow a list of labels."""
    return _words(re.sub(r"(?i)labels\s+embedded|\b\w+\s*=\s*\w+", "", block))


def _check_count(name: str, size: int, labels: list[str]) -> None:
    if len(labels) != size:
        raise DataError(f"{name} says n={size}, but names {len(labels):,} nodes. List all under `labels:`.")


def _column_nodes(name: str, size: int, rows: list[str], columns: list[str]) -> Ints:
    """The position among the rows of each column's node. The two lists of labels may differ in letter case."""
    if not columns or columns == rows:
        return np.arange(size)
    _check_count(name, size, columns)
    if sorted(rows) != sorted(columns):
        keys = pd.Index(rows).str.casefold()
        wanted = pd.Index(columns).str.casefold()
    else:
        keys = pd.Index(rows)
        wanted = pd.Index(columns)
    is_unmatched = ~wanted.isin(keys) | wanted.duplicated()
    if is_unmatched.any():
        raise DataError(
            f"{name} has different labels for its rows and its columns, or repeats one: "
            f"{listing(pd.Index(columns)[is_unmatched])}. Only a network of one mode can be read."
        )
    return keys.get_indexer(wanted)


def _matrices(
    data: str, targets: Ints, count: int, is_embedded: bool, labels: list[str]
) -> tuple[list[str], list[Edges]]:
    """`targets` has the node of each column."""
    size = len(targets)
    words = np.array(_words(data.replace("!", " ")))
    expected = count * (size * (size + 2) if is_embedded else size**2)
    if len(words) != expected:
        raise DataError(f"The data have {len(words):,} entries, where the header calls for {expected:,}.")
    relations = []
    for block in np.split(words, count):
        if is_embedded:
            table = block[size:].reshape(size, size + 1)
            labels = labels or table[:, 0].tolist()
            rows = positions_among(pd.Index(table[:, 0]), labels)
            columns = positions_among(pd.Index(block[:size]), labels)
            block = table[:, 1:][np.ix_(rows, columns)]
        matrix = block.reshape(size, size)[:, np.argsort(targets)].astype(float)
        np.fill_diagonal(matrix, 0)
        if not (matrix < _MISSING).all():
            raise DataError(
                "The matrix has missing values. A network must be fully observed: write 0 for no edge."
            )
        relations.append(matrix_edges(np.stack(np.nonzero(matrix)), matrix[matrix != 0]))
    return labels, relations


def _lists(
    data: str, targets: Ints, form: str, is_embedded: bool, labels: list[str]
) -> tuple[list[str], list[Edges]]:
    """`targets` has the node that each number stands for at an edge's second end."""
    blocks = [
        [_words(line) for line in block.splitlines() if line.strip()]
        for block in re.split(r"(?m)^\s*!", data)
    ]
    blocks = [rows for rows in blocks if rows] or [[]]
    last_id = 2 if form == "edgelist1" else None
    if is_embedded:
        mentioned = [word for rows in blocks for row in rows for word in row[:last_id]]
        labels = list(dict.fromkeys(labels + mentioned))
    known = pd.Index(labels if is_embedded else map(str, range(1, len(targets) + 1)))
    relations = []
    for rows in blocks:
        pairs = [(row[0], target) for row in rows for target in row[1:last_id]]
        ends = positions_among(known, np.array(pairs, object).reshape(-1, 2).T)
        if not is_embedded:
            ends[1] = targets[ends[1]]
        attributes = no_attributes(ends)
        if form == "edgelist1" and any(len(row) > 2 for row in rows):
            attributes["weight"] = [_weight(row[2]) if len(row) > 2 else 1.0 for row in rows if len(row) > 1]
        relations.append(Edges.of_matrix(ends, attributes))
    return labels, relations


def _weight(word: str) -> float:
    if not is_number(word) or float(word) >= _MISSING:
        raise DataError(f"The weight {word!r} is missing or no number. A network must be fully observed.")
    return float(word)

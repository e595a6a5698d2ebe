"""UCINET's DL format, which no library under a permissive licence reads.

A header of settings, such as `dl n=5 format=edgelist1`, and of lists of labels is followed by `data:`.
"""

import re

import numpy as np
import pandas as pd

from pgmdep.files.graph import Edges, Graph, RowOrder, positions_among
from pgmdep.files.ids import as_ids
from pgmdep.files.matrices import matrix_edges
from pgmdep.files.text import words_of
from pgmdep.network.relation import no_attributes
from pgmdep.support.errors import DataError, listing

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
    labels = _labels(blocks.get("labels") or blocks.get("row labels", ""))
    is_embedded = re.search(r"labels\s+embedded", header) is not None

    if form == "fullmatrix":
        labels, relations = _matrices(blocks["data"], size, count, is_embedded, labels)
    else:
        labels, relations = _lists(blocks["data"], size, form, is_embedded, labels)
    if labels and len(labels) != size:
        raise DataError(f"{name} says n={size}, but names {len(labels):,} nodes. List all under `labels:`.")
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


def _matrices(
    data: str, size: int, count: int, is_embedded: bool, labels: list[str]
) -> tuple[list[str], list[Edges]]:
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
        matrix = block.reshape(size, size).astype(float)
        np.fill_diagonal(matrix, 0)
        if not (matrix < _MISSING).all():
            raise DataError(
                "The matrix has missing values. A network must be fully observed: write 0 for no edge."
            )
        relations.append(matrix_edges(np.stack(np.nonzero(matrix)), matrix[matrix != 0]))
    return labels, relations


def _lists(
    data: str, size: int, form: str, is_embedded: bool, labels: list[str]
) -> tuple[list[str], list[Edges]]:
    blocks = [
        [_words(line) for line in block.splitlines() if line.strip()]
        for block in re.split(r"(?m)^\s*!", data)
    ]
    blocks = [rows for rows in blocks if rows] or [[]]
    last_id = 2 if form == "edgelist1" else None
    if is_embedded:
        mentioned = [word for rows in blocks for row in rows for word in row[:last_id]]
        labels = list(dict.fromkeys(labels + mentioned))
    known = pd.Index(labels if is_embedded else map(str, range(1, size + 1)))
    relations = []
    for rows in blocks:
        pairs = [(row[0], target) for row in rows for target in row[1:last_id]]
        ends = positions_among(known, np.array(pairs, object).reshape(-1, 2).T)
        attributes = no_attributes(ends)
        if form == "edgelist1" and any(len(row) > 2 for row in rows):
            attributes["weight"] = [float(row[2]) if len(row) > 2 else 1.0 for row in rows if len(row) > 1]
        relations.append(Edges.of_matrix(ends, attributes))
    return labels, relations

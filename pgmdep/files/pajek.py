"""Pajek's networks and projects.

A file has sections such as `*Vertices 10`, `*Arcs` (directed), `*Edges` (undirected), their lists of neighbours,
`*Matrix`, `*Partition` and `*Vector`. networkx reads few of these, and igraph is under the GPL, so the sections are
split here and pandas reads their numbers.
"""

import io
import re
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmdep.files.dialect import is_number
from pgmdep.files.graph import Edges, Graph, RowOrder, positions_among
from pgmdep.files.ids import as_ids
from pgmdep.files.text import words_of
from pgmdep.network.relation import no_attributes
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Floats, Ints

_EDGE_SECTIONS = ("arcs", "edges", "arcslist", "edgeslist", "matrix")
_COLUMN_SECTIONS = ("partition", "vector")
# These order or group the vertices for drawing, and are no data.
_OTHER_SECTIONS = ("permutation", "cluster", "hierarchy")
# Pajek's mark of a missing value in a partition or a vector.
_MISSING = (9999998, 999999998)
# The words that can begin an edge's instructions for drawing: of its line, its arrow, its label and its curve.
_DRAWING_WORDS = (
    *("w", "c", "p"),
    *("s", "a", "ap"),
    *("l", "lp", "lr", "lphi", "lc", "la", "fos", "font"),
    *("h1", "h2", "a1", "a2", "k1", "k2"),
)


class _Section(NamedTuple):
    """A section's kind in lower case, the rest of its heading, and its rows."""

    kind: str
    heading: str
    body: str


class _Listed(NamedTuple):
    """A section's edges, as positions of shape (2, edges), with NaN where no weight is written."""

    ends: Ints
    weights: Floats
    are_arcs: bool


def read_pajek(name: str, text: str) -> Graph:
    """The ids are the labels if those are all there and distinct, else the vertices' numbers."""
    network, columns = _split_project(name, _sections(text))
    vertices, *sections = network
    size, *modes = map(int, vertices.heading.split()[:2])
    numbers = pd.RangeIndex(1, size + 1)
    nodes = _vertices(vertices.body, numbers)
    first_mode = modes[0] if modes and 0 < modes[0] < size else None
    if first_mode:
        nodes["mode"] = np.where(numbers <= first_mode, "A", "B")
    for title, body in columns:
        nodes[_free_name(title, nodes)] = _column(name, title, body, size)

    by_relation = defaultdict(list)
    titles: dict[int, str] = {}
    for section in sections:
        number, title = _relation(section.heading)
        titles[number] = title or titles.get(number, "")
        by_relation[number].append(_listed(section, numbers, first_mode))
    relations: dict[Any, Edges] = {
        titles[number] or str(number): _edges(parts) for number, parts in by_relation.items()
    }
    if len(relations) < len(by_relation):
        raise DataError(f"Two relations in {name} have one name: {listing(titles.values())}.")
    if len(relations) < 2:
        relations = {None: next(iter(relations.values()), _edges([]))}

    labels = as_ids(nodes["label"])
    if labels.hasnans or not labels.is_unique:
        return Graph(numbers, relations, RowOrder.USUAL, {"id": numbers}, nodes)
    names = {"id": numbers} if labels.equals(numbers) else {"label": labels, "id": numbers}
    return Graph(labels, relations, RowOrder.USUAL, names, nodes.drop(columns="label"))


def _sections(text: str) -> list[_Section]:
    text = "\n" + text.replace("\r\n", "\n").replace("\r", "\n")
    text = re.sub(r"\n[ \t]*%.*", "", text)
    sections = []
    for part in re.split(r"\n[ \t]*\*", text)[1:]:
        heading, _, body = part.partition("\n")
        kind, rest = re.findall(r"(\w*)\s*(.*)", heading)[0]
        sections.append(_Section(kind.lower(), rest.strip(), body))
    return sections


def _split_project(name: str, sections: list[_Section]) -> tuple[list[_Section], list[tuple[str, str]]]:
    """The network's sections, `*Vertices` first, and each column's title and rows."""
    network = []
    columns = []
    owner = _Section("network", "", "")
    for section in sections:
        if section.kind in ("network", *_COLUMN_SECTIONS, *_OTHER_SECTIONS):
            owner = section
        elif section.kind not in ("vertices", *_EDGE_SECTIONS):
            raise DataError(f"{name} has the section *{section.kind}, which cannot be read.")
        elif owner.kind == "network":
            network.append(section)
        elif owner.kind in _COLUMN_SECTIONS:
            title = re.sub(r"(?i)\.(clu|vec)$", "", owner.heading.strip('"'))
            columns.append((title or owner.kind, section.body))
    count = sum(section.kind == "vertices" for section in network)
    if count > 1:
        raise DataError(f"{name} holds {count} networks. Save one in a file of its own.")
    if not network or network[0].kind != "vertices":
        raise DataError(f"{name} is no Pajek network, which begins with a line such as `*Vertices 10`.")
    return network, columns


def _vertices(body: str, numbers: pd.Index) -> pd.DataFrame:
    """Rows are `number label x y ...`, where a shape and pairs of a name and a value may follow."""
    listed = []
    records = []
    for row in filter(str.strip, body.split("\n")):
        number, *words = words_of(row)
        listed.append(int(number))
        records.append(_vertex(words or [number]))
    if len(set(listed)) < len(listed):
        raise DataError("Two vertices have the same number.")
    nodes = pd.DataFrame(records, positions_among(numbers, np.array(listed, int))).reindex(
        range(len(numbers))
    )
    unlisted = pd.Series(numbers.astype("str"))
    nodes["label"] = nodes["label"].fillna(unlisted) if records else unlisted
    for column in nodes.columns.drop("label"):
        if all(is_number(str(value)) for value in nodes[column].dropna()):
            nodes[column] = pd.to_numeric(nodes[column])
    return nodes.rename(columns={"id": "id_"})


def _vertex(words: list[str]) -> dict[str, Any]:
    label, *rest = words
    record: dict[str, Any] = {}
    for axis in "xyz":
        if rest and is_number(rest[0]):
            record[axis] = rest.pop(0)
    if len(rest) % 2:
        record["shape"] = rest.pop(0)
    return record | dict(zip(rest[::2], rest[1::2])) | {"label": label}


def _free_name(title: str, nodes: pd.DataFrame) -> str:
    while title in nodes or title == "id":
        title += "_"
    return title


def _column(name: str, title: str, body: str, size: int) -> pd.Series:
    values = pd.to_numeric(pd.Series(body.split()))
    if len(values) != size:
        raise DataError(f"In {name}, {title!r} has {len(values):,} values for {size:,} vertices.")
    return values.mask(values.isin(_MISSING))


def _relation(heading: str) -> tuple[int, str]:
    """The number and title in a heading such as `:2 "advice"`."""
    match = re.match(r':\s*(\d+)\s*"?([^"]*)', heading)
    return (int(match[1]), match[2].strip()) if match else (1, "")


def _listed(section: _Section, numbers: pd.Index, first_mode: int | None) -> _Listed:
    if section.kind == "matrix":
        return _matrix(section.body, len(numbers), first_mode)
    if section.kind.endswith("list"):
        rows = [list(map(int, row.split())) for row in section.body.split("\n")]
        pairs = [(row[0], target) for row in rows for target in row[1:]]
        named = np.array(pairs, int).reshape(-1, 2).T
        weights = np.full(len(pairs), np.nan)
    else:
        named, weights = _pairs(section.body)
    return _Listed(positions_among(numbers, named), weights, section.kind.startswith("arcs"))


def _pairs(body: str) -> tuple[Ints, Floats]:
    """Rows are `source target weight ...`, where the rest is for drawing."""
    if ":" in body and re.search(r"(?m)^\s*\d+\s*:", body):
        raise DataError(
            "Relations that are numbered row by row, as in `2: 1 5`, cannot be read. Give each a section."
        )
    # pandas takes the number of columns from the first row.
    table = pd.read_csv(
        io.StringIO("0 0 0\n" + body.replace(",", ".")),
        sep=r"\s+",
        header=None,
        usecols=range(3),
        low_memory=False,
        keep_default_na=False,  # else `NA` would pass for a weight that is not written
        na_values=[""],
    )[1:]
    if table[1].hasnans:
        raise DataError(f"An edge from vertex {listing(table[0][table[1].isna()])} has no second end.")
    weights = pd.to_numeric(table[2], errors="coerce")
    words = table[2][weights.isna()].dropna().astype("str")
    _refuse_weights(words[~words.str.lower().isin(_DRAWING_WORDS)])
    return table[[0, 1]].to_numpy().T, weights.to_numpy(float)


def _refuse_weights(words: Collection[str]) -> None:
    """Raise if there are any, since further on a NaN stands for a weight that is not written, and becomes 1."""
    if len(words):
        raise DataError(
            f"The weight {listing(dict.fromkeys(words))} is missing or no number. Mend it or drop the edge."
        )


def _matrix(body: str, size: int, first_mode: int | None) -> _Listed:
    """With two modes, the rows are the first and the columns the second."""
    words = body.split()
    values = np.array(words, float)
    _refuse_weights([words[position] for position in np.flatnonzero(np.isnan(values))])
    if first_mode and len(values) == first_mode * (size - first_mode):
        matrix = values.reshape(first_mode, -1)
        rows, columns = np.nonzero(matrix)
        return _Listed(np.stack([rows, first_mode + columns]), matrix[rows, columns], are_arcs=False)
    matrix = values.reshape(size, size)
    is_symmetric = np.array_equal(matrix, matrix.T)
    ends = np.stack(np.nonzero(np.triu(matrix) if is_symmetric else matrix))
    return _Listed(ends, matrix[tuple(ends)], are_arcs=not is_symmetric)


def _edges(parts: list[_Listed]) -> Edges:
    """Where only some edges have a weight, the rest have weight 1."""
    parts = parts or [_Listed(np.zeros((2, 0), int), np.zeros(0), are_arcs=False)]
    ends = np.hstack([part.ends for part in parts])
    weights = np.concatenate([part.weights for part in parts])
    attributes = no_attributes(ends)
    if not np.isnan(weights).all():
        attributes["weight"] = np.where(np.isnan(weights), 1, weights)
    is_arc = np.concatenate([np.full(len(part.weights), part.are_arcs) for part in parts])
    return Edges.declared(ends, attributes, is_arc)

"""`read_network`."""

import contextlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from pgmdep.files import graphs, tables
from pgmdep.network.ids import as_index
from pgmdep.network.network import Network
from pgmdep.network.sources import one_sided
from pgmdep.support.errors import DataError, Error, listing


def read_network(
    path: str | os.PathLike[str],
    edges: str | os.PathLike[str] | None = None,
    *,
    directed: bool | None = None,
    encoding: str = "utf-8-sig",
) -> Network:
    """Read one graph, edge or weights file; or a node table, and such a file as its `edges`.

    Tables: CSV, TSV, Parquet and, for nodes, DBF. Graphs: GraphML, GML, GEXF and Pajek. Weights: Matrix Market,
    GAL and GWT. The suffix tells which.

    Args:
        directed: Overrides what the file says. An edge table says so only in Gephi's `Type` column, and a
            weights file by listing some pairs one way only.
        encoding: Of text tables, GML and Pajek.
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(edges, str | os.PathLike | None):
        raise DataError(
            "read_network takes the paths of files. For data frames, use pg.Network(nodes, edges)."
        )
    stated: bool | None
    nodes, file = None, Path(path if edges is None else edges)
    if edges is not None:
        with _reading(Path(path), (*tables.SUFFIXES, ".dbf")) as suffix:
            nodes = (
                graphs.read_dbf(Path(path)) if suffix == ".dbf" else tables.read_table(Path(path), encoding)
            )
    with _reading(file, tables.SUFFIXES + graphs.GRAPHS + graphs.WEIGHTS) as suffix:
        if suffix in graphs.GRAPHS:
            own, links, stated = graphs.read_graph(file, encoding)
            nodes = own if nodes is None else _joined(nodes, own)
        elif suffix in graphs.WEIGHTS:
            ids, links = graphs.read_weights(file)
            nodes, links = _with_weights(nodes, ids, links, suffix == ".mtx")
            stated = one_sided(links)
        else:
            text_ids = None if nodes is None or "id" not in nodes else as_index(nodes["id"]).dtype.kind == "O"
            links = tables.read_table(file, encoding, text_ids)
            if "source" not in links or "target" not in links:
                raise DataError(
                    f"{file.name} needs a header that names source and target, but has {listing(links.columns)}."
                )
            stated = _gephi_direction(links) if directed is None else None
            nodes = _nodes_of(links) if nodes is None else _keyed(nodes, Path(path))
    return Network(nodes, links, directed=stated if directed is None else directed)


@contextlib.contextmanager
def _reading(path: Path, suffixes: tuple[str, ...]) -> Iterator[str]:
    """Turn any failure of a format's library into one that names the file."""
    if path.suffix.lower() not in suffixes:
        raise DataError(f"{path.name} has a suffix that is not one of {listing(suffixes, 20)}.")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter(
                "error", pd.errors.ParserWarning
            )  # it would drop the cells past the header's
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            path.stat()
            yield path.suffix.lower()
    except (Error, MemoryError):
        raise
    except UnicodeError as error:
        raise DataError(
            f"{path.name} is not UTF-8 text ({error}). Save it so, or give encoding=, such as 'cp1252'."
        ) from error
    except Exception as error:
        raise DataError(
            f"{path} cannot be read: {' '.join(str(error).split()) or type(error).__name__}"
        ) from error


def _keyed(nodes: pd.DataFrame, path: Path) -> pd.DataFrame:
    if "id" not in nodes and nodes.index.name is None and isinstance(nodes.index, pd.RangeIndex):
        raise DataError(
            f"{path.name} needs a column `id` to match the edges to, but has {listing(nodes.columns, 20)}."
        )
    return nodes


def _nodes_of(links: pd.DataFrame) -> pd.DataFrame:
    ends = [links["source"], links["target"]]
    if len(links) and all(
        end.dtype.kind == "i" and 0 <= end.min() <= end.max() < 4 * len(end) for end in ends
    ):
        seen = np.zeros(4 * len(links), bool)
        seen[ends[0]] = seen[ends[1]] = True
        return pd.DataFrame({"id": np.flatnonzero(seen)})
    if isinstance(ends[0].dtype, pd.CategoricalDtype) and ends[0].dtype == ends[1].dtype:
        return pd.DataFrame({"id": ends[0].cat.categories})
    return pd.DataFrame({"id": pd.concat(ends).dropna().unique()})


def _gephi_direction(links: pd.DataFrame) -> bool | None:
    column = next((name for name in links if str(name).lower() == "type"), None)
    kinds = set() if column is None else {str(kind).lower() for kind in links[column].unique()}
    if kinds == {"directed", "undirected"}:
        raise DataError(
            "The edges' Type mixes Directed and Undirected. Pass directed=True or directed=False."
        )
    return {("directed",): True, ("undirected",): False}.get(tuple(kinds))  # type: ignore[arg-type]


def _joined(nodes: pd.DataFrame, own: pd.DataFrame) -> pd.DataFrame:
    """A node table, with the graph file's attributes that it lacks."""
    nodes = Network(nodes, pd.DataFrame(columns=["source", "target"])).nodes
    return nodes.join(own.set_index("id").drop(columns=nodes.columns, errors="ignore"))


def _with_weights(
    nodes: pd.DataFrame | None, ids: pd.Index, links: pd.DataFrame, by_row: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A matrix follows the table's rows. GAL and GWT ids match `id`, or else the column that lists them in order."""
    if nodes is None:
        return pd.DataFrame({"id": ids}), links
    if by_row:
        if len(nodes) != len(ids):
            raise DataError(f"The matrix has {len(ids):,} rows, but the node table {len(nodes):,}.")
        own = as_index(nodes["id"]).to_numpy() if "id" in nodes else nodes.index.to_numpy()
        return nodes, links.assign(source=own[links["source"]], target=own[links["target"]])
    if "id" in map(str.lower, nodes.columns):
        return nodes, links
    if not any(column.tolist() == list(ids) for _, column in nodes.items()):
        raise DataError(
            f"No column of the node table lists the weights' ids, {listing(ids, 4)}. Name that column `id`."
        )
    return nodes.assign(id=ids), links

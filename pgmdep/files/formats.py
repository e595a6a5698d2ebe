"""Choosing a file's reader: by suffix or, for plain text, by how it begins."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pgmdep.files import (
    archives,
    edge_tables,
    gml,
    layers,
    matrices,
    node_tables,
    pajek,
    spatial_weights,
    ucinet,
    xml_graphs,
)
from pgmdep.files.edge_headers import EndColumns
from pgmdep.files.graph import Graph
from pgmdep.files.node_tables import NodeTable
from pgmdep.files.text import read_utf8
from pgmdep.support.errors import DataError, Error, listing

_PARQUET = (".parquet", ".pq")
_MAPS = (".gpkg", ".shp", ".geojson", ".json", ".fgb", ".geoparquet")
# Other tools' formats, some of which would pass for edge lists.
_FOREIGN = (
    ".sif .tgf .lgl .adjlist .dot .gv .dimacs .col .gr .gdf .vna .rds .rdata .mat .npy .npz .pkl .dta .sav"
)
_FROM_PATH = {
    ".graphml": xml_graphs.read_graphml,
    ".gexf": xml_graphs.read_gexf,
    ".mtx": matrices.read_matrix_market,
}
_FROM_BYTES = {".gal": spatial_weights.read_gal, ".gwt": spatial_weights.read_gwt}
_FROM_TEXT = {".gml": gml.read_gml, ".net": pajek.read_pajek, ".paj": pajek.read_pajek, ".dl": ucinet.read_dl}
_GRAPHS = (*_FROM_PATH, *_FROM_BYTES, *_FROM_TEXT)
# How these formats begin, whatever the suffix. Pajek may have comments first.
_BEGINNINGS = {
    ".mtx": re.compile(rb"%%MatrixMarket"),
    ".net": re.compile(rb"(\s*%[^\r\n]*[\r\n])*\s*\*(vertices|network)\b", re.IGNORECASE),
    ".dl": re.compile(rb"\s*dl[\s,]+(n|nr|nm|format)\b", re.IGNORECASE),
}
# What the two files are called, where an archive or a workbook holds several.
_NODE_WORDS = re.compile(r"node|vertices|vertex|attribute|actors", re.IGNORECASE)
_EDGE_WORDS = re.compile(r"edge|links|ties\b|arcs|matrix|adjacency", re.IGNORECASE)


@dataclass(frozen=True)
class Options:
    """The options of `read_network` that readers obey."""

    encoding: str | None
    ends: EndColumns
    contiguity: str | None


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn any failure of a format's library into one that names the file."""
    try:
        yield
    except Error as error:
        if path.name in str(error):
            raise
        raise type(error)(f"{path.name}: {error}") from error
    except MemoryError:
        raise
    except UnicodeError as error:
        raise DataError(f"{path.name} is in another encoding ({error}). Give it as encoding=.") from error
    except Exception as error:
        reason = " ".join(str(error).split()) or type(error).__name__
        raise DataError(f"{path.name} cannot be read: {reason}") from error


def plain_files(
    path: Path, edges: Path | None, scratch: Path, encoding: str | None
) -> tuple[Path | None, Path]:
    """The node table, if there is one, and the graph's file, out of any archive or workbook."""
    files = _unpacked(path, scratch, encoding)
    if edges is not None:
        edge_files = files if edges == path else _unpacked(edges, scratch, encoding)
        return _one_of(path, files, holds_edges=False), _one_of(edges, edge_files, holds_edges=True)
    if len(files) == 1:
        return None, files[0]
    return _one_of(path, files, holds_edges=False), _one_of(path, files, holds_edges=True)


def _unpacked(path: Path, scratch: Path, encoding: str | None) -> list[Path]:
    with reading(path):
        path.stat()  # an absent file gives the same error in every format
        return archives.unpack(path, scratch, encoding)


def _one_of(container: Path, files: list[Path], *, holds_edges: bool) -> Path:
    if len(files) == 1:
        return files[0]
    names = [file.name.removeprefix(f"{container.name}, ") for file in files]
    are_edges = [bool(_EDGE_WORDS.search(name)) or name.lower().endswith(_GRAPHS) for name in names]
    are_nodes = [bool(_NODE_WORDS.search(name)) or name.lower().endswith((".dbf", *_MAPS)) for name in names]
    if holds_edges:
        fitting = [file for file, is_edges in zip(files, are_edges) if is_edges]
    else:
        fitting = [
            file for file, is_nodes, is_edges in zip(files, are_nodes, are_edges) if is_nodes and not is_edges
        ]
    if len(fitting) != 1:
        wanted = "edges" if holds_edges else "nodes"
        raise DataError(
            f"{container.name} holds {listing(names)}, and it is not clear which has the {wanted}. "
            f"Save that one on its own, or let it alone be named {wanted!r}."
        )
    return fitting[0]


def _suffix(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _FOREIGN.split():
        raise DataError(f"{path.name} is in a format that cannot be read. Export it as GraphML or CSV.")
    if suffix in _PARQUET:
        from pyarrow import parquet

        return ".geoparquet" if b"geo" in (parquet.read_schema(path).metadata or {}) else suffix
    return suffix


def read_table(path: Path, options: Options, key: str | None) -> NodeTable:
    """A node table. `key` is the column that the user named as holding the ids."""
    with reading(path):
        suffix = _suffix(path)
        if suffix in _GRAPHS:
            raise DataError(f"{path.name} is a graph. Of two files, the first is the node table.")
        if suffix in _PARQUET:
            return node_tables.read_node_parquet(path)
        if suffix in (".dbf", *_MAPS):
            return NodeTable.typed(path.name, layers.read_layer(path, options.encoding))
        return node_tables.read_node_text(path.name, read_utf8(path, options.encoding), key)


def read_graph(path: Path, options: Options, table: NodeTable | None) -> Graph:
    """A graph, edge or weights file, or a map. The node table only helps to tell a header from an edge."""
    with reading(path):
        suffix = _suffix(path)
        if suffix == ".dbf":
            raise DataError(
                f"{path.name} is a node table. Give a weights file too, or read the .shp beside it."
            )
        if options.contiguity is not None and suffix not in _MAPS:
            raise DataError(f"contiguity= applies to polygons, and the edges come from {path.name}.")
        is_text = suffix not in (*_PARQUET, *_MAPS, *_FROM_PATH)
        data = read_utf8(path, options.encoding) if is_text else b""
        suffix = next((found for found, start in _BEGINNINGS.items() if start.match(data)), suffix)
        if options.ends.are_given and suffix in (*_GRAPHS, *_MAPS):
            raise DataError(f"source= and target= name columns of an edge table, and {path.name} is none.")
        if suffix in _MAPS:
            return layers.layer_graph(
                layers.read_layer(path, options.encoding), options.contiguity or "queen"
            )
        if suffix in _FROM_PATH:
            return _FROM_PATH[suffix](path)
        if suffix in _FROM_BYTES:
            return _FROM_BYTES[suffix](path.name, data)
        if suffix in _FROM_TEXT:
            return _FROM_TEXT[suffix](path.name, data.decode())
        if suffix in _PARQUET:
            return edge_tables.read_edge_parquet(path, options.ends)
        return edge_tables.read_edge_text(
            path.name, data, options.ends, None if table is None else table.has_cell
        )

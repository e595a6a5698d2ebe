"""GeoDa's weights files: GAL lists each node's neighbours, and GWT lists pairs with a value.

Their first line is the number of nodes, or `0 49 towns CODE`, which also names the key in the map's table. Without
a key, the ids are usually record numbers.
"""

import contextlib
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from pgmdep.files.cells import read_cells
from pgmdep.files.dialect import find_layout
from pgmdep.files.graph import Edges, Graph, RowOrder, positions_among
from pgmdep.files.ids import as_ids, first_number
from pgmdep.files.numbering import number_ends
from pgmdep.files.values import typed_table
from pgmdep.network.relation import no_attributes
from pgmdep.support.errors import DataError
from pgmdep.support.extras import require_spatial
from pgmdep.support.types import Ints


def read_gal(name: str, data: bytes) -> Graph:
    """Through libpysal."""
    size, key, body = _header(name, data)
    malformed = f"{name} does not list the {size:,} nodes of its header, each once and on two lines."
    try:
        neighbors = _gal_neighbors(b"%d\n%b\n" % (size, body))
    except DataError:
        raise
    except ValueError as error:
        raise DataError(f"{malformed} An island's second line is blank.") from error
    pairs = [(node, other) for node, others in neighbors.items() for other in others]
    # libpysal stops at the header's count, and a record of one node and its count takes two words.
    if len(body.split()) != 2 * len(neighbors) + len(pairs) or len(neighbors) != size:
        raise DataError(malformed)
    ends = positions_among(pd.Index(neighbors), np.array(pairs, object).reshape(-1, 2).T)
    return _graph(as_ids(neighbors), ends, no_attributes(ends).assign(weight=1.0), size, key)


def _gal_neighbors(data: bytes) -> dict[str, list[str]]:
    # libpysal reads only from a path, and remarks on islands.
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "weights.gal")
        path.write_bytes(data)
        with contextlib.closing(require_spatial("libpysal").io.open(str(path))) as file:
            weights = file.read()
    return {node: weights.neighbors[node] for node in weights.id_order}


def read_gwt(name: str, data: bytes) -> Graph:
    """As an edge list, since libpysal drops islands. The values, usually distances, are the column `distance`."""
    size, key, body = _header(name, data)
    header = b"source target distance\n"
    data = header + body  # in place of the first line, so that errors count lines rightly
    layout = find_layout(name, data, lambda cells: cells == header.decode().split())
    cells = read_cells(name, data, layout, layout.first.cells, with_first=False)
    ids, ends = number_ends(cells["source"], cells["target"])
    return _graph(ids, ends, typed_table(name, cells.select(["distance"]), " "), size, key)


def _header(name: str, data: bytes) -> tuple[int, str | None, bytes]:
    """The number of nodes, the key if one is named, and the rest of the file."""
    first, _, body = data.lstrip().replace(b"\r\n", b"\n").replace(b"\r", b"\n").partition(b"\n")
    words = first.decode().split()
    count = words[len(words) > 1] if words else ""
    if not count.isdigit():
        raise DataError(f"{name} must begin with its number of nodes, or a line such as `0 49 towns CODE`.")
    has_key = len(words) > 3 and words[-1].lower() != "unknown"  # as libpysal writes where there is none
    return int(count), words[-1].strip('"') if has_key else None, body


def _graph(ids: pd.Index, ends: Ints, attributes: pd.DataFrame, size: int, key: str | None) -> Graph:
    if len(ids) > size:
        raise DataError(f"The file names {len(ids):,} nodes, but its header says {size:,}.")
    counts_records = key is None and first_number(ids, size) is not None
    graph = Graph.of(
        ids, Edges.of_matrix(ends, attributes), RowOrder.STATED if counts_records else RowOrder.UNUSUAL
    )
    return replace(graph, key=key, unlisted=size - len(ids))

"""Graph files through networkx, SciPy and libpysal."""

import re
import warnings
from pathlib import Path
from typing import Any

import pandas as pd

from pgmdep.files.tables import whole_numbers
from pgmdep.network import sources
from pgmdep.support.extras import require

GRAPHS = (".graphml", ".gml", ".gexf", ".net", ".paj")
WEIGHTS = (".gal", ".gwt", ".mtx")


def read_graph(path: Path, encoding: str) -> tuple[pd.DataFrame, pd.DataFrame, bool]:
    """Nodes, edges, and whether the file says that they are directed."""
    import networkx as nx

    if path.suffix.lower() in (".graphml", ".gexf"):
        graph = (nx.read_gexf if path.suffix.lower() == ".gexf" else nx.read_graphml)(path)
    elif path.suffix.lower() == ".gml":  # networkx refuses repeated edges unless the file allows them
        text = re.sub(r"graph\s*\[", "graph [ multigraph 1 ", path.read_text(encoding), count=1)
        graph = nx.parse_gml(text, label="id")
    else:
        graph = _read_pajek(path.read_text(encoding))
    nodes, edges = sources.networkx_tables(graph)
    nodes["id"], edges["source"], edges["target"] = whole_numbers(
        nodes["id"], edges["source"], edges["target"]
    )
    return nodes.drop(columns=["viz", "graphics", "id_"], errors="ignore"), edges, graph.is_directed()


def _read_pajek(text: str) -> Any:
    """Pajek files may have comments, unlisted vertices, and both arcs and edges. networkx takes none of those."""
    import networkx as nx

    kept = "\n".join(line for line in text.splitlines() if line.strip() and not line.lstrip().startswith("%"))
    sections = [part.strip().split("\n") for part in re.split(r"(?m)^\s*\*", kept)[1:]]
    lines: dict[str, list[str]] = {"vertices": [], "arcs": [], "edges": [], "matrix": []}
    for heading, *rows in sections:
        kind = heading.split()[0].lower()
        if kind == "vertices":
            listed = {row.split()[0]: row for row in rows}
            rows = [listed.get(str(n), str(n)) for n in range(1, int(heading.split()[1]) + 1)]
            rows = [row if len(row.split()) > 1 else f"{row} {row}" for row in rows]
            if len({re.findall(r'"[^"]*"|\S+', row)[1] for row in rows}) < len(rows):
                raise ValueError("two vertices have the same label")
        elif kind.endswith("list"):
            kind, rows = kind[:-4], [f"{row.split()[0]} {end}" for row in rows for end in row.split()[1:]]
        lines.get(kind, []).extend(rows)
    if not lines["vertices"]:
        raise ValueError("a Pajek file needs a line such as `*Vertices 10`")
    if lines["arcs"]:
        lines["arcs"] += [
            row
            for edge in lines.pop("edges")
            for row in (edge, re.sub(r"(\S+)\s+(\S+)", r"\2 \1", edge, count=1))
        ]
    return nx.parse_pajek(
        [row for kind, rows in lines.items() if rows for row in (f"*{kind} {len(rows)}", *rows)]
    )


def read_weights(path: Path) -> tuple[Any, pd.DataFrame]:
    """The ids in the file's order, and the edges. A matrix's rows count from 0."""
    if path.suffix.lower() == ".mtx":
        from scipy import io, sparse

        matrix = sparse.coo_array(io.mmread(path, spmatrix=False))
        if matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"the matrix has shape {matrix.shape}, and a network's is square")
        matrix.eliminate_zeros()
        return pd.RangeIndex(matrix.shape[0]), pd.DataFrame(
            {"source": matrix.row, "target": matrix.col, "weight": matrix.data}
        )
    weights = _open_spatial(path, lambda file: file.read())
    edges = sources.spatial_edges(weights)
    ids, edges["source"], edges["target"] = whole_numbers(weights.id_order, edges["source"], edges["target"])
    return ids, edges


def read_dbf(path: Path) -> pd.DataFrame:
    """A shapefile's attribute table."""
    return _open_spatial(path, lambda file: file.to_df())


def _open_spatial(path: Path, read: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # libpysal remarks on islands and on a missing shapefile
        file = require("libpysal", "spatial").io.open(str(path), "r", path.suffix.lower()[1:])
        try:
            return read(file)
        finally:
            file.close()

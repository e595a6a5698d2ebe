"""Reading files, beside the libraries that users would otherwise call."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse

import pgmdep as pg
from benchmarks.harness import edge_list, isolated, measure, show

ROUNDS = 3


def write_edges(folder, edges, spelling):
    table = edge_list("random", edges // 5, 10, np.random.default_rng(0))
    if spelling:
        before, after = spelling.split("7")
        table = before + table.astype(str) + after
    table.to_csv(folder / "edges.csv", index=False)
    return "edges.csv"


def write_graph(folder, suffix):
    import networkx as nx

    graph = nx.gnm_random_graph(20_000, 100_000, seed=0)
    getattr(nx, "write_pajek" if suffix == "net" else f"write_{suffix}")(graph, folder / f"graph.{suffix}")
    return f"graph.{suffix}"


def write_map(folder, size):
    import geopandas
    import shapely

    cells = shapely.voronoi_polygons(shapely.multipoints(np.random.default_rng(0).random((size, 2))))
    geopandas.GeoDataFrame(geometry=list(cells.geoms), crs=32633).to_file(folder / f"{size}.gpkg")
    return f"{size}.gpkg"


def with_pandas(path):
    table = pd.read_csv(path)
    codes, ids = pd.factorize(pd.concat([table.source, table.target]))
    return sparse.csr_array((np.ones(len(table)), np.split(codes, 2)), (len(ids),) * 2)


def with_pandas_by_position(path):
    """The quickest way, for ids that are row numbers already."""
    table = pd.read_csv(path)
    return sparse.csr_array((np.ones(len(table)), (table.source, table.target)))


def with_networkx(path):
    import networkx as nx

    return getattr(nx, "read_pajek" if path.suffix == ".net" else f"read_{path.suffix[1:]}")(path)


def with_libpysal(path):
    import geopandas
    from libpysal.graph import Graph

    return Graph.build_contiguity(geopandas.read_file(path), rook=False)


CASES = {
    "10^7 edges, integer ids (peer: pandas, factorize, SciPy)": (with_pandas, write_edges, 10**7, None),
    "the same (peer: no factorize)": (with_pandas_by_position, write_edges, 10**7, None),
    "10^7 edges, ids like n7": (with_pandas, write_edges, 10**7, "n7"),
    "10^7 edges, ids like user7@example.org": (with_pandas, write_edges, 10**7, "user7@example.org"),
    "10^4 edges, integer ids": (with_pandas, write_edges, 10**4, None),
    "100,000 edges in Pajek (peer: networkx)": (with_networkx, write_graph, "net"),
    "the same in GraphML": (with_networkx, write_graph, "graphml"),
    "1,000 polygons (peer: GeoPandas, libpysal)": (with_libpysal, write_map, 1000),
    "100,000 polygons": (with_libpysal, write_map, 100_000),
}


def seconds(reader, path):
    times, _ = measure(lambda: reader(path), 1)
    return times


def run():
    rows = {}
    with tempfile.TemporaryDirectory() as name:
        for case, (peer, write, *arguments) in CASES.items():
            path = Path(name) / isolated(write, Path(name), *arguments)
            # The two take turns, so that a busy spell of the machine falls on both.
            rounds = [
                {
                    who: isolated(seconds, reader, path)
                    for who, reader in (("pgmdep", pg.read_network), ("peer", peer))
                }
                for _ in range(ROUNDS)
            ]
            best = pd.concat(map(pd.DataFrame, rounds)).groupby(level=0, sort=False).min()
            rows[case] = {f"{who} {what}": value for (who, what), value in best.unstack().items()}
    show("Reading files", rows)

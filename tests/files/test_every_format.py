"""One random network, written in every format by that format's own library where there is one."""

import geopandas
import libpysal
import networkx as nx
import numpy as np
import pandas as pd
import pytest
import shapely
from scipy import io

import pgmdep as pg

MODEL = pg.Ising("y ~ x")
SIZE = 70
IDS = {
    "from 0": list(range(SIZE)),
    "scattered": [1000 + 37 * number for number in range(SIZE)],
    "text": [f"p{number:03}" for number in range(SIZE)],
}


def random_map(ids, rng):
    """Voronoi cells, so that maps can hold the network too."""
    cells = shapely.voronoi_polygons(shapely.multipoints(rng.random((SIZE, 2))), ordered=True)
    columns = {
        "id": rng.permutation(ids),
        "x": rng.normal(size=SIZE).round(4),
        "y": rng.choice(["no", "yes"], SIZE),
    }
    return geopandas.GeoDataFrame(columns, geometry=list(cells.geoms), crs=32633)


def write_all(frame, graph, rng):
    """Yields the names of one or two files."""
    nodes = pd.DataFrame(frame.drop(columns="geometry"))
    shuffled = nodes.sample(frac=1, random_state=rng)
    edges = nx.to_pandas_edgelist(graph).sample(frac=1, random_state=rng)
    shuffled.to_csv("keyed.csv", index=False)
    shuffled.rename(columns={"id": "CODE"}).to_csv("coded.csv", index=False, sep=";", decimal=",")
    nodes.drop(columns="id").to_csv("ordered.txt", index=False, sep="\t")

    for suffix, method in {
        "csv": "to_csv",
        "csv.gz": "to_csv",
        "zip": "to_csv",
        "parquet": "to_parquet",
        "xlsx": "to_excel",
    }.items():
        getattr(shuffled, method)(f"nodes.{suffix}", index=False)
        getattr(edges, method)(f"edges.{suffix}", index=False)
        yield f"nodes.{suffix}", f"edges.{suffix}"
    nx.write_edgelist(graph, "g.edges", data=False)
    yield "coded.csv", "g.edges"
    for suffix in ("graphml", "gexf", "gml"):
        getattr(nx, f"write_{suffix}")(graph, f"g.{suffix}")
        yield (f"g.{suffix}",)
    bare = nx.empty_graph(list(graph))
    bare.add_edges_from(graph.edges)
    nx.write_pajek(bare, "g.net")
    yield from [
        ("keyed.csv", "g.graphml"),
        ("coded.csv", "g.gexf"),
        ("keyed.csv", "g.net"),
        ("ordered.txt", "g.net"),
    ]

    matrix = nx.to_pandas_adjacency(graph, dtype=int)
    matrix.to_csv("named.csv")
    np.savetxt("bare.dat", matrix)
    io.mmwrite("g.mtx", nx.to_scipy_sparse_array(graph))
    with open("g.dl", "w") as file:
        file.write(f"dl n={SIZE}\nlabels embedded\ndata:\n{matrix.to_string()}\n")
    yield from [
        ("keyed.csv", "named.csv"),
        ("ordered.txt", "bare.dat"),
        ("ordered.txt", "g.mtx"),
        ("coded.csv", "g.dl"),
    ]

    weights = libpysal.weights.W({node: list(graph[node]) for node in graph})
    for name in ("g.gal", "g.gwt"):
        file = libpysal.io.open(name, "w")
        file.write(weights)
        file.close()
        yield "keyed.csv", name
    for suffix in ("gpkg", "shp", "geojson"):
        frame.sample(frac=1, random_state=rng).to_file(f"map.{suffix}")
        yield (f"map.{suffix}",)
    frame.to_parquet("map.parquet")
    yield from [
        ("map.parquet",),
        ("coded.csv", "map.shp"),
        ("map.dbf", "g.gal"),
        ("keyed.csv", "map.gpkg"),
        ("map.shp", "edges.csv"),
    ]


@pytest.mark.parametrize(("seed", "ids"), list(enumerate(IDS)))
def test_every_format_gives_the_same_fit(seed, ids, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(seed)
    frame = random_map(IDS[ids], rng)
    graph = nx.Graph()
    graph.add_nodes_from(frame.set_index("id")[["x", "y"]].to_dict("index").items())
    touching = frame.sindex.query(frame.geometry, predicate="touches")
    graph.add_edges_from(frame.id.to_numpy()[touching].T.tolist())
    expected = pg.mple(MODEL, graph, robust=False).summary()
    for files in write_all(frame, graph, rng):
        found = pg.mple(MODEL, pg.read_network(*files), robust=False).summary()
        pd.testing.assert_frame_equal(found, expected, obj=str(files))

"""Ten million nodes, triangles among hubs, large images, large files, and start-up."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

import pgmdep as pg
from benchmarks.harness import edge_list, isolated, measure, megabytes, show, simulated_tables, timed


def from_tables(path):
    nodes, edges, formula = pd.read_pickle(path)
    row, _ = measure(lambda: pg.mple(pg.Ising(formula), pg.Network(nodes, edges)).summary(), 2)
    fit = pg.mple(model := pg.Ising(formula), net := pg.Network(nodes, edges))
    ratio = timed(lambda: pg.theory.guarantees(fit))[0] / timed(lambda: pg.mple(model, net))[0]
    return row | {"process MB": megabytes("VmHWM"), "guarantees / fit": ratio}


def write_tables(path, size):
    pd.to_pickle(simulated_tables("random", size, 5, 6), path)


def triangles(who):
    rng = np.random.default_rng(0)
    edges = pd.concat(
        [edge_list("hubs", 10**6, 6, rng), edge_list("lattice", 10**6, 4, rng)]
    ).drop_duplicates()
    if who == "networkx":
        graph = nx.from_pandas_edgelist(edges)
        row, found = measure(lambda: len(list(nx.all_triangles(graph))), 0)
    else:
        net = pg.Network(pd.DataFrame(index=range(10**6)), edges)
        row, found = measure(lambda: pg.Triangles().members(net).shape[1])
    return row | {"triangles": found}


def image(side):
    warnings.simplefilter("ignore", pg.ResultWarning)
    model, blank = (
        pg.Potts("y ~ 1", classes=range(4)),
        pg.Network.from_lattice({}, mask=np.ones((side, side), bool)),
    )
    net = blank.with_columns(
        y=pg.simulate(model, blank, {"field": [[0, 0, 0]], "beta": 0.7}, warmup=50, seed=0, progress=False)
    )
    row, _ = measure(lambda: pg.nuts(model, net, seed=0, progress=False), 2)
    merging = measure(lambda: pg.mple(model, net))[0]["warm s"]
    return row | {"of which merging and the MPLE": merging, "sampling s": row["warm s"] - merging}


def command(*arguments, **variables):
    return timed(
        lambda: subprocess.run(
            [sys.executable, *arguments], env=os.environ | variables, check=True, capture_output=True
        )
    )[0]


def run():
    with tempfile.TemporaryDirectory() as folder:
        rows, path = {}, Path(folder) / "tables"
        for size in (10**6, 10**7):
            isolated(write_tables, path, size)
            rows[f"{size:,} nodes"] = isolated(from_tables, path)
        show("From tables to standard errors: mean degree 6, 5 covariates", rows)
        show(
            "Listing triangles: 10^6 nodes with hubs",
            {who: isolated(triangles, who) for who in ("pgmdep", "networkx")},
        )
        show(
            "nuts on a 4-class Potts image",
            {f"{side} x {side}": isolated(image, side) for side in (64, 2048)},
        )
        scripts = {
            "import numpyro": "import numpyro",
            "import pgmdep": "import pgmdep",
            "and its first verb": "import pgmdep; pgmdep.mple",
        }
        rows = {name: {"s": min(command("-c", script) for _ in range(3))} for name, script in scripts.items()}
        for name in ("pgmdep demo, first run", "pgmdep demo, second run"):
            rows[name] = {
                "s": command(
                    "-m", "pgmdep", "demo", "--plot", f"{folder}/demo.png", PGMDEP_CACHE=f"{folder}/cache"
                )
            }
        show("Start-up", rows)

"""Each measurement runs in a process of its own, so first calls are first and memory is its own."""

import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

import pgmdep as pg

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"


def isolated(function, *arguments):
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["benchmarks.preload"])
    with ProcessPoolExecutor(1, context) as pool:
        return pool.submit(function, *arguments).result()


def timed(function):
    """The seconds that a call takes, and its value."""
    start = time.perf_counter()
    value = function()
    return time.perf_counter() - start, value


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(function, repeats=3, patience=np.inf):
    """First-call and best later seconds, and the first call's peak resident memory above its start (Linux).

    A first call of over `patience` seconds is not repeated, since compilation is then a small part of it.
    """
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    first, value = timed(function)
    peak = megabytes("VmHWM")
    warm = min((timed(function)[0] for _ in range(repeats * (first < patience))), default=np.nan)
    return {"first s": first, "warm s": warm, "MB": peak - before}, value


def show(title, rows):
    table = pd.DataFrame(rows).T if isinstance(rows, dict) else pd.DataFrame(rows)
    text = table.to_string(
        float_format=lambda x: f"{x:,.0f}" if abs(x) >= 100 else f"{x:.3g}",
        index=isinstance(rows, dict),
        na_rep="",
    )
    print(f"\n## {title}\n{text}", flush=True)


def reference(name):
    return pg.Network(pd.read_csv(SHARED / name / "nodes.csv"), pd.read_csv(SHARED / name / "edges.csv"))


def edge_list(kind, size, degree, rng):
    """Distinct undirected edges in random order: of a "lattice", a "random" graph, or one with "hubs"."""
    if kind == "lattice":
        cells = np.arange(round(size**0.5) ** 2).reshape(round(size**0.5), -1)
        ends = np.hstack(
            [[cells[:, :-1].ravel(), cells[:, 1:].ravel()], [cells[:-1].ravel(), cells[1:].ravel()]]
        )
    else:
        power = 2 if kind == "hubs" else 1  # degrees then fall as a power law of exponent 3
        low, high = np.sort((size * rng.random((2, size * degree // 2)) ** power).astype(np.int64), axis=0)
        keys = np.sort((low * size + high)[low != high])
        ends = np.divmod(rng.permutation(keys[np.append(True, np.diff(keys) > 0)]), size)
    return pd.DataFrame({"source": ends[0], "target": ends[1]})


def simulated_tables(kind, size, covariates, degree=10, seed=0):
    """Node and edge tables with correlated covariates and spins from the model, and its formula."""
    rng = np.random.default_rng(seed)
    edges = edge_list(kind, size, degree, rng)
    size = round(size**0.5) ** 2 if kind == "lattice" else size
    common = rng.normal(size=size)
    nodes = pd.DataFrame(
        {f"x{j}": rng.normal(size=size) + common + j % 3 for j in range(covariates)}, range(size)
    )
    formula = "y ~ " + (" + ".join(nodes.columns) or "1")
    slopes = np.resize([0.3, -0.3, 0.1, -0.1], covariates) * min(1, 2 / np.sqrt(max(covariates, 1)))
    params = {
        "field": [0.05 - slopes @ nodes.mean().to_numpy(), *slopes],
        "beta": 0.25 if kind == "lattice" else 0.04,
    }
    labels = pg.simulate(
        pg.Ising(formula), pg.Network(nodes, edges), params, warmup=30, seed=seed, progress=False
    )
    return nodes.assign(y=labels[0].to_numpy()), edges, formula

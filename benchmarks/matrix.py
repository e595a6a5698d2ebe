"""Every verb, constructor and clique family, by size and kind of graph, each beside a stated baseline.

The baseline of a verb is one sparse product with the adjacency matrix, the least that any pass over the graph
can cost. Constructors and families have peers of their own. Each cell has a process to itself, and sampling
verbs have fewer draws on large graphs, as their names say.
"""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from scipy import spatial

import pgmdep as pg
from benchmarks.harness import isolated, measure, show, simulated_tables, timed
from benchmarks.mple import adjacency

SIZES, KINDS = (10**3, 10**5, 10**6), ("lattice", "random", "hubs")
QUIET = {"seed": 0, "progress": False}


class Case:
    def __init__(self, path):
        self.nodes, self.edges, formula = pd.read_pickle(path)
        self.model, self.net = pg.Ising(formula), pg.Network(self.nodes, self.edges)
        self.matrix, self.folder, self.fit = (
            adjacency(self.nodes, self.edges),
            path.parent,
            pg.mple(self.model, self.net),
        )
        self.side, self.small = round(len(self.net) ** 0.5), len(self.net) <= 10**3

    def hidden(self):
        return self.net.with_columns(y=self.nodes.y.mask(self.net.ids % 10 == 0))

    def templated(self, family):
        feature = pg.template(family)(lambda self, y, x: y.prod())
        return type("Model", (pg.Ising,), {"label": "y", "coding": "spin", "feature": feature})()


def graph_of(case):
    return nx.from_pandas_edgelist(case.edges)


def from_networkx(case):
    graph = graph_of(case)
    return lambda: pg.Network.from_networkx(graph), lambda: nx.to_scipy_sparse_array(graph)


def from_coordinates(case):
    points = pd.DataFrame(np.random.default_rng(0).random((len(case.net), 2)))
    return lambda: pg.Network.from_coordinates(points, [0, 1], k=5), lambda: spatial.KDTree(points).query(
        points, 6
    )


def read_network(case):
    case.edges.to_csv(path := case.folder / "edges.csv", index=False)
    return lambda: pg.read_network(path), lambda: pd.read_csv(path)


def family(cliques):
    return lambda case: lambda: pg.compile(case.templated(cliques), case.net).statistics()


def with_hidden(verb):
    return lambda case: partial(verb, case, case.hidden())


# Each entry makes the call to time, or that and its peer's; then the largest size at which it is run.
OPERATIONS = {
    "Network (peer: SciPy)": (
        lambda c: (lambda: pg.Network(c.nodes, c.edges), lambda: adjacency(c.nodes, c.edges)),
        10**6,
    ),
    "from_adjacency": (lambda c: lambda: pg.Network.from_adjacency(c.matrix, c.nodes), 10**6),
    "from_lattice": (lambda c: lambda: pg.Network.from_lattice({"x": np.zeros((c.side, c.side))}), 10**6),
    "from_coordinates (peer: KDTree)": (from_coordinates, 10**6),
    "from_networkx (peer: networkx)": (from_networkx, 10**6),
    "read_network (peer: pandas)": (read_network, 10**6),
    "Nodes": (family(pg.Nodes()), 10**6),
    "Edges": (family(pg.Edges()), 10**6),
    "Triangles": (family(pg.Triangles()), 10**6),
    "Cliques(4)": (family(pg.Cliques(4)), 10**6),
    "Stars(2)": (family(pg.Stars(2)), 10**6),
    "compile, one value": (
        lambda c: lambda: float(pg.compile(c.model, c.net).log_pseudolikelihood(c.fit.params)),
        10**6,
    ),
    "mple": (lambda c: lambda: pg.mple(c.model, c.net), 10**6),
    "mple, 10% missing": (with_hidden(lambda c, net: pg.mple(c.model, net, **QUIET)), 10**6),
    "fitted": (lambda c: c.fit.fitted, 10**6),
    "predict 10%": (with_hidden(lambda c, net: c.fit.predict(net, **QUIET)), 10**6),
    "simulate": (lambda c: lambda: pg.simulate(c.model, c.net, c.fit.params, **QUIET), 10**6),
    "nuts, 2 x 100": (lambda c: lambda: pg.nuts(c.model, c.net, draws=100, chains=2, **QUIET), 10**6),
    "mle, 200 draws": (lambda c: lambda: pg.mle(c.model, c.net, draws=200, **QUIET), 10**6),
    "log_partition": (lambda c: lambda: pg.log_partition(c.model, c.net, c.fit.params, **QUIET), 10**6),
    "exchange, 4 x 100": (lambda c: lambda: pg.exchange(c.model, c.net, draws=100, **QUIET), 10**3),
    "gof, 20 draws": (lambda c: lambda: pg.gof(c.fit, draws=20, **QUIET), 10**6),
    "effects, 8 draws": (lambda c: lambda: pg.effects(c.fit, {"x0": 1}, draws=8, **QUIET), 10**6),
    "guarantees": (lambda c: lambda: pg.theory.guarantees(c.fit), 10**6),
    "compare and rank": (
        lambda c: lambda: (pg.compare({"a": c.fit, "b": c.fit}), pg.rank({"a": c.fit, "b": c.fit})),
        10**6,
    ),
    "save and load": (
        lambda c: lambda: (c.fit.save(c.folder / "fit"), pg.load(c.folder / "fit", c.model)),
        10**6,
    ),
}


def cell(name, path):
    warnings.simplefilter("ignore", pg.ResultWarning)
    case = Case(path)
    calls = OPERATIONS[name][0](case)
    ours, peer = (
        calls if isinstance(calls, tuple) else (calls, partial(case.matrix.dot, case.nodes.y.to_numpy(float)))
    )
    try:
        row = measure(ours, 1, patience=5)[0]
    except pg.ModelError:  # over a stated limit
        return {}
    return row | {"baseline s": min(timed(peer)[0] for _ in range(2 if case.small else 1))}


def run(sizes=SIZES, kinds=KINDS, only=""):
    for size in sizes:
        for kind in kinds:
            with tempfile.TemporaryDirectory() as folder:
                pd.to_pickle(isolated(simulated_tables, kind, size, 3, 6), path := Path(folder) / "tables")
                names = [
                    name for name, (_, largest) in OPERATIONS.items() if size <= largest and only in name
                ]
                show(f"{kind}, {size:,} nodes", {name: isolated(cell, name, path) for name in names})

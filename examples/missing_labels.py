"""Bias and coverage with 30% of the labels missing at random, over 200 simulated networks per setting."""

import networkx as nx
import numpy as np
import pandas as pd

import pgmdep as pg
from examples.common import by_parameter, coverage, replicate, with_covariate

MODEL = pg.Ising("y ~ x")
SETTINGS = {
    "lattice": (nx.grid_2d_graph(40, 40), {"field": [0.1, 0.5], "beta": 0.3}),
    "random": (nx.gnm_random_graph(1600, 4800, seed=0), {"field": [0.1, 0.5], "beta": 0.15}),
}


def study(graph, truth, missing):
    rng = np.random.default_rng(1)

    def fit(net):
        gappy = net.with_columns(y=net.nodes.y.mask(rng.random(len(net)) < 0.3))
        return pg.mple(MODEL, gappy, missing=missing, progress=False).summary()

    table = replicate(fit, MODEL, with_covariate(graph), truth, 200)
    bias = by_parameter(table.estimate - table.truth).mean() / by_parameter(table.se).mean()
    return pd.DataFrame({"bias / se": bias, "coverage": coverage(table)})


if __name__ == "__main__":
    tables = {
        name: pd.concat({m: study(*setting, m) for m in ("impute", "ignore")}, axis=1)
        for name, setting in SETTINGS.items()
    }
    print(pd.concat(tables).round(2))

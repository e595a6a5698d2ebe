"""Where the examples find data and put figures."""

from pathlib import Path

import numpy as np
import pandas as pd

import pgmdep as pg

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


def save(figure, name):
    path = Path("output") / f"{name}.png"
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=110, bbox_inches="tight")
    print(f"Saved {path}")


def with_covariate(graph, seed=0):
    """A networkx graph as a network with a standard normal column x."""
    return pg.Network.from_networkx(graph).with_columns(x=np.random.default_rng(seed).normal(size=len(graph)))


def replicate(fit, model, net, truth, count, seed=0):
    """The summary of `fit(net)` on each of `count` draws, with the column `truth`, by draw and parameter."""
    values = np.concatenate([np.ravel(value) for value in truth.values()])
    draws = pg.simulate(model, net, truth, draws=count, seed=seed, progress=False)
    tables = [fit(net.with_columns(**{model.label: labels})).assign(truth=values) for labels in draws]
    return pd.concat(tables, keys=range(count), names=["draw", "parameter"])


def by_parameter(values):
    return values.groupby("parameter", sort=False)


def coverage(table):
    """The percentage of intervals that hold the truth."""
    return 100 * by_parameter(table.truth.between(table.lower, table.upper)).mean()

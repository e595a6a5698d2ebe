"""A disease along rows of trees in many orchards, which differ in how common it is and in how well it spreads."""

import numpy as np
import pandas as pd

import pgmdep as pg

ORCHARDS = 20
TREES = 60


class Orchards(pg.Ising):
    """The spreads are fitted with the effects, so it needs `pg.nuts`."""

    label = "diseased"
    field = pg.Linear("moisture")
    orchard = pg.Random("orchard")
    beta = pg.Coupling(by="orchard", pool=True)


def network(rng):
    trees = np.arange(ORCHARDS * TREES).reshape(ORCHARDS, TREES)
    nodes = {"id": trees.ravel(), "orchard": trees.ravel() // TREES, "moisture": rng.normal(size=trees.size)}
    edges = {"source": trees[:, :-1].ravel(), "target": trees[:, 1:].ravel()}
    return pg.Network(pd.DataFrame(nodes), pd.DataFrame(edges))


SPREADS = {"orchard_sd": 0.3, "beta_mean": 0.3, "beta_sd": 0.15}
_scores = np.random.default_rng(1).normal(size=(2, ORCHARDS))
TRUTH = {
    Orchards: {
        "field": [-0.2, 0.5],
        "orchard": SPREADS["orchard_sd"] * _scores[0],
        "beta": SPREADS["beta_mean"] + SPREADS["beta_sd"] * _scores[1],
    }
}

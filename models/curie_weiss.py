"""The Curie-Weiss model: everyone feels the average of everyone else.

One sample shows that average only once, so beta cannot be told from an intercept, and the model has none.
The coefficient of a covariate that is far from constant is estimable all the same (Dagan et al., 2021).
"""

import numpy as np
import pandas as pd

import pgmdep as pg


class CurieWeiss(pg.Ising):
    label = "spin"
    field = pg.Linear("0 + h")
    beta = pg.Coupling(normalize="max", bounds=(-2, 2))


def network(rng, size=400):
    return pg.Network.from_adjacency(
        1 - np.eye(size), pd.DataFrame({"h": rng.choice([-1, 1], size, p=[0.25, 0.75])})
    )


TRUTH = {CurieWeiss: {"field": [0.5], "beta": 0.5}}

"""An anisotropic Potts texture: an image whose grain differs by direction."""

import numpy as np

import pgmdep as pg


class Texture(pg.Potts):
    label, classes = "shade", ("dark", "grey", "light")
    beta = pg.Coupling(by="direction")


def network(rng):
    return pg.Network.from_lattice({}, mask=np.ones((80, 80), bool), offsets=[(0, 1), (1, 0), (1, 1)])


TRUTH = {Texture: {"beta": [0.9, 0.3, -0.3]}}

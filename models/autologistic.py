"""Besag's (1974) autologistic model, plain and centred (Caragea and Kaiser, 2009): a disease on a field."""

import pgmdep as pg


class Autologistic(pg.Ising):
    """In spin coding, which treats presence and absence alike."""

    label = "diseased"
    field = pg.Linear("moisture")
    beta = pg.Coupling()


class Centered(Autologistic):
    """Here the field keeps about the meaning that it has in a logistic regression."""

    coding = "centered"


def network(rng):
    return pg.Network.from_lattice({"moisture": rng.normal(size=(60, 60))})


TRUTH = {Autologistic: {"field": [-0.2, 0.5], "beta": 0.25}, Centered: {"field": [-0.4, 1.0], "beta": 0.6}}

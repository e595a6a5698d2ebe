"""Footrot in endive (Besag, 1977): both point estimates, and the raw, calibrated and true posteriors."""

import pandas as pd

import pgmdep as pg
from examples.common import DATA, save

if __name__ == "__main__":
    net = pg.Network(pd.read_csv(DATA / "endive/nodes.csv"), pd.read_csv(DATA / "endive/edges.csv"))
    model = pg.Ising("disease ~ 1")
    results = {
        "MPLE": pg.mple(model, net),
        "MLE": pg.mle(model, net),
        "raw pseudo-posterior": pg.nuts(model, net, likelihood="pseudo", seed=0),
        "calibrated posterior": pg.nuts(model, net, seed=0),
        "true, by elimination": pg.nuts(model, net, likelihood="exact", seed=0),
        "true, by exchange": pg.exchange(model, net, seed=0),
    }
    table = pg.compare(results)
    print(table.stack(0).round(4))
    save(table.plot(), "endive")

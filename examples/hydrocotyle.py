"""Marsh pennywort in Germany (Carl and Kuhn, 2007): from two CSV files to a comparison and ArviZ's plots."""

import arviz as az
import numpyro.distributions as dist
import pandas as pd
from matplotlib import pyplot

import pgmdep as pg
from examples.common import DATA, save


class Range(pg.Ising):
    label = "obs"
    field = pg.Linear("altitude + temperature")
    beta = pg.Coupling(prior=dist.Normal(0, 1))


if __name__ == "__main__":
    net = pg.Network(pd.read_csv(DATA / "hydrocotyle/nodes.csv"), pd.read_csv(DATA / "hydrocotyle/edges.csv"))
    point, bayes = pg.mple(Range(), net), pg.nuts(Range(), net, seed=0)
    table = pg.compare({"mple": point, "nuts": bayes})
    print(table)
    save(table.plot(), "hydrocotyle_comparison")
    pyplot.rcParams["figure.constrained_layout.use"] = True
    for plot in (az.plot_trace, az.plot_forest):
        plot(bayes.idata)
        save(pyplot.gcf(), f"hydrocotyle_{plot.__name__.removeprefix('plot_')}")

"""The true posterior beside the exchange algorithm, and on larger jobs."""

import networkx as nx
import numpy as np

import pgmdep as pg
from benchmarks.harness import SHARED, isolated, reference, show, timed
from examples import pooled


def hydrocotyle():
    return pg.Ising("obs ~ altitude + temperature"), reference("hydrocotyle")


def image():
    model = pg.Potts("y ~ 1", classes=range(3))
    net = pg.Network.from_networkx(nx.grid_2d_graph(256, 256))
    params = {"field": [[0.02, -0.02]], "beta": 0.7}
    return model, net.with_columns(y=pg.simulate(model, net, params, warmup=300, seed=0))


def with_pooled_term(setting):
    model, _, _ = pooled.SETTINGS[setting]
    return model(), pooled.labelled(setting, seed=0)


def effective_draws(posterior):
    """The fewest of any parameter. An error of e sd from simulation counts as that of 1 / e^2 draws."""
    return 1 / (1 / posterior.diagnostics.ess.min() + posterior.simulation_error**2)


def true(make, *arguments):
    model, net = make(*arguments)
    first, posterior = timed(lambda: pg.nuts(model, net, likelihood="true", seed=0, progress=False))
    warm, _ = timed(lambda: pg.nuts(model, net, likelihood="true", seed=1, progress=False))
    evidence, _ = timed(lambda: posterior.log_evidence)
    draws = effective_draws(posterior)
    return {
        "first s": first,
        "warm s": warm,
        "effective draws": draws,
        "per s": draws / first,
        "evidence s": evidence,
        "its se": posterior.log_evidence.se,
    }


def exchange(make):
    model, net = make()
    first, posterior = timed(lambda: pg.exchange(model, net, draws=250, seed=0, progress=False))
    draws = effective_draws(posterior)
    return {"first s": first, "effective draws": draws, "per s": draws / first}


def predictive(make):
    """The seconds of a warm fit, and those that its predictive groups add."""
    model, net = make()
    seconds = [
        timed(lambda wanted=wanted: pg.nuts(model, net, likelihood="true", predictive=wanted, seed=0))[0]
        for wanted in (True, False, True)
    ]
    return {"fit s": seconds[1], "predictive s": np.diff(seconds)[1]}


def run():
    rows = {}
    if SHARED.exists():
        rows["hydrocotyle"] = isolated(true, hydrocotyle)
        rows["hydrocotyle, exchange"] = isolated(exchange, hydrocotyle)
        show("prior and posterior predictive labels", {"hydrocotyle": isolated(predictive, hydrocotyle)})
    rows["256 x 256, 3 classes"] = isolated(true, image)
    for setting in pooled.SETTINGS:
        rows[f"40 x 40, {setting}"] = isolated(true, with_pooled_term, setting)
    show("the true posterior, 4 chains of 1,000", rows)

"""How long each kind of long call takes to give way to Ctrl-C."""

import os
import signal
import threading
import time

import numpy as np

import pgmdep as pg
from benchmarks.harness import isolated, show, simulated_tables

QUIET = {"progress": False}


class Neural(pg.Ising):
    label = "y"
    field = pg.MLP("x0 + x1", hidden=(64, 64))


CALLS = {
    "simulate": lambda m, net, p: pg.simulate(m, net, p, warmup=10**6, **QUIET),
    "nuts": lambda m, net, p: pg.nuts(m, net, draws=10**5, **QUIET),
    "mle, sampled": lambda m, net, p: pg.mle(m, net, draws=10**5, **QUIET),
    "exchange": lambda m, net, p: pg.exchange(m, net, **QUIET),
    "log_partition, sampled": lambda m, net, p: pg.log_partition(m, net, p, draws=128, **QUIET),
    "mle, exact": lambda m, net, p: pg.mle(
        m, net.subgraph((net.ids % 500 < 19) & (net.ids < 50_000)), method="exact", **QUIET
    ),
    "mple, neural": lambda m, net, p: pg.mple(Neural(), net, patience=None, max_steps=10**5, **QUIET),
    "mple, missing labels": lambda m, net, p: pg.mple(
        m, net.with_columns(y=net.nodes.y.mask(np.random.default_rng(0).random(len(net)) < 0.6)), **QUIET
    ),
    "gof": lambda m, net, p: pg.gof(pg.mple(m, net), draws=10**4, **QUIET),
}


def interrupt(name, after=4.0):
    nodes, edges, formula = simulated_tables("lattice", 250_000, 2)
    model, net = pg.Ising(formula), pg.Network(nodes, edges)
    params = pg.mple(model, net).params
    (timer := threading.Timer(after, os.kill, (os.getpid(), signal.SIGINT))).start()
    start = time.perf_counter()
    try:
        CALLS[name](model, net, params)
    except KeyboardInterrupt:
        return {"seconds to stop": time.perf_counter() - start - after}
    timer.cancel()
    return {}


def run():
    show("Ctrl-C four seconds into a call", {name: isolated(interrupt, name) for name in CALLS})

"""The exact partition function against pgmpy, and the sampled MLE of an ALAAM."""

import numpy as np

import pgmdep as pg
from benchmarks.harness import SHARED, isolated, measure, megabytes, reference, show, timed


def partition(who, shape):
    from pgmpy.factors.discrete import DiscreteFactor
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteMarkovNetwork

    net = pg.Network.from_lattice({"x": np.zeros(shape)})
    pairs = net.edges[["source", "target"]].to_numpy().tolist()

    def peer():
        """Row by row, the best order on a lattice."""
        model = DiscreteMarkovNetwork(pairs)
        model.add_factors(*(DiscreteFactor(pair, [2, 2], np.exp([0.4, -0.4, -0.4, 0.4])) for pair in pairs))
        last = VariableElimination(model).query(
            [len(net) - 1], elimination_order=list(range(len(net) - 1)), show_progress=False
        )
        return np.log(last.values.sum())

    row, value = measure(
        peer if who == "pgmpy" else lambda: pg.log_partition(pg.Ising("y ~ 0"), net, {"beta": 0.4}).value, 1
    )
    return row | {
        "process MB": megabytes("VmHWM"),
        "log Z": f"{value:.8f}",
    }


def alaam():
    model, net = (
        pg.Ising("outcome ~ degree() + binary + continuous", coding="binary"),
        reference("alaam_sim500"),
    )
    row, fit = measure(lambda: pg.mle(model, net, seed=0, progress=False))
    row["Monte Carlo error / se"] = (fit.mc_se / fit.summary().se).max()
    return row | {"then log-likelihood s": timed(lambda: fit.log_likelihood)[0]}


def run():
    for shape in ((20, 20), (45, 15)):
        show(
            f"Exact log Z of a {shape} lattice",
            {who: isolated(partition, who, shape) for who in ("pgmdep", "pgmpy")},
        )
    if SHARED.exists():
        show("Sampled MLE of alaam_sim500", {"pgmdep": isolated(alaam)})

"""Effective samples per second, against the same pseudo-likelihood written by hand in NumPyro."""

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from numpyro.diagnostics import effective_sample_size

import pgmdep as pg
from benchmarks.harness import SHARED, isolated, show, simulated_tables, timed
from benchmarks.mple import adjacency, regression


def by_hand(nodes, edges):
    def model(design, high):
        theta = numpyro.sample("theta", dist.Normal(0, 2.5).expand([design.shape[1]]))
        numpyro.sample("y", dist.Bernoulli(logits=2 * design @ theta), obs=high)

    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(model),
        num_warmup=1000,
        num_samples=1000,
        num_chains=4,
        chain_method="sequential",
        progress_bar=False,
    )
    mcmc.run(jax.random.key(0), regression(nodes, adjacency(nodes, edges)), nodes.y.to_numpy() > 0)
    return np.asarray(mcmc.get_samples(group_by_chain=True)["theta"])


def sample(who, nodes, edges, formula):
    if who == "pgmdep":
        seconds, posterior = timed(
            lambda: pg.nuts(pg.Ising(formula), pg.Network(nodes, edges), seed=0, progress=False)
        )
        draws = np.dstack([posterior.idata.posterior[name] for name in ("field", "beta")])
    else:
        seconds, draws = timed(lambda: by_hand(nodes, edges))
    least = effective_sample_size(draws).min()
    return {"first call s": seconds, "least ESS": least, "ESS/s": least / seconds}


def run():
    cases = {"20,000 nodes, 10 covariates": isolated(simulated_tables, "random", 20_000, 10)}
    if SHARED.exists():
        nodes, edges = (pd.read_csv(SHARED / "hydrocotyle" / f"{name}.csv") for name in ("nodes", "edges"))
        nodes = nodes[["altitude", "temperature"]].assign(y=2 * nodes.obs - 1)
        cases["hydrocotyle"] = nodes, edges, "y ~ altitude + temperature"
    for name, case in cases.items():
        show(
            f"nuts, 4 chains of 1,000: {name}",
            {who: isolated(sample, who, *case) for who in ("pgmdep", "NumPyro by hand")},
        )

"""A coupling that varies between classrooms, in a NumPyro model of one's own, with `az.loo` over pupils."""

import arviz as az
import jax
import networkx as nx
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import xarray

import pgmdep as pg


class Peers(pg.Ising):
    label = "smokes"
    field = pg.Linear("age")
    beta = pg.Coupling(by="room")


def simulate(rooms=40, seed=0):
    """Classrooms of 6 to 29 pupils, each with a coupling from Normal(0.2, 0.15)."""
    rng = np.random.default_rng(seed)
    sizes, betas = rng.integers(6, 30, rooms), rng.normal(0.2, 0.15, rooms)
    graph = nx.disjoint_union_all(nx.gnm_random_graph(size, 3 * size // 2, rng) for size in sizes.tolist())
    net = pg.Network.from_networkx(graph).with_columns(
        room=np.repeat(range(rooms), sizes), age=rng.normal(size=sizes.sum())
    )
    return net.with_columns(
        smokes=pg.simulate(Peers(), net, {"field": [-0.1, 0.4], "beta": betas}, seed=seed)
    ), betas


def has_mple(net):
    try:
        pg.mple(pg.Ising("smokes ~ age"), net)
    except pg.Error:
        return False
    return True


def model(compiled, varying):
    field = numpyro.sample("field", dist.Normal(0, 2).expand([2]))
    mean = numpyro.sample("mean", dist.Normal(0, 1))
    spread = numpyro.sample("spread", dist.HalfNormal(0.5)) if varying else 0
    beta = numpyro.deterministic(
        "beta", mean + spread * numpyro.sample("z", dist.Normal().expand(compiled.shapes["beta"]))
    )
    compiled.observe("smoking", {"field": field, "beta": beta}, likelihood="exact")
    numpyro.deterministic("pupils", compiled.pointwise({"field": field, "beta": beta}))


def sample(compiled, varying):
    kernel = numpyro.infer.NUTS(lambda: model(compiled, varying), target_accept_prob=0.9)
    mcmc = numpyro.infer.MCMC(
        kernel, num_warmup=400, num_samples=500, num_chains=2, chain_method="sequential", progress_bar=False
    )
    mcmc.run(jax.random.key(0))
    draws = mcmc.get_samples(group_by_chain=True)
    groups = {
        "posterior": xarray.Dataset(
            {name: (("chain", "draw"), draws[name]) for name in ("mean", "spread") if name in draws}
        ),
        "log_likelihood": xarray.Dataset(
            {"smokes": (("chain", "draw", "pupil"), np.asarray(draws["pupils"], float))}
        ),
    }
    tree = xarray.DataTree.from_dict(groups)
    return draws, az.from_datatree(tree) if hasattr(az, "from_datatree") else tree


if __name__ == "__main__":
    net, betas = simulate()
    lacking = [room for room, pupils in net.nodes.groupby("room") if not has_mple(net.subgraph(pupils.index))]
    print(f"{len(lacking)} of {len(betas)} classrooms have no MPLE of their own.")
    compiled = pg.compile(Peers(), net)
    for varying in (False, True):
        draws, idata = sample(compiled, varying)
        print(
            f"\n## {'A coupling per classroom' if varying else 'One coupling'}\n{az.summary(idata)}\n\n{az.loo(idata)}"
        )
    found = {"truth": betas, "mean": draws["beta"].mean((0, 1)), "sd": draws["beta"].std((0, 1))}
    print("\nThe classrooms without an MPLE:\n", pd.DataFrame(found).loc[lacking].round(2))

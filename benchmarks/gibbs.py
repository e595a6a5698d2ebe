"""Gibbs updates per second, against THRML and dwave-samplers."""

import jax
import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd

import pgmdep as pg
from benchmarks.harness import edge_list, isolated, show, timed


def ours(edges, size, classes, beta, chains):
    model = pg.Ising("y ~ 0") if classes == 2 else pg.Potts("y ~ 0", classes=range(classes))
    net = pg.Network(pd.DataFrame(index=range(size)), edges)
    return lambda sweeps: pg.simulate(
        model, net, {"beta": beta}, draws=chains, chains=chains, warmup=sweeps - 1, progress=False
    )


def thrml(edges, size, classes, beta, chains):
    import thrml as th
    from thrml import models

    nodes = [(th.SpinNode if classes == 2 else th.CategoricalNode)() for _ in range(size)]
    graph = nx.from_pandas_edgelist(edges)
    graph.add_nodes_from(range(size))
    colors = pd.Series(
        nx.bipartite.color(graph) if nx.is_bipartite(graph) else nx.greedy_color(graph)
    ).sort_index()
    blocks = [th.Block([nodes[i] for i in members]) for members in colors.groupby(colors).groups.values()]
    ends = [th.Block([nodes[i] for i in edges[end]]) for end in ("source", "target")]
    if classes == 2:
        factor, sampler = (
            models.SpinEBMFactor(ends, jnp.full(len(edges), beta)),
            models.SpinGibbsConditional(),
        )
    else:
        factor = models.CategoricalEBMFactor(ends, jnp.tile(beta * jnp.eye(classes), (len(edges), 1, 1)))
        sampler = models.CategoricalGibbsConditional(classes)
    program = th.FactorSamplingProgram(th.BlockGibbsSpec(blocks, []), [sampler] * len(blocks), [factor], [])
    start = [jnp.zeros((chains, len(block)), bool if classes == 2 else jnp.uint8) for block in blocks]

    def chain(key, state, sweeps):
        def sweep(number, state):
            return th.sample_blocks(
                jax.random.fold_in(key, number), state, [], program, [None] * len(blocks)
            )[0]

        return jax.lax.fori_loop(0, sweeps, sweep, state)

    run = jax.jit(jax.vmap(chain, (0, 0, None)))
    return lambda sweeps: jax.block_until_ready(
        run(jax.random.split(jax.random.key(0), chains), start, sweeps)
    )


def dwave(edges, size, classes, beta, chains):
    import dimod
    from dwave.samplers import SimulatedAnnealingSampler

    couplings = edges.source.to_numpy(), edges.target.to_numpy(), np.full(len(edges), -1.0)
    model = dimod.BinaryQuadraticModel.from_numpy_vectors(np.zeros(size), couplings, 0, "SPIN")
    options = {"num_reads": chains, "beta_schedule_type": "custom", "proposal_acceptance_criteria": "Gibbs"}
    return lambda sweeps: SimulatedAnnealingSampler().sample(model, beta_schedule=[beta] * sweeps, **options)


SAMPLERS = {"pgmdep": ours, "THRML": thrml, "dwave": dwave}


def sample(who, kind, classes, chains):
    """The rate comes from a long call less a one-sweep call, so no sampler pays for its per-call work."""
    import dwave.samplers  # noqa: F401  (imports are not timed)
    import thrml  # noqa: F401

    size, beta = (256**2, 0.3) if kind == "lattice" else (100_000, 0.08)
    edges = edge_list(kind, size, 10, np.random.default_rng(0))
    building, run = timed(lambda: SAMPLERS[who](edges, size, classes, beta, chains))
    first, once, sweeps = timed(lambda: run(1))[0], timed(lambda: run(1))[0], 2
    while (extra := timed(lambda sweeps=sweeps: run(sweeps + 1))[0] - once) < 0.7:
        sweeps *= 3
    return {f"{who} M/s": sweeps * chains * size / extra / 1e6, f"{who} set-up s": building + first}


def run():
    rows = []
    for kind in ("lattice", "random"):
        for classes in (2, 5):
            for chains in (1, 64):
                rows.append({"graph": kind, "classes": classes, "chains": chains})
                for who in list(SAMPLERS)[: 3 if classes == 2 else 2]:
                    rows[-1] |= isolated(sample, who, kind, classes, chains)
    show("Gibbs updates: a 256 x 256 lattice, and 100,000 nodes of mean degree 10", rows)

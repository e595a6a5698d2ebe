"""A `Smooth` term's fitted field, node by node."""

import numpy as np
import pandas as pd

from pgmdep.compiler.terms.smooth import waves_at_nodes
from pgmdep.model.pooled import Smooth
from pgmdep.network.network import Network
from pgmdep.results.carrying import extended
from pgmdep.results.solved import Solved
from pgmdep.support.errors import ModelError, listing
from pgmdep.support.parallel import blocks

_DRAWS = 1000  # which place the ends of a 95% interval to within a tenth of an sd
_VALUES_AT_ONCE = 2**22  # of the field, over nodes and draws: 32 MB


def smooth_field(
    solved: Solved, name: str, net: Network, level: float, rng: np.random.Generator
) -> pd.DataFrame:
    """The posterior mean, sd and central interval at each node, and for K classes under each after the first."""
    problem = solved.problem
    smooths = [key for key, term in problem.model.terms.items() if isinstance(term, Smooth)]
    if name not in smooths:
        raise ModelError(f"{name!r} is not a Smooth term of this model, which has {listing(smooths)}.")
    block = next(block for block in solved.layout.blocks if block.name == name)
    waves, has_place = waves_at_nodes(problem, name, net)
    others = block.size // block.shape[0]
    fitted = solved.thetas(_DRAWS)[:, block.span]
    draws = extended(block, fitted, len(waves) * others, solved.sites(_DRAWS), rng)
    amplitudes = draws.reshape(len(draws), len(waves), others).T  # (classes, waves, draws)

    table = np.empty((len(net), others, 4))
    for nodes in blocks(len(net), _VALUES_AT_ONCE // (len(draws) * others)):
        values = waves[:, nodes].T @ amplitudes
        ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=-1)
        table[nodes] = np.stack([values.mean(axis=-1), values.std(axis=-1, ddof=1), *ends]).T
    table[~has_place] = np.nan
    columns = pd.Index(["estimate", "se", "lower", "upper"])
    if "class" in block.axes:
        columns = pd.MultiIndex.from_product([block.axes["class"], columns], names=["class", None])
    return pd.DataFrame(table.reshape(len(net), -1), net.ids, columns)

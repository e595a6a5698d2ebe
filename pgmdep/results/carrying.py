"""A posterior's draws for a term that has more coefficients on another network: new levels, or new places."""

import math
from collections.abc import Mapping

import numpy as np

from pgmdep.compiler.coefficients import hierarchies
from pgmdep.ground.layout import Block
from pgmdep.support.normals import stratified_normals
from pgmdep.support.types import Floats


def extended(
    block: Block, values: Floats, size: int, sites: Mapping[str, Floats], rng: np.random.Generator | None
) -> Floats:
    """A fitted block's draws (draws, coefficients), followed by as many new coefficients as make `size`.

    Args:
        sites: The hyperparameters at each of those draws.
        rng: Draws the new coefficients from the fitted spread. Without it they are at its mean.
    """
    if size == block.size:
        return values
    prior = hierarchies([block])[block.name]
    count = len(values)
    new = size - block.size
    scores = np.zeros((count, new)) if rng is None else stratified_normals(count, new, rng)
    row_shape = prior.shape[1:]
    fresh = prior.fresh(sites, scores.reshape(count, new // math.prod(row_shape), *row_shape))
    return np.hstack([values, fresh.reshape(count, new)])

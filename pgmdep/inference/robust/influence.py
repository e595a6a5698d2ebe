"""What each response adds to the error of an estimate.

An estimate's error is about B s, with s the sum of the responses' scores and B the inverse of its sensitivity. So for
one coefficient, with the row b of B, response i adds u_i = b . s_i. With z_i the change of that response's logits along
b, and p_i its chances, u_i = z_i . (y_i - p_i). Its *information* is the variance of u_i under p_i.
"""

from typing import NamedTuple

import numpy as np

from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.conditional.products import dot
from pgmdep.kernels.logits import later_chances
from pgmdep.support.parallel import for_each
from pgmdep.support.types import Floats


class Influence(NamedTuple):
    """Each of shape (responses, directions). Single precision is ample for a variance, and twice as quick."""

    terms: Floats
    information: Floats


def influence(design: Design, theta: Floats, directions: Floats) -> Influence:
    """Along `directions` (coefficients, count), which should be scaled so that the terms' sum is of order 1."""
    found = Influence(*np.empty((2, len(design), directions.shape[1]), np.float32))
    slopes = [(own.gains[:, None] * directions[own.coefficients]) for own in design.by_class]

    def fill(rows: slice) -> None:
        part = design.select(rows)
        matrix = design.rows(rows)
        chances = later_chances(part.logits(theta)).astype(np.float32)[..., None]
        observed = part.observed[..., None]
        changes = [
            dot(matrix[:, own.used], slope).astype(np.float32) for own, slope in zip(design.by_class, slopes)
        ]
        if len(changes) == 1:
            (change,) = changes
            chance = chances[0]
            residual = observed[0] - chance
            variance = chance * (1 - chance)
            np.multiply(change, residual, out=found.terms[rows])
            change *= change
            np.multiply(change, variance, out=found.information[rows])
            return
        mean = sum(chance * change for chance, change in zip(chances, changes))
        found.terms[rows] = sum(seen * change for seen, change in zip(observed, changes)) - mean
        found.information[rows] = (
            sum(chance * change**2 for chance, change in zip(chances, changes)) - mean**2
        )

    for_each(fill, design.parts())
    if design.source is None:
        return found
    return Influence(*(values.take(design.source, axis=0) for values in found))

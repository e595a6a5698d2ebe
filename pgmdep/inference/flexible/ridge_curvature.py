"""The curvature of the log pseudo-likelihood under a ridge, for designs too wide to form it.

    A = H + Lambda        H = sum over rows i of X_i' W_i X_i        W_i = diag(p_i) - p_i p_i'

X_i is row i of the design, p_i has the chances of its classes after the first, and Lambda is the ridge's diagonal.
*Directions* are columns over the free coefficients, shape (free, count). *Changes* are what they add to the logits,
shape (rows, K - 1, count).
"""

from functools import cached_property

import numpy as np
from scipy import sparse

from pgmdep.inference.optimize.matrices import inverse
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.conditional.moments import moments
from pgmdep.kernels.logits import probabilities
from pgmdep.support.types import Floats, Ints

_MOST_INVERTED = 400  # coefficients, up to which forming and inverting A is the quicker way
# The share of a target that a solve may leave: standard errors then change by up to about 3%.
_TOLERANCE = 0.03
_MOST_GRADIENTS = 1000  # which bounds the time spent on columns that are all but aliased


class Unsolved(Exception):
    """The curvature is too near to singular to solve with."""


class RidgeCurvature:
    """A at one `theta`, over the `free` coefficients, for a design with a row per response.

    Attributes:
        ridge: Lambda's diagonal, which is 0 for the unpenalised coefficients.
        chances: Of every class, shape (rows, K, 1).
    """

    def __init__(self, design: Design, theta: Floats, free: Ints, ridge: Floats) -> None:
        self.design = design
        self.ridge = ridge
        chances, _ = probabilities(design.logits(theta))
        self.chances = np.ascontiguousarray(chances.T)[..., None]
        self._theta = theta
        self._free = free
        where = np.arange(design.index.size), design.index.ravel()
        onto_columns = sparse.csr_array((design.gain.ravel(), where), (design.index.size, len(theta)))
        self._onto_columns = onto_columns[:, free]

    def changes(self, directions: Floats) -> Floats:
        """X times the directions."""
        design = self.design
        width = design.dense.shape[1]
        by_column = (self._onto_columns @ directions).reshape(len(design.index), -1)
        changes = design.dense @ by_column[:width]
        if design.sparse is not None:
            changes += design.sparse @ by_column[width:]
        return changes.reshape(len(design), design.classes - 1, -1)

    def pull_back(self, values: Floats) -> Floats:
        """X' times values that have the shape of changes."""
        totals = self.design.sum_rows(values.reshape(len(values), -1).T).T
        return self._onto_columns.T @ totals.reshape(self.design.index.size, -1)

    def weighted(self, changes: Floats) -> Floats:
        """W times the changes: what they add to the chances, to first order."""
        chances = self.chances[:, 1:]
        mean = chances.swapaxes(1, 2) @ changes
        return chances * (changes - mean)

    def solve(self, targets: Floats, strength: float = 1.0) -> Floats:
        """(H + strength Lambda)^-1 times `targets` (free, count), roughly if there are many coefficients.

        Raises:
            Unsolved: If that matrix is too near to singular.
        """
        ridge = strength * self.ridge
        if len(self._theta) > _MOST_INVERTED:
            return self._conjugate_gradients(targets, ridge[:, None])
        try:
            return inverse(self._matrix + np.diag(ridge)) @ targets
        except np.linalg.LinAlgError as error:
            raise Unsolved from error

    @cached_property
    def _matrix(self) -> Floats:
        """H."""
        return moments(self.design, self._theta).curvature[np.ix_(self._free, self._free)]

    @cached_property
    def _diagonal(self) -> Floats:
        """Of H, but for the products between classes of a coefficient that several of them read."""
        design = self.design
        chances = self.chances[:, 1:, 0]
        variances = chances * (1 - chances)
        totals = np.einsum("ic,ic,ik->ck", design.dense, design.dense, variances)
        if design.sparse is not None:
            totals = np.vstack([totals, design.sparse.power(2).T @ variances])
        return self._onto_columns.power(2).T @ totals.ravel()

    def _conjugate_gradients(self, targets: Floats, ridge: Floats) -> Floats:
        """A search per column, side by side so that the design is read once for all. The diagonal preconditions."""
        scale = 1 / (self._diagonal[:, None] + ridge)
        solutions = np.zeros(targets.shape)
        unfinished = np.arange(targets.shape[1])
        residuals = targets
        directions = scale * residuals
        sizes = np.vecdot(residuals, directions, axis=0)
        small_enough = _TOLERANCE**2 * sizes
        for _ in range(_MOST_GRADIENTS):
            goes_on = sizes > small_enough[unfinished]
            if not goes_on.any():
                return solutions
            if not goes_on.all():
                unfinished = unfinished[goes_on]
                residuals = residuals[:, goes_on]
                directions = directions[:, goes_on]
                sizes = sizes[goes_on]
            bent = self.pull_back(self.weighted(self.changes(directions)))
            bent += ridge * directions
            lengths = sizes / np.vecdot(directions, bent, axis=0)
            solutions[:, unfinished] += lengths * directions
            residuals = residuals - lengths * bent
            scaled = scale * residuals
            previous = sizes
            sizes = np.vecdot(residuals, scaled, axis=0)
            directions = scaled + sizes / previous * directions
        raise Unsolved

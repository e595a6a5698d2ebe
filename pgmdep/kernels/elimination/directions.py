"""Directions in which to differentiate the mean of the statistics, so that a few give their whole covariance.

Connected components are independent. So coefficients that share no component can move together, and the change in
each component is due to just one of them. An effect for each of a hundred sites takes one direction, not a hundred.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.support.arrays import pad
from pgmdep.support.types import Floats, Ints


class Direction(NamedTuple):
    """Some coefficients that share no component.

    Attributes:
        coefficients: Their positions in `theta`.
        reach: 1 at the components that each one enters, shape (coefficients, components).
        entries: 1 at each component's entries of the vector of log-potentials, shape (components, entries).
    """

    coefficients: Ints
    reach: sparse.csr_array
    entries: sparse.csr_array

    def in_values(self, matrix: sparse.csr_array) -> Floats:
        """How the vector `matrix @ theta` moves as each of the coefficients gains 1."""
        return matrix @ np.bincount(self.coefficients, minlength=matrix.shape[1])

    def separate(self, change: Floats, matrix: sparse.csr_array) -> Floats:
        """The coefficients' rows of the covariance, from the change in the entries' marginals."""
        if len(self.coefficients) == 1:
            return (change @ matrix)[None]
        by_coefficient = (self.reach @ self.entries) * change
        return (by_coefficient @ matrix).toarray()


def directions(matrix: sparse.csr_array, component: Ints, free: Ints) -> list[Direction]:
    """Put each free coefficient in the first direction that has none of its components yet.

    Args:
        matrix: From `theta` to the vector.
        component: That of each entry of the vector, or -1 if its marginal never changes.
    """
    (used,) = np.nonzero(component >= 0)
    shape = component.max() + 1, len(component)
    entries = sparse.csr_array((np.ones(len(used)), (component[used], used)), shape)
    reach = sparse.csr_array((entries @ abs(matrix)).T.astype(bool), dtype=float)
    taken = np.zeros((1, shape[0]), bool)  # the components that each direction enters; the last row is empty
    chosen = np.zeros(len(free), int)
    for number, position in enumerate(free):
        own = reach.indices[reach.indptr[position] : reach.indptr[position + 1]]
        chosen[number] = taken[:, own].any(axis=1).argmin()
        taken[chosen[number], own] = True
        if chosen[number] == len(taken) - 1:
            taken = pad(taken, 2 * len(taken))
    groups = [free[chosen == number] for number in np.unique(chosen)]
    return [Direction(group, reach[group], entries) for group in groups]

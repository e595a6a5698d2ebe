"""Points that stand for a standard normal law better than as many independent draws do."""

import numpy as np
from scipy import special

from pgmdep.support.types import Floats

_MOST_SOBOL_DIMENSIONS = 10  # past which a few hundred of Sobol's points are no more even than random ones
_SOBOL_BITS = 30


def even_normals(count: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Shape (count, dimensions). With more points than dimensions, their mean is 0 and their covariance is I."""
    if 0 < dimensions <= _MOST_SOBOL_DIMENSIONS:
        from scipy.stats import qmc

        sobol = qmc.Sobol(dimensions, bits=_SOBOL_BITS, rng=rng)
        corners = sobol.random_base2(int(count - 1).bit_length())[:count]
        # A corner may be 0, and a cell's middle is not.
        points = special.ndtri(corners + 0.5 / 2**_SOBOL_BITS)
    else:
        points = rng.normal(size=(count, dimensions))
    if count <= dimensions:
        return points
    left, _, right = np.linalg.svd(points - points.mean(axis=0), full_matrices=False)
    return np.sqrt(count - 1) * left @ right  # the nearest matrix with those moments


def stratified_normals(count: int, dimensions: int, rng: np.random.Generator) -> Floats:
    """Shape (count, dimensions): in each column the same evenly spaced quantiles, in an order of its own.

    An average over them of any function of one column is all but exact, however many columns there are.
    """
    quantiles = special.ndtri((np.arange(count) + 0.5) / count)
    quantiles /= quantiles.std() or 1  # the strata's middles lack the tails' share of the variance
    return rng.permuted(np.tile(quantiles[:, None], dimensions), axis=0)

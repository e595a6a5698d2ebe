"""A partition function from simulations at many parameter values, pooled as one importance sample.

Each *anchor* a_j is a parameter value at which equally many statistics T were drawn. Together those are a sample
from the mixture of the anchors' laws, so up to one constant

    log Z(t) = log sum_s exp(t . T_s - d_s),   d_s = log sum_j exp(a_j . T_s - f_j)

where f_j = log Z(a_j). That equation for f is reverse logistic regression (Geyer, 1994), also known as MBAR
(Shirts and Chodera, 2008). Its root minimises the convex function `sum_s d_s + draws * sum_j f_j`.
"""

from typing import NamedTuple

import jax
import numpy as np

from pgmdep.inference.optimize.newton import Newton
from pgmdep.support.types import AnyArray, Floats

_SOLVED = 1e-3  # squared standard errors from the root
_DAMPING = 1e-3  # draws' worth of curvature, for the free constant and for an anchor that overlaps no other
_LONGEST_STEP = 8  # in any f, which such an anchor would otherwise exceed without end
_NEGLIGIBLE = -60  # a log chance that changes no sum, and whose square does not underflow, which is slow
_PADDING = -1e30  # the log weight of a row that holds no draw


class Mixture(NamedTuple):
    """log Z as a pytree that is called with the parameters.

    Attributes:
        statistics: Shape (parameters, draws).
        log_weights: Minus d, for each draw.
    """

    statistics: AnyArray
    log_weights: AnyArray

    @classmethod
    def of(cls, anchors: Floats, series: Floats) -> "Mixture":
        """From anchors (anchors, parameters) and their statistics (anchors, draws, parameters)."""
        statistics = series.reshape(-1, series.shape[-1]).T
        search = _Search(anchors @ statistics)
        ended = search.run(search.point(_by_trapezoids(anchors, series.mean(axis=1))))
        return cls(statistics, -ended.point.normalizers)

    def __call__(self, parameters: jax.Array) -> jax.Array:
        # The terms are of the order of 10, so single precision keeps five digits at twice the speed.
        terms = parameters.astype(np.float32) @ self.statistics.astype(np.float32) + self.log_weights.astype(
            np.float32
        )
        return jax.nn.logsumexp(terms).astype(parameters.dtype)

    def at(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each row of parameters: log Z, and the effective number of draws behind it."""
        terms = rows @ np.asarray(self.statistics)
        terms += self.log_weights
        top = terms.max(axis=1, keepdims=True)
        terms -= top
        weights = np.exp(terms, dtype=np.float32)
        total = weights.sum(axis=1)
        return top[:, 0] + np.log(total), total**2 / np.vecdot(weights, weights)

    def padded(self, count: int) -> "Mixture":
        """With so many rows, so that one compiled sampler serves samples of any size."""
        extra = count - len(self.log_weights)
        statistics = np.pad(self.statistics, [(0, 0), (0, extra)])
        return Mixture(statistics, np.pad(self.log_weights, (0, extra), constant_values=_PADDING))


def _by_trapezoids(anchors: Floats, means: Floats) -> Floats:
    """A first guess at f. Each anchor's mean statistics are the gradient there, so pairs give differences of f."""
    products = anchors @ means.T
    own = np.diag(products)
    differences = (own[:, None] + products - products.T - own) / 2
    # Near pairs are the most exact, and least squares on all pairs needs no path through them.
    divergences = np.abs(own[:, None] + own - products - products.T)
    weights = 1 / (1 + divergences) ** 3
    laplacian = np.diag(weights.sum(axis=1)) - weights
    return np.linalg.lstsq(laplacian, (weights * differences).sum(axis=1))[0]


class _Point(NamedTuple):
    """Values of f, with d, each draw's chance of coming from each anchor (anchors, draws), and the objective."""

    f: Floats
    normalizers: Floats
    chances: Floats
    value: float


class _Step(NamedTuple):
    change: Floats
    squared_distance: float


class _Search(Newton[_Point, _Step]):
    """`energies` (anchors, all draws) holds a_j . T_s."""

    rounds = 50
    tries = 10

    def __init__(self, energies: Floats) -> None:
        self._energies = energies
        self._draws = energies.shape[1] // len(energies)

    def point(self, f: Floats) -> _Point:
        terms = self._energies - f[:, None]
        top = terms.max(axis=0)
        terms -= top
        chances = np.exp(np.maximum(terms, _NEGLIGIBLE, out=terms), out=terms)
        totals = chances.sum(axis=0)
        chances /= totals
        normalizers = top + np.log(totals)
        return _Point(f, normalizers, chances, normalizers.sum() + self._draws * f.sum())

    def step(self, here: _Point) -> _Step:
        claimed = here.chances.sum(axis=1)
        curvature = np.diag(claimed + _DAMPING) - here.chances @ here.chances.T
        slope = claimed - self._draws
        change = np.linalg.solve(curvature, slope)
        shortening = max(np.abs(change).max() / _LONGEST_STEP, 1)
        return _Step(change / shortening, float(change @ slope))

    def is_done(self, here: _Point, step: _Step) -> bool:
        return step.squared_distance < _SOLVED

    def attempt(self, here: _Point, step: _Step, fraction: float) -> _Point | None:
        there = self.point(here.f + fraction * step.change)
        return there if there.value < here.value else None

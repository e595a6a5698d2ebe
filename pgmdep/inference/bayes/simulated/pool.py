"""A log-likelihood that reweights one pool of simulations, and the measures of how far it can be trusted."""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from pgmdep.ground.layout import Layout
from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.optimize.matrices import inverse
from pgmdep.inference.partition.mixture import Mixture
from pgmdep.inference.partition.simulation import Simulation
from pgmdep.kernels.codings.interfaces import NaturalMap
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Floats

_MOST_DIRECTIONS = 32  # of the natural parameters, where those outnumber the coefficients
_LEAST_SPREAD = 0.01  # of a statistic, as a share of what one label adds to it
_FENCE = 3  # sds of the anchors beyond the farthest of them, which leaves even a Student's t nearly all its variance
_FEWEST_EFFECTIVE = 4  # simulations at one draw, with which the log-likelihood is good to about a half
_MOST_UNCOVERED = 0.01  # the share of draws that may have fewer, or lie past the fence
_MOST_DROPPED = 0.05  # the sd of the energy along the directions that were left out


class Reweighted(NamedTuple):
    """The log-likelihood up to a constant, as a pytree. It falls off past a *fence*, where the pool says nothing.

    Attributes:
        origin, basis: The mixtures take `(eta - origin) @ basis`.
        joint, latent: Their statistics are measured from the data's, so that no linear term remains.
        around: Half the squared distance from the anchors' mean, in their sds, is minus its value.
        radius: That distance at the fence.
    """

    parameters: NaturalMap
    origin: Floats
    basis: Floats
    joint: Mixture
    latent: Mixture | None
    around: Quadratic
    radius: float

    def __call__(self, theta: jax.Array) -> jax.Array:
        point = (self.parameters(theta) - self.origin) @ self.basis
        distance = jnp.sqrt(jnp.maximum(-2 * self.around(theta), self.radius**2))
        value = -self.joint(point) - (distance - self.radius) ** 2 / 2
        return value if self.latent is None else value + self.latent(point)

    def at(self, etas: Floats) -> tuple[Floats, Floats]:
        """For each row: the value without the fence, and the effective number of simulations behind it."""
        points = (etas - self.origin) @ self.basis
        joint, sizes = self.joint.at(points)
        if self.latent is None:
            return -joint, sizes
        latent, latent_sizes = self.latent.at(points)
        return latent - joint, np.minimum(sizes, latent_sizes)

    def padded(self, count: int) -> "Reweighted":
        """With mixtures of so many rows."""
        latent = None if self.latent is None else self.latent.padded(count)
        return self._replace(joint=self.joint.padded(count), latent=latent)


class Round(NamedTuple):
    """Anchors, and each law's statistics there: (anchors, 2, draws, natural parameters)."""

    thetas: Floats
    series: list[Floats]


class Pool:
    """Some rounds, in coordinates of the natural parameters that span their anchors.

    Attributes:
        around: The Gaussian with the anchors' mean and covariance.
        likelihood: From all the simulations.
    """

    def __init__(self, layout: Layout, simulation: Simulation, rounds: list[Round]) -> None:
        self._simulation = simulation
        self._free = layout.free
        thetas = np.vstack([each.thetas for each in rounds])
        covariance = np.atleast_2d(np.cov(thetas[:, layout.free].T))
        self.around = Quadratic.of(layout, thetas.mean(axis=0), inverse(covariance))
        self._radius = float(self._distances(thetas).max()) + _FENCE

        # A unit of a scaled parameter moves the energy by about one sd, so that directions can be ranked.
        etas = np.vstack([simulation.etas(each.thetas) for each in rounds])
        joint, *latent = rounds[-1].series
        spreads = joint.std(axis=(0, 1, 2))
        self._scales = np.maximum(spreads, simulation.natural.layout.effects * _LEAST_SPREAD)
        self._origin = etas.mean(axis=0)
        scaled = (etas - self._origin) * self._scales
        count = min(np.count_nonzero(np.ptp(etas, axis=0)), _MOST_DIRECTIONS)
        self._axes = np.linalg.svd(scaled, full_matrices=False).Vh[:count].T
        self._anchors = scaled @ self._axes

        of_hidden = latent[0].mean(axis=(0, 1, 2)) if latent else 0
        of_data = [simulation.linear + of_hidden, of_hidden]
        projection = self._axes / self._scales[:, None]
        self._series = []
        for reference, by_round in zip(of_data, zip(*(each.series for each in rounds))):
            self._series.append(np.concatenate([(series - reference) @ projection for series in by_round]))
        self.likelihood = self._from(slice(None), slice(None))

    def values(self, thetas: Floats) -> tuple[Floats, Floats]:
        """For each row: the log-likelihood without the fence, and the effective number of simulations behind it."""
        return self.likelihood.at(self._simulation.etas(thetas))

    def error(self, thetas: Floats) -> float:
        """The largest standard error of a mean or an sd of the posterior with these draws, in its sds.

        It comes from the posteriors that quarters of the pool give, into which the draws are reweighted. A quarter
        is the early or the late half of one twin, so that both noise and a memory of the start show.
        """
        etas = self._simulation.etas(thetas)
        values, _ = self.likelihood.at(etas)
        free = thetas[:, self._free]
        scores = (free - free.mean(axis=0)) / free.std(axis=0)
        draws = self._series[0].shape[2]
        shifts = []
        for twin, half in itertools.product(blocks(2, 1), blocks(draws, draws // 2)):
            own, _ = self._from(twin, half).at(etas)
            weights = special.softmax(own - values)
            means = weights @ scores
            sds = np.sqrt(weights @ (scores - means) ** 2)
            shifts.append([means, sds - 1])
        variances = np.square(shifts).mean(axis=0) / (len(shifts) - 1)
        return float(np.sqrt(variances.max()))

    def covers(self, thetas: Floats) -> bool:
        """Whether it can vouch for its likelihood at these draws."""
        etas = self._simulation.etas(thetas)
        _, sizes = self.likelihood.at(etas)
        scaled = (etas - self._origin) * self._scales
        dropped = np.linalg.norm(scaled - scaled @ self._axes @ self._axes.T, axis=1)
        is_uncovered = (sizes < _FEWEST_EFFECTIVE) | (self._distances(thetas) > self._radius)
        return bool(is_uncovered.mean() <= _MOST_UNCOVERED and dropped.mean() <= _MOST_DROPPED)

    def _distances(self, thetas: Floats) -> Floats:
        """From the anchors' mean, in their sds."""
        shifts = thetas - self.around.center
        return np.sqrt(np.vecdot(shifts @ self.around.precision, shifts))

    def _from(self, twins: slice, draws: slice) -> Reweighted:
        """The likelihood that some draws of some twins give."""
        count, directions = self._anchors.shape
        chosen = [series[:, twins, draws].reshape(count, -1, directions) for series in self._series]
        joint, *latent = [Mixture.of(self._anchors, series) for series in chosen]
        return Reweighted(
            parameters=self._simulation.parameters,
            origin=self._origin,
            basis=self._scales[:, None] * self._axes,
            joint=joint,
            latent=latent[0] if latent else None,
            around=self.around,
            radius=self._radius,
        )

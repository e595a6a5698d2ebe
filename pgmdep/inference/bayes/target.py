"""A posterior in whitened coordinates, where it is as close to a standard normal as a linear map can make it.

The *potential* is minus the log density. A *point* is in the prior's unconstrained coordinates.
"""

from typing import NamedTuple

import jax
import numpy as np

from pgmdep.inference.bayes.likelihoods import LogLikelihood, Quadratic
from pgmdep.inference.bayes.priors import Prior, Unfolded
from pgmdep.inference.optimize.matrices import whitener
from pgmdep.inference.optimize.newton import Newton
from pgmdep.inference.optimize.ridge import DEGREES
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats

_NEAR = 0.3  # posterior sds from the mode, which is close enough to start sampling
_LEAST_CURVATURE = 0.01  # so that one step stretches no direction more than tenfold
_DIFFERENCE = 1e-4  # the step of the finite differences, in sds
_LEAST_PRECISION = 1e-12  # keeps the spread finite where the likelihood is flat
_BOUNDED_PRECISION = 0.25  # added to a bounded coordinate, whose sd then starts at 2 or less
_SITE_SPREAD = 0.3  # the first guess at the sd of a latent site's coordinate
_JITTER = 1e-6  # added to a variance, which is 0 if the chains did not move
_PRIOR_DRAWS = 0.1  # per dimension, that the coordinates so far count for in a new spread
# Two sds from its mode a Gaussian's potential has risen by 2. Within a factor of two of that passes for one.
_PROBE_DISTANCE = 2
_LEAST_RISE = 1
_MOST_RISE = 4


_unfold_rows = jax.jit(jax.vmap(Prior.unfold, (None, 0)))


class UnfoldedRows(NamedTuple):
    """The coefficients, log prior density and latent sites, with a row for each position."""

    theta: Floats
    log_prior: Floats
    sites: dict[str, Floats]


def unfold_points(prior: Prior, points: Floats) -> UnfoldedRows:
    """What each row of `points` stands for."""
    return UnfoldedRows(*jax.tree.map(np.array, _unfold_rows(prior, points)))


class Target(NamedTuple):
    """A posterior in the coordinates z, where the point is `center + basis @ z`."""

    likelihood: LogLikelihood
    prior: Prior
    center: Floats
    basis: Floats

    def unfold(self, z: jax.Array) -> Unfolded:
        """The coefficients, log prior density and latent sites at `z`."""
        return self.prior.unfold(self.center + self.basis @ z)

    def unfold_rows(self, z: Floats) -> UnfoldedRows:
        """The same for positions (rows, dimension)."""
        return unfold_points(self.prior, self.center + z @ self.basis.T)

    def potential(self, z: jax.Array) -> jax.Array:
        theta, log_prior, _ = self.unfold(z)
        return -log_prior - self.likelihood(theta)

    def moved(self, shift: Floats, root: Floats) -> "Target":
        """The same posterior in coordinates w, where `z = shift + root @ w`."""
        return self._replace(center=self.center + self.basis @ shift, basis=self.basis @ root)


class Spread(NamedTuple):
    """The mean of some positions, and a root of their covariance."""

    mean: Floats
    root: Floats

    @classmethod
    def of(cls, positions: Floats) -> "Spread":
        """From positions (count, dimension), with correlations shrunk where they are few."""
        count, dimension = positions.shape
        covariance = np.atleast_2d(np.cov(positions.T)) + _JITTER * np.eye(dimension)
        weight = count / (count + dimension**2)
        shrunk = weight * covariance + (1 - weight) * np.diag(np.diag(covariance))
        return cls(positions.mean(axis=0), np.linalg.cholesky(shrunk))

    @classmethod
    def matching(cls, positions: Floats, gradients: Floats) -> "Spread":
        """From positions and the potential's gradients there, each (count, dimension).

        For a Gaussian with covariance S, `S Cov(gradients) S = Cov(positions)` in any sample, so far fewer draws
        fix S than their covariance alone needs (Seyboldt, Carlson and Carpenter, the sampler nutpie).
        """
        count, dimension = positions.shape
        scales = ((positions.var(axis=0) + _JITTER) / (gradients.var(axis=0) + _JITTER)) ** 0.25
        weight = _PRIOR_DRAWS * dimension / count
        of_positions = _correlated(positions / scales, weight)
        of_gradients = _correlated(gradients * scales, weight)
        half = _power(of_gradients, 0.5)
        inverse_half = _power(of_gradients, -0.5)
        covariance = inverse_half @ _power(half @ of_positions @ half, 0.5) @ inverse_half
        return cls(positions.mean(axis=0), scales[:, None] * _power(covariance, 0.5))

    def whiten(self, positions: Floats) -> Floats:
        """Positions (count, dimension) in the coordinates of `Target.moved(mean, root)`."""
        return np.linalg.solve(self.root, (positions - self.mean).T).T


def _correlated(rows: Floats, weight: float) -> Floats:
    """Their covariance, with some weight on the identity for the directions that they do not span."""
    return np.atleast_2d(np.cov(rows.T)) + weight * np.eye(rows.shape[1])


def _power(matrix: Floats, exponent: float) -> Floats:
    """Of a positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, _LEAST_PRECISION) ** exponent @ vectors.T


_value_and_gradient = jax.jit(jax.value_and_grad(Target.potential, 1))


def potential_at(target: Target, z: Floats) -> tuple[float, Floats]:
    """The potential and its gradient."""
    value, gradient = _value_and_gradient(target, z)
    return float(value), np.asarray(gradient)


def locate(likelihood: LogLikelihood, prior: Prior, guess: Quadratic) -> tuple[Target, bool]:
    """Whiten the posterior by its curvature at its mode. Also says whether it looks Gaussian from there.

    The search begins from `guess`, an approximation of the likelihood.
    """
    target = first_target(likelihood, prior, guess)
    potential, _ = potential_at(target, np.zeros(prior.dimension))
    if not np.isfinite(potential):
        raise EstimationError("The posterior density is not finite near the estimate. Check the priors.")
    search = _ModeSearch()
    if prior.functions:  # a hierarchy's mode is in the neck of its funnel, if it has one at all
        return target.moved(np.zeros(prior.dimension), search.step(target).root), False
    ended = search.run(target)
    if not ended.is_done:
        return ended.point, False
    target = search.backtrack(ended.point, ended.step) or ended.point
    return target, _looks_gaussian(target)


def first_target(likelihood: LogLikelihood, prior: Prior, guess: Quadratic) -> Target:
    """Centred on the guess, and whitened by its precision together with a rough one for the prior."""
    errors = 1 / np.sqrt(np.diag(guess.precision) + _LEAST_PRECISION)
    center, slope = prior.fold(guess.center, margin=errors)
    from_prior = np.asarray(prior.rate) ** 2 / DEGREES + _LEAST_PRECISION
    precision = slope.T @ guess.precision @ slope + np.diag(from_prior)
    if prior.bounds is not None:
        precision += np.diag(_BOUNDED_PRECISION * prior.bounds.is_bounded)
    own = len(prior.own)
    basis = np.eye(prior.dimension) * _SITE_SPREAD
    basis[:own, :own] = whitener(precision)
    return Target(likelihood, prior, center, basis)


def _looks_gaussian(target: Target) -> bool:
    """Whether the potential rises about as a standard normal's does, both ways along every axis."""
    axes = np.eye(len(target.center))
    probes = _PROBE_DISTANCE * np.vstack([axes, -axes])
    at_mode, _ = potential_at(target, np.zeros(len(axes)))
    rises = np.array([potential_at(target, z)[0] for z in probes]) - at_mode
    return bool(((rises > _LEAST_RISE) & (rises < _MOST_RISE)).all())


class _Step(NamedTuple):
    """From z = 0, where the potential has `value`. `root` whitens the curvature there."""

    change: Floats
    root: Floats
    value: float
    is_near: bool


class _ModeSearch(Newton[Target, _Step]):
    """Each step moves the target's centre, and whitens it anew."""

    rounds = 50
    tries = 30

    def step(self, here: Target) -> _Step:
        # The Hessian comes from differences of gradients, which needs no further compilation.
        size = len(here.center)
        value, gradient = potential_at(here, np.zeros(size))
        nearby = np.array([potential_at(here, _DIFFERENCE * unit)[1] for unit in np.eye(size)])
        hessian = (nearby - gradient) / _DIFFERENCE
        curvatures, vectors = np.linalg.eigh(np.nan_to_num(hessian + hessian.T) / 2)
        floored = np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        root = vectors / np.sqrt(floored)
        whitened = root.T @ gradient
        is_near = np.linalg.norm(whitened) < _NEAR and curvatures.min() >= _LEAST_CURVATURE
        return _Step(-root @ whitened, root, value, bool(is_near))

    def is_done(self, here: Target, step: _Step) -> bool:
        return step.is_near

    def attempt(self, here: Target, step: _Step, fraction: float) -> Target | None:
        change = fraction * step.change
        is_last_try = fraction == 0.5 ** (self.tries - 1)
        if is_last_try:  # no move helps, but whitening anew still does
            change = np.zeros_like(change)
        elif not potential_at(here, change)[0] < step.value:
            return None
        return here.moved(change, step.root)

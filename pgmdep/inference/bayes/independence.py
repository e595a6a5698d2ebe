"""Metropolis with independent proposals, for a posterior of a few parameters that is nearly Gaussian.

It needs no gradients, and compiles in a tenth of the time that NUTS takes. The proposal is a Student's t, fitted by
importance sampling. If a posterior is at most M times as dense, a chain forgets its start at the rate 1 - 1 / M or
faster (Mengersen and Tweedie, 1996). So the largest importance weight says whether the chains can be trusted.
"""

from typing import NamedTuple

import jax
import numpy as np
from scipy import special

from pgmdep.inference.bayes.likelihoods import LogLikelihood, Quadratic
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.bayes.target import Target, first_target
from pgmdep.inference.solution import Draws
from pgmdep.support import progress
from pgmdep.support.parallel import each
from pgmdep.support.types import Floats, Ints

_DEGREES = 12  # tails heavy enough for a mild skew, at which three proposals in four are still accepted
_BATCH = 512  # proposals in one compiled call
_STEPS_PER_DRAW = 2
_FITS = 4  # of the proposal, each of which can move it by about two sds
_FEWEST_EFFECTIVE = 20  # of a batch, from which a proposal can be fitted
_GOOD_SHARE = 0.6  # of a batch that counts, at which fitting again would gain little
_LARGEST_WEIGHT = 12  # over the mean


class _Proposals(NamedTuple):
    """Whitened positions, their log importance weights, and what they stand for."""

    z: Floats
    log_weights: Floats
    theta: Floats
    log_density: Floats


def independent_draws(
    likelihood: LogLikelihood,
    prior: Prior,
    guess: Quadratic,
    shape: tuple[int, int],
    rng: np.random.Generator,
) -> Draws | None:
    """So many (chains, draws), or `None` if no Student's t is close enough to the posterior."""
    if prior.functions:
        return None
    target = _fitted(first_target(likelihood, prior, guess), rng)
    if target is None:
        return None
    chains, draws = shape
    count = chains * (draws + 1) * _STEPS_PER_DRAW
    proposals = _propose(target, count, rng)
    if count * special.softmax(proposals.log_weights).max() > _LARGEST_WEIGHT:
        return None
    held = _accept(proposals.log_weights.reshape(-1, chains), rng)
    kept = held[_STEPS_PER_DRAW::_STEPS_PER_DRAW].T
    has_moved = np.diff(held, axis=0) != 0
    rates = has_moved[: draws * _STEPS_PER_DRAW].reshape(draws, _STEPS_PER_DRAW, chains).mean(axis=1)
    return Draws(proposals.theta[kept], {}, {"acceptance_rate": rates.T, "lp": proposals.log_density[kept]})


def _fitted(target: Target, rng: np.random.Generator) -> Target | None:
    """In coordinates that whiten the posterior, if a few batches find such."""
    for _ in range(_FITS):
        proposals = _propose(target, _BATCH, rng)
        weights = special.softmax(proposals.log_weights)
        effective = 1 / (weights @ weights)
        if not effective >= _FEWEST_EFFECTIVE:
            return None
        covariance = np.atleast_2d(np.cov(proposals.z.T, aweights=weights))
        target = target.moved(weights @ proposals.z, np.linalg.cholesky(covariance))
        if effective >= _GOOD_SHARE * _BATCH:
            return target
    return None


def _propose(target: Target, count: int, rng: np.random.Generator) -> _Proposals:
    dimension = len(target.center)
    shape = -(-count // _BATCH), _BATCH
    z = rng.normal(size=(*shape, dimension)) / np.sqrt(rng.chisquare(_DEGREES, (*shape, 1)) / _DEGREES)
    batches = list(each(lambda rows: jax.tree.map(np.asarray, _evaluate(target, rows)), list(z)))
    progress.report()
    log_density, theta = (np.concatenate(parts)[:count] for parts in zip(*batches))
    z = z.reshape(-1, dimension)[:count]
    log_proposal = -(_DEGREES + dimension) / 2 * np.log1p(np.vecdot(z, z) / _DEGREES)
    log_weights = np.where(np.isnan(log_density), -np.inf, log_density - log_proposal)
    return _Proposals(z, log_weights, theta, log_density)


@jax.jit
def _evaluate(target: Target, z: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The log density and `theta` of each row."""
    return jax.vmap(lambda row: (-target.potential(row), target.unfold(row).theta))(z)


def _accept(log_weights: Floats, rng: np.random.Generator) -> Ints:
    """The proposal that each chain holds after each step, from their log weights (steps, chains)."""
    numbers = np.arange(log_weights.size).reshape(log_weights.shape)
    thresholds = log_weights + rng.exponential(size=log_weights.shape)
    held = numbers.copy()
    for step in range(1, len(held)):
        stays = thresholds[step] < log_weights.flat[held[step - 1]]
        held[step, stays] = held[step - 1, stays]
    return held

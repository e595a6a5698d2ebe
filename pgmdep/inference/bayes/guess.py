"""A Gaussian guess at the true likelihood, from which the samplers of its posterior set out."""

import contextlib
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.bayes.stand_in import around_mple
from pgmdep.inference.likelihood.exact import highest_peak
from pgmdep.inference.likelihood.sampled import sampled_mle
from pgmdep.inference.optimize.existence import NoEstimate, uniform_curvature
from pgmdep.inference.optimize.matrices import inverse
from pgmdep.inference.optimize.ridge import default_ridge
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.moment_search import Search, approach
from pgmdep.inference.partition.start import Start, find_start
from pgmdep.inference.solution import Rival
from pgmdep.kernels.conditional.building import build_design
from pgmdep.kernels.conditional.moments import Moments, penalized
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats

_SHRINKAGE = 0.2  # a first guess at a hierarchy's precision, as a share of the most that the data could give
_MLE_DRAWS = 500  # which place a peak to a twentieth of a standard error


class Guess(NamedTuple):
    """Around the best peak under a ridge, with the other peaks."""

    likelihood: Quadratic
    rivals: tuple[Rival, ...]


def exact_guess(
    likelihood: Likelihood, exact: ExactLikelihood, prior: Prior, rng: np.random.Generator
) -> Guess:
    """From exact derivatives."""
    layout = likelihood.layout
    start, ridge = _start(likelihood, prior, rng)

    def evaluate(theta: Floats) -> Moments:
        return penalized(exact.moments(theta), theta, ridge)

    start = start._replace(exists=True)  # the ridge ensures a peak
    best = highest_peak(likelihood, evaluate, start, partial(prior.preference, layout))
    assert best.covariance is not None
    return Guess(Quadratic.of(layout, best.theta, inverse(best.covariance)), best.rivals)


def simulated_guess(likelihood: Likelihood, prior: Prior, rng: np.random.Generator) -> Guess:
    """From simulated ones. That search stays by the peak at which it starts, so the peak is chosen first."""
    layout = likelihood.layout
    start, ridge = _start(likelihood, prior, rng)
    theta, rivals = _best_peak(likelihood, prior, start, rng)
    start = start._replace(theta=np.clip(theta, layout.lower, layout.upper))
    search = Search(likelihood, start, rng, ridge)
    sample = approach(search, start.theta)
    information = search.newton(sample, sample.theta).information
    return Guess(Quadratic.of(layout, sample.theta, information), rivals)


def _best_peak(
    likelihood: Likelihood, prior: Prior, start: Start, rng: np.random.Generator
) -> tuple[Floats, tuple[Rival, ...]]:
    """Only hidden labels and the centred coding allow several. Pooled effects have no estimate of their own."""
    if prior.functions.is_hierarchical:
        return start.theta, ()
    if not likelihood.is_log_linear:
        with contextlib.suppress(EstimationError):
            best = sampled_mle(likelihood, start, _MLE_DRAWS, rng)
            return best.theta, best.rivals
    if likelihood.labels.has_hidden:
        with contextlib.suppress(NoEstimate):
            calibration = around_mple(likelihood.ground, likelihood.labels, prior).calibration
            return calibration.mode.theta, calibration.rivals
    return start.theta, ()


def _start(likelihood: Likelihood, prior: Prior, rng: np.random.Generator) -> tuple[Start, Floats]:
    """As for the MLE, with the precision of a ridge that stands for the prior and identifies every coefficient."""
    layout = likelihood.layout
    ridge = default_ridge(layout)
    is_pooled = prior.functions.is_hierarchical
    start = None
    if not is_pooled:  # whose coefficients would overfit
        with contextlib.suppress(NoEstimate):
            start = find_start(likelihood, rng)
    if start is None:
        design = build_design(likelihood.ground, likelihood.labels.completed(0))
        start = Start(layout.origin, uniform_curvature(design, layout), exists=False)
    if is_pooled:
        ridge[layout.free] += _SHRINKAGE * np.diag(start.reference) * ~np.isin(layout.free, prior.own)
    return start._replace(reference=start.reference + np.diag(ridge[layout.free])), ridge

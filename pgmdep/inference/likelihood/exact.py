"""The maximum likelihood estimate by exact derivatives, and what it shares with the sampled one.

Curvature is judged against the start's *reference*: the curvature when all classes are equally likely.
"""

from collections.abc import Callable

import numpy as np

from pgmdep.ground.layout import Layout
from pgmdep.inference.latent.rivals import Found, Preference, among_rivals, best_optimum
from pgmdep.inference.latent.signs import sign_sets
from pgmdep.inference.likelihood.folds import across_folds
from pgmdep.inference.optimize.ascent import FLAT, Optimum, flat_coefficients, maximize
from pgmdep.inference.optimize.existence import NoEstimate
from pgmdep.inference.optimize.matrices import inverse
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.start import Start, imputed_starts
from pgmdep.inference.solution import Estimate, Solution
from pgmdep.kernels.conditional.moments import Moments
from pgmdep.support import progress
from pgmdep.support.types import Floats, Ints

_ITERATIONS = 60  # a search that needs more is on its way to infinity
_SAME_HEIGHT = 1e-6  # of two searches' ends, which then differ by rounding


def exact_mle(likelihood: Likelihood, exact: ExactLikelihood, start: Start) -> Solution:
    """Newton's method, from several starts where missing labels or the coding allow several optima."""

    def evaluate(theta: Floats) -> Moments:
        progress.report()
        return exact.moments(theta)

    return highest_peak(likelihood, evaluate, start)


def highest_peak(
    likelihood: Likelihood,
    evaluate: Callable[[Floats], Moments],
    start: Start,
    prefer: Preference | None = None,
) -> Solution:
    """The best maximum of an exact log-likelihood, to which `evaluate` may add a penalty.

    Raises:
        NoEstimate: If the likelihood is highest where it has no peak.
    """
    ground = likelihood.ground
    labels = likelihood.labels
    layout = likelihood.layout

    def ascend(theta: Floats) -> Optimum:
        return maximize(evaluate, theta, layout, start.reference, len(likelihood.at_zero.joint), _ITERATIONS)

    def climb(theta: Floats) -> Found[Solution]:
        return conclude(ascend(theta))

    def conclude(end: Optimum) -> Found[Solution]:
        curvature = _within_bounds(end, start.reference, layout)
        least, flat = flat_coefficients(curvature, start.reference, layout)
        # Where a maximum is known to exist, even a faint curvature is no sign that the search is running off.
        is_peak = least > FLAT or (start.exists and least > 0)
        if not (end.converged and is_peak):
            return Found(end.theta, None, no_mle(likelihood, flat))
        covariance = inverse(curvature)
        solution = Solution(
            "exact MLE", end.theta, covariance=covariance, monte_carlo=np.zeros_like(covariance)
        )
        return Found(end.theta, curvature, solution)

    def judge(theta: Floats) -> Estimate:
        return Estimate(evaluate(theta).value, 0.0, "exact")

    # The starts are simulated, but an exact answer must not vary from run to run.
    rng = np.random.default_rng(0)
    begin = imputed_starts(likelihood, start, rng) if labels.has_hidden else [start.theta]
    ends = _highest_first([ascend(theta) for theta in begin])
    ends += [ascend(side.theta) for side in across_folds(likelihood, ends[0].theta, rng, shoulders=True)]
    found = map(conclude, _highest_first(ends))
    best, rivals = best_optimum(ground, found, sign_sets(ground, labels), climb, judge, prefer)
    return among_rivals(layout, best, rivals)


def _highest_first(ends: list[Optimum]) -> list[Optimum]:
    """Of two peaks within each other's intervals, a contest keeps the one that entered first."""
    top = max(end.value for end in ends)
    return sorted(ends, key=lambda end: end.value < top - _SAME_HEIGHT)


def _within_bounds(end: Optimum, reference: Floats, layout: Layout) -> Floats:
    """The curvature. Where that is no peak's, coefficients that a bound holds are cut loose from the others."""
    is_held = ((end.theta <= layout.lower) | (end.theta >= layout.upper))[layout.free]
    if not is_held.any():
        return end.curvature
    least, _ = flat_coefficients(end.curvature, reference, layout)
    if least > FLAT:
        return end.curvature
    return end.curvature * np.outer(~is_held, ~is_held) + np.diag(np.diag(reference) * is_held)


def no_mle(likelihood: Likelihood, coefficients: Ints) -> NoEstimate:
    """The error for a likelihood that keeps rising, or is flat, along some coefficients."""
    cause = (
        "no labelling of this network has more extreme statistics than the observed one"
        if not likelihood.labels.has_hidden
        else "the known labels are too few, too far apart or too alike to determine it"
    )
    return NoEstimate(
        f"The MLE does not exist: the likelihood has no peak along {likelihood.layout.describe(coefficients)}, "
        f"because {cause}. Remove, fix or bound a term, or use pg.nuts, whose priors keep the answer finite."
    )

"""The other peaks of a likelihood that is not log-linear, and intervals that allow for its shape.

Under the centred coding a rise in the field can lower the logits, so that they *fold* back and several fields fit
alike. The likelihood then has a peak on each side of a fold, even with every label known. The pseudo-likelihood has
the same folds and costs far less to climb, so it finds the sides, and each costs only one search of the likelihood.
"""

from dataclasses import replace

import numpy as np

from pgmdep.inference.latent.law import Imputer
from pgmdep.inference.optimize.ascent import Optimum
from pgmdep.inference.optimize.existence import uniform_curvature
from pgmdep.inference.optimize.mode import climb, with_constant_fields
from pgmdep.inference.optimize.ridge import default_ridge
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.pseudo.calibration import at_mple
from pgmdep.inference.pseudo.profile import widen_to_profile
from pgmdep.inference.solution import Rival, Solution
from pgmdep.kernels.codings.lookup import conditionals_of
from pgmdep.kernels.conditional.moments import moments
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats, Ints

_SAME_START = 0.5  # standard errors, within which two searches would end at one peak
_NORMAL_QUANTILE = 1.96  # of a two-sided 95% interval


def across_folds(
    likelihood: Likelihood, theta: Floats, rng: np.random.Generator, *, shoulders: bool
) -> list[Rival]:
    """The pseudo-likelihood's peaks other than the one by `theta`, exact ties included. `rng` imputes hidden labels.

    A gap is half of what a peak trails the best by, since the pseudo-likelihood counts each pair twice.

    Args:
        shoulders: Whether to add the points that are peaks only while the couplings stay as in `theta`. The
            likelihood can have a peak by such a one.
    """
    if likelihood.is_log_linear or not len(likelihood.layout.free):
        return []
    ground = likelihood.ground
    layout = likelihood.layout
    labels = likelihood.labels
    if labels.has_hidden:
        labels = Imputer(ground, labels, 1, rng).draw(theta)[0]
    conditionals = conditionals_of(ground, labels)
    linear = conditionals.linear_part()
    ridge = default_ridge(layout)  # which keeps each climb finite, whether or not there is an MPLE
    reference = uniform_curvature(linear, layout) + np.diag(ridge[layout.free])
    starts = [theta, *with_constant_fields(ground, linear, reference, theta)]

    own, *others = _distinct([climb(conditionals, layout, start, ridge) for start in starts], layout.free)
    points = [peak.theta for peak in others]
    fixed = layout.fixed.copy()
    fixed[ground.clique_coefficients] = theta[ground.clique_coefficients]
    held = replace(layout, fixed=fixed)
    if shoulders and len(held.free):
        ends = [climb(conditionals, held, start, ridge) for start in starts]
        points += [end.theta for end in _distinct(ends, held.free)[1:]]

    heights = [moments(conditionals.design(point), point).value for point in (own.theta, *points)]
    return [Rival(point, (max(heights) - height) / 2) for point, height in zip(points, heights[1:])]


def _distinct(ends: list[Optimum], free: Ints) -> list[Optimum]:
    """The first of the searches that ended at each place."""
    kept: list[Optimum] = []
    for end in ends:
        shifts = [(end.theta - other.theta)[free] for other in kept]
        if all(shift @ end.curvature @ shift > _SAME_START**2 for shift in shifts):
            kept.append(end)
    return kept


def widen_near_folds(likelihood: Likelihood, solution: Solution) -> Solution:
    """Near a fold the likelihood is far from quadratic, and its curvature at the peak gives too narrow an interval.

    Its profile would cost a search for each point. So where the MPLE's 95% interval is stretched to the
    pseudo-likelihood's profile, the MLE's is made to hold that one. The correlations stay.
    """
    if likelihood.is_log_linear:
        return solution
    ground = likelihood.ground
    layout = likelihood.layout
    intervals = solution.remarks["intervals"]
    try:
        # Hidden labels are imputed, but an exact answer must not vary from run to run.
        pseudo = at_mple(ground, likelihood.labels, np.random.default_rng(0))
    except EstimationError:
        doubt = "they may be too narrow, since there is no MPLE whose profile could check them"
        return solution.remarking({"intervals": f"{intervals}; {doubt}"})
    assert solution.covariance is not None
    own = np.sqrt(np.diag(solution.covariance))
    profiled = np.diag(widen_to_profile(ground, pseudo).sandwich.covariance)
    distances = np.abs(solution.theta - pseudo.mode.theta)[layout.free]
    needed = np.sqrt(profiled) + distances / _NORMAL_QUANTILE
    is_stretched = (profiled > np.diag(pseudo.sandwich.covariance)) & (needed > own)
    if not is_stretched.any():
        return solution
    stretch = np.where(is_stretched, needed / own, 1)
    widened = replace(solution, covariance=solution.covariance * np.outer(stretch, stretch), is_widened=True)
    names = layout.describe(layout.free[is_stretched])
    remark = f"{intervals}; widened to the pseudo-likelihood's profile in {names}"
    return widened.remarking({"intervals": remark})

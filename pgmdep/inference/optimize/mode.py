"""The maximum pseudo-likelihood estimate (MPLE).

With all labels known it is a multinomial regression of each label on its covariates and neighbours. A coding that is
not linear in the coefficients can have several maxima, so there the search runs from several starts.

A *reference* is the curvature when all classes are equally likely, which sets the scale of a step.
"""

import contextlib
import itertools
from dataclasses import dataclass
from functools import partial

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.ground.layout import Layout
from pgmdep.inference.optimize.ascent import Optimum, flat_coefficients, maximize
from pgmdep.inference.optimize.existence import (
    NoEstimate,
    check_aliasing,
    check_separation,
    check_size,
    uniform_curvature,
)
from pgmdep.kernels.codings.interfaces import Conditionals
from pgmdep.kernels.codings.lookup import conditionals_of
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.conditional.moments import Moments, moments, penalized, sharded
from pgmdep.support import hosts
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats

# A design with more rows than both of these is first fitted on a subsample.
_MANY_ROWS = 2**16
_MANY_ROWS_PER_COEFFICIENT = 2**10
_THINNING = 16  # rows for each one in the subsample, whose steps then cost little beside the whole's
_NO_CURVATURE = 1e-13  # of the reference: less is rounding, and no peak can be told from it
_ROUGH_ROUNDS = 8  # of Newton's method, for a fit that is only a start
_FIELD_SHIFTS = (0, -3, -1, 1, 3)  # log-odds, for starts on both sides of even chances
_SAME_VALUE = 1e-6  # two searches that end this close in value found one maximum
_ROWS_TO_MERGE = 2048  # fewer are summed in less time than it takes to find the equal ones


@dataclass(frozen=True, eq=False)
class Mode:
    """The maximum of the pseudo-likelihood.

    Attributes:
        curvature: Minus the Hessian in the free coefficients; where the logits are not linear in them, its Fisher form.
        design: Perhaps merged, and linearised at `theta`.
        rivals: The other local maxima, best first.
    """

    theta: Floats
    value: float
    curvature: Floats
    design: Design
    rivals: tuple[Optimum, ...] = ()


def find_mode(ground: Ground, labels: Labels) -> Mode:
    """The MPLE, or a `NoEstimate` that names the coefficients at fault."""
    check_size(ground.layout)
    conditionals = conditionals_of(ground, labels)
    if not conditionals.is_concave:
        return _best_of_starts(conditionals)
    design = conditionals.design(ground.layout.origin)
    if len(design) > _ROWS_TO_MERGE:
        design = design.merged()
    best = regress(design, ground.layout)
    return Mode(best.theta, best.value, best.curvature, design)


def climb(conditionals: Conditionals, layout: Layout, start: Floats, ridge: Floats) -> Optimum:
    """A maximum under a Gaussian penalty of precision `ridge`, which always exists."""
    design = conditionals.design(start)
    reference = uniform_curvature(design, layout) + np.diag(ridge[layout.free])

    def evaluate(theta: Floats) -> Moments:
        return penalized(moments(conditionals.design(theta), theta), theta, ridge)

    return maximize(evaluate, start, layout, reference, len(design))


def regress(design: Design, layout: Layout) -> Optimum:
    """The maximum for a log-linear model, or a `NoEstimate` that names the coefficients at fault."""
    is_pooled = design.shards is not None  # this process then sees only some of the rows
    count = design.weights.sum()
    start = layout.origin
    reference = None
    if is_pooled:
        count = hosts.gather(count).sum()
    else:
        if len(design) > max(_MANY_ROWS, _MANY_ROWS_PER_COEFFICIENT * layout.size):
            # A subsample's estimate is a close start, and its existence implies that of the whole.
            sample = _subsample(design)
            with contextlib.suppress(EstimationError):
                start = regress(sample, layout).theta
                reference = uniform_curvature(sample, layout) * count / sample.weights.sum()
        design = sharded(design)
    if reference is None:
        reference = uniform_curvature(design, layout)
        check_aliasing(reference, layout, "MPLE")
    best = maximize(partial(moments, design), start, layout, reference, float(count))
    _check_peak(best, None if is_pooled else design, layout, reference)
    return best


def _subsample(design: Design) -> Design:
    """The same rows each time, since the MPLE takes no seed."""
    rows = np.random.default_rng(0).choice(len(design), len(design) // _THINNING, replace=False)
    return design.select(np.sort(rows))


def _check_peak(best: Optimum, design: Design | None, layout: Layout, reference: Floats) -> None:
    """Refuse a search that did not end on a peak. Without the whole `design`, separation cannot be ruled out."""
    if best.converged and not best.flat:
        return
    if design is not None:
        check_separation(design, layout, reference)
    least, flat = flat_coefficients(best.curvature, reference, layout)
    if not best.converged or least < _NO_CURVATURE or design is None:
        raise NoEstimate(
            f"The MPLE cannot be located: the pseudo-likelihood is all but flat in {layout.describe(flat)}. "
            "Remove, fix or bound a term."
        )


def _best_of_starts(conditionals: Conditionals) -> Mode:
    """The objective is not concave, so Fisher scoring runs from several starts."""
    layout = conditionals.ground.layout
    linear = conditionals.linear_part()
    reference = uniform_curvature(conditionals.design(layout.origin), layout)
    check_aliasing(reference, layout, "MPLE")

    def evaluate(theta: Floats) -> Moments:
        return moments(conditionals.design(theta), theta)

    starts = _starts(conditionals.ground, linear, reference)
    found = [maximize(evaluate, start, layout, reference, len(linear)) for start in starts]
    found.sort(key=lambda optimum: -optimum.value)
    best = found[0]
    linearized = conditionals.design(best.theta)
    _check_peak(best, linearized, layout, reference)
    rivals = tuple(
        optimum
        for better, optimum in itertools.pairwise(found)
        if optimum.converged and better.value - optimum.value > _SAME_VALUE
    )
    return Mode(best.theta, best.value, best.curvature, linearized, rivals)


def _starts(ground: Ground, linear: Design, reference: Floats) -> list[Floats]:
    """The origin, the estimate from the linear part alone, and its couplings with several constant fields."""
    layout = ground.layout
    evaluate = partial(moments, linear)
    rough = maximize(evaluate, layout.origin, layout, reference, len(linear), _ROUGH_ROUNDS).theta
    return [layout.origin, rough, *with_constant_fields(ground, linear, reference, rough)]


def with_constant_fields(ground: Ground, linear: Design, reference: Floats, theta: Floats) -> list[Floats]:
    """The couplings of `theta`, with fields on both sides of even chances. `linear` is the design's linear part."""
    layout = ground.layout
    coupled = layout.origin.copy()
    coupled[ground.clique_coefficients] = theta[ground.clique_coefficients]
    level = _constant_field(ground, linear, reference)
    return [np.clip(coupled + shift * level, layout.lower, layout.upper) for shift in _FIELD_SHIFTS]


def _constant_field(ground: Ground, design: Design, reference: Floats) -> Floats:
    """The change of the field's coefficients that comes nearest, by least squares, to adding 1 to every logit."""
    layout = ground.layout
    field = np.setdiff1d(layout.free, ground.clique_coefficients)
    is_field = np.isin(layout.free, field)
    # The reference weighs such a change by 1 / K^2.
    gram = ground.classes**2 * reference[np.ix_(is_field, is_field)]
    column_sums = design.pull_back(np.ones((ground.classes - 1, len(design))), layout.size)
    level = np.zeros(layout.size)
    of_field = np.linalg.solve(gram, column_sums[field])
    level[field] = of_field
    return level

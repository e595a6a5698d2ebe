"""Where a search on the likelihood begins."""

import contextlib
from typing import NamedTuple

import numpy as np

from pgmdep.inference.latent.signs import both_sides
from pgmdep.inference.latent.stochastic_em import starts
from pgmdep.inference.optimize.existence import NoEstimate, check_aliasing, check_size, uniform_curvature
from pgmdep.inference.optimize.mode import find_mode
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.sampling.mixing import random_states
from pgmdep.kernels.conditional.building import build_design
from pgmdep.support.types import Floats

# Random labellings, well more than there are coefficients, so that their statistics span every direction they can.
_FEWEST_STATES = 64
_STATES_PER_COEFFICIENT = 4
_ROUNDING = 1e-10  # of a coefficient's effect: a statistic that differs by less is constant


class Start(NamedTuple):
    """The first point of a search.

    Attributes:
        reference: A curvature (free, free) at equally likely classes, which sets the scale of a step.
        exists: Whether the MLE is known to exist.
    """

    theta: Floats
    reference: Floats
    exists: bool


def find_start(likelihood: Likelihood, rng: np.random.Generator) -> Start:
    """The MPLE where there is one, else the origin. In a log-linear model the MPLE proves that the MLE exists."""
    ground = likelihood.ground
    labels = likelihood.labels
    layout = likelihood.layout
    check_size(layout)
    design = build_design(ground, labels.completed(0))  # any hidden labels only set the scale of a step
    reference = uniform_curvature(design, layout)
    if not labels.has_hidden:
        with contextlib.suppress(NoEstimate):
            return Start(find_mode(ground, labels).theta, reference, exists=likelihood.is_log_linear)
    # Coefficients that are aliased at these labels may still be told apart by others, and the likelihood sees all.
    reference = reference + _uniform_covariance(likelihood, rng)
    check_aliasing(reference, layout, "MLE")
    return Start(layout.origin, reference, exists=False)


def imputed_starts(likelihood: Likelihood, start: Start, rng: np.random.Generator) -> list[Floats]:
    """Points from which a search can reach each optimum that hidden labels may give."""
    try:
        return starts(likelihood.ground, likelihood.labels, rng)
    except NoEstimate:  # some completion has no MPLE, which says nothing of the MLE
        return [start.theta, *both_sides(likelihood.ground, likelihood.labels)]


def _uniform_covariance(likelihood: Likelihood, rng: np.random.Generator) -> Floats:
    """Roughly the covariance of the free coefficients' statistics under uniformly random labels.

    It is half the mean square of their differences from one draw, which are exactly zero for a constant statistic.
    """
    layout = likelihood.layout
    count = _FEWEST_STATES + _STATES_PER_COEFFICIENT * layout.size
    joint = likelihood.at_zero.joint
    states = random_states(joint, count, rng)
    statistics = joint.statistics(states)[:, layout.free]
    differences = statistics - statistics[0]
    differences[np.abs(differences) < _ROUNDING * layout.effects[layout.free]] = 0
    return differences.T @ differences / (2 * count)

"""A quick score by which to choose among optima.

Each is a *simulated root*: a `theta` at which an estimating equation, averaged over imputed labels, is zero.
"""

import contextlib

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference import budgets
from pgmdep.inference.latent.leave_one_out import log_score
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.solution import Estimate
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.support.types import Floats

_ROOT_NOISE = 0.15  # about how far a simulated root's own Monte Carlo error moves its score


def approximate_score(ground: Ground, labels: Labels, rng: np.random.Generator, theta: Floats) -> Estimate:
    """The log-likelihood of the known labels at a simulated root, if it is quick to get exactly.

    Else it is half their log pseudo-likelihood, which counts each pair twice and needs no partition function.
    """
    with contextlib.suppress(TooWide):
        exact = ExactLikelihood(Likelihood(ground, labels), budgets.EXACT_JUDGE_COST)
        return Estimate(exact.value(theta), _ROOT_NOISE, "exact")
    found = log_score(ground, labels, theta, rng)
    return found._replace(value=found.value / 2, se=float(np.hypot(found.se / 2, _ROOT_NOISE)))

"""The optional groups of a posterior's `idata`."""

import numpy as np

from pgmdep.compiler.lower import Problem
from pgmdep.inference.completions import Completions
from pgmdep.inference.predictive import Predictive
from pgmdep.inference.priors import Prior
from pgmdep.inference.sampling import draw_labels
from pgmdep.kernels.centering import design_at
from pgmdep.kernels.design import build_design, stack_designs
from pgmdep.kernels.energy import build_energy
from pgmdep.support import limits
from pgmdep.support.errors import ModelError

_PRIOR_DRAWS, _IMPUTATIONS = 200, 48


def check_groups(problem: Problem, draws: int, pointwise: bool, predictive: bool) -> None:
    """Refuse, before sampling, groups that would not fit."""
    if (size := draws * int(problem.labels.free.sum()) * 8 * (pointwise + predictive)) > limits.ARRAY_BYTES:
        raise ModelError(f"A value per draw and node needs {limits.gigabytes(size)}. Ask for fewer draws.")


def extra_groups(
    problem: Problem,
    theta: np.ndarray,
    prior: Prior,
    pointwise: bool,
    predictive: bool,
    rng: np.random.Generator,
) -> dict[str, np.ndarray]:
    """Arrays (chains, draws, responses) by group; the `prior` group's last axis is `theta`."""
    ground, labels = problem.ground, problem.labels
    thetas, shape = theta.reshape(-1, theta.shape[-1]), (*theta.shape[:2], labels.free.sum())
    groups = {}
    if pointwise:
        groups["log_likelihood"] = pointwise_draws(problem, thetas, rng).reshape(shape) + problem.surplus
    if predictive:
        observed = labels.free[labels.joint.free]
        after, before = (Predictive(ground, labels.joint, t) for t in (thetas, prior.draw(_PRIOR_DRAWS, rng)))
        groups["posterior_predictive"] = after.one_each(after.plan(rng), rng)[:, observed].reshape(shape)
        groups["prior"] = before.thetas[None]
        groups["prior_predictive"] = before.one_each(before.unchecked_plan(), rng)[None, :, observed]
    return groups


def pointwise_draws(problem: Problem, thetas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each response's log-probability given the other known labels, shape (thetas, responses).

    Hidden labels are summed out, as a harmonic mean over imputations at the posterior mean.
    """
    ground, labels, center = problem.ground, problem.labels, thetas.mean(axis=0)
    if labels.hidden is None:
        shared = None if ground.centered else build_design(ground, labels)
        return np.array([(shared or design_at(ground, labels, theta)).pointwise(theta) for theta in thetas])
    states = draw_labels(build_energy(ground, labels.latent, center), center, _IMPUTATIONS, rng)[0]
    completions, values = Completions(ground, labels), np.empty((len(thetas), labels.free.sum()))
    stacked = stack_designs([completions.design(state, center) for state in states.T])
    for row, theta in zip(values, thetas):
        each = -stacked.pointwise(theta).reshape(_IMPUTATIONS, -1)
        row[completions.moving] = -each.max(axis=0) - np.log(np.exp(each - each.max(axis=0)).mean(axis=0))
    for design in completions.steady(center):
        values[:, ~completions.moving] = [design.pointwise(theta) for theta in thetas]
    return values

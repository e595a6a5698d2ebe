"""The optional groups of a posterior's `idata`."""

import numpy as np

from pgmdep.compiler.lower import Problem
from pgmdep.inference.predictive import Predictive
from pgmdep.inference.priors import Prior
from pgmdep.inference.sampling import draw_labels
from pgmdep.kernels.centering import design_at
from pgmdep.kernels.design import build_design
from pgmdep.kernels.energy import build_energy
from pgmdep.support import limits
from pgmdep.support.errors import ModelError

_PRIOR_DRAWS = 200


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
    if (size := np.prod(shape, dtype=float) * (8 * pointwise + predictive)) > limits.ARRAY_BYTES:
        raise ModelError(f"A value per draw and node needs {limits.gigabytes(size)}. Ask for fewer draws.")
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
    """Hidden labels are imputed anew for each draw, at the posterior mean."""
    ground, labels, center = problem.ground, problem.labels, thetas.mean(axis=0)
    values = np.empty((len(thetas), labels.free.sum()))
    if labels.hidden is not None:
        states = draw_labels(build_energy(ground, labels.latent, center), center, len(thetas), rng)[0]
    shared = None if ground.centered or labels.hidden is not None else build_design(ground, labels)
    for draw, theta in enumerate(thetas):
        completed = labels if labels.hidden is None else labels.completed(states[:, draw])
        values[draw] = (shared or design_at(ground, completed, theta)).pointwise(theta)
    return values

"""The optional groups of a posterior's `idata`, under ArviZ's names.

- `log_likelihood`: at each draw, each response's log-probability given the other known labels.
- `posterior_predictive`: at each draw, one labelling from the model.
- `prior` and `prior_predictive`: draws from the prior as one chain, and a labelling at each.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from pgmdep.compiler.problem import Problem
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.latent.leave_one_out import pointwise
from pgmdep.inference.sampling.labellings import posterior_labellings, prior_labellings
from pgmdep.support import limits
from pgmdep.support.errors import ModelError
from pgmdep.support.types import Floats, Mask

_PRIOR_DRAWS = 200  # each costs a labelling of the network
_BYTES_PER_VALUE = 8


def check_groups(problem: Problem, draws: int, log_likelihood: bool, predictive: bool) -> None:
    """Refuse, before sampling, groups that would not fit."""
    groups = int(log_likelihood) + int(predictive)
    size = groups * draws * int(problem.labels.responses.sum()) * _BYTES_PER_VALUE
    if size > limits.ARRAY_BYTES:
        raise ModelError(f"A value per draw and node needs {limits.gigabytes(size)}. Ask for fewer draws.")


def extra_groups(
    problem: Problem,
    theta: Floats,
    prior: Prior,
    log_likelihood: bool,
    predictive: bool,
    rng: np.random.Generator,
) -> tuple[dict[str, NDArray[Any]], str | None]:
    """Arrays (chains, draws, responses) by group, and any remark on them. The `prior` group's last axis is `theta`."""
    ground = problem.ground
    labels = problem.labels
    chains, draws, size = theta.shape
    thetas = theta.reshape(-1, size)
    shape = (chains, draws, labels.responses.sum())
    groups: dict[str, NDArray[Any]] = {}
    remark = None
    if log_likelihood:
        groups["log_likelihood"] = pointwise(ground, labels, thetas, rng).reshape(shape) + problem.surplus
    if predictive:
        is_response = labels.responses[labels.modelled]
        from_posterior = posterior_labellings(ground, labels, thetas, rng)
        groups["posterior_predictive"] = from_posterior[:, is_response].reshape(shape)
        prior_thetas, _ = prior.draw(_PRIOR_DRAWS, rng)
        from_prior, has_mixed = prior_labellings(ground, labels, prior_thetas, rng)
        remark = describe_unmixed(has_mixed)
        groups["prior"] = prior_thetas[None]
        groups["prior_predictive"] = from_prior[None, :, is_response]
    return groups, remark


def describe_unmixed(has_mixed: Mask) -> str | None:
    """How many of a prior's labellings failed their check, if any did."""
    if has_mixed.all():
        return None
    return (
        f"at {np.count_nonzero(~has_mixed):,} of {len(has_mixed):,} draws from the prior the dependence is so strong "
        "that no sampler mixes, so each of their labellings shows just one mode"
    )

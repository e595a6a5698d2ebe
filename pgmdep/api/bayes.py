"""The verbs that give posteriors."""

from typing import Any

import jax
import numpy as np

from pgmdep.compiler.lower import lower_observed, require_plain
from pgmdep.inference.nuts import STAGE
from pgmdep.inference.posterior import Sampling
from pgmdep.results.posterior import Posterior
from pgmdep.results.posterior_groups import extra_groups
from pgmdep.support.errors import ModelError, check_choice, check_count, warn
from pgmdep.support.progress import Progress


def nuts(
    model: Any,
    net: Any,
    *,
    draws: int = 1000,
    chains: int = 4,
    likelihood: str = "auto",
    responses: Any = None,
    missing: str = "impute",
    warmup: int | None = None,
    target_accept: float | None = None,
    log_likelihood: bool = False,
    predictive: bool = False,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample a posterior with NumPyro's NUTS. It warns if the chains have not converged.

    Args:
        draws: Per chain.
        likelihood: `"calibrated"` is the pseudo-likelihood, rescaled so that its intervals cover;
            `"pseudo"` is the raw one; `"exact"` goes through the exact partition function. `"auto"` is
            calibrated wherever the MPLE exists, else exact if that fits, else the exchange algorithm.
        responses, missing, progress: As in `mple`.
        warmup: Steps per chain. By default 100 where the posterior is nearly Gaussian, else 1,000.
        target_accept: By default 0.8 and 0.95 in those two cases.
        log_likelihood: Add each response's conditional log-probability to `idata`, for `az.loo`.
        predictive: Add the prior, prior predictive and posterior predictive groups to `idata`.
    """
    check_choice("likelihood", likelihood, ("auto", "calibrated", "pseudo", "exact"))
    check_count("warmup", STAGE if warmup is None else warmup, 0)
    if target_accept is not None and not 0 < target_accept < 1:
        raise ModelError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    problem = lower_observed(model, net, responses, missing)
    return _posterior(
        problem, likelihood, draws, chains, log_likelihood, predictive, seed, progress, warmup, target_accept
    )


def exchange(
    model: Any,
    net: Any,
    *,
    draws: int = 1000,
    chains: int = 4,
    responses: Any = None,
    missing: str = "impute",
    log_likelihood: bool = False,
    predictive: bool = False,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample the true posterior by the exchange algorithm, for graphs too wide for the exact likelihood.

    The options are those of `nuts`.
    """
    problem = lower_observed(model, net, responses, missing)
    return _posterior(problem, "exchange", draws, chains, log_likelihood, predictive, seed, progress)


def _posterior(
    problem: Any,
    likelihood: str,
    draws: int,
    chains: int,
    pointwise: bool,
    predictive: bool,
    seed: int | None,
    progress: bool | None,
    *tuning: Any,
) -> Posterior:
    check_count("draws", draws, 8)
    check_count("chains", chains)
    require_plain(
        problem, "A posterior", "Give a Linear term a prior, such as pg.Horseshoe(), or use pg.mple."
    )
    rng = np.random.default_rng(seed)
    with jax.enable_x64(True), Progress("posterior", progress, " draws") as bar:
        sampling = Sampling(problem.ground, problem.labels, draws, chains, rng, bar, *tuning)
        found, name, remark = sampling.exchange() if likelihood == "exchange" else sampling.run(likelihood)
        groups = extra_groups(problem, found.theta, sampling.prior, pointwise, predictive, rng)
    posterior = Posterior(problem, found, name, remark, groups)
    if problems := posterior._problems():
        warn(
            f"The chains have not converged: {'; '.join(problems)}. Raise draws= (and target_accept= for "
            "divergences), or give tighter priors."
        )
    return posterior

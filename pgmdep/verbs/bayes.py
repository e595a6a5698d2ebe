"""The verbs that give posteriors.

Both run the same steps, under different likelihoods: check the request, sample, add ArviZ's optional groups, and
warn of rival optima or of chains that have not converged.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from pgmdep.compiler.lower import lower_observed
from pgmdep.compiler.problem import Problem
from pgmdep.inference.bayes.improper import check_drawable
from pgmdep.inference.bayes.posterior import Sampling
from pgmdep.inference.optimize.existence import check_size
from pgmdep.preamble import generator, verb
from pgmdep.results.convergence import convergence_problems
from pgmdep.results.posterior import Posterior
from pgmdep.results.posterior_groups import check_groups, extra_groups
from pgmdep.results.solved import Solved
from pgmdep.support import hosts, limits
from pgmdep.support.errors import ModelError, check_choice, check_count, warn
from pgmdep.verbs.rivals import announce
from pgmdep.verbs.robust import check_widening, robustness_of

_STATISTICS = 8  # about as many numbers as a sampler records of itself at each step
_BYTES_PER_NUMBER = 8
_FEWEST_DRAWS = 8  # per chain, which the diagnostics split in two


@verb("draws", "posterior")
def nuts(
    model: Any,
    net: Any,
    *,
    draws: int = 1000,
    chains: int = 4,
    likelihood: str = "auto",
    responses: Any = None,
    missing: str = "impute",
    robust: bool | str = "auto",
    warmup: int | None = None,
    target_accept: float | None = None,
    log_likelihood: bool = False,
    predictive: bool = False,
    distributed: bool = False,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample a posterior with NumPyro's NUTS.

    Args:
        model: A model, or a model class that takes no arguments. Its terms carry the priors.
        net: A `Network` or a networkx graph, with the labels.
        draws: Per chain, at least 8.
        chains: How many chains to run.
        likelihood: `"calibrated"` is the pseudo-likelihood, rescaled so that its intervals cover, and `"pseudo"`
            is the raw one. `"true"` is the likelihood itself, by the quicker of `"exact"` (variable elimination)
            and `"simulated"` (which checks and prints its own error). `"auto"` is calibrated where that is valid,
            and else true. For pooled terms it is true unless that fails or the network is very large.
        responses: Ids or a mask of the nodes to explain, as in `mple`.
        missing: `"impute"` averages over unlabelled nodes under the model; `"ignore"` drops their cliques.
        robust: Whether a calibrated posterior is checked and widened, as in `mple`. A true posterior is the model's
            own, and under `"auto"` says so if it fails the check. `True` or a column insists on calibration.
        warmup: Steps per chain. By default 100 where the posterior is nearly Gaussian, else 1,000. Like
            `target_accept`, it is NUTS's: a simulated posterior of over 8 coefficients tunes itself.
        target_accept: By default 0.8 and 0.95 in those two cases, or in the second 0.99 under bounds.
        log_likelihood: Add each response's conditional log-probability to `idata`, for `az.loo`.
        predictive: Add the prior, prior predictive and posterior predictive groups to `idata`.
        distributed: Divide the chains among the processes of `jax.distributed`. Each needs the whole network.
        seed: For the chains and the predictive groups. `None` gives other draws at every call.
        progress: Whether to show a bar, as in `mple`.

    Returns:
        The posterior. Its `likelihood` names the one that was used.

    Raises:
        EstimationError: Where the true posterior is asked for or needed, and is out of reach.
        DataError: If the network lacks what the model reads, or no response has a known label.
        ModelError: If the model, a prior or an option is not valid, the model has a penalised or neural field or
            no free coefficient, or the draws would not fit in memory.

    Warns:
        ResultWarning: If the chains have not converged, or the data cannot choose between two optima.

    Examples:
        >>> net = pg.Network.from_networkx(nx.path_graph(60)).with_columns(y=np.arange(60) // 5 % 2)
        >>> posterior = pg.nuts(pg.Ising("y ~ 0"), net, likelihood="true", seed=0)
        >>> posterior.converged, bool(posterior.summary().lower["beta"] > 0)
        (True, True)
    """
    check_choice("likelihood", likelihood, ("auto", "calibrated", "pseudo", "true", "exact", "simulated"))
    if warmup is not None:
        check_count("warmup", warmup, 0)
    if target_accept is not None and not 0 < target_accept < 1:
        raise ModelError(f"target_accept must lie between 0 and 1, not {target_accept!r}.")
    check_widening(robust, likelihood)
    request = _Request(draws, chains, log_likelihood, predictive, distributed, warmup, target_accept, robust)
    return _posterior(partial(lower_observed, model, net, responses, missing), likelihood, request)


@verb("draws", "posterior")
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
    distributed: bool = False,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Sample the true posterior by the exchange algorithm: a slow reference for `nuts(likelihood="true")`.

    Each proposal comes with labels that are drawn from the model there, so that the partition function cancels
    (Murray, Ghahramani and MacKay, 2006).

    Args:
        model: A model, or a model class that takes no arguments. Its terms carry the priors.
        net: A `Network` or a networkx graph, with the labels.
        draws: Per chain, at least 8.
        chains: How many chains to run.
        responses: Ids or a mask of the nodes to explain, as in `mple`.
        missing: `"impute"` averages over unlabelled nodes under the model; `"ignore"` drops their cliques.
        log_likelihood: Add each response's conditional log-probability to `idata`, for `az.loo`.
        predictive: Add the prior, prior predictive and posterior predictive groups to `idata`.
        distributed: Divide the chains among the processes of `jax.distributed`. Each needs the whole network.
        seed: For the chains and the predictive groups. `None` gives other draws at every call.
        progress: Whether to show a bar, as in `mple`.

    Returns:
        The posterior.

    Raises:
        EstimationError: If there are more than 50 parameters, or no sampler but tempering mixes the labels.
        DataError: If the network lacks what the model reads, or no response has a known label.
        ModelError: As in `nuts`.

    Warns:
        ResultWarning: If the chains have not converged, or the data cannot choose between two optima.

    Examples:
        >>> net = pg.Network.from_networkx(nx.path_graph(60)).with_columns(y=np.arange(60) // 5 % 2)
        >>> posterior = pg.exchange(pg.Ising("y ~ 0"), net, seed=0)
        >>> posterior.likelihood, bool(posterior.summary().lower["beta"] > 0)
        ('exchange', True)
    """
    request = _Request(draws, chains, log_likelihood, predictive, distributed)
    return _posterior(partial(lower_observed, model, net, responses, missing), "exchange", request)


class _Request(NamedTuple):
    """The options of either verb, as the user gave them."""

    draws: int
    chains: int
    log_likelihood: bool
    predictive: bool
    distributed: bool
    warmup: int | None = None
    target_accept: float | None = None
    robust: bool | str = "auto"


def _posterior(lower: Callable[[], Problem], likelihood: str, request: _Request) -> Posterior:
    """`lower` is called inside `hosts.together`, so that a process that fails in it leaves no other waiting."""
    check_count("draws", request.draws, _FEWEST_DRAWS)
    check_count("chains", request.chains, most=limits.POSTERIOR_CHAINS)
    own_chains = hosts.share(request.chains, "chains") if request.distributed else request.chains
    rng = generator()
    with hosts.together(request.distributed):
        problem = lower()
        _check_request(problem, request)
        sampling = Sampling(
            problem.ground,
            problem.labels,
            request.draws,
            own_chains,
            rng,
            request.warmup,
            request.target_accept,
            robustness_of(problem, request.robust) if likelihood != "pseudo" else None,
        )
        sampled = sampling.run(likelihood)
    assert sampled.draws is not None
    draws = hosts.join(sampled.draws) if request.distributed else sampled.draws
    groups, on_groups = extra_groups(
        problem, draws.theta, sampling.prior, request.log_likelihood, request.predictive, rng
    )
    optima = announce(problem.ground.layout, sampled.theta, sampled.rivals)
    remark = "; ".join(filter(None, [sampled.remarks["likelihood"], *optima.values(), on_groups]))
    solution = replace(sampled, draws=draws, remarks={"likelihood": remark})
    posterior = Posterior(Solved(problem, solution), groups)
    problems = convergence_problems(posterior.diagnostics, draws)
    if problems:
        warn(
            f"The chains have not converged: {'; '.join(problems)}. Raise draws= (and target_accept= for "
            "divergences), or give tighter priors."
        )
    return posterior


def _check_request(problem: Problem, request: _Request) -> None:
    """Refuse, before sampling, a model that has no posterior here or a request that is too large."""
    layout = problem.ground.layout
    problem.require_plain(
        "A posterior", "Give a Linear term a prior, such as pg.Horseshoe(), or use pg.mple."
    )
    check_groups(problem, request.draws * request.chains, request.log_likelihood, request.predictive)
    steps = max(request.draws, request.warmup or 0) * request.chains
    numbers_per_step = 2 * layout.size + _STATISTICS  # a position and its `theta`
    limits.check_draws(steps, _BYTES_PER_NUMBER * numbers_per_step)
    check_size(layout)
    check_drawable(layout, request.predictive)

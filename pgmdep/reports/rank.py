"""Ranking models of the same responses by a criterion on the deviance scale, where lower is better.

    aic  = -2 log L + 2 p
    bic  = -2 log L + p log n
    clic = -2 log PL + 2 trace(J H^-1)
    loo  = -2 sum_i log p(y_i | the other labels, with y_i left out of the fit)
    evidence = -2 log of the integral of L over the prior

L is the likelihood and PL the pseudo-likelihood, of n responses with p free coefficients. H is the curvature of
log PL and J the variance of its gradient (Varin and Vidoni, 2005). If any fit's intervals were widened, J is taken
from cells of the network for every fit, so that all are charged alike. Then p grows in the same proportion, as in
Takeuchi's criterion.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pgmdep.inference.latent.leave_one_out import pointwise
from pgmdep.inference.sampling.choice import NotMixed
from pgmdep.kernels.codings.lookup import design_at
from pgmdep.preamble import verb
from pgmdep.reports.complexity import traces
from pgmdep.reports.differences import likelihood_errors, pointwise_errors
from pgmdep.reports.importance import MAX_PARETO_K, leave_one_out
from pgmdep.results.fit import LikelihoodFit, PseudoLikelihoodFit
from pgmdep.results.posterior import Posterior
from pgmdep.results.result import Result, check_result
from pgmdep.support.errors import DataError, ModelError, check_choice, listing, warn
from pgmdep.support.types import Floats

_NEEDS: dict[str, type] = {
    "aic": LikelihoodFit,
    "bic": LikelihoodFit,
    "clic": PseudoLikelihoodFit,
    "loo": Posterior,
    "evidence": Posterior,
}
"""The kind of result that each criterion needs, in the order in which `"auto"` tries them."""
_MAX_POINTWISE_VALUES = 2**27  # draws times responses: 1 GiB in double precision
_DRAWS_RANGE = (100, 4000)


class _Score(NamedTuple):
    """A criterion's value, and the effective number of parameters that it charges for.

    `pointwise` has each response's log-probability, where the criterion is a sum of those. `error` is the
    value's Monte Carlo error, where the criterion has no other.
    """

    value: float
    parameters: float
    pointwise: Floats | None = None
    error: float | None = None


@verb()
def rank(results: Mapping[str, Result], *, by: str = "auto") -> pd.DataFrame:
    """Order models from best to worst by a criterion on the deviance scale, where lower is better.

    Args:
        results: Results by name, all from one kind of estimator and of the same responses.
        by: `"aic"` or `"bic"` for `mle` fits; `"clic"`, the composite-likelihood criterion (Varin and Vidoni,
            2005), for `mple` fits; `"loo"`, each node predicted from the others, for posteriors; `"evidence"`,
            minus twice `log_evidence`, for true posteriors. `"auto"` takes the first that suits the results.

    Returns:
        A row per result, with the criterion, `delta` from the best, its standard error `delta_se`, Akaike's `weight`,
        and the effective `parameters`. If any fit's intervals were widened, all are charged for more parameters.
        By evidence, `delta` is twice the log Bayes factor, `weight` is the model's posterior probability from equal
        odds, and `delta_se` is the Monte Carlo error.

    Raises:
        ModelError: If the criterion does not suit all the results, a fit is penalised or neural, or a result
            imputes labels under `"clic"` or `"loo"`.
        DataError: If the results explain different responses.
        EstimationError: If the log-likelihood of an `mle` fit, or the evidence, cannot be computed.

    Warns:
        ResultWarning: If `"loo"` is unreliable, because a response's importance weights have a Pareto k above 0.7.
    """
    check_choice("by", by, ("auto", *_NEEDS))
    if not isinstance(results, Mapping) or not results:
        raise ModelError("rank takes a dict of results by name.")
    for result in results.values():
        check_result(result, "rank")
    criterion = _criterion(results, by)
    _check_same_responses(results)
    widened = any(result.solved.solution.is_widened for result in results.values())
    scores = {name: _score(name, result, criterion, widened) for name, result in results.items()}
    scores = dict(sorted(scores.items(), key=lambda item: item[1].value))
    table = pd.DataFrame({criterion: [score.value for score in scores.values()]}, list(scores))
    table["delta"] = table[criterion] - table[criterion].min()
    table["delta_se"] = _errors([results[name] for name in scores], list(scores.values()))
    table["weight"] = special.softmax(-table["delta"] / 2)
    table["parameters"] = [score.parameters for score in scores.values()]
    return table


def _errors(results: list[Result], scores: list[_Score]) -> Floats:
    """Of each one's difference from the first."""
    pointwise = [score.pointwise for score in scores if score.pointwise is not None]
    if len(results) == 1:
        return np.zeros(1)
    simulation = np.array([score.error for score in scores if score.error is not None])
    if len(simulation):
        return np.append(0, np.hypot(simulation[1:], simulation[0]))
    unknown = np.append(0, np.full(len(results) - 1, np.nan))  # the ranking stands without them
    if any(result.solved.solution.is_shared for result in results):
        return unknown
    if pointwise:
        return pointwise_errors([result.solved.problem for result in results], pointwise)
    try:
        errors = likelihood_errors([result.solved for result in results], np.random.default_rng(0))
    except NotMixed:
        return unknown
    count = len(results[0].solved.layout.free)
    widening = scores[0].parameters / count if count else 1
    simulation = np.array([fit.log_likelihood_se for fit in results if isinstance(fit, LikelihoodFit)])
    variances = widening * errors**2 + 4 * (simulation**2 + simulation[0] ** 2)
    return np.append(0, np.sqrt(variances[1:]))


def _criterion(results: Mapping[str, Result], by: str) -> str:
    """The criterion that `by` asks for, if it suits all the results."""
    for criterion, kind in _NEEDS.items():
        if by in ("auto", criterion) and all(isinstance(result, kind) for result in results.values()):
            return criterion
    found = ", ".join(f"{name}: {result.method}" for name, result in results.items())
    raise ModelError(f"by={by!r} cannot rank these results ({found}). Fit all by mle, by mple, or by nuts.")


def _check_same_responses(results: Mapping[str, Result]) -> None:
    first, *others = results
    reference = _responses(results[first])
    unlike = [name for name in others if not _same(_responses(results[name]), reference)]
    if unlike:
        raise DataError(
            f"{listing(unlike)} and {first!r} explain different responses (other nodes or other labels), so "
            "their scores cannot be compared. Fit all with the same responses=."
        )


def _responses(result: Result) -> pd.Series:
    """The responses' labels, by (label, id)."""
    problem = result.solved.problem
    responses = problem.labels.responses
    values = problem.labels.values[responses]
    parts = problem.parts(responses)
    return pd.concat({part.name: pd.Series(problem.decode(part, values), part.ids) for part in parts})


def _same(one: pd.Series, other: pd.Series) -> bool:
    """Whether two series have the same entries, in any order and of any dtype."""
    if len(one) != len(other):
        return False
    aligned = other.astype(object).reindex(one.index)
    return bool((one.astype(object) == aligned).all())


def _score(name: str, result: Result, criterion: str, widened: bool) -> _Score:
    if isinstance(result, LikelihoodFit):
        return _information_criterion(result, criterion, widened)
    if isinstance(result, Posterior) and criterion == "evidence":
        return _evidence(name, result)
    if result.solved.problem.labels.has_hidden:
        raise ModelError(
            f"{name!r} imputes labels, so its conditionals rest on its own model. Rank mle fits, or true posteriors "
            "by='evidence'."
        )
    if isinstance(result, PseudoLikelihoodFit):
        return _clic(name, result, widened)
    return _loo(name, result)


def _information_criterion(fit: LikelihoodFit, criterion: str, widened: bool) -> _Score:
    parameters: float = len(fit.solved.layout.free)
    if widened and parameters:
        own, found = traces(fit.solved)
        parameters *= found / own
    price = 2 if criterion == "aic" else float(np.log(fit.solved.problem.labels.responses.sum()))
    return _Score(price * parameters - 2 * fit.log_likelihood, parameters)


def _clic(name: str, fit: PseudoLikelihoodFit, widened: bool) -> _Score:
    solution = fit.solved.solution
    if solution.covariance is None or solution.curvature is None:
        raise ModelError(
            f"{name!r} is penalised or neural. Compare such fits by predictions on held-out nodes."
        )
    # The covariance is the sandwich H^-1 J H^-1.
    parameters = float(np.trace(solution.curvature @ solution.covariance))
    if widened and parameters and not solution.is_shared:
        _, parameters = traces(fit.solved)
    problem = fit.solved.problem
    scores = design_at(problem.ground, problem.labels, solution.theta).pointwise(solution.theta)
    return _Score(2 * parameters - 2 * fit.log_pseudolikelihood, parameters, scores + problem.surplus)


def _evidence(name: str, posterior: Posterior) -> _Score:
    if not posterior.is_true:
        raise ModelError(
            f"{name!r} is not a true posterior, so it has no evidence. Fit it with likelihood='true'."
        )
    value, error, _ = posterior.log_evidence
    return _Score(-2 * value, len(posterior.solved.layout.free), error=2 * error)


def _loo(name: str, posterior: Result) -> _Score:
    problem = posterior.solved.problem
    draws = int(np.clip(_MAX_POINTWISE_VALUES // problem.labels.responses.sum(), *_DRAWS_RANGE))
    thetas = posterior.solved.thetas(draws)
    log_chances = pointwise(problem.ground, problem.labels, thetas, np.random.default_rng(0))
    log_chances += problem.surplus
    left_out = leave_one_out(log_chances)
    is_unreliable = left_out.pareto_k > MAX_PARETO_K
    if is_unreliable.any():
        ids = problem.ids_of(problem.labels.responses)[is_unreliable].unique()
        warn(
            f"The loo of {name!r} is unreliable, and probably too low: the Pareto k is above {MAX_PARETO_K} at "
            f"node {listing(ids)}. Leaving out such a response changes the posterior too much for its draws to "
            "tell. Use tighter priors, or compare predictions on held-out nodes."
        )
    left_out_total = left_out.log_chances.sum()
    left_in_total = (special.logsumexp(log_chances, axis=0) - np.log(len(thetas))).sum()
    return _Score(-2 * float(left_out_total), left_in_total - left_out_total, left_out.log_chances)

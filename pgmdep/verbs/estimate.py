"""The verbs that give point estimates.

The pseudo-likelihood is the product of each response's probability given all other labels. Unlike the likelihood, it
needs no partition function.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pgmdep.compiler.lower import lower_observed
from pgmdep.compiler.problem import Problem
from pgmdep.inference import budgets
from pgmdep.inference.likelihood.degeneracy import check_exact
from pgmdep.inference.likelihood.exact import exact_mle
from pgmdep.inference.likelihood.folds import widen_near_folds
from pgmdep.inference.likelihood.sampled import sampled_mle
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.start import find_start
from pgmdep.inference.pseudo.calibration import at_mple
from pgmdep.inference.pseudo.profile import widen_to_profile
from pgmdep.inference.solution import Estimate, Solution
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.preamble import generator, verb
from pgmdep.results.fit import LikelihoodFit, PseudoLikelihoodFit
from pgmdep.results.solved import Solved
from pgmdep.support import limits
from pgmdep.support.errors import ModelError, check_choice, check_count
from pgmdep.support.parallel import meanwhile
from pgmdep.support.types import Floats
from pgmdep.verbs.absent_classes import naming_absent_classes, require_classes
from pgmdep.verbs.distributed import distributed_mple
from pgmdep.verbs.flexible.fit import FlexibleCall
from pgmdep.verbs.options import FitOptions
from pgmdep.verbs.rivals import announce
from pgmdep.verbs.robust import check_robust, names_clusters, response_column, robustness_of

_FEWEST_DRAWS = 200  # of a sampled MLE, whose Monte Carlo error is then about 0.07 standard errors
_LONG_TO_CUT = 20_000  # nodes, from which finding their cells is worth a thread
_BYTES_PER_STATISTIC = 8  # each draw leaves one for every coefficient
_CLIMBS_ACROSS_FOLDS = 3  # under the centred coding: one for each side of a fold, and one between them


@verb()
def mple(
    model: Any,
    net: Any,
    *,
    responses: Any = None,
    missing: str = "impute",
    robust: bool | str = "auto",
    validation: Any = None,
    optimizer: Any = None,
    max_steps: int = 500,
    patience: int | None = 40,
    tune: bool = True,
    refit: bool | None = None,
    distributed: bool = False,
    seed: int | None = 0,
    progress: bool | None = None,
) -> PseudoLikelihoodFit:
    """Maximise the pseudo-likelihood, with standard errors that allow for the dependence.

    Args:
        model: A model, or a model class that takes no arguments.
        net: A `Network` or a networkx graph, with the labels.
        responses: Ids or a mask of the nodes to explain. The others keep their labels, as neighbours only.
        missing: `"impute"` averages over unlabelled nodes under the model; `"ignore"` drops their cliques.
        robust: `"auto"` keeps the model's own intervals unless the data show that they are too narrow, and then
            widens them. `False` always keeps them, and `True` widens them without the test. The name of a node
            column clusters them by it. The result prints which it has.
        validation: Ids whose labels count as missing while fitting. They stop a neural field's training and
            choose `l1="auto"`, and `predict` sees them. Where none are given, a fifth of the responses serve.
        optimizer: For neural fields: an Optax optimizer, by default Adam.
        max_steps: For neural fields: the most steps of training.
        patience: For neural fields: how many steps may pass without a better validation loss. `None` takes them
            all, and does not tune.
        tune: After training a neural field, rescale the clique terms if the validation labels call for it.
        refit: Whether to fit again with the validation labels, once they have set the number of steps or l1.
            By default only where they were not the user's.
        distributed: Fit jointly with the other processes of `jax.distributed`. Each then gives its own
            `responses`, and needs no other covariates.
        seed: For imputations, neural fields and the choice of that fifth. Nothing else is random.
        progress: Whether to show a bar. By default one appears on long work, in a terminal or a notebook.

    Returns:
        The fit. Penalised coefficients have no standard errors, and beside l1 or a neural field none has.

    Raises:
        EstimationError: Where the MPLE does not exist; it names the coefficients at fault. Also if training
            diverges, or the network is too small or dense for `robust=True`.
        DataError: If the network lacks what the model reads, or no label is left to fit or to validate on.
        ModelError: If the model or an option is not valid. A model that cannot use `optimizer`, `max_steps`,
            `patience`, `tune` or `refit` refuses it.

    Warns:
        ResultWarning: If the data cannot choose between two optima.

    Examples:
        >>> net = pg.Network.from_lattice({"x": np.random.default_rng(0).normal(size=(30, 30))})
        >>> model = pg.Ising("y ~ x")
        >>> net = net.with_columns(y=pg.simulate(model, net, {"field": [0, 0.5], "beta": 0.2}, seed=0))
        >>> beta = pg.mple(model, net).summary().loc["beta"]
        >>> bool(beta.lower < 0.2 < beta.upper)
        True
    """
    options = FitOptions(optimizer, max_steps, patience, tune, refit)
    options.check_values()
    check_robust(robust)
    if distributed:
        options.refuse("distributed=True fits no neural or penalised field")
        if validation is not None:
            raise ModelError("distributed=True takes no validation=.")
        return distributed_mple(model, net, responses, missing, robust)

    problem = lower_observed(model, net, responses, missing, validation)
    problem.require_unpooled("The MPLE")
    options.check_model(problem.ground, validation is not None)
    if not refit:  # which adds the validation labels, and they may have the class
        require_classes(problem)
    with naming_absent_classes(problem):
        if problem.ground.is_flexible:
            return FlexibleCall(responses, missing, robust, validation, options, generator()).run(problem)
        return _plain_mple(problem, robust)


def _plain_mple(problem: Problem, robust: bool | str) -> PseudoLikelihoodFit:
    """For a model with no penalised or neural field."""
    cut_network = partial(robustness_of, problem, robust)
    if names_clusters(robust):
        response_column(problem, robust)  # so that a slip in its name does not wait for the fit
    wait = meanwhile(cut_network) if len(problem.net) >= _LONG_TO_CUT else cut_network
    found = at_mple(problem.ground, problem.labels, generator())
    robustness = wait()
    if robustness is not None:
        found = robustness.calibrated(problem.ground, found)
    found = widen_to_profile(problem.ground, found)
    optima = announce(problem.ground.layout, found.mode.theta, found.rivals)
    return PseudoLikelihoodFit(Solved(problem, found.solution().remarking(optima)))


@verb()
def mle(
    model: Any,
    net: Any,
    *,
    method: str = "auto",
    responses: Any = None,
    missing: str = "impute",
    robust: bool | str = "auto",
    draws: int = 2000,
    seed: int | None = None,
    progress: bool | None = None,
) -> LikelihoodFit:
    """Maximise the likelihood itself. It can exist where the MPLE does not.

    Standard errors are from the observed information. Under the centred coding that can be far from the Fisher
    information, which all but vanishes near a critical point. There the likelihood may also have several peaks, of
    which the highest that is found is returned, and intervals are widened to the pseudo-likelihood's profile.

    Args:
        model: A model, or a model class that takes no arguments.
        net: A `Network` or a networkx graph, with the labels.
        method: `"exact"` by variable elimination, `"sampled"` by Monte Carlo, or `"auto"`: exact where
            that takes up to about 15 seconds.
        responses: Ids or a mask of the nodes to explain, as in `mple`.
        missing: `"impute"` sums over the unlabelled nodes; `"ignore"` drops their cliques.
        robust: Whether the intervals are checked and widened, as in `mple`.
        draws: The simulated networks behind a sampled estimate, at least 200. Its Monte Carlo error is about
            `se / sqrt(draws)`.
        seed: For the simulations. `None` gives others at every call.
        progress: Whether to show a bar, as in `mple`.

    Returns:
        The fit, with Wald intervals and its `log_likelihood`.

    Raises:
        EstimationError: Where the MLE does not exist, the model is degenerate for these labels, or the graph is
            too wide for `method="exact"`.
        DataError: If the network lacks what the model reads, or no response has a known label.
        ModelError: If the model or an option is not valid, or the model has a penalised or neural field.

    Warns:
        ResultWarning: If the data cannot choose between two optima.

    Examples:
        On a path, tanh(beta) is the mean product of neighbouring spins, here 5 / 9.

        >>> net = pg.Network.from_networkx(nx.path_graph(10)).with_columns(y=[0, 0, 0, 1, 1, 1, 1, 0, 0, 0])
        >>> fit = pg.mle(pg.Ising("y ~ 0"), net)
        >>> round(float(np.tanh(fit.params["beta"])), 3)
        0.556
    """
    check_choice("method", method, ("auto", "exact", "sampled"))
    check_count("draws", draws, _FEWEST_DRAWS)
    problem = lower_observed(model, net, responses, missing)
    layout = problem.ground.layout
    problem.require_unpooled("The MLE")
    problem.require_plain("The MLE", "Use pg.mple.")
    require_classes(problem)
    limits.check_draws(draws, _BYTES_PER_STATISTIC * layout.size)
    robustness = robustness_of(problem, robust)

    rng = generator()
    log_likelihood: Callable[[], Estimate]
    with naming_absent_classes(problem):
        likelihood = Likelihood(problem.ground, problem.labels)
        exact = _exact_likelihood(likelihood, method)
        start = find_start(likelihood, rng)
        remarks = {"intervals": "Wald, from the observed information"}
        if exact is None:
            best = sampled_mle(likelihood, start, draws, rng)
            remarks["Monte Carlo"] = (
                f"error of about {_monte_carlo_share(best):.2f} standard errors; see mc_se"
            )
            # Annealing waits until the value is asked for, but its seed is drawn here so that `seed` decides it.
            annealing_seed = int(rng.integers(2**63))
            log_likelihood = partial(_sampled_likelihood, likelihood, best.theta, annealing_seed, progress)
        else:
            best = exact_mle(likelihood, exact, start)
            check_exact(likelihood, exact, best.theta)
            value = exact.value(best.theta)
            remarks["log-likelihood"] = f"{value + problem.surplus.sum():.4f}"
            log_likelihood = partial(Estimate, value, 0.0, "exact")
    best = best.remarking(remarks)
    if robustness is not None:
        best = robustness.judge_at(problem.ground, problem.labels, best.theta).upon(layout, best)
    best = widen_near_folds(likelihood, best)
    optima = announce(layout, best.theta, best.rivals)
    return LikelihoodFit(Solved(problem, best.remarking(optima)), log_likelihood)


def _exact_likelihood(likelihood: Likelihood, method: str) -> ExactLikelihood | None:
    """The likelihood by elimination, or `None` if it is to be sampled."""
    if method == "sampled":
        return None
    if method == "exact":
        return ExactLikelihood(likelihood)
    budget_per_coefficient = budgets.EXACT_MLE_COST / max(len(likelihood.layout.free), 1)
    if not likelihood.is_log_linear:
        budget_per_coefficient /= _CLIMBS_ACROSS_FOLDS
    try:
        return ExactLikelihood(likelihood, budget_per_coefficient)
    except TooWide:
        return None


def _monte_carlo_share(solution: Solution) -> float:
    """The largest Monte Carlo error of a coefficient, in its standard errors."""
    assert solution.monte_carlo is not None
    assert solution.covariance is not None
    variance_ratios = np.diag(solution.monte_carlo) / np.diag(solution.covariance)
    return float(np.sqrt(variance_ratios).max(initial=0))


@verb(title="log-likelihood")
def _sampled_likelihood(likelihood: Likelihood, theta: Floats, seed: int, progress: bool | None) -> Estimate:
    """A verb of its own, since it runs after `mle` has returned. The decorator reads `seed` and `progress`."""
    return likelihood.sampled(theta, generator())

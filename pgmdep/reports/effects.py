"""What a change of covariates does to the class shares, directly and through the network.

A *world* is the fitted model on one set of covariates: the observed ones, or the shifted ones. An effect is the
shifted world's share of a class less the observed world's, averaged over the modelled nodes:

    direct = mean_i P_shifted(y_i = k | observed neighbours) - mean_i P(y_i = k | observed neighbours)
    total  = mean_i P_shifted(y_i = k) - mean_i P(y_i = k)

Both are computed at many values of the coefficients, `thetas`. The first rows repeat the estimate, to average out
the noise of sampling. The others are plausible values, whose spread gives the intervals once what is left of
that noise has been taken out.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pgmdep.compiler.lower import relower
from pgmdep.compiler.problem import Problem
from pgmdep.compiler.scope import is_number
from pgmdep.inference.sampling.predictive import Predictive, clique_scores
from pgmdep.kernels.codings.lookup import conditionals_of
from pgmdep.kernels.logits import probabilities
from pgmdep.kernels.neural.field import freeze
from pgmdep.network.network import Network
from pgmdep.preamble import generator, verb
from pgmdep.reports.denoising import denoised
from pgmdep.reports.replicates import completed_labels
from pgmdep.reports.tables import ESTIMATE_COLUMNS
from pgmdep.reports.total_effects import Worlds, total_effects
from pgmdep.results.result import Result, check_level, check_result
from pgmdep.support import limits
from pgmdep.support.errors import ModelError, check_count, listing
from pgmdep.support.types import Floats

_ROUNDING = 1e-13  # of a share
# A large network averages itself, so it needs fewer repeats of the estimate.
_NODES_TIMES_REPEATS = 2**20
_REPEATS_RANGE = (8, 64)


class _Rows(NamedTuple):
    """What is known at each row of `thetas`. Only `total` is noisy.

    Attributes:
        direct: Shape (thetas, labels, K).
        total: By two independent simulations, shape (2, thetas, labels, K).
        shares: The observed world's, given the observed neighbours: shape (thetas, labels, K).
        cliques: The leading scores of the cliques' coefficients, shape (thetas, directions).
    """

    direct: Floats
    total: Floats
    shares: Floats
    cliques: Floats


@verb("draws")
def effects(
    result: Result,
    shifts: Mapping[str, Any],
    *,
    draws: int = 256,
    level: float = 0.95,
    seed: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """The change in each class's share of the modelled nodes when covariates shift.

    `direct` holds every node's neighbours at their observed labels, `total` lets all labels find their new
    equilibrium, and `spillover` is the difference. They are causal only if the model is. Where a shift leads a pooled
    term to a new level or place, the estimate is for an average one, and the interval is over their spread.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        shifts: By column: an amount to add, one per node or for all; or for a text or boolean column,
            the new level.
        draws: Parameter values behind the intervals, from the posterior or the estimate's normal law. At least 8.
        level: The intervals' coverage.
        seed: Makes the draws repeatable.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.

    Returns:
        A row per (effect, class), or with several labels per (effect, label, class), with the columns `estimate`,
        `se`, `lower` and `upper`. The last three are NaN if the fit has no standard errors or lies on a bound.

    Raises:
        ModelError: If an option is not valid, or a shift is of a label, does not suit its column's type, or
            changes nothing in the model.
        DataError: If a column is not in the network, or a shift does not line up with the nodes or sets a level
            that the fit did not see, in a term that is not pooled.
        EstimationError: If the fit's own labellings are unlike its data, so that its equilibrium means nothing,
            or if no sampler mixes.
    """
    check_result(result, "effects")
    check_count("draws", draws, 8)
    solved = result.solved
    problem = solved.problem
    limits.check_draws(draws, 8 * solved.layout.size)
    check_level(level)
    _check_shifts(shifts, problem)
    shifted = relower(problem, _shifted_network(problem.net, shifts), problem.labels)

    rng = generator()
    repeats = int(np.clip(_NODES_TIMES_REPEATS // len(problem.net), *_REPEATS_RANGE))
    thetas = np.tile(solved.center, (repeats, 1))
    shifted_thetas = np.tile(solved.center_on(shifted), (repeats, 1))
    plausible = solved.plausible(draws, rng)
    if plausible is not None:
        thetas = np.vstack([thetas, plausible])
        shifted_thetas = np.vstack([shifted_thetas, solved.carry(plausible, shifted, rng)])
    solved.check_joint_law(problem, "the total effects")

    labels = completed_labels(result, rng)
    shifted_ground = freeze(shifted.ground, solved.solution.weights)
    worlds = Worlds(
        observed=Predictive(solved.ground, labels, thetas),
        shifted=Predictive(shifted_ground, labels, shifted_thetas),
    )
    average = _averaging_matrix(problem)
    total = total_effects(worlds, average, repeats, rng)
    before, after = (_conditional_shares(world, average) for world in worlds)
    direct = after - before
    has_no_effect = max(np.abs(direct).max(), np.abs(total).max()) < _ROUNDING
    if has_no_effect and not shifted.net.nodes.equals(problem.net.nodes):
        raise ModelError(f"Shifting {listing(shifts)} changes nothing in this model. Does a term read it?")
    cliques = clique_scores(solved.ground, thetas)
    return _table(problem, _Rows(direct, total, before, cliques), repeats, level)


def _check_shifts(shifts: Any, problem: Problem) -> None:
    if not isinstance(shifts, Mapping) or not shifts or shifts.keys() & problem.outcomes.classes.keys():
        raise ModelError(
            f"effects takes covariates with their shifts, such as {{'temperature': 2}}, not {shifts!r}."
        )


def _shifted_network(net: Network, shifts: Mapping[str, Any]) -> Network:
    columns = {}
    for name, shift in shifts.items():
        columns[name] = _shifted_column(name, net.column(name), net.parts.ids.align(shift, repr(name)))
    return net.with_columns(**columns)


def _shifted_column(name: str, column: pd.Series, shift: pd.Series) -> pd.Series:
    """A column after its shift. A node whose shift is missing keeps its value."""
    is_boolean = column.dtype.kind == "b"
    if is_boolean and shift.dropna().isin([0, 1]).all():
        return column.mask(shift.notna(), shift == 1)
    if not is_number(column):
        return shift.astype(object).fillna(column.astype(object))
    if is_boolean or shift.dtype.kind not in "iuf":
        wanted = "True or False" if is_boolean else "a number to add"
        raise ModelError(f"{name!r} takes {wanted}, not {listing(shift.unique(), 3)}.")
    return column + shift.fillna(0)


def _averaging_matrix(problem: Problem) -> Floats:
    """Shape (labels, modelled variables): each row averages over the variables of one label."""
    label_numbers = problem.ground.variables.label[problem.labels.modelled]
    belongs = label_numbers == np.arange(len(problem.outcomes))[:, None]
    return belongs / np.maximum(belongs.sum(axis=1, keepdims=True), 1)


def _conditional_shares(world: Predictive, average: Floats) -> Floats:
    """The mean chance of each class given the observed neighbours, shape (thetas, labels, K)."""
    shares = np.zeros((len(world.thetas), len(average), world.ground.classes))
    conditionals = conditionals_of(world.ground, world.labels)
    for row, theta in enumerate(world.thetas):
        chances, _ = probabilities(conditionals.design(theta).logits(theta))
        shares[row] = average @ chances.T
    return shares


def _table(problem: Problem, rows: _Rows, repeats: int, level: float) -> pd.DataFrame:
    outcomes = problem.outcomes
    fold = problem.ground.variables.fold
    by_name = {
        "direct": np.stack([rows.direct, rows.direct]),  # with no noise, the two simulations are one
        "spillover": rows.total - rows.direct,
        "total": rows.total,
    }
    tables = {}
    for name, values in by_name.items():
        for number, (label, classes) in enumerate(outcomes.classes.items()):
            pairs = fold(number, values[:, :, number])
            direct = fold(number, rows.direct[:, number])
            shares = fold(number, rows.shares[:, number])
            summaries = []
            for k in range(len(classes)):
                # A total effect is about the direct one, times a factor that the share and the cliques set.
                predictors = np.column_stack([direct[:, k], shares[:, k], rows.cliques])
                summaries.append(_summary(pairs[..., k], predictors, repeats, level))
            key = (name, label) if outcomes.several else name
            tables[key] = pd.DataFrame(summaries, classes, ESTIMATE_COLUMNS, float)
    index_names = ["effect", "label", "class"] if outcomes.several else ["effect", "class"]
    return pd.concat(tables, names=index_names)


def _summary(pairs: Floats, predictors: Floats, repeats: int, level: float) -> list[float]:
    """The estimate, se and interval of one effect on one class, from its two simulations (2, thetas)."""
    estimate = float(pairs[:, :repeats].mean())
    if len(predictors) == repeats:
        return [estimate, np.nan, np.nan, np.nan]
    plausible = denoised(pairs[:, repeats:], predictors[repeats:])
    lower, upper = np.quantile(plausible, [(1 - level) / 2, (1 + level) / 2])
    return [estimate, float(plausible.std(ddof=1)), lower, upper]

"""Goodness of fit: does the fitted model produce labellings like the observed one?

Each statistic of the observed labels is set among its values on labellings drawn from the fit. The model's *own*
statistics are the sums of its features, one for each free coefficient. The others are not fitted, so they test it.
"""

import textwrap
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from pgmdep.compiler.coefficients import hierarchies
from pgmdep.ground.cliques import Group
from pgmdep.ground.labels import Labels
from pgmdep.inference.pseudo.score_test import coupling_score
from pgmdep.kernels.statistics import statistics as sufficient_statistics
from pgmdep.network.distances import pairs_two_apart, skeleton
from pgmdep.preamble import generator, verb
from pgmdep.reports.replicates import completed_labels, replicates
from pgmdep.reports.statistics import DefaultStatistics
from pgmdep.reports.tables import Table
from pgmdep.results.result import Result, check_result
from pgmdep.support import limits
from pgmdep.support.errors import ModelError, check_count
from pgmdep.support.progress import expect, report
from pgmdep.support.types import Classes

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_OWN_STATISTICS = 200  # rows of the table; past it, only the clique terms' are listed
_MAX_OWN_PLOTTED = 20
_SIGNIFICANCE = 0.05
_GROSS_MISFIT = 4  # standard deviations by which the draws miss one of the model's own statistics
_REMARK_WIDTH = 100

Statistics = Mapping[str, Callable[[Any], float]]


class ScoreTest(NamedTuple):
    """The test for a coupling at distance 2. Both values are NaN where it does not apply.

    Attributes:
        z: Standard normal under the model, and positive if such pairs agree more than it predicts.
        p_value: Two-sided.
    """

    z: float
    p_value: float


class GoodnessOfFit(Table):
    """A row per statistic: `observed`, the simulated `mean` and `sd`, `t_ratio`, `p_value` and `in_model`.

    Attributes:
        score_test: The `z` and `p_value` of a test for dependence at distance 2 that the model lacks.
        simulated: Every draw's statistics.
        remark: The findings in words. It prints below the table.
    """

    _metadata: ClassVar[list[str]] = ["remark", "score_test", "simulated"]
    score_test: ScoreTest
    simulated: pd.DataFrame

    def plot(self) -> "Figure":
        """Draw each statistic's simulated spread, with the observed value on it.

        Returns:
            The Matplotlib figure. It shows at most 20 of the model's own statistics, and none that never varies.
        """
        from matplotlib import pyplot

        own = self[self.in_model][:_MAX_OWN_PLOTTED]
        rows = pd.concat([self[~self.in_model], own]).query("sd > 0")
        places = range(len(rows))
        figure, axis = pyplot.subplots(figsize=(7.5, 1.2 + 0.36 * len(rows)), layout="constrained")
        scores = (self.simulated[rows.index] - rows["mean"]) / rows["sd"]
        violins: Any = axis.violinplot(
            scores, places, orientation="horizontal", showextrema=False, widths=0.8
        )
        for body in violins["bodies"]:
            body.set(facecolor="0.7", alpha=0.7)
        colors = np.where(rows.p_value < _SIGNIFICANCE, "C3", "C0")
        axis.scatter(rows.t_ratio, places, c=colors, zorder=3)
        names = [f"{name} (fitted)" if is_own else name for name, is_own in rows.in_model.items()]
        axis.set_yticks(places, names, parse_math=False)
        axis.set(xlabel="standard deviations from the simulated mean", ylim=(len(rows) - 0.4, -0.6))
        title = f"Observed (dots, red if p < {_SIGNIFICANCE}) among simulated labellings"
        axis.set_title(title, fontsize="medium")
        axis.spines[["top", "right", "left"]].set_visible(False)
        axis.tick_params(axis="y", length=0)
        return figure


@verb("draws")
def gof(
    result: Result,
    *,
    statistics: Mapping[str, Callable[[Any], float]] | None = None,
    draws: int = 500,
    seed: int | None = None,
    progress: bool | None = None,
) -> GoodnessOfFit:
    """Compare the observed labels with labellings drawn from the fit.

    For a posterior, each labelling is from its own draw. Missing labels are imputed once from the fit.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        statistics: More statistics by name, each a function of the labels as a series by node id (with
            several labels, a data frame).
        draws: How many labellings to draw, at least 20.
        seed: Makes the draws repeatable.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.

    Returns:
        A table with a row per statistic and two-sided p-values. It has a `plot()` and a `score_test`.

    Raises:
        ModelError: If an argument is not valid, or one of `statistics` does not give one number.
        EstimationError: If no sampler mixes at the fit.
    """
    check_result(result, "gof")
    check_count("draws", draws, 20)
    limits.check_draws(draws, 8 * result.solved.layout.size)
    _check_statistics(statistics)
    rng = generator()
    labels = completed_labels(result, rng)
    measurer = _Measurer(result, statistics or {})
    observed = pd.Series(measurer.measure(labels), dtype=float)
    rows = []
    expect(draws)
    for drawn in replicates(result, labels, draws, rng):
        rows.append(measurer.measure(drawn))
        report(1, "draws")
    table = _table(observed, pd.DataFrame(rows, dtype=float), measurer.own_names)
    table.score_test = score_test(result, labels)
    table.remark = "\n".join(textwrap.fill(remark, _REMARK_WIDTH) for remark in _remarks(table))
    return table


def _check_statistics(statistics: Any) -> None:
    if statistics is None:
        return
    if not isinstance(statistics, Mapping) or not all(map(callable, statistics.values())):
        raise ModelError(
            "statistics= takes functions of the labels by name, such as {'share': lambda y: y.mean()}."
        )


def _table(observed: pd.Series, simulated: pd.DataFrame, own_names: list[str]) -> GoodnessOfFit:
    table = GoodnessOfFit({"observed": observed, "mean": simulated.mean(), "sd": simulated.std()})
    table["t_ratio"] = (observed - table["mean"]) / table["sd"]
    smaller_tail = np.minimum((simulated <= observed).sum(), (simulated >= observed).sum())
    # The observed labelling counts as one more draw, so no p-value is zero.
    table["p_value"] = np.minimum(2 * (smaller_tail + 1) / (len(simulated) + 1), 1)
    table["in_model"] = table.index.isin(own_names)
    table.simulated = simulated
    return table


def _remarks(table: GoodnessOfFit) -> Iterator[str]:
    if (table.t_ratio[table.in_model].abs() > _GROSS_MISFIT).any():
        yield (
            "Draws from the fit miss even its own statistics: it describes each node given its neighbours, but not "
            "the network as a whole. Add covariates that tell the nodes apart, or use pg.mle."
        )
    z, p_value = table.score_test
    if np.isnan(p_value):
        return
    finding = f"Score test for a coupling at distance 2: z = {z:.2f}, p = {p_value:.2g}."
    if p_value >= _SIGNIFICANCE:
        yield f"{finding} No sign of one."
    else:
        yield (
            f"{finding} The labels depend on each other further than the model allows. Add a term for that. "
            "Meanwhile, robust=True widens the intervals even where the default has not."
        )


class _Measurer:
    """All statistics of a labelling: the model's own, the default ones of each label, and the user's.

    Attributes:
        own_names: The names of the model's own, which are those of their coefficients.
    """

    def __init__(self, result: Result, users_statistics: Statistics) -> None:
        problem = result.solved.problem
        ground = result.solved.ground
        layout = ground.layout
        self._problem = problem
        self._ground = ground
        self._users_statistics = users_statistics
        listed = layout.free[layout.is_listed[layout.free]]
        self._own = listed if len(listed) <= _MAX_OWN_STATISTICS else ground.clique_coefficients
        self.own_names = [layout.names[position] for position in self._own]
        self._present = ~problem.labels.absent
        self._parts = problem.parts(self._present)
        self._defaults = []
        for part in self._parts:
            nodes = ground.variables.to_nodes(part.number, self._present, False)
            self._defaults.append(DefaultStatistics(problem.net, nodes, part.classes))

    def measure(self, labels: Labels) -> dict[str, float]:
        totals = self._ground.layout.statistics_to_user(sufficient_statistics(self._ground, labels))
        own = dict(zip(self.own_names, totals[self._own]))
        values = labels.values[self._present]
        return own | self._default(values) | self._users(values)

    def _default(self, values: Classes) -> dict[str, float]:
        found = {}
        for part, defaults in zip(self._parts, self._defaults):
            prefix = f"{part.name}: " if self._problem.outcomes.several else ""
            for name, value in defaults.measure(self._problem.class_numbers(part, values)).items():
                found[prefix + name] = value
        return found

    def _users(self, values: Classes) -> dict[str, float]:
        if not self._users_statistics:
            return {}
        problem = self._problem
        columns = {part.name: pd.Series(problem.decode(part, values), part.ids) for part in self._parts}
        table = pd.DataFrame(columns)
        shown = table if problem.outcomes.several else table.iloc[:, 0]
        return {name: _one_number(name, function(shown)) for name, function in self._users_statistics.items()}


def _one_number(name: str, value: Any) -> float:
    if np.size(value) != 1:
        raise ModelError(f"The statistic {name!r} must be one number, but its shape is {np.shape(value)}.")
    return float(np.ravel(value)[0])


def score_test(result: Result, labels: Labels) -> ScoreTest:
    """Test for one more coupling, shared by all labels, on the pairs at distance 2. It needs unshrunk estimates."""
    ground = result.solved.problem.ground
    if ground.is_flexible or hierarchies(ground.layout.blocks):
        return ScoreTest(np.nan, np.nan)
    variables = ground.variables
    pairs = pairs_two_apart(skeleton(result.net))
    members = np.hstack([variables.join((label, label), pairs) for label in variables.labels])
    has_response = labels.responses[members].any(axis=0)
    has_absent = labels.absent[members].any(axis=0)
    members = members[:, has_response & ~has_absent]
    # Each label has its own table of agreement, since one with fewer than K classes has copies of its first.
    class_maps = map(variables.class_map, variables.labels)
    agreements = np.array([own[:, None] == own for own in class_maps], float)
    group = Group(members, agreements[..., None], kind=variables.label[members[0]].astype(np.int32))
    z = coupling_score(ground, labels, result.solved.center, group)
    return ScoreTest(z, float(2 * special.ndtr(-abs(z))))

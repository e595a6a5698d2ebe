"""The estimates of several results side by side, as a table and as a plot."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgmdep.compiler.coefficients import hierarchies, read_params
from pgmdep.ground.form import Ground
from pgmdep.ground.layout import Layout
from pgmdep.reports.tables import ESTIMATE_COLUMNS, Table
from pgmdep.results.result import Result
from pgmdep.support.errors import ModelError, listing, warn

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MAX_PANELS = 48  # bounds the height of the figure
_MAX_PANELS_ACROSS = 4


class Comparison(Table):
    """A data frame with a row per parameter, and `estimate`, `se`, `lower` and `upper` under each name.

    Attributes:
        remark: Why the results' values differ in meaning, if they do. It prints below the table.
    """

    def plot(self, parameters: list[str] | None = None) -> "Figure":
        """Draw each parameter's estimates and intervals in a panel of its own.

        Args:
            parameters: The rows to draw, by default all.

        Returns:
            The Matplotlib figure. An estimate without an interval is a diamond.

        Raises:
            ModelError: If there are over 48 parameters, or one is not a row of the table.
        """
        from matplotlib import pyplot

        rows = list(self.index if parameters is None else parameters)
        if len(rows) > _MAX_PANELS or not set(rows) <= set(self.index):
            raise ModelError(f"Choose up to {_MAX_PANELS} rows with parameters=, from {listing(self.index)}.")
        names = list(self.columns.unique(0))
        across = 2 if len(rows) == 4 else min(len(rows), _MAX_PANELS_ACROSS)  # four panels make a square
        down = math.ceil(len(rows) / across)
        inches = (1.2 + 3 * across, down * (0.9 + 0.3 * len(names)))
        figure, axes = pyplot.subplots(
            down, across, figsize=inches, sharey=True, squeeze=False, layout="constrained"
        )
        for axis, row in zip(axes.flat, rows):
            self._draw_panel(axis, row, names)
        for axis in axes.flat[len(rows) :]:
            axis.remove()
        if self.remark:
            figure.supxlabel(self.remark, fontsize="small", wrap=True, parse_math=False)
        return figure

    def _draw_panel(self, axis: "Axes", row: str, names: list[str]) -> None:
        for place, name in enumerate(names):
            estimate, _, lower, upper = self.loc[row, name]
            color = f"C{place}"
            marker = "o" if np.isfinite(lower) else "D"
            axis.plot([lower, upper], [place, place], color=color, linewidth=2.5, solid_capstyle="butt")
            axis.plot(estimate, place, marker, color=color, markeredgecolor="white")
        left, right = axis.get_xlim()
        if left < 0 < right:
            axis.axvline(0, color="0.6", linewidth=0.8, zorder=0)
        axis.set_title(row, fontsize="medium", parse_math=False)
        axis.set_yticks(range(len(names)), names, parse_math=False)
        axis.set_ylim(len(names) - 0.4, -0.6)
        axis.locator_params(axis="x", nbins=5)
        axis.tick_params(axis="y", length=0)
        axis.spines[["top", "right", "left"]].set_visible(False)


def compare(results: Mapping[str, Any], *, scale: str = "model", level: float = 0.95) -> Comparison:
    """Set estimates and intervals side by side.

    Args:
        results: Results by name. A value may also be a `params` dict for the first result's model,
            such as the truth behind simulated data. That may give a pooled term's hyperparameters, such as
            `site_sd`, beside its coefficients or in their place.
        scale: `"model"`, or `"log_odds"` to make `exp(estimate)` an odds ratio in every coding, as in `summary`.
        level: The intervals' coverage.

    Returns:
        A table with a row per parameter of any of the results. It has a `plot()`.

    Raises:
        ModelError: If `results` holds no result, a `params` dict does not suit the model, or an option is not
            valid.

    Warns:
        ResultWarning: If the results differ in their coding or their reference class.
    """
    named = results.items() if isinstance(results, Mapping) else ()
    fitted = {name: result for name, result in named if isinstance(result, Result)}
    if not fitted:
        raise ModelError("compare takes a dict of results by name, such as {'mple': point, 'nuts': bayes}.")
    first = next(iter(fitted.values()))
    tables = {}
    for name, result in results.items():
        if name in fitted:
            tables[name] = result.summary(scale=scale, level=level)
        else:
            tables[name] = _params_table(first.solved.problem.ground, result, scale)
    table = Comparison(pd.concat(tables, axis=1, sort=False))
    table.remark = _difference_in_meaning(fitted)
    if table.remark:
        warn(table.remark)
    return table


def _params_table(ground: Ground, params: Any, scale: str) -> pd.DataFrame:
    """A `params` dict in the form of a `summary()`, with nothing but estimates."""
    layout = ground.layout
    factors = {block.name: block.log_odds if scale == "log_odds" else 1.0 for block in layout.blocks}
    rows: dict[str, float] = {}
    unstated = {}
    if isinstance(params, Mapping):
        params = dict(params)
        rows = _pop_hyperparameters(layout, params, factors)
        pooled = hierarchies(layout.blocks).keys() - params.keys()
        unstated = {
            block.name: layout.origin[block.span].reshape(block.shape)
            for block in layout.blocks
            if block.name in pooled
        }
        params |= unstated
    estimates = np.array(read_params(ground, params))
    for block in layout.blocks:
        estimates[block.span] *= np.nan if block.name in unstated else factors[block.name]
    listed = pd.Series(estimates, layout.names)[layout.is_listed]
    column = pd.concat([listed, pd.Series(rows, dtype=float)])
    return column.to_frame("estimate").reindex(columns=ESTIMATE_COLUMNS)


def _pop_hyperparameters(
    layout: Layout, params: dict[str, Any], factors: dict[str, float]
) -> dict[str, float]:
    """Take the pooled terms' hyperparameters out of `params`, as rows. `factors` multiply each term's coefficients."""
    rows: dict[str, float] = {}
    for term, prior in hierarchies(layout.blocks).items():
        for each in prior.hyperpriors:
            if each.site not in params:
                continue
            values = np.ravel(params.pop(each.site))
            if len(values) != len(each.names) or values.dtype.kind not in "iuf":
                raise ModelError(
                    f"params[{each.site!r}] must hold a number for each of {listing(each.names)}."
                )
            rows.update(zip(each.names, values * each.to_log_odds(factors[term])))
    return rows


def _difference_in_meaning(results: Mapping[str, Result]) -> str:
    """A sentence on the first convention that the results do not share, or an empty string."""
    conventions = {
        "codings": {name: result.coding for name, result in results.items()},
        "reference classes": {name: str(_reference_classes(result)) for name, result in results.items()},
    }
    for what, by_result in conventions.items():
        if len(set(by_result.values())) > 1:
            found = ", ".join(f"{name}: {convention}" for name, convention in by_result.items())
            return f"These results have different {what} ({found}), so a row's values differ in meaning."
    return ""


def _reference_classes(result: Result) -> list[Any]:
    return [classes[0] for classes in result.solved.problem.outcomes.classes.values()]

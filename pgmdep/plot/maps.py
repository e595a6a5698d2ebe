"""A value per node, drawn on the map or the graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgmdep.compiler.labels import class_numbers, sorted_levels
from pgmdep.network.network import as_network
from pgmdep.plot.canvas import MISSING_COLOR, Canvas
from pgmdep.results.result import Result, check_result
from pgmdep.support.errors import DataError, ModelError, listing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MAX_CLASSES = 20  # the colours in Matplotlib's longest qualitative palette
_TWO_COLORS = ["#f0d9a0", "#2b5c8a"]


def labels(source: Any, column: str | None = None, *, position: Sequence[str] | None = None) -> "Figure":
    """Draw the classes of a network's column, or of a result's label.

    Args:
        source: A network, a networkx graph or a result.
        column: The node column. For a result it is a label, and is needed only if there are several.
        position: Two node columns to draw at, across and up. By default its shapes or coordinates, else a layout.

    Returns:
        The Matplotlib figure. Nodes without a value are grey.

    Raises:
        DataError: If the column is not there or has over 20 values, or the nodes cannot be placed.
        ModelError: If `column` does not pick one of a result's labels.
    """
    from matplotlib import colors, patches

    if isinstance(source, Result):
        net = source.net
        column = chosen_label(source, column)
    else:
        net = as_network(source)
    values = net.column(str(column))
    classes = tuple(sorted_levels(values))
    if len(classes) > _MAX_CLASSES:
        raise DataError(
            f"{column!r} has {len(classes):,} distinct values, and a map can tell {_MAX_CLASSES} apart."
        )
    palette = _palette(len(classes))
    canvas = Canvas(net, position)
    numbers = class_numbers(values, classes, "")
    figure, (axis,) = canvas.figure(1)
    canvas.draw(
        axis,
        np.where(numbers < 0, np.nan, numbers),
        str(column),
        cmap=colors.ListedColormap(palette),
        vmin=-0.5,
        vmax=len(palette) - 0.5,
    )
    swatches = [patches.Patch(color=color) for color in palette[: len(classes)]]
    names = [f"{value:g}" if isinstance(value, float) else str(value) for value in classes]
    if (numbers < 0).any():
        swatches.append(patches.Patch(color=MISSING_COLOR))
        names.append("missing")
    legend = figure.legend(swatches, names, loc="outside right center", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return figure


def probabilities(
    result: Result,
    table: pd.DataFrame | None = None,
    *,
    label: str | None = None,
    position: Sequence[str] | None = None,
) -> "Figure":
    """Draw class probabilities on a result's network.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        table: Probabilities by node id with a column per class, as from `predict`. By default `result.fitted()`.
        label: The label to draw, if the model has several.
        position: Two node columns to draw at, across and up. By default its shapes or coordinates, else a layout.

    Returns:
        The Matplotlib figure, with a panel per class or, of two classes, for the second.

    Raises:
        ModelError: If `result` is not a result, or `label` does not pick one of its labels.
        DataError: If the nodes cannot be placed.
    """
    label = chosen_label(result, label)
    chances = _shown_columns(result.fitted() if table is None else table, label)
    panels = {f"P({label} = {name})": chances[name] for name in chances.columns}
    return _draw_panels(result, panels, position, cmap="viridis", vmin=0, vmax=1)


def residuals(result: Result, *, label: str | None = None, position: Sequence[str] | None = None) -> "Figure":
    """Draw each response's class indicator less its fitted probability.

    Patches of one colour are structure that the model lacks.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        label: The label to draw, if the model has several.
        position: Two node columns to draw at, across and up. By default its shapes or coordinates, else a layout.

    Returns:
        The Matplotlib figure, with a panel per class or, of two classes, for the second.

    Raises:
        ModelError: If `result` is not a result, or `label` does not pick one of its labels.
        DataError: If the nodes cannot be placed.
    """
    label = chosen_label(result, label)
    chances = _shown_columns(result.fitted(), label)
    observed = result.net.column(label).reindex(chances.index)
    panels = {}
    for name in chances.columns:
        panels[f"residual of {label} = {name}"] = (observed == name).astype(float) - chances[name]
    return _draw_panels(result, panels, position, cmap="RdBu_r", vmin=-1, vmax=1)


def chosen_label(result: Result, label: str | None) -> str:
    """The label that the user named, or else the model's only one."""
    check_result(result, "This plot")
    known = list(result.solved.problem.outcomes.classes)
    if label is None and len(known) == 1:
        return known[0]
    if label is None or label not in known:
        raise ModelError(f"Choose the label to plot from {listing(known)}.")
    return label


def _palette(classes: int) -> list[Any]:
    """At least one colour for each class."""
    from matplotlib import color_sequences

    if classes == 2:
        return _TWO_COLORS
    return color_sequences["tab10" if classes <= 10 else "tab20"]


def _shown_columns(table: pd.DataFrame, label: str) -> pd.DataFrame:
    """One label's probabilities. The first of two classes is left out, since it mirrors the second."""
    if table.columns.nlevels > 1:
        table = table[label]
    return table.iloc[:, 1:] if table.shape[1] == 2 else table


def _draw_panels(
    result: Result, panels: dict[str, pd.Series], position: Sequence[str] | None, **colors: Any
) -> "Figure":
    """A panel for each series by node id, under its title, with one colour bar for all."""
    from matplotlib import patches

    canvas = Canvas(result.net, position)
    figure, axes = canvas.figure(len(panels))
    for axis, (title, values) in zip(axes, panels.items()):
        by_node = values.reindex(result.net.ids).to_numpy(float)
        drawn = canvas.draw(axis, by_node, title, **colors)
    bar = figure.colorbar(drawn, ax=axes, shrink=0.75, fraction=0.04, pad=0.02)
    bar.outline.set_visible(False)
    if np.isnan(by_node).any():
        figure.legend(
            [patches.Patch(color=MISSING_COLOR)], ["no value"], loc="outside lower right", frameon=False
        )
    return figure

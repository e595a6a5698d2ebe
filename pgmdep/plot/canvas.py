"""Drawing a value per node: in its polygon, on the lattice, at coordinates, or on a layout of the graph."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from pgmdep.compiler.scope import numbers
from pgmdep.network.distances import skeleton
from pgmdep.network.network import Network
from pgmdep.network.sources.shapes import has_geometry
from pgmdep.plot import shapes
from pgmdep.support.errors import DataError
from pgmdep.support.types import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.cm import ScalarMappable
    from matplotlib.figure import Figure

# An iteration of the layout takes time and memory in the square of the nodes. So their number is limited, and
# larger graphs get fewer iterations, within a range.
_MAX_LAYOUT_NODES = 5000
_LAYOUT_PAIR_BUDGET = 1.2e8
_LAYOUT_ITERATIONS = (25, 200)
# The layout is drawn in to this many median radii, so that stray components do not shrink the rest.
_LAYOUT_RADIUS = 2.5
# Keeps a length that is divided by above zero when the points coincide.
_TINY = 1e-9
# A grid with more cells per node than this would be a nearly empty image.
_MAX_CELLS_PER_NODE = 20

# A panel's height over its width is kept in this range, so that it stays legible.
_ASPECT_RANGE = (0.08, 1.6)
# Panels flatter than this are strips, which take a row each.
_STRIP_ASPECT = 0.3
_MAX_PANELS_ACROSS = 3
# In inches: the longer side of a panel, and the room for a legend and for each row's titles.
_STRIP_SIDE = 10
_LONE_PANEL_SIDE = 5
_PANEL_SIDE = 3.4
_LEGEND_WIDTH = 1.3
_TITLE_HEIGHT = 0.7

# More edges than this are slow to draw, and cannot be told apart.
_MAX_EDGES = 50_000
# Edges share a total opacity, and nodes a total area in square points, so that large graphs do not blot out.
_TOTAL_OPACITY = 400
_OPACITY_RANGE = (0.02, 0.8)
_TOTAL_AREA = 12_000
_AREA_RANGE = (3, 110)
# Each node lies on a light grey backing, which shows where its value is missing. 0 is white and 1 is black.
_BACKING_DARKNESS = 0.12
MISSING_COLOR = str(1 - _BACKING_DARKNESS)
# A marker's backing has this much more area, so that it outlines the marker too.
_BACKING_AREA = 1.2
# Borders are this wide in points among a hundred polygons or fewer, and thinner as polygons get smaller.
_BORDER_WIDTH = 0.5
_POLYGONS_AT_FULL_WIDTH = 100


class Canvas:
    """Where each node goes. Nodes on a regular grid become the cells of an image.

    Args:
        position: Two columns, across and up. Without them the network's `geometry` is used, or else its own
            coordinates, its lattice, or a layout of its graph.

    Attributes:
        points: Shape (nodes, 2).
        downward: Whether the second coordinate counts rows, from the top.
        regular: Whether the points are drawn as an image.
    """

    def __init__(self, net: Network, position: Sequence[str] | None) -> None:
        self.net = net
        is_map = not position and has_geometry(net.parts.nodes)
        if is_map and net.parts.coordinates:  # which place every node, where some shapes may be missing
            is_map = not net.column("geometry").hasnans
        position = position or net.parts.position_columns()
        self.points = shapes.centers(net.column("geometry")) if is_map else _points(net, position)
        if not np.isfinite(self.points).all():
            raise DataError(f"The position {position!r} is missing at some nodes.")
        self._outlines = shapes.outlines(net.column("geometry")) if is_map else None
        self.downward = position is None or list(position)[1] == "row"
        self._cells = self.points - self.points.min(axis=0)
        self._extent = self._cells.max(axis=0) + 1
        is_whole = not is_map and not (self._cells % 1).any()
        self.regular = is_whole and len(net) <= self._extent.prod() <= _MAX_CELLS_PER_NODE * len(net)

    def figure(self, panels: int) -> tuple["Figure", Any]:
        """A figure whose panels have the shape of the data, and a flat array of its axes."""
        from matplotlib import pyplot

        drawn = (
            self.points if self._outlines is None else np.vstack([path.vertices for path in self._outlines])
        )
        width, height = np.ptp(drawn, axis=0) + (1 if self.regular else _TINY)
        aspect = float(np.clip(height / width, *_ASPECT_RANGE))
        if aspect < _STRIP_ASPECT:
            across = 1
            panel_width: float = _STRIP_SIDE
        else:
            across = min(panels, _MAX_PANELS_ACROSS)
            side = _LONE_PANEL_SIDE if panels == 1 else _PANEL_SIDE
            panel_width = side / max(aspect, 1)
        down = -(-panels // across)
        size = (across * panel_width + _LEGEND_WIDTH, down * (panel_width * aspect + _TITLE_HEIGHT))
        figure, axes = pyplot.subplots(down, across, figsize=size, squeeze=False, layout="constrained")
        for axis in axes.flat:
            axis.set_axis_off()
        return figure, axes.ravel()

    def draw(self, axis: "Axes", values: Floats, title: str, **colors: Any) -> "ScalarMappable":
        """Draw one panel, grey where a node's value is NaN. Returns what a colour bar needs.

        Args:
            colors: Matplotlib's `cmap`, `vmin` and `vmax`.
        """
        axis.set_title(title, fontsize="medium", parse_math=False)
        if self._outlines is not None:
            return _draw_polygons(axis, self._outlines, values, colors)
        if self.regular:
            return self._draw_image(axis, values, colors)
        self._draw_edges(axis)
        return self._draw_nodes(axis, values, colors)

    def _draw_image(self, axis: "Axes", values: Floats, colors: dict[str, Any]) -> "ScalarMappable":
        width, height = self._extent.astype(int)
        columns, rows = self._cells.T.astype(int)
        backing = np.full((height, width), np.nan)
        backing[rows, columns] = _BACKING_DARKNESS
        image = np.full((height, width), np.nan)
        image[rows, columns] = values
        options: dict[str, Any] = {
            "origin": "upper" if self.downward else "lower",
            "interpolation": "nearest",
        }
        axis.imshow(backing, cmap="gray_r", vmin=0, vmax=1, **options)
        return axis.imshow(image, **options, **colors)

    def _draw_edges(self, axis: "Axes") -> None:
        from matplotlib.collections import LineCollection

        ends = np.stack(sparse.triu(skeleton(self.net)).nonzero(), axis=1)[:_MAX_EDGES]
        opacity = float(np.clip(_TOTAL_OPACITY / (len(ends) + 1), *_OPACITY_RANGE))
        lines = LineCollection(self.points[ends], colors="0.5", linewidths=0.6, alpha=opacity, zorder=1)
        axis.add_collection(lines)

    def _draw_nodes(self, axis: "Axes", values: Floats, colors: dict[str, Any]) -> "ScalarMappable":
        x, y = self.points.T
        area = float(np.clip(_TOTAL_AREA / len(values), *_AREA_RANGE))
        axis.scatter(
            x, y, s=area * _BACKING_AREA, color=MISSING_COLOR, edgecolors="0.5", linewidths=0.3, zorder=2
        )
        axis.set_aspect("equal")
        return axis.scatter(x, y, s=area, c=values, linewidths=0, zorder=3, **colors)


def _draw_polygons(
    axis: "Axes", outlines: list[Any], values: Floats, colors: dict[str, Any]
) -> "ScalarMappable":
    from matplotlib import colormaps
    from matplotlib.collections import PathCollection

    width = _BORDER_WIDTH * min(1, np.sqrt(_POLYGONS_AT_FULL_WIDTH / len(outlines)))
    palette = colormaps.get_cmap(colors["cmap"]).with_extremes(bad=MISSING_COLOR)
    polygons = PathCollection(outlines, array=values, cmap=palette, edgecolors="0.35", linewidths=width)
    polygons.set_clim(colors["vmin"], colors["vmax"])
    axis.add_collection(polygons)
    axis.autoscale_view()
    axis.set_aspect("equal")
    return polygons


def _points(net: Network, position: Sequence[str] | None) -> Floats:
    if position is not None:
        if len(position) != 2:
            raise DataError(f"position= takes two columns, across and up, not {position!r}.")
        return np.stack([numbers(name, net.column(name)) for name in position], axis=1)
    grid = net.parts.grid
    if grid is None:
        return _layout(net)
    *slices, rows, columns = np.unravel_index(net.ids.to_numpy(), grid)
    across = columns + sum(slices) * (grid[-1] + 1)  # the slices of a volume go side by side, a cell apart
    return np.stack([across, rows], axis=1).astype(float)


def _layout(net: Network) -> Floats:
    """Points from networkx's ForceAtlas2, with the outlying ones drawn in."""
    import networkx as nx

    if len(net) > _MAX_LAYOUT_NODES:
        raise DataError(
            f"{len(net):,} nodes are too many to lay out (the limit is {_MAX_LAYOUT_NODES:,}). Give two "
            "columns as position=, or plot a subgraph."
        )
    graph = nx.from_scipy_sparse_array(skeleton(net))
    iterations = int(np.clip(_LAYOUT_PAIR_BUDGET / len(graph) ** 2, *_LAYOUT_ITERATIONS))
    by_node = nx.forceatlas2_layout(graph, max_iter=iterations, seed=0)
    points = np.array(list(by_node.values()))
    offsets = points - np.median(points, axis=0)
    radius = np.linalg.norm(offsets, axis=1, keepdims=True)
    limit = _LAYOUT_RADIUS * np.median(radius) + _TINY
    return offsets / np.sqrt(1 + (radius / limit) ** 2)

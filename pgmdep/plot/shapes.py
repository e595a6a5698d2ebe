"""Shapes from the column `geometry`, as Matplotlib draws them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pgmdep.network.sources.shapes import ring_points
from pgmdep.support.errors import DataError, listing
from pgmdep.support.extras import require_spatial
from pgmdep.support.types import Floats

if TYPE_CHECKING:
    from matplotlib.path import Path


def centers(geometry: pd.Series) -> Floats:
    """Each shape's centroid, shape (nodes, 2)."""
    shapely = require_spatial("shapely")
    shapes = geometry.to_numpy()
    is_absent = shapely.is_missing(shapes) | shapely.is_empty(shapes)
    if is_absent.any():
        raise DataError(
            f"The geometry is missing at node {listing(geometry.index[is_absent])}. Plot a subgraph."
        )
    return shapely.get_coordinates(shapely.centroid(shapes))


def outlines(geometry: pd.Series) -> "list[Path] | None":
    """One path for each node, with all its parts and holes. `None` unless every shape is a polygon."""
    from matplotlib.path import Path

    shapely = require_spatial("shapely")
    shapes: Any = geometry.to_numpy()
    if (shapely.get_dimensions(shapes) != 2).any():
        return None
    # Matplotlib leaves a ring unfilled only if it runs against the one round it.
    points, ring, owners = ring_points(shapely.orient_polygons(shapes))
    codes = np.full(len(points), Path.LINETO, Path.code_type)
    codes[np.diff(ring, prepend=-1) > 0] = Path.MOVETO
    codes[np.diff(ring, append=-1) != 0] = Path.CLOSEPOLY
    starts = np.searchsorted(owners, np.arange(1, len(shapes)))
    return list(map(Path, np.split(points, starts), np.split(codes, starts)))

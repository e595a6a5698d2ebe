"""Shapes from the column `geometry`, as Matplotlib draws them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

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
    parts, shape_of_part = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    codes = np.full(len(points), Path.LINETO, Path.code_type)
    codes[np.diff(ring, prepend=-1) > 0] = Path.MOVETO
    codes[np.diff(ring, append=len(rings)) > 0] = Path.CLOSEPOLY
    starts = np.searchsorted(shape_of_part[part_of_ring][ring], np.arange(1, len(shapes)))
    return list(map(Path, np.split(points, starts), np.split(codes, starts)))

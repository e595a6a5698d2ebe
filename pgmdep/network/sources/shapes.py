"""Which polygons touch, through Shapely.

Under *queen* contiguity a shared point is enough, and under *rook* contiguity they share a stretch of border.
Polygons that overlap are neighbours under both. Most neighbours have a vertex or a side in common, which sorting
finds quickly. Only the other pairs that lie close are compared as shapes.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.network.sources.tables import find_column
from pgmdep.support.arrays import pair_keys
from pgmdep.support.errors import DataError, check_choice, listing
from pgmdep.support.extras import require_spatial
from pgmdep.support.types import Floats, Ints

# A gap below this share of the largest coordinate is rounding: some micrometres, in UTM or in degrees.
_GAP = 1e-12
# A contact that is no longer than this many gaps is a corner. Sharp corners give many.
_GAPS_IN_CORNER = 1000
_POLYGONS = ("Polygon", "MultiPolygon")


def has_geometry(nodes: pd.DataFrame) -> bool:
    """Whether the column `geometry` holds GeoPandas's shapes. GeoPandas is optional, so it is not imported."""
    return "geometry" in nodes and nodes["geometry"].dtype.name == "geometry"


def with_geometry(frame: Any) -> pd.DataFrame:
    """A GeoDataFrame whose active shapes are in the column `geometry`."""
    name = getattr(frame, "active_geometry_name", None)
    if name is None:
        raise DataError(f"Expected a GeoDataFrame with a geometry, not {type(frame).__name__}.")
    if name == "geometry":
        return frame
    return frame.rename(columns={"geometry": "geometry_"}).rename_geometry("geometry")


def without_placeholder_ids(frame: pd.DataFrame) -> pd.DataFrame:
    """GIS programs give a new layer a column `Id`, all zero or empty. It holds no ids, and gains an underscore."""
    column = find_column(frame.columns, "id")
    if column is None or len(frame) < 2 or frame[column].nunique() > 1:
        return frame
    return frame.rename(columns={column: f"{column}_"})


def touching_pairs(geometry: pd.Series, contiguity: str) -> Ints:
    """The positions of the neighbours, each pair once, shape (2, pairs)."""
    check_choice("contiguity", contiguity, ("queen", "rook"))
    shapely = require_spatial("shapely")
    shapes = _polygons(geometry)
    gap = _GAP * np.abs(shapely.total_bounds(shapes)).max()
    bounds = shapely.bounds(shapes)
    boxes = shapely.box(*(bounds + gap * np.array([-1, -1, 1, 1])).T)
    pairs = shapely.STRtree(shapes).query(boxes)
    pairs = pairs[:, pairs[0] < pairs[1]]
    if contiguity == "rook":
        pairs = pairs[:, _overlap_of_boxes(bounds, pairs) > _GAPS_IN_CORNER * gap]
    are_neighbors = np.isin(pair_keys(*pairs), _sharing(shapes, contiguity))
    first, second = shapes[pairs[:, ~are_neighbors]]
    are_near = shapely.dwithin(first, second, gap)
    if contiguity == "rook":
        are_near[are_near] = _contact(first[are_near], second[are_near], gap) > _GAPS_IN_CORNER * gap
    are_neighbors[~are_neighbors] = are_near
    return pairs[:, are_neighbors]


def _polygons(geometry: pd.Series) -> Any:
    series = require_spatial("geopandas").GeoSeries(geometry)
    if series.empty:
        raise DataError("The map has no shapes.")
    is_absent = series.isna() | series.is_empty
    if is_absent.any():
        raise DataError(f"The geometry is missing or empty in row {listing(series.index[is_absent])}.")
    others = sorted(set(series.geom_type) - set(_POLYGONS))
    if others:
        raise DataError(
            f"Contiguity needs polygons, and the geometry has {listing(others)}. Give the edges too or, for points, "
            "use pg.Network.from_coordinates(frame.join(frame.get_coordinates()), ['x', 'y'], k=4)."
        )
    return series.to_numpy()


def _overlap_of_boxes(bounds: Floats, pairs: Ints) -> Floats:
    """The longer side of what each pair's bounding boxes share."""
    first, second = bounds[pairs]
    return (np.minimum(first[:, 2:], second[:, 2:]) - np.maximum(first[:, :2], second[:, :2])).max(axis=1)


def ring_points(polygons: Any) -> tuple[Floats, Ints, Ints]:
    """The points of every ring in turn, shape (points, 2), with the number of each one's ring and of its polygon."""
    shapely = require_spatial("shapely")
    parts, polygon_of_part = shapely.get_parts(polygons, return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    points, ring = shapely.get_coordinates(rings, return_index=True)
    return points, ring, polygon_of_part[part_of_ring][ring]


def _sharing(shapes: Any, contiguity: str) -> Ints:
    """The keys of the pairs that have a vertex or, for rook contiguity, a side in common."""
    points, ring, owners = ring_points(shapes)
    shared, _ = pd.factorize(points.view(complex).ravel())
    if contiguity == "rook":
        is_side = (ring[1:] == ring[:-1]) & (shared[1:] != shared[:-1])
        sides = np.sort([shared[:-1][is_side], shared[1:][is_side]], axis=0)
        shared, _ = pd.factorize(pair_keys(*sides))
        owners = owners[1:][is_side]
    holds = sparse.csr_array((np.ones(len(owners), bool), (owners, shared)))
    return pair_keys(*(holds @ holds.T).nonzero())


def _contact(first: Any, second: Any, gap: float) -> Floats:
    """The perimeter of the part of each first shape that lies within a gap of the second."""
    shapely = require_spatial("shapely")
    grown = shapely.buffer(shapely.make_valid(second), 2 * gap, quad_segs=1)
    return shapely.length(shapely.intersection(shapely.make_valid(first), grown))

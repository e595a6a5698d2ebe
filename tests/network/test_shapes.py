import geopandas
import libpysal
import numpy as np
import pandas as pd
import pytest
import shapely
from matplotlib import pyplot
from matplotlib.colors import to_rgb

import pgmdep as pg
from tests.files.writing import links, pairs


def frame_of(shapes, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=32633)


def squares(side, step=1.0, origin=0.0):
    x, y = origin + step * np.indices((side, side)).reshape(2, -1)
    return shapely.box(x, y, x + step, y + step)


@pytest.mark.parametrize("contiguity", ["queen", "rook"])
def test_contiguity_equals_libpysals(contiguity):
    cells = shapely.voronoi_polygons(shapely.multipoints(np.random.default_rng(0).random((60, 2))))
    for frame in (frame_of(cells.geoms), frame_of(squares(5))):
        expected = libpysal.graph.Graph.build_contiguity(frame, rook=contiguity == "rook")
        assert pairs(pg.Network.from_geodataframe(frame, contiguity=contiguity)) == links(
            *expected.adjacency.index
        )


@pytest.mark.parametrize(("contiguity", "edges"), [("queen", 342), ("rook", 180)])
@pytest.mark.parametrize("origin", [0, 4_500_000])
def test_rounding_decides_no_edge(contiguity, edges, origin):
    frame = frame_of(squares(10, 0.1, origin))
    assert len(pg.Network.from_geodataframe(frame, contiguity=contiguity).edges) == edges


def test_borders_without_a_common_vertex_overlaps_holes_and_islands():
    shapes = {
        "wall": shapely.box(0, 0, 4, 1),
        "brick": shapely.box(1, 1, 2, 2),
        "tip": shapely.Polygon([(3, 1), (2.5, 2), (3.5, 2)]),
        "overlap": shapely.box(3.5, -1, 5, 0.5),
        "ring": shapely.box(10, 0, 13, 3) - shapely.box(11, 1, 12, 2),
        "enclave": shapely.MultiPolygon([shapely.box(11, 1, 12, 2), shapely.box(-1, 0, 0, 1)]),
        "island": shapely.box(20, 20, 21, 21),
    }
    frame = frame_of(shapes.values(), id=list(shapes)).rename_geometry("outline")
    rook = links(("wall", "brick"), ("wall", "overlap"), ("ring", "enclave"), ("wall", "enclave"))
    assert pairs(pg.Network.from_geodataframe(frame, contiguity="rook")) == rook
    assert pairs(pg.Network.from_geodataframe(frame)) == rook | links(("wall", "tip"))


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (frame_of(shapely.points([0, 1], [0, 1])), "from_coordinates"),
        (frame_of([shapely.box(0, 0, 1, 1), None]), "missing or empty in row 1"),
        (pd.DataFrame({"y": [0]}), "Expected a GeoDataFrame"),
    ],
)
def test_what_has_no_contiguity_is_refused(frame, message):
    with pytest.raises(pg.DataError, match=message):
        pg.Network.from_geodataframe(frame)


def color_at(figure, x, y):
    figure.canvas.draw()
    across, up = figure.axes[0].transData.transform((x, y)).astype(int)
    return np.asarray(figure.canvas.buffer_rgba())[-up, across, :3] / 255


def test_polygons_are_drawn_in_their_classes_colours_with_holes():
    ring = shapely.Polygon(shapely.box(0, 0, 3, 3).exterior, [shapely.box(1, 1, 2, 2).exterior])
    frame = frame_of([ring, shapely.box(3, 0, 6, 3), shapely.box(6, 0, 9, 3)], y=["a", "b", None])
    figure = pg.plot.labels(pg.Network.from_geodataframe(frame), "y")
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b", "missing"]
    for swatch, x in zip(legend.get_patches(), (0.5, 4.5, 7.5)):
        np.testing.assert_allclose(color_at(figure, x, 1.5), to_rgb(swatch.get_facecolor()), atol=0.01)
    assert (color_at(figure, 1.5, 1.5) == 1).all()
    assert figure.axes[0].get_aspect() == 1
    pyplot.close(figure)


def test_points_are_drawn_where_they_lie():
    frame = frame_of(shapely.points([0, 4, 9], [0, 3, 1]), y=[0, 1, 1])
    figure = pg.plot.labels(pg.Network(frame, pd.DataFrame({"source": [0], "target": [1]})), "y")
    np.testing.assert_array_equal(figure.axes[0].collections[-1].get_offsets(), frame.get_coordinates())
    assert figure.axes[0].get_aspect() == 1
    pyplot.close(figure)


def test_a_saved_fit_keeps_its_map(tmp_path):
    frame = frame_of(squares(8), y=np.random.default_rng(0).integers(2, size=64), owner="private")
    frame.to_file(tmp_path / "map.gpkg")
    model = pg.Ising("y ~ 1")
    pg.mple(model, pg.read_network(tmp_path / "map.gpkg", contiguity="rook")).save(tmp_path / "fit.pgm")
    loaded = pg.load(tmp_path / "fit.pgm", model)
    assert set(loaded.net.nodes) == {"y", "geometry"}
    assert loaded.net.nodes.geometry.tolist() == frame.geometry.tolist()
    assert loaded.net.nodes.geometry.array.crs == frame.crs
    figure = pg.plot.probabilities(loaded)
    np.testing.assert_allclose(figure.axes[0].collections[0].get_array(), loaded.fitted()[1])
    pyplot.close(figure)

"""Maps and their tables, through pyogrio: GeoPackage, shapefile, GeoJSON and DBF."""

import struct
import tempfile
from pathlib import Path
from typing import Any

import pandas as pd

from pgmdep.files.graph import Edges, Graph, RowOrder
from pgmdep.files.ids import as_ids
from pgmdep.files.text import encoding_of
from pgmdep.network.relation import no_attributes
from pgmdep.network.sources.shapes import touching_pairs, with_geometry, without_placeholder_ids
from pgmdep.network.sources.tables import find_column
from pgmdep.support.errors import DataError, listing
from pgmdep.support.extras import require_spatial

# Places in a DBF file: its header's length, its code page, and each field's record, which begins with its name.
_HEADER_LENGTH = struct.Struct("<8xH")
_CODE_PAGE = 29
_FIELD_BYTES = 32
_NAME_BYTES = 11
# These two say nothing: no code page, and "that of the machine which wrote it".
_UNSTATED_CODE_PAGES = (0, 0x57)
_LOGICAL = dict.fromkeys("TtYy", True) | dict.fromkeys("FfNn", False)


def read_layer(path: Path, encoding: str | None) -> pd.DataFrame:
    """A file's only layer, with its shapes in the column `geometry` if it has any."""
    return without_placeholder_ids(_read(path, encoding))


def _read(path: Path, encoding: str | None) -> pd.DataFrame:
    if path.suffix.lower().endswith(("parquet", ".pq")):
        return with_geometry(require_spatial("geopandas").read_parquet(path)).reset_index(drop=True)
    pyogrio = require_spatial("pyogrio")
    if path.suffix.lower() == ".dbf":
        return _read_dbf(path, encoding)
    if path.suffix.lower() == ".shp":
        shapes = pyogrio.read_dataframe(path, columns=[])
        table = path.with_suffix(".DBF" if path.suffix.isupper() else ".dbf")
        return _read_dbf(table, encoding).set_geometry(shapes.geometry) if table.exists() else shapes
    layers = [name for name, geometry in pyogrio.list_layers(path) if geometry is not None]
    if len(layers) != 1:
        raise DataError(
            f"{path.name} has the layers {listing(layers)}. Choose one with "
            "pg.Network.from_geodataframe(geopandas.read_file(path, layer=...))."
        )
    return pyogrio.read_dataframe(path, layer=layers[0])


def layer_graph(layer: pd.DataFrame, contiguity: str) -> Graph:
    """Polygons joined where they touch. A column `id` holds their ids, as in any table; else they count from 0."""
    ends = touching_pairs(layer["geometry"], contiguity)
    edges = Edges(ends, no_attributes(ends), directed=False, are_pairs=True)
    key = find_column(layer.columns, "id")
    if key is None:
        return Graph(pd.RangeIndex(len(layer)), {None: edges}, RowOrder.UNUSUAL, {}, layer)
    ids = as_ids(layer[key])
    return Graph(ids, {None: edges}, RowOrder.UNUSUAL, {"id": ids}, layer.drop(columns=key))


def _read_dbf(path: Path, encoding: str | None) -> Any:
    """GDAL reads a blank logical cell as false, so it is given a copy in which those fields are text."""
    data = bytearray(path.read_bytes())
    (header_length,) = _HEADER_LENGTH.unpack_from(data)
    kinds = range(_FIELD_BYTES + _NAME_BYTES, header_length - 1, _FIELD_BYTES)
    logical = [number for number, place in enumerate(kinds) if data[place] == ord("L")]
    for number in logical:
        data[kinds[number]] = ord("C")
    code_page = path.with_suffix(".CPG" if path.suffix.isupper() else ".cpg")
    if encoding is None and not code_page.exists() and data[_CODE_PAGE] in _UNSTATED_CODE_PAGES:
        encoding = encoding_of(bytes(data[header_length:]))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "table.dbf")
        copy.write_bytes(data)
        if encoding is None and code_page.exists():
            copy.with_suffix(".cpg").write_bytes(code_page.read_bytes())
        table = require_spatial("pyogrio").read_dataframe(copy, encoding=encoding, read_geometry=False)
    for name in table.columns[logical]:
        table[name] = table[name].map(_LOGICAL)
    return table

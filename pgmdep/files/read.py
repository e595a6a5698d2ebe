"""`read_network`: from one or two files to a `Network`."""

import os
import tempfile
from pathlib import Path

from pgmdep.files import formats
from pgmdep.files.assemble import assemble, joined_nodes, own_nodes
from pgmdep.files.edge_headers import EndColumns
from pgmdep.files.join import Key, join
from pgmdep.network.network import Network
from pgmdep.support.errors import DataError, check_choice


def read_network(
    path: str | os.PathLike[str],
    edges: str | os.PathLike[str] | None = None,
    *,
    id: Key = None,
    source: str | None = None,
    target: str | None = None,
    weight: str | bool | None = None,
    directed: bool | None = None,
    contiguity: str | None = None,
    encoding: str | None = None,
) -> Network:
    """Read one graph, edge, weights or map file; or a node table, and such a file as its `edges`.

    The manual's page on files lists the formats, and gives the rule by which a table is joined to a graph.
    `print(net)` says how the join was made.

    Args:
        path: The only file, or else the node table.
        edges: The file that holds the edges, if `path` is a node table.
        id: The column that holds the nodes' ids, in the table or among the graph's attributes; a pair names one
            in each. `False` joins the table in the order of its rows.
        source: The edge table's column of first ends. Without a header, columns are `"column 1"` and so on.
        target: Its column of second ends.
        weight: The edge column that weights couplings, if it is not `weight`. `True` takes the edges' only
            column, such as a GWT file's values, and `False` ignores weights.
        directed: Overrides what the file says. With `True`, an edge that it calls undirected becomes two arcs.
        contiguity: For polygons: `"queen"`, the default, or `"rook"`.
        encoding: Of text files and DBF, if it is not UTF-8, UTF-16 with its mark, or Windows-1252.

    Returns:
        The network. An edge table on its own gives the nodes that it names, without columns.

    Raises:
        DataError: If a file is absent, malformed, past a limit or needs a package that is not installed; if the
            table fits the graph in no way, or in two that differ; or if the direction is unclear.
        ModelError: If `directed` or `contiguity` is not one of its choices.

    Examples:
        >>> net = pg.read_network("pupils.csv", "friendships.csv", directed=True)
        >>> net = pg.read_network("counties.gpkg", id="FIPS", contiguity="rook")
    """
    if not isinstance(path, str | os.PathLike) or not isinstance(edges, str | os.PathLike | None):
        raise DataError(
            "read_network takes the paths of files. For data frames, use pg.Network(nodes, edges)."
        )
    _check_names(id, source, target, weight)
    check_choice("directed", directed, (None, True, False))
    options = formats.Options(encoding, EndColumns(source, target), contiguity)
    with tempfile.TemporaryDirectory() as scratch:
        table_file, graph_file = formats.plain_files(
            Path(path), None if edges is None else Path(edges), Path(scratch), encoding
        )
        key_column = id[0] if isinstance(id, tuple) else id or None
        table = None if table_file is None else formats.read_table(table_file, options, key_column)
        graph = formats.read_graph(graph_file, options, table)
    if table is None:
        nodes = own_nodes(graph, graph_file.name, id)
    else:
        match = join(table, graph, graph_file.name, id)
        nodes = joined_nodes(table, graph, graph_file.name, match)
    return assemble(nodes, graph, directed, weight)


def _check_names(key: object, source: object, target: object, weight: object) -> None:
    is_pair = isinstance(key, tuple) and len(key) == 2 and all(isinstance(name, str) for name in key)
    is_valid = {
        "id": key is None or key is False or isinstance(key, str) or is_pair,
        "source": isinstance(source, str | None),
        "target": isinstance(target, str | None),
        "weight": isinstance(weight, str | bool | None),
    }
    for option, valid in is_valid.items():
        if not valid:
            raise DataError(f"{option}= takes a column's name. Without a header, the first is 'column 1'.")

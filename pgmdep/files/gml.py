"""GML, through networkx."""

import re

from pgmdep.files.graph import Graph
from pgmdep.support.errors import DataError

# Strings and comments come first, so that nothing inside them is matched.
_TOKENS = re.compile(
    r"""(?P<kept>"[^"]*"|\#.*)
    | (?<=\s)(?P<digits>[-+]?\d+)(?=[eE][-+]?\d+[\s\]])
    | (?<=\s)(?P<sign>[-+]?)(?P<word>NaN|nan|Inf|inf|Infinity)(?=\s*[\]\r\n]|\s+[A-Za-z])
    | (?P<graph>\bgraph\s*\[)""",
    re.VERBOSE,
)


def read_gml(name: str, text: str) -> Graph:
    """The ids are the nodes' `id`, and their `label` is a column."""
    import networkx as nx

    if text.lstrip().startswith("<"):
        raise DataError(f"{name} is XML, and not a graph in GML. If it is GraphML, name it .graphml.")
    return Graph.from_networkx(nx.parse_gml(_TOKENS.sub(_for_networkx, text), label="id"))


def _for_networkx(token: re.Match[str]) -> str:
    """It reads 2e-05 as 2, knows NAN and INF only in capitals, and refuses repeated edges unless they are allowed."""
    if token["digits"]:
        return f"{token['digits']}.0"
    if token["word"]:
        return "NAN" if token["word"].lower() == "nan" else f"{token['sign']}INF"
    if token["graph"]:
        return "graph [ multigraph 1 "
    return token["kept"]

"""The functions of the graph that a formula may call."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.compiler.scope import Scope, numbers


def graph_functions(scope: Scope, rows: np.ndarray) -> dict[str, Callable[..., np.ndarray]]:
    """They see the whole network, and give values for the masked rows."""
    net = scope.net

    def degree(relation: str | None = None) -> np.ndarray:
        return net.relation(relation).undirected().degrees()[rows]

    def mutual_degree(relation: str | None = None) -> np.ndarray:
        return net.relation(relation).mutual().degrees()[rows]

    def arcs(end: int) -> Callable[..., np.ndarray]:
        def count(relation: str | None = None) -> np.ndarray:
            edges = net.relation(relation)
            return (
                np.bincount(edges.ends[end], minlength=len(net))[rows] if edges.directed else degree(relation)
            )

        return count

    def neighbor_mean(x: Any, relation: str | None = None) -> np.ndarray:
        """NaN where a neighbour's value is unknown. A plain column is read beyond the rows too."""
        name, values = str(x if isinstance(x, str) else getattr(x, "name", None)), np.full(len(net), np.nan)
        if isinstance(x, str) or (name in net.nodes and np.array_equal(x, net.column(name)[rows])):
            values = numbers(name, scope.covariate(name))
        else:
            values[rows] = numbers(name, pd.Series(x))
        ends = net.relation(relation).undirected().ends
        return np.bincount(ends.ravel(), values[ends[::-1].ravel()], len(net))[rows] / np.maximum(
            degree(relation), 1
        )

    return {
        "degree": degree,
        "mutual_degree": mutual_degree,
        "out_degree": arcs(0),
        "in_degree": arcs(1),
        "neighbor_mean": neighbor_mean,
    }

"""Summaries of a labelling that a model does not fit directly, so that they can test it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.network import motifs
from pgmdep.network.distances import pairs_two_apart, skeleton
from pgmdep.network.network import Network
from pgmdep.network.relation import Relation
from pgmdep.support.errors import ModelError


def default_statistics(
    net: Network, kept: np.ndarray, classes: tuple[Any, ...]
) -> Callable[[np.ndarray], dict[str, float]]:
    """A function of all nodes' class numbers, which looks at the `kept` nodes and the edges among them."""
    from scipy.sparse.csgraph import connected_components

    graph = skeleton(net)[kept][:, kept]
    edges, degrees = (
        np.stack(sparse.triu(graph, format="csr").nonzero()).astype(np.int32),
        np.diff(graph.indptr),
    )
    sets = {"agreeing edges": edges, "agreeing pairs at distance 2": pairs_two_apart(graph, 500_000)}
    try:
        triangles = motifs.complete_subgraphs(Relation(len(degrees), edges, pd.DataFrame(), False), 3)
        sets["triangles of one class"] = triangles[:, :: max(triangles.shape[1] // 500_000, 1)]
    except ModelError:  # too many to list
        pass

    def measure(labels: np.ndarray) -> dict[str, float]:
        labels = labels[kept]
        found = {
            f"nodes of class {name}": np.count_nonzero(labels == k) for k, name in enumerate(classes) if k
        }
        alike = {
            name: (labels[members[1:]] == labels[members[0]]).all(axis=0) for name, members in sets.items()
        }
        found |= {name: np.count_nonzero(marks) for name, marks in alike.items() if len(marks)}
        if np.ptp(degrees):
            found["degree outside the first class"] = degrees[labels > 0].sum()
        joined = edges[:, alike["agreeing edges"]]
        sizes = np.bincount(
            connected_components(sparse.coo_array((np.ones(joined.shape[1]), joined), graph.shape), False)[1]
        )
        return found | {
            "patches of one class": len(sizes),
            "patches of one node": (sizes == 1).sum(),
            "largest patch": sizes.max(),
        }  # type: ignore[return-value]

    return measure

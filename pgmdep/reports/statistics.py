"""Summaries of a labelling that a model does not fit directly, so that they can test it.

A *patch* is a largest connected set of nodes of one class.
"""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.network import motifs
from pgmdep.network.distances import pairs_two_apart, skeleton
from pgmdep.network.network import Network
from pgmdep.network.relation import Relation
from pgmdep.support.errors import ModelError
from pgmdep.support.types import Classes, Ints, Mask

# These bound the work of each labelling. Past them, a fixed sample of the pairs or triangles stands in for all.
_MAX_WALKS = 500_000
_ENOUGH_TRIANGLES = 500_000
_TINY = 1e-12  # keeps labels that are all alike from giving 0 / 0


class DefaultStatistics:
    """The statistics of one label, on the `kept` nodes and the edges among them."""

    def __init__(self, net: Network, kept: Mask, classes: tuple[Any, ...]) -> None:
        graph = skeleton(net)[kept][:, kept]
        self._classes = classes
        self._degrees = np.diff(graph.indptr)
        self._edges = np.stack(sparse.triu(graph, format="csr").nonzero()).astype(np.int32)
        self._two_apart = pairs_two_apart(graph, _MAX_WALKS)
        self._triangles = _some_triangles(len(self._degrees), self._edges)

    def measure(self, labels: Classes) -> dict[str, Any]:
        """Numbers by name, from the kept nodes' classes. Those that say nothing on this graph are left out."""
        found: dict[str, Any] = {}
        for number, name in enumerate(self._classes[1:], 1):
            found[f"nodes of class {name}"] = np.count_nonzero(labels == number)
        if self._edges.size:
            found["correlation across edges"] = agreement(labels, self._edges)
        if self._two_apart.size:
            found["correlation at distance 2"] = agreement(labels, self._two_apart)
        if self._triangles.size:
            is_like_first = labels[self._triangles[1:]] == labels[self._triangles[0]]
            found["triangles all of one class"] = np.count_nonzero(is_like_first.all(axis=0))
        if np.ptp(self._degrees):
            found[f"total degree of class {self._classes[0]}"] = self._degrees[labels == 0].sum()
        sizes = _patch_sizes(labels, self._edges)
        found["patches"] = len(sizes)
        found["largest patch"] = sizes.max()
        found["nodes unlike all neighbours"] = (sizes == 1).sum()
        return found


def agreement(labels: Classes, pairs: Ints) -> float:
    """How far pairs (2, count) agree beyond chance: Scott's pi, which for two classes is their correlation.

    It is `(agreeing - chance) / (1 - chance)`, where `chance` sums the squared shares of the classes among the ends.
    """
    ends = labels[pairs]
    shares = np.bincount(ends.ravel()) / ends.size
    chance = (shares**2).sum()
    agreeing = (ends[0] == ends[1]).mean()
    return float((agreeing - chance) / max(1 - chance, _TINY))


def _some_triangles(nodes: int, edges: Ints) -> Ints:
    """Shape (3, triangles): all of them, an evenly spaced sample, or none if they are too many to list."""
    try:
        triangles = motifs.complete_subgraphs(Relation(nodes, edges, pd.DataFrame(), False), 3)
    except ModelError:
        return np.zeros((3, 0), int)
    stride = max(triangles.shape[1] // _ENOUGH_TRIANGLES, 1)
    return triangles[:, ::stride]


def _patch_sizes(labels: Classes, edges: Ints) -> Ints:
    from scipy.sparse.csgraph import connected_components

    first, second = labels[edges]
    alike = edges.compress(first == second, axis=1)
    graph = sparse.coo_array((np.ones(alike.shape[1]), alike), (len(labels), len(labels)))
    _, patch = connected_components(graph, directed=False)
    return np.bincount(patch)

"""Listing the complete subgraphs and the stars of an undirected relation."""

import itertools
import math

import numpy as np

from pgmdep.network.relation import Relation
from pgmdep.support import limits
from pgmdep.support.arrays import pair_keys, spread
from pgmdep.support.errors import ModelError
from pgmdep.support.parallel import blocks, each

_CANDIDATES_PER_BLOCK = 2**19


def complete_subgraphs(relation: Relation, size: int) -> np.ndarray:
    """Every set of `size` mutually adjacent nodes once, shape (size, count).

    Edges are pointed at the end with more neighbours (Chiba and Nishizeki), so a hub is never the node
    whose neighbours are searched.
    """
    nodes = np.argsort(relation.degrees(), kind="stable").astype(np.int32)
    rank = np.empty_like(nodes)
    rank[nodes] = np.arange(len(nodes))
    ends = rank[relation.ends]
    keys = np.sort(pair_keys(np.minimum(*ends), np.maximum(*ends)))
    lower, upper = (keys >> 32).astype(np.int32), keys.astype(np.int32)
    row_end = np.cumsum(np.bincount(lower, minlength=len(nodes)))
    listed: list[int] = []

    def extend(part: slice) -> np.ndarray:
        """A partial clique is its members and the edge from the first to the last, whose successors extend it."""
        found, pending = (
            [np.empty((size, 0), np.int32)],
            [(np.stack([lower[part], upper[part]]), np.arange(part.start, part.stop))],
        )
        while pending:
            members, edge = pending.pop()
            if len(members) == size:
                found.append(members)
                listed.append(members.shape[1])
                _check_count(sum(listed), size, f"at least {sum(listed):,} cliques of {size} nodes")
                continue
            later = row_end[members[0]] - edge - 1
            if len(edge) > 1 and later.sum() > _CANDIDATES_PER_BLOCK:
                half = len(edge) // 2
                pending += [(members[:, half:], edge[half:]), (members[:, :half], edge[:half])]
                continue
            owner, step = spread(np.where(later >= size - len(members), later, 0))
            edge = edge[owner] + step + 1
            for member in members[1:]:
                joined = _among(keys, signature, member[owner], upper[edge])
                owner, edge = owner[joined], edge[joined]
            pending.append((np.vstack([members[:, owner], upper[edge]]), edge))
        return np.hstack(found)

    signature = np.zeros(len(nodes), np.int64)
    np.bitwise_or.at(signature, lower, np.int64(1) << (upper & 63))
    return nodes[np.hstack([np.empty((size, 0), np.int32), *each(extend, blocks(len(keys), 2**16))])]


def _among(keys: np.ndarray, signature: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Which pairs are edges. A 64-bit Bloom filter of each node's neighbours spares most of the searches."""
    maybe = np.flatnonzero(signature.take(first) >> (second & 63) & 1)
    wanted = pair_keys(first[maybe], second[maybe])
    return maybe[keys[np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)] == wanted]


def stars(relation: Relation, leaves: int) -> np.ndarray:
    """Every node with each set of `leaves` of its neighbours, hub first, shape (1 + leaves, count)."""
    degrees = relation.degrees()
    distinct, counts = np.unique(degrees[degrees >= leaves], return_counts=True)
    total = sum(
        math.comb(degree, leaves) * count for degree, count in zip(distinct.tolist(), counts.tolist())
    )
    _check_count(total, leaves + 1, f"{total:,} stars with {leaves} leaves")
    neighbors = relation.ends[::-1].ravel()[np.argsort(relation.ends.ravel(), kind="stable")]
    first = np.cumsum(degrees) - degrees
    found = [np.empty((leaves + 1, 0), np.int32)]
    for degree in distinct:
        hubs = np.flatnonzero(degrees == degree).astype(np.int32)
        choices = np.fromiter(itertools.combinations(range(degree), leaves), np.dtype((np.int32, (leaves,))))
        chosen = neighbors[first[hubs, None, None] + choices].reshape(-1, leaves)
        found.append(np.vstack([np.repeat(hubs, len(choices)), chosen.T]))
    return np.hstack(found)


def _check_count(count: int, size: int, description: str) -> None:
    if count * size > limits.CLIQUES:
        raise ModelError(
            f"The network has {description}, which need {limits.gigabytes(4 * count * size)}; the limit is "
            f"{limits.CLIQUES // size:,} of them. Use smaller cliques or, for an effect of the number of "
            "neighbours, degree() in the formula."
        )

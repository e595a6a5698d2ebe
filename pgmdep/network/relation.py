"""A relation: one set of edges, in a canonical form, so that the order of a user's rows changes nothing.

Nodes are known here by their positions in the node table, and not by their ids.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from pgmdep.support.arrays import first_of, pair_keys, run_starts
from pgmdep.support.errors import DataError
from pgmdep.support.parallel import blocks, on_cores
from pgmdep.support.types import Ints, Mask

# The edges that one thread handles at a time, which keeps its temporary arrays small.
_EDGES_PER_BLOCK = 2**17


@dataclass(frozen=True, eq=False)
class Relation:
    """Distinct edges between node positions, sorted, without self-loops.

    Attributes:
        size: The number of nodes.
        ends: Sources and targets, shape (2, edges). An undirected edge has `source < target`.
        attributes: A row per edge.
        directed: Whether an edge runs from its source to its target.
        conflicts: By attribute, a mask of the edges whose copies disagreed. That matters only to a model
            that reads the attribute there.
        merged: How many copies of edges were merged.
        loops: How many self-loops were dropped.
    """

    size: int
    ends: Ints
    attributes: pd.DataFrame
    directed: bool
    conflicts: dict[str, Mask] = field(default_factory=dict)
    merged: int = 0
    loops: int = 0

    def __len__(self) -> int:
        return self.ends.shape[1]

    def find(self, source: Ints, target: Ints) -> Ints:
        """The position of each given edge, or -1 where there is none."""
        if not self.directed:
            source, target = np.minimum(source, target), np.maximum(source, target)
        if len(self) == 0:
            return np.full(len(source), -1)
        wanted = pair_keys(source, target)
        found = np.minimum(np.searchsorted(self._keys, wanted), len(self) - 1)
        return np.where(self._keys[found] == wanted, found, -1)

    @cached_property
    def _keys(self) -> Ints:
        return pair_keys(*self.ends)

    def select(self, keep: Mask) -> "Relation":
        """The edges that a mask keeps."""
        return replace(
            self,
            ends=self.ends[:, keep],
            attributes=self.attributes[keep].reset_index(drop=True),
            conflicts={name: marks[keep] for name, marks in self.conflicts.items()},
        )

    def undirected(self) -> "Relation":
        """The pairs that are joined in either direction."""
        return self._skeleton if self.directed else self

    @cached_property
    def _skeleton(self) -> "Relation":
        source, target = self.ends
        relation, _ = _merge(self.size, source, target, self.attributes, self.conflicts, directed=False)
        return relation

    def mutual(self) -> "Relation":
        """The pairs that are joined in both directions."""
        if not self.directed:
            return self
        source, target = self.ends
        is_returned = self.find(target, source) >= 0
        return self.select(is_returned).undirected()

    def degrees(self) -> Ints:
        """How many edges meet each node, shape (nodes,)."""
        return np.bincount(self.ends.ravel(), minlength=self.size)


def no_attributes(ends: Ints) -> pd.DataFrame:
    """The attributes of edges that have none."""
    return pd.DataFrame(index=pd.RangeIndex(ends.shape[1]))


def build_relation(
    ids: pd.Index, source: Ints, target: Ints, attributes: pd.DataFrame, directed: bool | None
) -> Relation:
    """Make a relation from an edge list as users write them; `directed=None` accepts only a clear case."""
    is_proper = source != target
    loops = len(source) - np.count_nonzero(is_proper)
    if loops:
        source = source[is_proper]
        target = target[is_proper]
        attributes = _rows(attributes, is_proper)
    relation, both_ways = _merge(len(ids), source, target, attributes, {}, directed=bool(directed))
    if directed is None and both_ways.any() and not both_ways.all():
        twice = tuple(ids[relation.ends[:, both_ways.argmax()]].tolist())
        once = tuple(ids[relation.ends[:, both_ways.argmin()]].tolist())
        raise DataError(
            f"{both_ways.sum():,} of {len(relation):,} pairs are listed in both directions, such as {twice}, "
            f"and the rest in one, such as {once}. Is the network directed? "
            "Pass directed=True or directed=False."
        )
    return replace(relation, merged=len(source) - len(relation), loops=int(loops))


def _merge(
    size: int,
    source: Ints,
    target: Ints,
    attributes: pd.DataFrame,
    conflicts: dict[str, Mask],
    *,
    directed: bool,
) -> tuple[Relation, Mask]:
    """Sort the edges and merge their copies. Also marks the edges that were listed in both directions."""
    keys = _pack(source, target, directed)
    if _is_increasing(keys):
        attributes = attributes.copy()  # as sorting would: the user's table must not be shared
    elif len(attributes.columns):
        order = np.argsort(keys)
        keys = keys[order]
        attributes = attributes.take(order)
        conflicts = {name: marks[order] for name, marks in conflicts.items()}
    else:
        keys.sort()

    later_copies = 1 + np.flatnonzero(_repeats(keys))
    edge_of_copy = later_copies - np.arange(1, len(later_copies) + 1)
    both_ways = np.zeros(len(keys) - len(later_copies), bool)
    both_ways[edge_of_copy[keys[later_copies] != keys[later_copies - 1]]] = True
    if len(later_copies):
        is_first_copy = np.ones(len(keys), bool)
        is_first_copy[later_copies] = False
        starts = np.flatnonzero(is_first_copy)
        earlier_conflicts = conflicts
        conflicts = {}
        for name, column in attributes.items():
            differs = run_starts(_codes(column)) & ~is_first_copy
            conflicts[name] = np.logical_or.reduceat(differs | earlier_conflicts.get(name, False), starts)
        keys = keys[is_first_copy]
        attributes = _rows(attributes, is_first_copy)
    return Relation(size, _unpack(keys), attributes.reset_index(drop=True), directed, conflicts), both_ways


def _rows(attributes: pd.DataFrame, keep: Mask) -> pd.DataFrame:
    """pandas lists the kept rows even of a table without columns, which is slow for many edges."""
    return attributes[keep] if len(attributes.columns) else attributes[: np.count_nonzero(keep)]


def _repeats(keys: Ints) -> Mask:
    """Whether each sorted key after the first is the same edge as the one before, listed either way round."""
    earlier = keys[:-1]
    later = keys[1:]
    repeats = np.empty(len(later), bool)
    for part in blocks(len(later), _EDGES_PER_BLOCK):
        repeats[part] = (earlier[part] ^ later[part]) <= 1
    return repeats


def _pack(source: Ints, target: Ints, directed: bool) -> Ints:
    """One sortable int64 per edge: its first end in the high 32 bits, then its second end, then one more bit.

    An undirected edge has its lower end first, and that last bit is set if it was listed the other way round.
    """
    keys = np.empty(len(source), np.int64)

    def pack(part: slice) -> None:
        first = source[part]
        second = target[part]
        if directed:
            keys[part] = pair_keys(first, second << 1)
        else:
            is_reversed = first > second
            upper = np.maximum(first, second) << 1
            upper |= is_reversed
            keys[part] = pair_keys(np.minimum(first, second), upper)

    on_cores(pack, blocks(len(keys), _EDGES_PER_BLOCK), len(keys))
    return keys


def _unpack(keys: Ints) -> Ints:
    """The ends that `_pack` packed, shape (2, edges)."""
    ends = np.empty((2, len(keys)), np.int32)

    def unpack(part: slice) -> None:
        ends[0, part] = first_of(keys[part])
        ends[1, part] = keys[part].astype(np.int32) >> 1

    on_cores(unpack, blocks(len(keys), _EDGES_PER_BLOCK), len(keys))
    return ends


def _is_increasing(keys: Ints) -> bool:
    """Whether each key is above the one before. Going by blocks ends the search early for unsorted keys."""
    earlier = keys[:-1]
    later = keys[1:]
    return all((earlier[part] < later[part]).all() for part in blocks(len(later), _EDGES_PER_BLOCK))


def _codes(column: pd.Series) -> Ints:
    """A number per distinct value."""
    try:
        codes, _ = pd.factorize(column)
    except TypeError:  # lists and dicts cannot be hashed
        codes, _ = pd.factorize(column.map(repr))
    return codes

"""The pairs of responses that share a clique, each pair once, with the features of their interaction.

A pair's interaction is the double difference of its cliques' features in the two classes, with all other labels as
they are. Pairs come in blocks, each made only when it is called for, so that they need little memory.
"""

import itertools
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group, coefficients_of, slots_of
from pgmdep.kernels.conditional.changes import ByDensity
from pgmdep.kernels.conditional.products import add_block
from pgmdep.kernels.tables import contexts, differences
from pgmdep.support.arrays import first_of, pair_keys, run_starts, second_of, spread
from pgmdep.support.parallel import blocks, each
from pgmdep.support.types import Classes, Floats, Ints, Mask, Matrix

_KEY_SAMPLE = 64  # one key in so many is enough to place the cuts between blocks
_CELLS_PER_PAIR = 4  # past which a table of all kinds of pair saves nothing over the pairs themselves
_TALLY_BLOCK = 2**18  # pairs that are counted at a time


class Pairs(NamedTuple):
    """A block of pairs, sorted by their `first` member.

    Attributes:
        features: Shape (K - 1, K - 1, slots, pairs).
        coefficients: The position in `theta` that each slot multiplies. The shape is (slots,), or (slots, pairs)
            where levels make it differ from pair to pair.
        counts: How many pairs each stands for.
    """

    first: Ints
    second: Ints
    features: Floats
    coefficients: Ints
    counts: Ints | float = 1.0

    def energy(self, theta: Floats) -> Floats:
        """The interactions at `theta`, shape (K - 1, K - 1, pairs)."""
        subscripts = "abqe,q->abe" if self.coefficients.ndim == 1 else "abqe,qe->abe"
        return np.einsum(subscripts, self.features, theta[self.coefficients])

    def by_coefficient(self, values: Floats, starts: Ints | None = None) -> tuple[Matrix, Ints]:
        """Values (slots, pairs) as a matrix with a row per coefficient, and those coefficients.

        With `starts`, the runs of pairs that begin there are summed into one column each.
        """
        if self.coefficients.ndim == 1:
            return values if starts is None else np.add.reduceat(values, starts, axis=1), self.coefficients
        columns = np.arange(len(self.first))
        if starts is not None:
            columns = np.searchsorted(starts, columns, "right") - 1
        where = self.coefficients.ravel(), np.tile(columns, len(values))
        matrix = sparse.csr_array((values.ravel(), where))
        return matrix, np.arange(matrix.shape[0])

    def add_products(self, total: Floats, left: Floats, right: Floats) -> None:
        """Add to `total` the outer products over slots of two arrays (terms, slots, pairs), summed over the rest."""
        coefficients = self.coefficients
        if coefficients.ndim == 2:
            np.add.at(total, (coefficients[:, None], coefficients), np.einsum("tqe,tre->qre", left, right))
        elif len(left) == 1:
            add_block(total, np.dot(left[0], right[0].T), coefficients, coefficients)
        else:
            add_block(total, (left @ right.swapaxes(1, 2)).sum(axis=0), coefficients, coefficients)


class _Link(NamedTuple):
    """The cliques of a group whose members at two `positions` are responses in rising order, sorted by that pair."""

    group: Group
    positions: tuple[int, int]
    table: Floats
    cliques: Ints
    keys: Ints


def joining(groups: tuple[Group, ...]) -> list[Group]:
    """The groups that make pairs. Only those with many levels keep them."""
    split = ByDensity.of(group for group in groups if group.size > 1)
    return split.dense + split.sparse


def pair_blocks(
    groups: list[Group], values: Classes, responses: Mask, length: int
) -> list[Callable[[], Pairs]]:
    """Blocks of about `length` pairs of variables, from `joining` groups."""
    if len(groups) == 1 and groups[0].simple and responses.all():  # its cliques are the pairs already
        group = groups[0]
        table = differences(group, (0, 1))
        return [partial(_as_pairs, group.select(part), table, values) for part in blocks(len(group), length)]
    links = [link for group in groups for link in _links(group, responses)]
    if not links:
        return []
    sample = np.sort(np.concatenate([link.keys[::_KEY_SAMPLE] for link in links]))
    cuts = np.unique(sample[:: max(length // _KEY_SAMPLE, 1)])
    ranges = itertools.pairwise([*cuts, np.iinfo(np.int64).max])
    return [partial(_merged, links, values, low, high) for low, high in ranges]


def tallied_blocks(groups: list[Group], rows: Ints, length: int) -> list[Callable[[], Pairs]] | None:
    """Each kind of pair once, with its count, for a merged design in which the variables have these `rows`.

    These are pairs of rows, not of variables. `None` unless there is one unweighted pair term and few rows.
    """
    if len(groups) != 1 or not groups[0].simple or groups[0].scale is not None:
        return None
    group = groups[0]
    size = int(rows.max()) + 1
    kinds = len(group.features)
    cells = size * size * kinds
    if cells > _CELLS_PER_PAIR * len(group):
        return None

    def tally(part: slice) -> Ints:
        some = group.select(part)
        cell = (rows[some.members[0]] * size + rows[some.members[1]]) * kinds + some.kinds
        return np.bincount(cell, minlength=cells)

    counts = sum(each(tally, blocks(len(group), max(cells, _TALLY_BLOCK))), np.zeros(cells, int))
    found = np.flatnonzero(counts)
    first, second, kind = np.unravel_index(found, (size, size, kinds))
    table = np.moveaxis(differences(group, (0, 1)), 0, -1)

    def block(part: slice) -> Pairs:
        return Pairs(first[part], second[part], table[..., kind[part]], _slots(group), counts[found[part]])

    return [partial(block, part) for part in blocks(len(found), length)]


def _links(group: Group, responses: Mask) -> list[_Link]:
    is_response = responses[group.members]
    links = []
    for a, b in itertools.permutations(range(group.size), 2):
        cliques = np.flatnonzero((group.members[a] < group.members[b]) & is_response[a] & is_response[b])
        if len(cliques):
            keys = pair_keys(group.members[a, cliques], group.members[b, cliques])
            order = np.argsort(keys, kind="stable")
            links.append(_Link(group, (a, b), differences(group, (a, b)), cliques[order], keys[order]))
    return links


def _features(group: Group, table: Floats, values: Classes, positions: tuple[int, int]) -> Floats:
    """Shape (K - 1, K - 1, width, cliques)."""
    features = np.moveaxis(table, 0, -1)
    if len(table) > 1:
        features = features.take(contexts(group, values, positions) % len(table), axis=-1)
    return features * group.scales


def _slots(group: Group) -> Ints:
    """The coefficient of each feature: shape (width,), or with levels (width, cliques)."""
    own = group.start + np.arange(group.width)
    return own if group.level is None else own[:, None] + group.level * group.width


def _as_pairs(group: Group, table: Floats, values: Classes) -> Pairs:
    return Pairs(group.members[0], group.members[1], _features(group, table, values, (0, 1)), _slots(group))


def _merged(links: list[_Link], values: Classes, low: int, high: int) -> Pairs:
    """The pairs with keys from `low` to below `high`, each with the features of all its cliques."""
    spans = [slice(*np.searchsorted(link.keys, [low, high])) for link in links]
    by_link = [link.keys[span] for link, span in zip(links, spans)]
    keys = np.sort(np.concatenate(by_link))
    keys = keys[run_starts(keys)]
    shared = coefficients_of(link.group for link in links if link.group.level is None)
    features = np.zeros((*links[0].table.shape[1:3], len(shared), len(keys)))
    levelled = []
    for link, span in zip(links, spans):
        part = link.group.select(link.cliques[span])
        own = _features(part, link.table, values, link.positions)
        starts = np.flatnonzero(run_starts(link.keys[span]))
        pairs = np.searchsorted(keys, link.keys[span][starts])
        if part.level is None:
            features[:, :, slots_of(part, shared), pairs] += np.add.reduceat(own, starts, axis=-1)
        else:
            levelled.append(_in_own_slots(part, own, starts, pairs, len(keys)))
    coefficients = shared
    if levelled:
        more_features, more_coefficients = zip(*levelled)
        features = np.concatenate([features, *more_features], axis=2)
        coefficients = np.vstack([np.repeat(shared[:, None], len(keys), axis=1), *more_coefficients])
    return Pairs(first_of(keys), second_of(keys), features, coefficients)


def _in_own_slots(
    group: Group, features: Floats, starts: Ints, pairs: Ints, count: int
) -> tuple[Floats, Ints]:
    """Features and coefficients over `count` pairs. A pair's cliques may differ in level, so they are not summed."""
    run, rank = spread(np.diff(starts, append=len(group)))
    slots = rank * group.width + np.arange(group.width)[:, None]
    shape = (slots.max(initial=-1) + 1, count)
    placed = np.zeros((*features.shape[:2], *shape))
    placed[:, :, slots, pairs[run]] = features
    coefficients = np.zeros(shape, np.intp)
    coefficients[slots, pairs[run]] = _slots(group)
    return placed, coefficients

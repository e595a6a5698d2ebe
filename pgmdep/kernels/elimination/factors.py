"""An energy as tables of log-potentials in one flat vector, which is linear in the parameters.

A *factor* is the table of one variable or one clique, with a value for each configuration of its members. It begins
at its *address* in the vector. Address 0 holds a zero, for padding to read. The variables' own factors come next, so
class k of variable i is at `1 + K i + k`, and then those of each group of cliques in turn.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.arrays import bucket, group_rows, pad, symmetric_pattern
from pgmdep.support.types import Floats, Ints, Mask

FIRST_ADDRESS = 1
MIN_LENGTH = 256
"""Vectors are padded to a power of two and at least this, so that small models share compiled code."""


class Factors(NamedTuple):
    """Factors of one size. Each one's K^size values begin at its address, last member fastest.

    Attributes:
        members: Shape (size, factors).
    """

    members: Ints
    address: Ints

    def select(self, chosen: Mask) -> "Factors":
        return Factors(self.members[:, chosen], self.address[chosen])


class ValueMap(NamedTuple):
    """The vector is `matrix @ theta + offset`."""

    matrix: sparse.csr_array
    offset: Floats

    def at(self, theta: Floats) -> Floats:
        return self.matrix @ theta + self.offset

    def group_equal(self, kind: Ints) -> tuple[Ints, Ints]:
        """Group the entries that are of one `kind` and equal at every `theta`, as `group_rows` does."""
        matrix = self.matrix.sorted_indices()
        counts = np.diff(matrix.indptr)

        def columns() -> Iterator[Floats | Ints]:
            yield from (kind, self.offset, counts)
            for place in range(counts.max()):
                entry = np.where(place < counts, matrix.indptr[:-1] + place, 0)
                yield from (matrix.indices[entry], matrix.data[entry])

        return group_rows(columns(), len(kind))


class _Entries(NamedTuple):
    """Some entries of that matrix."""

    address: Ints
    coefficient: Ints
    value: Floats


def list_factors(energy: Energy) -> tuple[list[Factors], int]:
    """The variables' own factors, then each group's; and the vector's length."""
    variables = np.arange(len(energy))[None]
    factors = []
    address = FIRST_ADDRESS
    for members in (variables, *(group.members for group in energy.groups)):
        size, count = members.shape
        length = energy.classes**size
        factors.append(Factors(members, address + length * np.arange(count)))
        address += length * count
    return factors, bucket(address, MIN_LENGTH, steps=1)


def value_map(energy: Energy) -> ValueMap:
    """What turns `theta` into the vector."""
    factors, length = list_factors(energy)
    parts = _unary_entries(energy.unary)
    parts += [_clique_entries(group, own.address) for group, own in zip(energy.groups, factors[1:])]
    addresses, coefficients, values = map(np.concatenate, zip(*parts))
    matrix = sparse.csr_array((values, (addresses, coefficients)), (length, energy.ground.layout.size))
    offset = np.zeros((len(energy), energy.classes))
    if energy.unary.offset is not None:
        offset[:, 1:] = energy.unary.offset.T
    return ValueMap(matrix, pad(np.append(np.zeros(FIRST_ADDRESS), offset), length))


def _unary_entries(unary: Design) -> list[_Entries]:
    """For each class after the first, whose logit is 0."""
    columns = sparse.csr_array(unary.dense)
    if unary.sparse is not None:
        columns = sparse.hstack([columns, unary.sparse], format="csr")
    parts = []
    for k, (used, coefficients, gains) in enumerate(unary.by_class, 1):
        entries = columns[:, used].tocoo()
        address = FIRST_ADDRESS + unary.classes * entries.row.astype(np.int64) + k
        parts.append(_Entries(address, coefficients[entries.col], entries.data * gains[entries.col]))
    return parts


def _clique_entries(group: Group, address: Ints) -> _Entries:
    """The features that are not zero, of cliques whose factors begin at these addresses."""
    by_kind = sparse.csr_array(group.features.reshape(len(group.features), -1))
    entries = by_kind[group.kinds].tocoo()
    clique = entries.row
    cell, feature = np.divmod(entries.col, group.width)
    coefficient = group.start + group.levels[clique] * group.width + feature
    return _Entries(address[clique] + cell, coefficient, entries.data * group.scales[clique])


def adjacency(size: int, factors: list[Factors]) -> sparse.csr_array:
    """A matrix (size, size) that is 1 where two variables share a factor."""
    pairs = [np.zeros((2, 0), np.int32)]
    for group in factors:
        pairs += [np.stack(pair) for pair in itertools.combinations(group.members, 2)]
    return symmetric_pattern(size, np.hstack(pairs)).astype(np.float32)


def components(graph: sparse.csr_array) -> Ints:
    """The number of each variable's connected component."""
    from scipy.sparse.csgraph import connected_components

    _, component = connected_components(graph, directed=False)
    return component


def entry_components(energy: Energy) -> Ints:
    """For each entry of the vector, the component of its factor. That is -1 for the entries of no factor."""
    factors, length = list_factors(energy)
    component = components(adjacency(len(energy), factors))
    parts = [np.full(FIRST_ADDRESS, -1)]
    parts += [np.repeat(component[members[0]], energy.classes ** len(members)) for members, _ in factors]
    return pad(np.concatenate(parts), length, -1)

"""An energy laid out in the arrays of fixed shape that a compiled Gibbs sweep reads.

The schedule gives each variable a *position* in the state, within a *tier* of equally long blocks. A *view* is a
clique as one of its members, the *owner*, sees it. Every position of a tier has as many *slots* as the tier's
busiest variable has views, so that the views fill arrays (blocks, slots, block length).

Where the views lie depends on the cliques alone, and is worked out once. Only their values change with `theta`.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from pgmdep.kernels.joint.energy import Energy
from pgmdep.kernels.joint.schedule import Tier, schedule
from pgmdep.kernels.joint.sweep import Bonds, Loop, Tables, Weights
from pgmdep.kernels.tables import differences
from pgmdep.support.arrays import bucket, pad, pair_keys, second_of, spread
from pgmdep.support.types import Floats, Ints

# A hub's logit is a sum of more terms than this, whose rounding errors add up, so it takes double precision.
_MOST_SINGLE_PRECISION_SLOTS = 256


class _Placement(NamedTuple):
    """Where the views that a tier owns go.

    Attributes:
        width: The slots of each position.
        views: The numbers of those views.
        cells: Each one's index in the flattened slots.
    """

    tier: Tier
    width: int
    views: Ints
    cells: Ints

    def fill(self, values: NDArray[Any], empty: int) -> NDArray[Any]:
        """A value for each of all views, as the tier's slots: shape (blocks, width, length)."""
        slots = np.full(self.tier.slots * self.width, empty, values.dtype)
        slots[self.cells] = values[self.views]
        return slots.reshape(-1, self.width, self.tier.length)


class _BondSlots(NamedTuple):
    """Each slot's other end, and its bond's number: -1 if it is empty, and `None` if all bonds are equal."""

    others: jax.Array
    bond: Ints | None


class _TableViews(NamedTuple):
    """Each view's members (size, views) with the owner first, the first row of its table, and its scale."""

    members: Ints
    rows: Ints
    scales: Floats


class Slots:
    """The cliques of an energy, arranged for sweeps over so many chains.

    Attributes:
        position: Each variable's place in the state.
        length: The positions of the state: those of all tiers, and a last one for empty slots to read.
    """

    def __init__(self, energy: Energy, chains: int) -> None:
        self.position, self._tiers = schedule(_loads(energy), energy.groups, chains)
        last = self._tiers[-1]
        self.length = last.start + last.slots + 1
        self._has_equal_bonds = len(energy.bonds) == 1 and energy.bonds[0].is_uniform
        self._bonds = self._lay_out_bonds(energy.bond_ends)
        self._differences = [
            [differences(group, (owner,)) for owner in range(group.size)] for group in energy.tables
        ]
        self._tables: list[list[Tables]] = [[] for _ in self._tiers]
        for size in sorted({group.size for group in energy.tables}):
            self._lay_out_tables(energy, size)

    def _lay_out_bonds(self, ends: Ints) -> dict[int, _BondSlots]:
        """By tier, for those that have bonds."""
        members = self.position[np.hstack([ends, ends[::-1]])]
        numbers = None if self._has_equal_bonds else np.tile(np.arange(ends.shape[1]), 2)
        by_tier = {}
        for tier, placement in self._placements(members[0]):
            bond = None if numbers is None else placement.fill(numbers, -1)
            by_tier[tier] = _BondSlots(self._others(placement, members), bond)
        return by_tier

    def _lay_out_tables(self, energy: Energy, size: int) -> None:
        variables, rows, scales = self._table_views(energy, size)
        members = self.position[variables]
        for tier, placement in self._placements(members[0]):
            others = self._others(placement, members)
            self._tables[tier].append(Tables(others, placement.fill(rows, 0), placement.fill(scales, 0)))

    def _table_views(self, energy: Energy, size: int) -> _TableViews:
        """The views of the cliques of one size. The tables of all sizes are stacked as `_potentials` has them."""
        members = []
        rows = []
        scales = []
        first_row = 0
        for group, tables in zip(energy.tables, self._differences):
            for owner, table in enumerate(tables):
                if group.size == size:
                    members.append(group.members[[owner, *np.delete(range(size), owner)]])
                    rows.append(first_row + group.entries * energy.classes ** (size - 1))
                    scales.append(group.scales)
                first_row += group.level_count * len(table)
        return _TableViews(np.hstack(members), np.concatenate(rows).astype(np.int32), np.concatenate(scales))

    def _placements(self, owners: Ints) -> Iterator[tuple[int, _Placement]]:
        """For each tier that holds some of the views' owners: its number, and where those views go."""
        by_owner = second_of(np.sort(pair_keys(owners, np.arange(len(owners)))))  # a quick stable argsort
        view_counts = np.bincount(owners, minlength=self.length)
        placed = 0
        for number, tier in enumerate(self._tiers):
            counts = view_counts[tier.start : tier.start + tier.slots]
            owner, slot = spread(counts)
            if not len(owner):
                continue
            width = bucket(counts.max(), 2)
            cells = (owner // tier.length * width + slot) * tier.length + owner % tier.length
            yield number, _Placement(tier, width, by_owner[placed : placed + len(owner)], cells)
            placed += len(owner)

    def _others(self, placement: _Placement, members: Ints) -> jax.Array:
        """The positions of all members but the owner, shape (blocks, size - 1, width, length)."""
        others = [placement.fill(member, self.length - 1) for member in members[1:]]
        return jax.device_put(np.stack(others, axis=1))

    def weights(self, energy: Energy, theta: Floats) -> Weights:
        """The values of an energy with these cliques. `theta` has one column, or one for each chain."""
        columns = theta.shape[1]
        unary = np.zeros((energy.classes - 1, self.length, columns))
        unary[:, self.position] = energy.unary.logits_by_column(theta)
        if self._has_equal_bonds:
            (group,) = energy.bonds
            common = group.features[0, 0, 0] @ theta[group.span]
            by_bond = None
        else:
            common = np.ones(1)
            by_bond = np.vstack([energy.strengths(theta), np.zeros(columns)])  # empty slots read the last row
        loops = tuple(self._loop(number, unary, by_bond) for number in range(len(self._tiers)))
        return Weights(loops, common, self._potentials(energy, theta))

    def _loop(self, number: int, unary: Floats, by_bond: Floats | None) -> Loop:
        """One tier's part of the logits (K - 1, positions, columns) and of the strengths (bonds + 1, columns)."""
        tier = self._tiers[number]
        dtype = self._precision(number)
        logits = unary[:, tier.start : tier.start + tier.slots]
        by_block = logits.reshape(len(unary), -1, tier.length, unary.shape[2]).swapaxes(0, 1)
        bonds = None
        if number in self._bonds:
            others, bond = self._bonds[number]
            strength = None if by_bond is None or bond is None else by_bond.astype(dtype).take(bond, axis=0)
            bonds = Bonds(others, strength)
        tables = tuple(slots._replace(scale=slots.scale.astype(dtype)) for slots in self._tables[number])
        return Loop(tier.start, tier.blocks, by_block.astype(dtype), bonds, tables)

    def _precision(self, tier: int) -> type[np.float32 | np.float64]:
        width = sum(slots.others.shape[2] for slots in self._tables[tier])
        if tier in self._bonds:
            width += self._bonds[tier].others.shape[2]
        return np.float32 if width <= _MOST_SINGLE_PRECISION_SLOTS else np.float64

    def _potentials(self, energy: Energy, theta: Floats) -> Floats:
        """The table of each group and owner in turn, shape (K - 1, rows with padding, columns)."""
        parts: list[Floats] = [np.zeros((0, energy.classes - 1, theta.shape[1]))]
        for group, tables in zip(energy.tables, self._differences):
            parts += [group.evaluate(table, theta) for table in tables]
        potentials = np.concatenate(parts)
        return pad(potentials, bucket(len(potentials))).swapaxes(0, 1)


def _loads(energy: Energy) -> Ints:
    """The number of each variable's cliques."""
    loads = np.zeros(len(energy), int)
    for group in energy.groups:
        loads += np.bincount(group.members.ravel(), minlength=len(energy))
    return loads

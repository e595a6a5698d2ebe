"""The variance of a sum over dependent variables, estimated from its sums over cells, at several scales.

With u_i a variable's term and S_g the sum over a cell, the estimate at one scale is

    V = sum over cells of S_g^2 / (1 - l_g) + 2 sum over linked pairs in different cells of u_i u_j

It takes in every correlation within a cell or across a link, and no other. A cell's *leverage* l_g is its share of the
information, by which centring the terms has shrunk its sum (Bell and McCaffrey, 2002).
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.support.parallel import blocks, each
from pgmdep.support.types import Floats, Ints

_BLOCK_ENTRIES = 2**18  # of the arrays for a block of cells or links, which then stay in the cache
_GAUSSIAN_KURTOSIS = 3
_MOST_LEVERAGE = 0.9  # a cell with all of the information has a sum of zero, which no factor restores


class Blocks(NamedTuple):
    """How some variables are grouped and linked.

    Attributes:
        cuts: The number of separate ways of grouping them, over which estimates are averaged.
        parents: For each scale, the cell of each cell of the scale before. The first is of the variables, cut by cut.
        links: Distinct pairs of variables, shape (2, pairs).
        link_weight: How many links each stands for, where they are a sample.
    """

    cuts: int
    parents: list[Ints]
    links: Ints
    link_weight: float = 1.0

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.parents[0]) // self.cuts

    @property
    def density(self) -> float:
        """The share of all pairs that are linked."""
        return 2 * self.link_weight * self.links.shape[1] / self.size**2

    @property
    def counts(self) -> list[int]:
        """The number of cells at each scale, in all cuts."""
        return [*map(len, self.parents[1:]), self.parents[-1].max() + 1]

    def coarsest_with(self, cells: int) -> int:
        """The last scale at which a cut has so many cells, or else the first."""
        return max(sum(count >= cells * self.cuts for count in self.counts) - 1, 0)


class ByScale(NamedTuple):
    """The parts of V, each of shape (scales, columns).

    Attributes:
        within: The sum over cells.
        across: The sum over links.
        cells: The effective number of cells: 1 over the sum of their squared leverages.
        concentration: 1 over the same, or more where a few cells' sums outweigh the rest.
        link_noise: The variance of `across`.
        inside: The share of the links that lie within a cell, shape (scales, 1).
    """

    within: Floats
    across: Floats
    cells: Floats
    concentration: Floats
    link_noise: Floats
    inside: Floats

    @property
    def variance(self) -> Floats:
        """V."""
        return self.within + self.across

    def degrees(self, variance: Floats | float, cell_share: float = 1.0) -> Floats:
        """Satterthwaite's degrees of freedom of V, if its mean is `variance`. Centring takes one.

        `cell_share` is the part of the cells' noise that is left after averaging over cuts.
        """
        noise = 2 * cell_share * variance**2 * self.concentration + self.link_noise
        return 2 * variance**2 / noise - 1


class _Terms(NamedTuple):
    """Terms and their variances, by variable or summed by cell: both of shape (items, columns)."""

    values: Floats
    information: Floats


class _Centring(NamedTuple):
    """By column: the terms' sum, which is taken from each in proportion to its information, and 1 over all of that."""

    total: Floats
    per_information: Floats

    @classmethod
    def of(cls, sums: _Terms, cuts: int) -> "_Centring":
        total, information = (by_cell.sum(axis=0) / cuts for by_cell in sums)
        return cls(total, 1 / np.where(information > 0, information, np.inf))

    def apply(self, terms: _Terms) -> tuple[Floats, Floats]:
        """The centred values, and their leverages."""
        leverages = terms.information * self.per_information
        return terms.values - leverages * self.total, leverages


def by_scale(grouping: Blocks, values: Floats, information: Floats) -> ByScale:
    """For each column of `values` (variables, columns). `information` is the variance of each, up to a factor."""
    terms = _Terms(values, information)
    sums = _cell_sums(grouping, terms)
    centring = _Centring.of(sums[-1], grouping.cuts)
    over_cells = [_over_cells(centring, grouping.cuts, at_scale) for at_scale in sums]
    within, expected, observed = np.array(over_cells, float).swapaxes(0, 1)
    across, link_noise, inside = _over_links(grouping, centring, terms)
    expected = np.where(expected > 0, expected, 1)  # a column without information is as good as one cell
    return ByScale(within, across, 1 / expected, np.maximum(expected, observed), link_noise, inside)


def centred_sums(grouping: Blocks, scale: int, values: Floats, information: Floats) -> Floats:
    """S_g at one scale, shape (cells, columns)."""
    sums = _cell_sums(grouping, _Terms(values, information))[scale]
    return _Centring.of(sums, grouping.cuts).apply(sums)[0]


def _cell_sums(grouping: Blocks, terms: _Terms) -> list[_Terms]:
    """At each scale."""
    sums = []
    for parent, count in zip(grouping.parents, grouping.counts):
        by_item = parent.reshape(-1, len(terms.values)).T
        starts = np.arange(0, parent.size + 1, by_item.shape[1], dtype=np.int32)
        ones = np.ones(parent.size, terms.values.dtype)
        summing = sparse.csc_array((ones, by_item.ravel(), starts), (count, len(by_item)))
        run = each if terms.values.size > _BLOCK_ENTRIES else map
        terms = _Terms(*run(summing.dot, terms))
        sums.append(terms)
    return sums


def _over_cells(centring: _Centring, cuts: int, sums: _Terms) -> list[Floats]:
    """The sum over one scale's cells, and its concentration as their leverages and as their sums show it."""

    def part(rows: slice) -> Floats:
        values, leverages = centring.apply(_Terms(sums.values[rows], sums.information[rows]))
        squares = values**2 / (1 - np.minimum(leverages, _MOST_LEVERAGE))
        pairs = ((np.ones_like(squares), squares), (leverages, leverages), (squares, squares))
        return np.array([np.einsum("gc,gc->c", *pair) for pair in pairs], float)

    count, columns = sums.values.shape
    total, expected, fourth_powers = (
        np.sum(list(each(part, blocks(count, _BLOCK_ENTRIES // columns))), axis=0) / cuts
    )
    # A few large sums leave fewer degrees of freedom than the leverages promise.
    observed = fourth_powers / _GAUSSIAN_KURTOSIS / np.where(total > 0, total, 1) ** 2
    return [total, expected, observed]


def _over_links(grouping: Blocks, centring: _Centring, terms: _Terms) -> tuple[Floats, Floats, Floats]:
    """By scale: the sum over cut links, its variance, and the share of links that are not cut."""
    count = grouping.links.shape[1]
    columns = terms.values.shape[1]
    scales = len(grouping.parents)

    def part(chosen: slice) -> Floats:
        links = grouping.links[:, chosen]
        first, second = (
            centring.apply(_Terms(*(array.take(ends, axis=0) for array in terms)))[0] for ends in links
        )
        products = first * second
        summands = np.hstack([products, products**2, np.ones((len(products), 1), products.dtype)])
        return np.dot(_cut_shares(grouping, links), summands)

    totals = np.zeros((scales, 2 * columns + 1))
    for sums in each(part, blocks(count, _BLOCK_ENTRIES // (columns + scales))):
        totals += sums
    products, squares, cut = np.split(totals, [columns, 2 * columns], axis=1)
    weight = grouping.link_weight
    return 2 * weight * products, 4 * weight**2 * squares, 1 - cut / max(count, 1)


def _cut_shares(grouping: Blocks, links: Ints) -> Floats:
    """The share of the cuts that part the ends of each link, shape (scales, links)."""
    finest, *coarser = grouping.parents
    cells = [finest.reshape(grouping.cuts, -1).take(links, axis=1)]
    for parent in coarser:
        cells.append(parent.take(cells[-1]))
    shares = []
    for ends in cells:
        is_cut = ends[:, 0] != ends[:, 1]
        shares.append(is_cut.mean(axis=0, dtype=np.float32))
    return np.array(shares)

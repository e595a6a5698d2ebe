"""The order of a Gibbs sweep: blocks of variables that share no clique, so can be updated at once.

A variable's *load* is the number of its cliques. Variables of similar load form a *tier*, whose blocks all have
one shape. A sweep then compiles one loop per tier, and a hub does not pad everyone to its own load. Each tier is
coloured so that variables of one colour share no clique, and each colour is cut into blocks of equal length.
"""

import itertools
from typing import NamedTuple

import numpy as np

from pgmdep.ground.cliques import Group
from pgmdep.support.arrays import bucket, spread
from pgmdep.support.types import Ints

# Costs are counted in reads of one clique. An update has work of its own, whatever the variable's load.
_READS_PER_UPDATE = 4
# Each block is a turn of a compiled loop, which costs something however short the block.
_READS_PER_BLOCK = 1000
# A block with more reads than this would not stay in cache.
_MAX_BLOCK_READS = 2**19
# Block lengths are powers of two, so that similar networks share compiled code.
_BLOCK_LENGTHS = [2**power for power in range(13)]
# One more tier is one more loop to compile, so it must save this share of a sweep's reads, and this many.
_MIN_TIER_SAVING_SHARE = 0.1
_MIN_TIER_SAVING = 20_000
# Loads up to this waste too little on padding to be worth telling apart.
_LEAST_TIER_LIMIT = 4


class Tier(NamedTuple):
    """`slots` positions of the state from `start`, of which the first `blocks * length` hold variables."""

    start: int
    slots: int
    blocks: int
    length: int


def schedule(loads: Ints, groups: tuple[Group, ...], chains: int) -> tuple[Ints, list[Tier]]:
    """Each variable's position in the state, and the tiers. `groups` holds the cliques."""
    tier_of = np.searchsorted(_tier_limits(loads), loads)
    colors = independent_sets(len(loads), _pairs_within_tiers(groups, tier_of))
    position = np.empty(len(loads), np.int32)
    tiers = []
    start = 0
    for tier in np.flatnonzero(np.bincount(tier_of)):
        variables = np.flatnonzero(tier_of == tier)
        variables = variables[np.argsort(colors[variables], kind="stable")]
        sizes = np.bincount(colors[variables])
        length = _block_length(sizes, (loads[variables].max() + _READS_PER_UPDATE) * chains)
        blocks = -(-sizes // length)
        first_block = np.cumsum(blocks) - blocks
        color, rank = spread(sizes)
        position[variables] = start + first_block[color] * length + rank
        slots = bucket(blocks.sum(), steps=1) * length
        tiers.append(Tier(start, slots, int(blocks.sum()), length))
        start += slots
    return position, tiers


def _pairs_within_tiers(groups: tuple[Group, ...], tier_of: Ints) -> Ints:
    """The variables that share a clique and a tier, shape (2, pairs). Two tiers are never updated at once."""
    pairs: list[Ints] = [np.zeros((2, 0), np.int32)]
    for group in groups:
        pairs += [group.members[list(pair)] for pair in itertools.combinations(range(group.size), 2)]
    ends = np.hstack(pairs)
    first, second = tier_of[ends]
    return ends.compress(first == second, axis=1)


def independent_sets(size: int, ends: Ints) -> Ints:
    """A proper colouring of the graph with edges `ends`, shape (2, edges).

    Each colour is a maximal independent set of what remains (Luby, 1986). The nodes are put in a random order,
    and each edge runs from its early end to its late one.
    """
    priority = np.random.default_rng(0).permutation(size)
    swap = priority[ends[0]] > priority[ends[1]]
    early = np.where(swap, ends[1], ends[0]).astype(np.intp)
    late = np.where(swap, ends[0], ends[1]).astype(np.intp)
    colors = np.full(size, -1, np.int32)
    color = 0
    while len(early):
        _paint(colors, color, early, late)
        remaining = colors < 0
        keep = remaining[early] & remaining[late]
        early = early[keep]
        late = late[keep]
        color += 1
    return np.where(colors < 0, color, colors)


def _paint(colors: Ints, color: int, early: Ints, late: Ints) -> None:
    """Give `color` to a maximal independent set of the nodes that have none, which `colors` marks with -1.

    A candidate is chosen if no earlier candidate is its neighbour. It and its neighbours then drop out.
    """
    candidate = colors < 0
    while candidate.any():
        chosen = candidate.copy()
        chosen[late] = False
        colors[chosen] = color
        candidate[chosen] = False
        candidate[late[chosen[early]]] = False
        keep = candidate[early] & candidate[late]
        early = early[keep]
        late = late[keep]


def _tier_limits(loads: Ints) -> list[int]:
    """The largest load of each tier, trading padding against the compilation of one more loop.

    A tier costs a penalty, plus its limit for each of its variables. Dynamic programming finds the least total:
    `best[i]` is the cost and the limits of the cheapest tiers that cover the first i candidate limits.
    """
    counts = np.bincount(loads)
    candidates = sorted({bucket(load, _LEAST_TIER_LIMIT) for load in np.flatnonzero(counts).tolist()})
    covered = [0, *np.cumsum(counts)[np.minimum(candidates, len(counts) - 1)].tolist()]
    penalty = max(_MIN_TIER_SAVING_SHARE * loads.sum(), _MIN_TIER_SAVING)
    best: list[tuple[float, list[int]]] = [(0, [])]
    for end, limit in enumerate(candidates, 1):
        options = []
        for start, (cost, limits) in enumerate(best):
            reads = (covered[end] - covered[start]) * limit
            options.append((cost + penalty + reads, [*limits, limit]))
        best.append(min(options))
    _, limits = best[-1]
    return limits


def _block_length(sizes: Ints, reads: int) -> int:
    """The length that wastes least on padding and on the fixed cost of a block, and fits in cache.

    Args:
        sizes: The variables of each colour.
        reads: The cost of updating one variable in every chain.
    """

    def cost(length: int) -> int:
        blocks = -(-sizes // length)
        return int(blocks.sum()) * (length * reads + _READS_PER_BLOCK)

    fitting = [length for length in _BLOCK_LENGTHS if length == 1 or length * reads <= _MAX_BLOCK_READS]
    return min(fitting, key=cost)

"""How a problem's responses lie in its network: their nested cells, and the pairs of them that are *linked*.

Two responses are linked if they share a clique, or are one label on joined nodes. Of several relations, only
what the model reads joins nodes, since edges that have nothing to do with the labels would blur the cells.
"""

import itertools

import numpy as np

from pgmdep.compiler.problem import Problem
from pgmdep.inference.robust.blocks import Blocks
from pgmdep.network.cells import Cells, nested_cells
from pgmdep.support.arrays import distinct_pairs
from pgmdep.support.hashing import Keys, sample_pairs
from pgmdep.support.types import Ints, Mask

# Past this many links, a sample of them gives their sum to a few percent of a variance, which the test allows for.
_ENOUGH_LINKS = 2**17


def network_blocks(problem: Problem) -> Blocks:
    """By the network's own cells."""
    parts = problem.net.parts
    edges = joined_nodes(problem)
    cells = parts.cells if len(parts.relations) == 1 else nested_cells(parts.keys, edges)
    nodes = problem.ground.variables.node[problem.labels.responses]
    links = among(problem.labels.responses, linked_variables(problem, edges))
    return blocks_in(cells, parts.keys, nodes, links)


def clustered_blocks(problem: Problem, clusters: Ints) -> Blocks:
    """By a number for each response."""
    links = linked_variables(problem, joined_nodes(problem))
    return Blocks(1, [clusters], among(problem.labels.responses, links))


def joined_nodes(problem: Problem) -> Ints:
    """Distinct pairs of nodes, shape (2, pairs)."""
    parts = problem.net.parts
    if len(parts.relations) == 1 or not problem.ground.joining:
        return parts.joined
    pairs = [pair for group in problem.ground.joining for pair in _pairs_in(group.members)]
    read = distinct_pairs(problem.ground.variables.node[np.hstack(pairs)])
    return read if read.size else parts.joined


def blocks_in(cells: Cells, keys: Keys, nodes: Ints, links: Ints) -> Blocks:
    """For responses at some `nodes` of a graph that has these cells and keys, with their `links`."""
    share = _ENOUGH_LINKS / max(links.shape[1], _ENOUGH_LINKS)
    if share < 1:
        links = links.take(sample_pairs(keys.take(nodes), links, share), axis=1)
    if not cells.parents:  # there are no edges, or the first round joined nearly all nodes
        return Blocks(1, [nodes], links, 1 / share)
    finest, *coarser = cells.parents
    of_responses = finest.reshape(cells.cuts, -1).take(nodes, axis=1).ravel()
    return Blocks(cells.cuts, [of_responses, *coarser], links, 1 / share)


def linked_variables(problem: Problem, edges: Ints) -> Ints:
    """Distinct pairs of variables, shape (2, pairs), given the pairs of nodes that are joined."""
    variables = problem.ground.variables
    parts = [edges] if variables.are_nodes else _by_label(problem, edges)
    for group in problem.ground.joining:
        if not (variables.are_nodes and np.array_equal(group.members, edges)):
            parts += _pairs_in(group.members)
    return edges if variables.are_nodes and len(parts) == 1 else distinct_pairs(np.hstack(parts))


def _pairs_in(members: Ints) -> list[Ints]:
    return [distinct_pairs(np.stack(ends)) for ends in itertools.combinations(members, 2)]


def _by_label(problem: Problem, edges: Ints) -> list[Ints]:
    variables = problem.ground.variables
    return [variables.join((label, label), edges) for label in variables.labels]


def among(chosen: Mask, pairs: Ints) -> Ints:
    """The pairs of masked items, as their numbers among those."""
    if chosen.all():
        return pairs
    numbers = np.cumsum(chosen, dtype=np.int32) - 1
    return numbers.take(pairs.compress(chosen.take(pairs).all(axis=0), axis=1))

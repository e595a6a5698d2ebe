"""Elimination in a minimum-fill order, for graphs of small treewidth.

Variables that share no factor are eliminated together, in rounds, so planning has no loop over variables.
The plan is a tape of equal steps: add some entries into tables, then sum some tables into messages. One
compiled loop plays any tape, forward for the value and backward for the gradient.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from pgmdep.kernels.elimination.factors import Factors
from pgmdep.support.arrays import Array, bucket, pair_keys, spread

_NANOSECONDS, _BYTES = 12, 64  # for each entry added into a table, planning included in the bytes


class Program(NamedTuple):
    """Step s does `tables[target[s]] += inputs[source[s]]`, then sums the rows from `row[s]` into messages.

    `inputs` is the factors' vector followed by a message per row of `tables`. The first rows are scratch.
    `roots` is 1 at the messages that no variable receives, and `template` has the shape of the rows of a step.
    """

    source: Array
    target: Array
    row: Array
    steps: Array
    roots: Array
    template: Array


@dataclass(frozen=True, eq=False)
class Tree:
    """The round in which each variable goes, and its neighbours at that time."""

    factors: list[Factors]
    classes: int
    length: int
    round: np.ndarray
    neighbors: sparse.csr_array

    @classmethod
    def find(
        cls,
        graph: sparse.csr_array,
        factors: list[Factors],
        classes: int,
        length: int,
        cost: float,
        memory: float,
    ) -> "Tree | None":
        """Give up as soon as the order is seen to pass the cost or the memory."""
        size, budget = graph.shape[0], min(cost / _NANOSECONDS, memory / _BYTES) / 2
        names, rounds, rng = np.arange(size), np.zeros(size, int), np.random.default_rng(0)
        owners: list[np.ndarray] = []
        members = []
        while len(names):
            degree = np.diff(graph.indptr)
            least = int(degree.min())
            if least > 40 or max(len(names) - least, 1) * float(classes) ** (least + 1) > budget:
                return None
            chosen = _next_round(graph, degree, rng)
            budget -= (float(classes) ** (degree[chosen] + 1)).sum()
            rounds[names[chosen]] = len(owners)
            scopes = graph[chosen][:, ~chosen]
            owners.append(np.repeat(names[chosen], degree[chosen]))
            names = names[~chosen]
            members.append(names[scopes.indices])
            graph = graph[~chosen][:, ~chosen] + scopes.T @ scopes
            graph.data = (graph.indices != np.repeat(np.arange(len(names)), np.diff(graph.indptr))).astype(
                np.float32
            )
            graph.eliminate_zeros()
        where = np.concatenate(owners), np.concatenate(members)
        tree = cls(
            factors, classes, length, rounds, sparse.csr_array((np.ones(len(where[0])), where), (size, size))
        )
        return tree if tree.cost <= cost and tree.memory <= memory else None

    @cached_property
    def _degree(self) -> np.ndarray:
        return np.diff(self.neighbors.indptr).astype(np.int64)

    @property
    def width(self) -> int:
        return int(self._degree.max())

    def _scopes(self, variables: np.ndarray) -> np.ndarray:
        """The neighbours of variables that have equally many, shape (degree, variables)."""
        return self.neighbors.indices[
            self.neighbors.indptr[variables] + np.arange(self._degree[variables[0]])[:, None]
        ]

    def _owners(self, members: np.ndarray) -> np.ndarray:
        """Of each factor's members, the first to go."""
        return np.take_along_axis(members, self.round[members].argmin(axis=0)[None], 0)[0]

    @cached_property
    def _senders(self) -> list[np.ndarray]:
        return [np.flatnonzero(self._degree == degree) for degree in np.unique(self._degree) if degree]

    @cached_property
    def _entries(self) -> float:
        scopes = [*(f.members for f in self.factors), *map(self._scopes, self._senders)]
        return sum(
            (float(self.classes) ** (self._degree[self._owners(members)] + 1)).sum() for members in scopes
        )

    @property
    def cost(self) -> float:
        """About the nanoseconds of one evaluation."""
        return _NANOSECONDS * self._entries + 2000 * self.round.max()

    @property
    def memory(self) -> float:
        return _BYTES * self._entries

    @cached_property
    def _layout(self) -> tuple[int, np.ndarray, np.ndarray]:
        """The rows that one step sums, the steps of sums in each round, and each variable's first row."""
        rows = self.classes**self._degree
        per_round = np.bincount(self.round, rows).astype(np.int64)
        chunk = int(np.clip(8 ** round(np.log(per_round.mean() / 2 + 1) / np.log(8)), 64, 4096))
        sums = -(-per_round // chunk)
        order = np.argsort(self.round, kind="stable")
        gaps = np.cumsum(sums * chunk - per_round) - (sums * chunk - per_round)
        first = np.empty(len(rows), np.int64)
        first[order] = chunk + np.cumsum(rows[order]) - rows[order] + gaps[self.round[order]]
        return chunk, sums, first

    def program(self) -> Program:
        (chunk, sums, first), classes = self._layout, self.classes
        messages = [Factors(self._scopes(senders), self.length + first[senders]) for senders in self._senders]
        source, target, rounds = map(np.concatenate, zip(*map(self._additions, [*self.factors, *messages])))
        order, counts, span = np.argsort(rounds, kind="stable"), np.bincount(rounds), 2 * classes * chunk
        adds = -(-counts // span)
        steps = adds + sums - 1  # a round's first sum shares a step with its last additions
        starts, length = np.cumsum(steps) - steps, bucket(steps.sum(), 64, steps=1)
        tape = np.zeros((2, length * span), np.int32)
        owner, rank = spread(counts)
        tape[:, starts[owner] * span + rank] = source[order], target[order]
        row = np.zeros(length, np.int32)
        owner, rank = spread(sums)
        row[(starts + adds - 1)[owner] + rank] = chunk * (1 + np.arange(len(owner)))
        roots = np.zeros(bucket(sums.sum() + 1, 64, steps=1) * chunk)
        roots[first[self._degree == 0]] = 1
        source, target = tape.reshape(2, length, span)
        return Program(source, target, row, steps.sum(), roots, np.zeros((chunk, classes)))

    def _additions(self, factors: Factors) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Every entry of the owners' tables with the factor value that it takes, and the round."""
        classes, owners = self.classes, self._owners(factors.members)
        factor, cell = spread(classes ** (self._degree[owners] + 1))
        keys = pair_keys(np.repeat(np.arange(len(self.round)), self._degree), self.neighbors.indices)
        source = np.zeros(len(cell), np.int32)
        for members in factors.members:
            after = self.neighbors.indptr[owners + 1] - np.searchsorted(keys, pair_keys(owners, members))
            place = np.where(members == owners, 1, classes**after).astype(np.int32)
            source = source * classes + cell.astype(np.int32) // place[factor] % classes
        target = (self._layout[2][owners] * classes)[factor] + cell
        return source + factors.address[factor], target, self.round[owners].astype(np.int32)[factor]

    def draw(self, program: Program, values: np.ndarray, draws: int, rng: np.random.Generator) -> np.ndarray:
        """Exact draws, shape (variables, draws): the rounds in reverse, each variable given its neighbours."""
        tables = np.asarray(_forward(program, values)[1])
        state = np.zeros((len(self.round), draws), np.int8)
        key = (self.round.max() - self.round) * (self.width + 1) + self._degree
        order = np.argsort(key, kind="stable")
        for variables in np.split(order, np.flatnonzero(np.diff(key[order])) + 1):
            row = np.zeros((len(variables), draws), np.int64)
            for neighbors in self._scopes(variables):
                row = row * self.classes + state[neighbors]
            logits = tables[self._layout[2][variables, None] + row]
            state[variables] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=-1)
        return state


def _next_round(graph: sparse.csr_array, degree: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Variables of low degree that add nearly the fewest edges, no two of them adjacent."""
    candidates = np.flatnonzero(degree <= degree.min() + 3)
    rows, own = graph[candidates], degree[candidates]
    fill = own * (own - 1) // 2
    owner, rank = spread(np.where(own > 2, own**2, 0))
    if len(owner):
        a, b = (rows.indices[rows.indptr[owner] + place] for place in np.divmod(rank, own[owner]))
        graph.sort_indices()
        fill = fill - np.bincount(owner, graph[a, b], len(own)) / 2
    priority = np.full(len(degree), np.inf)
    score = np.where(own <= 2, 0, fill)  # a variable with two neighbours never widens the graph
    priority[candidates] = np.where(
        score <= 1.2 * score.min(), score + (own + rng.random(len(own))) / 64, np.inf
    )
    chosen = np.isfinite(priority)
    source = np.repeat(candidates, own)
    chosen[source[priority[rows.indices] < priority[source]]] = False
    return chosen


def _rows(program: Program, array: Array, step: Array, start: int = 0) -> Array:
    return jax.lax.dynamic_slice_in_dim(array, start + program.row[step], len(program.template))


@jax.jit
def _forward(program: Program, values: Array) -> tuple[Array, Array]:
    classes = program.template.shape[1]

    def step(number: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        inputs, tables = carry
        tables = tables.at[jnp.divmod(program.target[number], classes)].add(inputs[program.source[number]])
        messages = jax.nn.logsumexp(_rows(program, tables, number), axis=1)
        return jax.lax.dynamic_update_slice_in_dim(
            inputs, messages, len(values) + program.row[number], 0
        ), tables

    start = jnp.pad(values, (0, len(program.roots))), jnp.zeros((len(program.roots), classes))
    inputs, tables = jax.lax.fori_loop(0, program.steps, step, start)
    return inputs[len(values) :] @ program.roots, tables


@jax.custom_vjp
def log_partition(program: Program, values: Array) -> Array:
    """Differentiable in `values`."""
    return _forward(program, values)[0]


def _remember(program: Program, values: Array) -> tuple[Array, Any]:
    total, tables = _forward(program, values)
    return total, (program, values, tables)


def _backward(saved: Any, weight: Array) -> tuple[None, Array]:
    """The gradient is the factors' marginals: each table's rows become joint probabilities, last table first."""
    program, values, tables = saved

    def step(remaining: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        (marginals, joint), number = carry, program.steps - 1 - remaining
        rows = (
            jax.nn.softmax(_rows(program, tables, number))
            * _rows(program, marginals, number, len(values))[:, None]
        )
        joint = jax.lax.dynamic_update_slice_in_dim(joint, rows, program.row[number], 0)
        cells = jnp.divmod(program.target[number], tables.shape[1])
        return marginals.at[program.source[number]].add(joint[cells]), joint

    start = jnp.pad(program.roots, (len(values), 0)), jnp.zeros_like(tables)
    return None, weight * jax.lax.fori_loop(0, program.steps, step, start)[0][: len(values)]


log_partition.defvjp(_remember, _backward)

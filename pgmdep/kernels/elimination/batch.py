"""A plan for many small connected components, which are eliminated side by side in a few *batches*.

Each component gets an order of small bandwidth, as in `band`, and a lane of a batch. A batch has as many steps as
its longest component and the width of its widest, so components need not be alike to share one. `lanes` runs it.

A batch does not read the energy's vector of log-potentials, but one of its own, which is linear in that. With its
members in order, each factor is a telescoping sum of a constant and a *term* for each member:

    v(y_1, ..., y_s) = v(0, ..., 0) + sum over j of [v(y_1, ..., y_j, 0, ...) - v(y_1, ..., y_{j-1}, 0, 0, ...)]

Term j is 0 where y_j is, which saves a K-th of the work. It belongs to the step of member j, and is added into a
scope that holds the digits of the members before it.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.kernels.device import place
from pgmdep.kernels.elimination import band, lanes, tree
from pgmdep.kernels.elimination.factors import FIRST_ADDRESS, Factors, components
from pgmdep.support.arrays import bucket, configurations, spread
from pgmdep.support.types import Classes, Floats, Ints, Mask

# A component is small up to this many variables, and this many entries in a step. Larger tables gain little on a band.
_MAX_STEPS = 128
_MAX_TABLE = 1024
# Each batch is compiled by itself, in a second or two.
_MAX_BATCHES = 3
# Lanes come in multiples of what one instruction takes.
_VECTOR = 4
# Where batches would hold less than this share of the variables, the others' time is all that matters.
_LEAST_SHARE = 0.1
# The cost model: time for each entry of a step, for each entry of a scope, and for a step however small.
_TABLE_NANOSECONDS = 1.0
_SCOPE_NANOSECONDS = 3
_STEP_NANOSECONDS = 500
# Only for grouping: a batch's compilation spread over a posterior's gradients, and what a variable takes in
# another plan besides its table.
_COMPILING_NANOSECONDS = 5e4
_OUTSIDE_NANOSECONDS = 300
# The memory model: bytes for each entry of a stored table, with its derivatives, and of the map to the scopes.
_TABLE_BYTES = 32
_MAP_BYTES = 96


class _Order(NamedTuple):
    """Each variable's component and its step within it, and each component's length and width."""

    component: Ints
    step: Ints
    length: Ints
    width: Ints


class _Terms(NamedTuple):
    """The terms of factors of one size, for the member that is j-th in order.

    Attributes:
        variable: That member.
        address: Where each factor's table begins.
        stride: How far one more class of that member moves in the table.
        digits: Those of the members before it, shape (j - 1, terms).
        strides: Theirs, in the same shape.
    """

    variable: Ints
    address: Ints
    stride: Ints
    digits: Ints
    strides: Ints

    def select(self, chosen: Mask) -> "_Terms":
        return _Terms(*(part[..., chosen] for part in self))


class _Scope(NamedTuple):
    """A scope's digits in ascending order, the shape of its entries in all steps and lanes, and its terms."""

    digits: Ints
    shape: tuple[int, ...]
    terms: list[_Terms]

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))


@dataclass(frozen=True, eq=False)
class Batches:
    """The small components in batches, and what eliminating them would take.

    Attributes:
        factors: Those of the small components, grouped by size, the variables' own first.
        classes: K.
        length: That of the energy's vector.
        order: Of all components.
        batch: Each component's, or -1 if it is left to another plan.
        others: That plan, for the energy within those components.
    """

    factors: list[Factors]
    classes: int
    length: int
    order: _Order
    batch: Ints
    others: band.Band | tree.Tree | None = None

    @classmethod
    def find(
        cls, graph: sparse.csr_array, factors: list[Factors], classes: int, length: int
    ) -> "Batches | None":
        """`None` if too little of the graph would gain from batches."""
        order = _order_components(graph)
        if order is None:
            return None
        batch = _group_components(order, classes)
        inside = batch[order.component] >= 0
        if inside.mean() < _LEAST_SHARE:
            return None
        kept = [group.select(inside[group.members[0]]) for group in factors]
        return cls([group for group in kept if group.address.size], classes, length, order, batch)

    @cached_property
    def inside(self) -> Mask:
        """Mark the variables that lie in a batch."""
        return self.batch[self.order.component] >= 0

    @property
    def width(self) -> int:
        """That of the widest batch."""
        return int(self.order.width[self.batch >= 0].max())

    @property
    def cost(self) -> float:
        """About the nanoseconds of one evaluation, with the other components'."""
        cost = 0.0 if self.others is None else self.others.cost
        for scopes in self._scopes:
            steps = scopes[0].shape[0]
            cost += _STEP_NANOSECONDS * steps + _SCOPE_NANOSECONDS * sum(scope.size for scope in scopes)
            # Each scope takes a pass over the tables for its marginals, and two take about as long as the rest.
            cost += _TABLE_NANOSECONDS * self.classes * self._stored(scopes) * (len(scopes) + 2) / 4
        return cost

    @property
    def memory(self) -> float:
        """About the bytes of planning and evaluation."""
        memory = 0.0
        for scopes in self._scopes:
            memory += _TABLE_BYTES * self._stored(scopes)
            for scope in scopes:
                count = sum(len(terms.variable) for terms in scope.terms)
                memory += _MAP_BYTES * (scope.size + count * np.prod(scope.shape[1:-1]))
        return memory

    def _stored(self, scopes: list[_Scope]) -> float:
        """The entries of one batch's tables, over all its steps."""
        steps, _, *digits, lane_count = scopes[0].shape
        return steps * float(self.classes) ** len(digits) * lane_count

    @cached_property
    def _scopes(self) -> list[list[_Scope]]:
        """Those of each batch."""
        all_terms = [terms for group in self.factors for terms in self._terms(group)]
        batch_of = self.batch[self.order.component]
        batches = []
        for batch in range(self.batch.max() + 1):
            is_member = self.batch == batch
            steps = _padded_steps(int(self.order.length[is_member].max()))
            width = self.order.width[is_member].max()
            lane_count = _padded_lanes(int(is_member.sum()))
            own = [terms.select(batch_of[terms.variable] == batch) for terms in all_terms]
            scopes = []
            for digits, terms in _assign_scopes(own):
                lengths = [self.classes if digit in digits else 1 for digit in range(1, width + 1)]
                scopes.append(_Scope(digits, (steps, self.classes - 1, *lengths, lane_count), terms))
            batches.append(scopes)
        return batches

    def _terms(self, factors: Factors) -> Iterator[_Terms]:
        size = len(factors.members)
        position = np.argsort(self.order.step[factors.members], axis=0)
        members = np.take_along_axis(factors.members, position, 0)
        steps = self.order.step[members]
        strides = self.classes ** (size - 1 - position)
        for j in range(size):
            yield _Terms(members[j], factors.address, strides[j], steps[j] - steps[:j], strides[:j])

    def _placed_scopes(self) -> list[tuple[int, _Scope]]:
        """The scopes of all batches, with the address at which each begins in the batches' vector."""
        scopes = [scope for batch in self._scopes for scope in batch]
        starts = np.cumsum([FIRST_ADDRESS, *(scope.size for scope in scopes)])
        return list(zip(starts.tolist(), scopes))

    @property
    def _own_length(self) -> int:
        start, last = self._placed_scopes()[-1]
        return start + last.size

    def program(self) -> lanes.Program:
        """Lay the scopes out in turn."""
        placed = self._placed_scopes()
        addresses = (
            start + np.arange(scope.size, dtype=np.int32).reshape(scope.shape) for start, scope in placed
        )
        batches = tuple(tuple(next(addresses) for _ in scopes) for scopes in self._scopes)
        numbers = np.repeat(np.arange(len(placed), dtype=np.int32), [scope.size for _, scope in placed])
        # The first table sums over `width` variables that do not exist, as do the steps past a component's end.
        shapes = [scopes[0].shape for scopes in self._scopes]
        summed = sum((steps + len(digits)) * lane_count for steps, _, *digits, lane_count in shapes)
        padding = (summed - self.inside.sum()) * np.log(self.classes)
        return lanes.Program(batches, np.insert(numbers, 0, len(placed)), np.asarray(padding))

    @cached_property
    def conversion(self) -> sparse.csr_array:
        """The matrix that turns the energy's vector into the batches' own."""
        constants = np.concatenate([group.address for group in self.factors])
        rows = [np.zeros(len(constants), int)]
        columns = [constants]
        signs = [np.ones(len(constants))]
        for start, scope in self._placed_scopes():
            for terms in scope.terms:
                target, with_member, without = self._entries(scope, terms)
                for source, sign in ((with_member, 1.0), (without, -1.0)):
                    rows.append(start + target.ravel())
                    columns.append(np.broadcast_to(source, target.shape).ravel())
                    signs.append(np.full(target.size, sign))
        entries = np.concatenate(signs), (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_array(entries, (self._own_length, self.length))

    def _entries(self, scope: _Scope, terms: _Terms) -> tuple[Ints, Ints, Ints]:
        """For each term and entry of its scope: that entry, and the two of the factor whose difference it takes.

        They broadcast to (terms, K - 1, configurations of the digits).
        """
        count = len(terms.variable)
        strides = np.zeros((count, len(scope.digits)), int)
        strides[np.arange(count), np.searchsorted(scope.digits, terms.digits)] = terms.strides
        offsets = strides @ configurations(self.classes, len(scope.digits))
        without = (terms.address[:, None] + offsets)[:, None]
        with_member = without + np.outer(terms.stride, np.arange(1, self.classes))[:, :, None]

        per_step = with_member[0].size
        entry = self.order.step[terms.variable, None] * per_step + np.arange(per_step)
        target = entry * scope.shape[-1] + self._lane[self.order.component[terms.variable], None]
        return target.reshape(with_member.shape), with_member, without

    @cached_property
    def _lane(self) -> Ints:
        """Each component's place in its batch."""
        lane = np.empty(len(self.batch), int)
        _, rank = spread(np.bincount(self.batch + 1))
        lane[np.argsort(self.batch, kind="stable")] = rank
        return lane

    def entry_components(self) -> Ints:
        """For each entry of the batches' vector, a number that its lane alone has. That is -1 for the constant."""
        parts = [np.full(FIRST_ADDRESS, -1)]
        first_lane = 0
        for scopes in self._scopes:
            lane_count = scopes[0].shape[-1]
            parts += [first_lane + np.arange(scope.size) % lane_count for scope in scopes]
            first_lane += lane_count
        return np.concatenate(parts)

    def draw(self, values: Floats, draws: int, rng: np.random.Generator) -> Classes:
        """Exact draws of the variables inside, shape (variables, draws), from the energy's vector."""
        along, program = self._band
        return along.draw(program, values, draws, rng)

    @cached_property
    def _band(self) -> tuple[band.Band, band.Program]:
        """The same components one after another."""
        position = np.cumsum(self.inside) - 1
        factors = [Factors(position[group.members], group.address) for group in self.factors]
        lengths = np.where(self.batch >= 0, self.order.length, 0)
        rank = (np.cumsum(lengths) - lengths)[self.order.component] + self.order.step
        along = band.Band(factors, self.classes, rank[self.inside], self.width)
        return along, place(along.program())


def _padded_steps(length: int) -> int:
    return bucket(length, 2)


def _padded_lanes(count: int) -> int:
    return _VECTOR * bucket(-(-count // _VECTOR), 1, steps=8)


def _order_components(graph: sparse.csr_array) -> _Order | None:
    """In each, the narrower of the variables' own order and reverse Cuthill-McKee. `None` if few are short."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    component = components(graph)
    length = np.bincount(component)
    if len(length) == 1 or (length[component] <= _MAX_STEPS).mean() < _LEAST_SHARE:
        return None
    first, second = graph.nonzero()
    _, ranks = spread(length)

    def along(variables: Ints) -> tuple[Ints, Ints]:
        """The steps and widths when each component's variables keep this order."""
        step = np.empty(len(variables), int)
        step[variables[np.argsort(component[variables], kind="stable")]] = ranks
        width = np.ones(len(length), int)
        np.maximum.at(width, component[first], step[first] - step[second])
        return step, width

    own_step, own_width = along(np.arange(len(component)))
    step, width = along(reverse_cuthill_mckee(graph, symmetric_mode=True))
    keeps_own = own_width <= width
    return _Order(
        component, np.where(keeps_own[component], own_step, step), length, np.minimum(own_width, width)
    )


def _group_components(order: _Order, classes: int) -> Ints:
    """Each component's batch, or -1.

    The shapes are sorted by width and length. Runs of them become batches, and those after the last run are left
    out. Dynamic programming finds the cheapest cuts.
    """
    is_small = (order.length <= _MAX_STEPS) & (
        (order.width + 1) * np.log(classes) <= np.log(_MAX_TABLE + 0.5)
    )
    padded = np.array([_padded_steps(length) for length in range(_MAX_STEPS + 1)])
    keys = order.width[is_small] * (_MAX_STEPS + 1) + padded[order.length[is_small]]
    keys, shape_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
    widths, steps = np.divmod(keys, _MAX_STEPS + 1)
    tables = _TABLE_NANOSECONDS * float(classes) ** (widths + 1)
    per_step = tables + _SCOPE_NANOSECONDS * classes * (classes - 1)

    def run_cost(start: int, stop: int) -> float:
        lane_count = _padded_lanes(int(counts[start:stop].sum()))
        of_step = _STEP_NANOSECONDS + lane_count * per_step[stop - 1]
        return float(_COMPILING_NANOSECONDS + steps[start:stop].max() * of_step)

    def extended(cheapest: list[tuple[float, list[int]]], stop: int) -> tuple[float, list[int]]:
        """The cheapest cuts of the shapes before `stop`, given those that have a run less."""
        options = [
            (cost + run_cost(start, stop), [*cuts, stop])
            for start, (cost, cuts) in enumerate(cheapest[:stop])
        ]
        return min([cheapest[stop], *options])

    cheapest: list[tuple[float, list[int]]] = [(np.inf if stop else 0.0, []) for stop in range(len(keys) + 1)]
    for _ in range(_MAX_BATCHES):
        cheapest = [extended(cheapest, stop) for stop in range(len(keys) + 1)]

    outside = counts * steps * (_OUTSIDE_NANOSECONDS + tables)
    # Leaving any out takes a second plan, which is compiled too, unless the large components need it anyway.
    second_plan = _COMPILING_NANOSECONDS * is_small.all()
    _, cuts = min(
        (cost + outside[stop:].sum() + second_plan * (stop < len(keys)), cuts)
        for stop, (cost, cuts) in enumerate(cheapest)
    )
    run = np.searchsorted(cuts, shape_of, side="right")
    batch = np.full(len(is_small), -1)
    batch[is_small] = np.where(run < len(cuts), run, -1)
    return batch


def _assign_scopes(all_terms: list[_Terms]) -> Iterator[tuple[Ints, list[_Terms]]]:
    """A batch's scopes, with the terms that each one takes.

    The digits of all terms that read several share one scope, so there are at most `width` however large the
    cliques. Each other digit that is read has its own. Terms that read no digit join the first scope.
    """
    none = np.zeros(0, int)
    digits = [terms.digits.ravel() for terms in all_terms]
    several = [terms.digits.ravel() for terms in all_terms if len(terms.digits) > 1]
    shared = np.unique(np.concatenate([none, *several]))
    alone = np.setdiff1d(np.concatenate(digits), shared)
    scopes = [scope for scope in (*alone[:, None], shared) if len(scope)] or [none]
    for number, scope in enumerate(scopes):
        candidates = [terms for terms in all_terms if len(terms.digits) or number == 0]
        held = [terms.select(np.isin(terms.digits, scope).all(axis=0)) for terms in candidates]
        yield scope, [terms for terms in held if len(terms.variable)]

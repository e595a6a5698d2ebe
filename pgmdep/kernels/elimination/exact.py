"""The exact partition function of an energy, its derivatives, marginals and draws.

The energy's tables of log-potentials lie in one flat vector, `values = A theta + offset`. A *plan* is an order in
which to sum the variables out, along a band, as a tree, or in batches of small components. It writes a *program*,
which JAX runs to give log Z as a function of `values`. The rest follows by differentiation:

    gradient of log Z in values = m, the marginal probability of each entry of each table
    mean of the statistics = A' m          their covariance = A' (Hessian of log Z in values) A

Batches read a vector of their own, which is linear in that one, and may leave some components to a second plan.
"""

import copy
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np

from pgmdep.kernels.conditional.moments import Moments
from pgmdep.kernels.device import place
from pgmdep.kernels.elimination import band, batch, lanes, tree
from pgmdep.kernels.elimination.directions import Direction, directions
from pgmdep.kernels.elimination.factors import (
    FIRST_ADDRESS,
    MIN_LENGTH,
    ValueMap,
    adjacency,
    entry_components,
    list_factors,
    value_map,
)
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support import limits
from pgmdep.support.arrays import bucket, pad
from pgmdep.support.errors import EstimationError
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Classes, Floats, Mask

# Costs are in nanoseconds. No band or tree takes less than about this for each label that a sweep reads.
_LEAST_COST_PER_READ = 10
# Below this, the plans' estimates are too rough to choose by.
_CHEAP = 1e6
# The cost of writing a tree's program, in evaluations of it.
_TAPE_COST = 9
# Batches take less for each read than the other plans, and longer to compile.
_LEAST_BATCHED_COST_PER_READ = 2
_BATCH_COMPILING_COST = 3e9
# A traced function serves a sampler, which evaluates it about this often.
_TRACED_EVALUATIONS = 100_000
# The estimates are rough, so batches replace a plan that fits only if they promise to be this many times quicker.
_LEAST_GAIN = 2
# A band's gradient recomputes its tables, so it exceeds the estimate by this factor more than a tree's does.
_TRACED_BAND_PENALTY = 5
# Entries that are equal keep this many copies, since additions to one address would wait for each other.
_COPIES = 4
# Draws are made in batches of at most this many logits, which bounds the working memory.
_LOGITS_PER_BATCH = 2**25

_Plan = band.Band | tree.Tree | batch.Batches
_Program = band.Program | tree.Program | lanes.Program
_wait = jax.block_until_ready  # unlike a conversion to NumPy, it gives way to Ctrl-C


class TooWide(EstimationError):
    """Elimination does not fit."""


class _Inputs(NamedTuple):
    """What the compiled functions take. Without `logs` a band or a batch multiplies potentials, which is quicker."""

    program: _Program
    values: Floats
    logs: bool


class Elimination:
    """The cheapest of three plans. It raises `TooWide` before allocating anything past the limits.

    Args:
        cost: The most that one evaluation may take, in nanoseconds as the plans estimate them.
        value_only: Only `value` will be called, which needs less memory.
        evaluations: About how many will be made, over which the work of planning is spread. A single one never
            repays compiling batches.
        plan: One to follow, in place of choosing.

    Attributes:
        plan: The one that was chosen. `traceable` may turn to batches where this is a band or a tree.
    """

    def __init__(
        self,
        energy: Energy,
        cost: float = limits.ELIMINATION_COST,
        *,
        value_only: bool = False,
        evaluations: int = 1,
        plan: _Plan | None = None,
    ) -> None:
        self.energy = energy
        self.plan = plan or _cheapest_plan(energy, cost, value_only, evaluations)

    def on(self, energy: Energy) -> "Elimination":
        """The same plan and program, for an energy with the same cliques."""
        if energy is self.energy:
            return self
        other = copy.copy(self)
        other.energy = energy
        other.program = self.program
        for cached in ("value_map", "_directions"):  # these are the first energy's
            vars(other).pop(cached, None)
        if self.others is not None:
            other.others = self.others.on(energy.within(self._outside))
        return other

    @cached_property
    def program(self) -> _Program:
        """On the device. It is written when it is first needed."""
        return place(self.plan.program())

    @property
    def _outside(self) -> Mask:
        """Mark the variables that batches leave out."""
        assert isinstance(self.plan, batch.Batches)
        return ~self.plan.inside

    @cached_property
    def others(self) -> "Elimination | None":
        """That of the components which batches leave out, if there are any."""
        if not isinstance(self.plan, batch.Batches) or self.plan.others is None:
            return None
        return Elimination(self.energy.within(self._outside), plan=self.plan.others)

    @cached_property
    def value_map(self) -> ValueMap:
        """To the vector that the program reads."""
        matrix, offset = value_map(self.energy)
        if isinstance(self.plan, batch.Batches):
            return ValueMap(self.plan.conversion @ matrix, self.plan.conversion @ offset)
        return ValueMap(matrix, offset)

    def _inputs(self, theta: Floats) -> _Inputs:
        values = self.value_map.at(theta)
        if isinstance(self.plan, batch.Batches):
            is_safe = bool(lanes.safe_without_logs(self.program, values))
        else:
            is_safe = isinstance(self.plan, band.Band) and self.plan.safe_without_logs(values)
        return _Inputs(self.program, values, logs=not is_safe)

    def value(self, theta: Floats) -> float:
        """log Z."""
        value = float(_wait(_value(*self._inputs(theta))))
        return value if self.others is None else value + self.others.value(theta)

    @cached_property
    def _directions(self) -> list[Direction]:
        if isinstance(self.plan, batch.Batches):
            component = self.plan.entry_components()
        else:
            component = entry_components(self.energy)
        return directions(self.value_map.matrix, component, self.energy.ground.layout.free)

    def moments(self, theta: Floats) -> Moments:
        """log Z, the mean of the statistics, and the covariance of those whose coefficients are free."""
        matrix = self.value_map.matrix
        inputs = self._inputs(theta)
        covariance = np.zeros((len(theta), len(theta)))
        if not self._directions:
            value, marginals = _slope(*inputs)
        for direction in self._directions:
            (value, marginals), (_, change) = _wait(_bend(*inputs, direction.in_values(matrix)))
            covariance[direction.coefficients] = direction.separate(np.asarray(change), matrix)
        own = Moments(float(value), np.asarray(marginals) @ matrix, (covariance + covariance.T) / 2)
        if self.others is None:
            return own
        return Moments(*map(operator.add, own, self.others.moments(theta)))

    def marginals(self, theta: Floats) -> Floats:
        """Each variable's class probabilities, shape (variables, K)."""
        count = len(self.energy)
        classes = self.energy.classes
        _, on_device = _wait(_slope(*self._inputs(theta)))
        marginals = np.asarray(on_device)
        if isinstance(self.plan, batch.Batches):
            # Class 0 gets what the others leave, which rounding may take below 0.
            marginals = np.maximum(marginals @ self.plan.conversion, 0)
        of_variables = marginals[FIRST_ADDRESS : FIRST_ADDRESS + count * classes].reshape(count, classes)
        if self.others is not None:
            of_variables[self._outside] = self.others.marginals(theta)
        return of_variables

    def draw(self, theta: Floats, draws: int, rng: np.random.Generator) -> Classes:
        """Independent draws, shape (variables, draws)."""
        draw: Callable[..., Classes] = self.plan.draw  # each kind of plan takes its own kind of program
        if isinstance(self.plan, batch.Batches):
            draw = partial(draw, value_map(self.energy).at(theta))
        else:
            draw = partial(draw, self.program, self.value_map.at(theta))
        parts = blocks(draws, _LOGITS_PER_BATCH // (len(self.energy) * self.energy.classes))
        own = np.hstack([draw(part.stop - part.start, rng) for part in parts])
        if self.others is None:
            return own
        state = np.empty((len(self.energy), draws), own.dtype)
        state[~self._outside] = own
        state[self._outside] = self.others.draw(theta, draws, rng)
        return state

    def traceable(self) -> "Partition":
        """log Z as a JAX function of `theta`."""
        if isinstance(self.plan, batch.Batches):
            return Partition.of(self)
        to_beat = self.plan.cost / _LEAST_GAIN - _BATCH_COMPILING_COST / _TRACED_EVALUATIONS
        batches = _batches(self.energy, to_beat, False, _TRACED_EVALUATIONS)
        return Partition.of(self if batches is None else Elimination(self.energy, plan=batches))


def _without_repeats(program: lanes.Program, values: ValueMap) -> tuple[lanes.Program, ValueMap]:
    """Keep one of each set of equal entries. Batches are so quick that making the entries would take as long."""
    scope = np.asarray(program.scope)
    address, kept = values.group_equal(scope * _COPIES + np.arange(len(scope)) % _COPIES)
    length = bucket(len(kept), MIN_LENGTH, steps=1)
    merged = program.merged(address.astype(np.int32), pad(scope[kept], length, scope[0]))
    return place(merged), ValueMap(values.matrix[kept], pad(values.offset[kept], length))


def _cheapest_plan(energy: Energy, cost: float, value_only: bool, evaluations: int) -> _Plan:
    """Batches, unless one plan for the whole graph fits and is done before they would be compiled."""
    batches = _batches(energy, cost, value_only, evaluations) if evaluations > 1 else None
    if batches is None:
        return _band_or_tree(energy, cost, value_only, evaluations)
    to_beat = min(cost, batches.cost + _BATCH_COMPILING_COST / evaluations)
    try:
        whole = _band_or_tree(energy, to_beat, value_only, evaluations)
    except TooWide:
        return batches
    return whole if whole.cost <= to_beat else batches


def _batches(energy: Energy, cost: float, value_only: bool, evaluations: int) -> batch.Batches | None:
    """With a plan for what they leave out, or `None` if they do not suit the graph or do not fit."""
    if energy.work > cost / _LEAST_BATCHED_COST_PER_READ:
        return None
    factors, length = list_factors(energy)
    plan = batch.Batches.find(adjacency(len(energy), factors), factors, energy.classes, length)
    if plan is None or plan.cost > cost or plan.memory > limits.ELIMINATION_BYTES:
        return None
    if plan.inside.all():
        return plan
    outside = energy.within(~plan.inside)
    try:
        others = _band_or_tree(outside, cost - plan.cost, value_only, evaluations, _TRACED_BAND_PENALTY)
    except TooWide:
        return None
    return replace(plan, others=others) if plan.cost + others.cost <= cost else None


def _band_or_tree(
    energy: Energy, cost: float, value_only: bool, evaluations: int, band_penalty: float = 1
) -> band.Band | tree.Tree:
    """A band's cost is known at once, so the search for a tree can stop as soon as it cannot beat that."""
    if energy.work > cost / _LEAST_COST_PER_READ:
        raise TooWide("Exact inference would take too long on a network of this size.")
    memory = limits.ELIMINATION_BYTES
    factors, length = list_factors(energy)
    graph = adjacency(len(energy), factors)
    along = band.Band.find(graph, factors, energy.classes)
    needed = along.memory(checkpoints=not value_only)
    band_fits = needed <= memory and along.cost <= cost
    band_cost = min(band_penalty * along.cost, cost)
    to_beat = max(band_cost / (1 + _TAPE_COST / evaluations), _CHEAP) if band_fits else cost
    cheaper = tree.Tree.find(graph, factors, energy.classes, length, to_beat, memory)
    if cheaper is not None:
        return cheaper
    if band_fits:
        return along
    raise TooWide(
        f"Exact inference does not fit: the best band order has width {along.width:,}, so tables of "
        f"{energy.classes}^{along.width + 1} entries, and needs {limits.gigabytes(needed)} "
        f"(the limit is {limits.gigabytes(memory)}) and {along.cost:.0e} operations (the limit is "
        f"{cost:.0e}). A minimum-fill order does not fit either. Use method='sampled' in mle and "
        "log_partition, the default method in simulate and predict, or likelihood='true' in nuts."
    )


class Partition(NamedTuple):
    """log Z as a pytree that is called with `theta`: a program, the entries of A, and the offset.

    Attributes:
        others: The same for the components that batches leave out, if there are any.
    """

    program: _Program
    row: jax.Array
    column: jax.Array
    entry: jax.Array
    offset: jax.Array
    others: "Partition | None"

    @classmethod
    def of(cls, elimination: Elimination) -> "Partition":
        program = elimination.program
        matrix, offset = elimination.value_map
        if isinstance(program, lanes.Program):
            program, (matrix, offset) = _without_repeats(program, elimination.value_map)
        entries = matrix.tocoo()
        length = bucket(entries.nnz, MIN_LENGTH, steps=1)
        padded = [pad(part, length) for part in (entries.row, entries.col, entries.data)]
        others = None if elimination.others is None else cls.of(elimination.others)
        row, column, entry = place(padded)
        return cls(program, row, column, entry, place(offset), others)

    def __call__(self, theta: jax.Array) -> jax.Array:
        values = self.offset.at[self.row].add(self.entry * theta[self.column])
        value = _value(self.program, values, True)  # traced values cannot be shown safe beforehand
        return value if self.others is None else value + self.others(theta)


@partial(jax.jit, static_argnums=2)
def _value(program: _Program, values: jax.Array, logs: bool) -> jax.Array:
    if isinstance(program, band.Program):
        return band.log_partition(program, values, logs)
    if isinstance(program, lanes.Program):
        return lanes.log_partition(program, values, logs)
    return tree.log_partition(program, values)


_slope = jax.jit(jax.value_and_grad(_value, 1), static_argnums=2)
"""log Z and the marginals."""

_Slope = tuple[jax.Array, jax.Array]


@partial(jax.jit, static_argnums=2)
def _bend(program: _Program, values: jax.Array, logs: bool, direction: jax.Array) -> tuple[_Slope, _Slope]:
    """`_slope`, and its derivative as `values` moves in one direction."""
    return jax.jvp(lambda values: _slope(program, values, logs), (values,), (direction,))

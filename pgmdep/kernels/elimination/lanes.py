"""Elimination along a band in many components at once, with a *lane* of the last axis for each.

Steps and digits are those of `band`, and a table has the axes (digit 1, ..., digit `width`, lane). The potentials
of a step are relative to class 0 of its new variable, so they have rows for the other classes only. They come as a
few *scopes*, each a table over the new variable and some digits, with length 1 along the others:

    T_t(0, y_1, ..., y_{w-1}) = sum over y_w of T_{t-1}(y_1, ..., y_w)
    T_t(k, y_1, ..., y_{w-1}) = sum over y_w of T_{t-1}(y_1, ..., y_w) product over scopes of exp v(k, y_scope)

The gradient is the scopes' marginals, which a second pass gives. The passes are written once for two arithmetics.
That of weights takes no exponential within a step, and is used whenever it cannot leave the range of a float. That
of logarithms is several times slower, and holds everywhere.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from pgmdep.support.types import AnyArray, Ints

# The share of a float's range of exponents that weights may span. The rest is for sums over a table, and keeps
# whatever underflows below the rounding error.
_SAFE_SHARE = 0.75
# Sums that are written out are quick, but slow to compile. Past this size, and for logarithms, which are seldom
# needed, a table's marginals are taken by a matrix product.
_MAX_WRITTEN_OUT = 32

_Pair = tuple[jax.Array, jax.Array]
_Scopes = tuple[jax.Array, ...]


class Program(NamedTuple):
    """Where the scopes' entries lie in `values`. Its first entry is a constant, which is added to log Z.

    Attributes:
        batches: For each batch and scope, addresses of shape (steps, K - 1, K or 1 for each digit, lanes).
        scope: For each entry of `values`, the number of its scope, counted through all batches. Past the last
            scope's number for an entry that none reads.
        padding: The log of the factor by which the variables that only pad the batches multiply Z.
    """

    batches: tuple[tuple[AnyArray, ...], ...]
    scope: AnyArray
    padding: AnyArray

    def merged(self, address: Ints, scope: Ints) -> "Program":
        """For a vector with these scopes, to which each entry has moved at its new `address`."""
        batches = jax.tree.map(lambda old: address[old], self.batches)
        return Program(batches, scope, self.padding)


class _Arithmetic(NamedTuple):
    """How a form of number is made from a logarithm, computed with, and read. `total` sums the first axis."""

    from_log: Callable[..., jax.Array]
    times: Callable[..., jax.Array]
    plus: Callable[..., jax.Array]
    inverse: Callable[..., jax.Array]
    total: Callable[..., jax.Array]
    to_log: Callable[..., jax.Array]
    to_weight: Callable[..., jax.Array]


_WEIGHTS = _Arithmetic(
    from_log=jnp.exp,
    times=operator.mul,
    plus=operator.add,
    inverse=jnp.reciprocal,
    total=partial(jnp.sum, axis=0),
    to_log=jnp.log,
    to_weight=jnp.asarray,
)
_LOGS = _Arithmetic(
    from_log=jnp.asarray,
    times=operator.add,
    plus=jnp.logaddexp,
    inverse=operator.neg,
    total=partial(jax.nn.logsumexp, axis=0),
    to_log=jnp.asarray,
    to_weight=jnp.exp,
)


@partial(jax.custom_jvp, nondiff_argnums=(2,))
def log_partition(program: Program, values: jax.Array, logs: bool) -> jax.Array:
    """log Z, differentiable in `values`.

    Args:
        logs: Turn to logarithms where they are needed. Without them there is less to compile: see
            `safe_without_logs`.
    """
    total, _ = _with_gradient(program, values, logs)
    return total


@log_partition.defjvp
def _tangent(logs: bool, primals: tuple[Program, jax.Array], tangents: tuple[Any, jax.Array]) -> _Pair:
    total, gradient = _with_gradient(*primals, logs)
    return total, gradient @ tangents[1]


@partial(jax.jit, static_argnums=2)
def _with_gradient(program: Program, values: jax.Array, logs: bool) -> _Pair:
    if not logs:
        return _run(_WEIGHTS, program, values)
    is_safe = safe_without_logs(program, jax.lax.stop_gradient(values))
    return jax.lax.cond(is_safe, partial(_run, _WEIGHTS), partial(_run, _LOGS), program, values)


@jax.jit
def safe_without_logs(program: Program, values: jax.Array) -> jax.Array:
    """Whether weights stay within range.

    Two entries of a table differ by the potentials of the last `width` steps. A table is rescaled one step late,
    and then takes the potentials of another.
    """
    count = sum(map(len, program.batches))
    largest = jax.ops.segment_max(jnp.abs(values), program.scope, count + 1)
    steps_in_reach = [len(_table_shape(scopes)) + 1 for scopes in program.batches]
    batch_of = np.repeat(np.arange(len(program.batches)), list(map(len, program.batches)))
    reach = np.diag(steps_in_reach)[:, batch_of] @ largest[:count]
    return reach.max() < _SAFE_SHARE * np.log(jnp.finfo(values.dtype).max)


def _run(form: _Arithmetic, program: Program, values: jax.Array) -> _Pair:
    """log Z and its gradient."""
    numbers = form.from_log(values)
    total = values[0] - program.padding
    gradient = jnp.zeros_like(values).at[0].set(1)
    in_bounds: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
    for addresses in program.batches:
        scopes = tuple(numbers.at[address].get(**in_bounds) for address in addresses)
        of_batch, marginals = _both_passes(form, scopes)
        total += of_batch
        for address, marginal in zip(addresses, marginals):
            gradient = gradient.at[address].add(marginal, **in_bounds)
    return total, gradient


def _table_shape(scopes: tuple[AnyArray, ...]) -> tuple[int, ...]:
    _, later_classes, *digits, lanes = scopes[0].shape
    return (later_classes + 1,) * len(digits) + (lanes,)


def _both_passes(form: _Arithmetic, scopes: _Scopes) -> tuple[jax.Array, _Scopes]:
    """One batch's log Z, and the marginal probability of each entry of its scopes.

    The backward pass carries the derivative of log Z in the table, so their product is the law of its digits.
    """
    shape = _table_shape(scopes)
    width = len(shape) - 1

    def scale(table: jax.Array) -> jax.Array:
        """The entry with every digit in class 0, for each lane. Any scale would give the same log Z."""
        return jax.lax.stop_gradient(table.reshape(*table.shape[: -width - 1], -1, shape[-1])[..., 0, :])

    def forward(table: jax.Array, step: _Scopes) -> tuple[jax.Array, jax.Array]:
        terms = reduce(form.times, step, table[None])
        by_class = [_fold(form.plus, part, width) for part in (table[None], terms)]
        following = jnp.concatenate(by_class).reshape(shape)
        return form.times(following, form.inverse(scale(table))), table

    def backward(slope: jax.Array, saved: tuple[jax.Array, _Scopes]) -> tuple[jax.Array, _Scopes]:
        table, step = saved
        rescale = form.inverse(scale(table))
        terms = form.times(reduce(form.times, step, slope[1:, ..., None, :]), rescale)
        joint = form.to_weight(form.times(terms, table))
        of_class_0 = form.times(slope[0, ..., None, :], rescale)
        return form.plus(of_class_0, _fold(form.plus, terms, 0)[0]), _marginals(joint, step, form)

    first = form.from_log(jnp.zeros(shape, scopes[0].dtype))
    last, tables = jax.lax.scan(forward, first, scopes)
    log_sum = form.to_log(form.total(last.reshape(-1, shape[-1])))
    # The derivative of a reciprocal holds a square, which would leave the range.
    last_slope = jnp.broadcast_to(form.from_log(-log_sum), shape)
    _, marginals = jax.lax.scan(backward, last_slope, (tables, scopes), reverse=True)
    return log_sum.sum() + form.to_log(scale(tables)).sum(), marginals


def _fold(combine: Callable[..., jax.Array], array: jax.Array, axis: int) -> jax.Array:
    """Reduce an axis to length 1 slice by slice, which keeps a step elementwise."""
    return reduce(combine, [jax.lax.index_in_dim(array, k, axis) for k in range(array.shape[axis])])


def _marginals(joint: jax.Array, scopes: _Scopes, form: _Arithmetic) -> _Scopes:
    """Sum a step's joint law, shape (K - 1, digits, lanes), to the shape of each of its scopes."""
    later_classes, *digits, lanes = joint.shape
    if form is _WEIGHTS and np.prod(digits) <= _MAX_WRITTEN_OUT:
        unread = [np.flatnonzero(np.not_equal(scope.shape, joint.shape)).tolist() for scope in scopes]
        return tuple(reduce(partial(_fold, operator.add), axes, joint) for axes in unread)
    sizes = [int(np.prod(scope.shape[1:-1])) for scope in scopes]
    indicators = []
    for scope, size in zip(scopes, sizes):
        entry = np.broadcast_to(np.arange(size).reshape(scope.shape[1:-1]), digits)
        indicators.append(entry.ravel() == np.arange(size)[:, None])
    summing = np.vstack(indicators).astype(joint.dtype)
    sums = jnp.matmul(summing, joint.reshape(later_classes, -1, lanes), precision="highest")
    parts = jnp.split(sums, np.cumsum(sizes)[:-1], axis=1)
    return tuple(part.reshape(scope.shape) for part, scope in zip(parts, scopes))

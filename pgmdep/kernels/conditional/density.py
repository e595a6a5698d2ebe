"""The log pseudo-likelihood as a JAX function, for gradients, NUTS and users' own models.

    log pseudo-likelihood = sum over rows i of count_i * (l_i(y_i) - log sum over k of exp(l_i(k)))

A row is one response given all other labels, or several equal ones. l_i are its logits, with l_i(0) = 0. The data are
pytrees that the compiled functions take as arguments, so that they serve any data of the same shape.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.device import place
from pgmdep.support.arrays import bucket, pad
from pgmdep.support.types import AnyArray


class _Entries(NamedTuple):
    """The entries of a sparse matrix, padded with zeros."""

    row: AnyArray
    column: AnyArray
    value: AnyArray


class DeviceDesign(NamedTuple):
    """A design whose logits are `offset + [dense, sparse] @ (gain * theta[coefficient])`.

    Attributes:
        dense: Transposed, shape (dense columns, rows).
        coefficient, gain: Shape (columns, K - 1).
        offset: Shape (K - 1, rows).
    """

    dense: AnyArray
    sparse: _Entries | None
    coefficient: AnyArray
    gain: AnyArray
    offset: AnyArray | None

    @classmethod
    def of(cls, design: Design, rows: int) -> "DeviceDesign":
        """Padded with zeros to so many rows."""
        entries = None
        if design.sparse is not None:
            coo = design.sparse.tocoo()
            entries = _Entries(*(pad(part, bucket(coo.nnz)) for part in (coo.row, coo.col, coo.data)))
        offset = None if design.offset is None else pad(design.offset, rows, axis=1)
        return cls(pad(design.dense.T, rows, axis=1), entries, design.index, design.gain, offset)

    def logits(self, theta: jax.Array) -> jax.Array:
        """Shape (K - 1, rows)."""
        width, rows = self.dense.shape
        coefficients = self.gain * theta[self.coefficient]
        logits = jnp.matmul(coefficients[:width].T, self.dense, precision="highest")
        if self.sparse is not None:
            row, column, value = self.sparse
            of_sparse = coefficients[width:]
            products = value[:, None] * of_sparse[column]
            logits += jax.ops.segment_sum(products, row, rows).T
        return logits if self.offset is None else logits + self.offset


class DeviceConditionals(NamedTuple):
    """Each row's logits as a function of `theta`, with its class and its count.

    Attributes:
        shift: A pytree that is called with `theta`, and gives what the coding adds to the design's logits.
        observed: Class indicators, shape (K - 1, rows).
        counts: How many responses each row stands for.
    """

    design: DeviceDesign
    shift: Any
    observed: AnyArray
    counts: AnyArray

    @classmethod
    def of(cls, design: Design, shift: Any = None) -> "DeviceConditionals":
        """Padded with rows of count 0, so that networks of similar size share compiled code."""
        rows = bucket(len(design))
        observed = pad(design.observed, rows, axis=1)
        return place(cls(DeviceDesign.of(design, rows), shift, observed, pad(design.weights, rows)))


@jax.jit
def logits(data: DeviceConditionals, theta: jax.Array) -> jax.Array:
    """Shape (K - 1, rows)."""
    linear = data.design.logits(theta)
    return linear if data.shift is None else linear + data.shift(theta)


@jax.jit
def pointwise(data: DeviceConditionals, theta: jax.Array, extra: jax.Array | float = 0) -> jax.Array:
    """The log-probability of each row's label given the others, with `extra` added to the logits."""
    values = logits(data, theta) + extra
    if len(values) == 1:
        return _log_sigmoid(jnp.where(data.observed, values, -values)[0])
    normalizer = jax.nn.logsumexp(jnp.pad(values, [(1, 0), (0, 0)]), axis=0)
    return jnp.where(data.observed, values, 0).sum(axis=0) - normalizer


@jax.jit
def log_pseudolikelihood(
    data: DeviceConditionals, theta: jax.Array, extra: jax.Array | float = 0
) -> jax.Array:
    """The sum of `pointwise` over all responses."""
    return (pointwise(data, theta, extra) * data.counts).sum()


@jax.custom_jvp
def _log_sigmoid(x: jax.Array) -> jax.Array:
    """It has its own derivative, since that of `minimum` and `abs` would be wrong at 0."""
    return jnp.minimum(x, 0) - jnp.log1p(jnp.exp(-jnp.abs(x)))


@_log_sigmoid.defjvp
def _log_sigmoid_jvp(primals: tuple[jax.Array], tangents: tuple[jax.Array]) -> tuple[jax.Array, jax.Array]:
    (x,) = primals
    (change,) = tangents
    return _log_sigmoid(x), jax.nn.sigmoid(-x) * change

"""The map from unconstrained coordinates, in which samplers move, to coefficients within their bounds.

It is NumPyro's `biject_to`. A coordinate u gives low + (high - low) sigmoid(u) between two bounds, low + exp(u)
above one, and high - exp(u) below one.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import biject_to, constraints
from numpyro.distributions.transforms import Transform

from pgmdep.kernels.device import place
from pgmdep.support.types import Floats, Ints, Mask


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Bounds:
    """The ends of each coefficient's range, infinite where it has none.

    A pytree in which only the choice of bounded sides is static, so other values of the bounds compile nothing.
    """

    low: jax.Array
    high: jax.Array
    has_low: tuple[bool, ...] = field(metadata={"static": True})
    has_high: tuple[bool, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, low: Floats, high: Floats) -> "Bounds":
        """From the ends, each of shape (coefficients,)."""
        has_low = tuple(np.isfinite(low).tolist())
        has_high = tuple(np.isfinite(high).tolist())
        return cls(place(low), place(high), has_low, has_high)

    @property
    def is_bounded(self) -> Mask:
        """Whether each coefficient has a bound on either side."""
        return np.logical_or(self.has_low, self.has_high)

    def contain(self, values: Floats) -> Mask:
        """Whether each entry of `values` (rows, coefficients) is strictly inside."""
        return (values > np.asarray(self.low)) & (values < np.asarray(self.high))

    def constrain(self, point: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The coefficients at a point, and the log Jacobian of the map."""
        return _constrain(self, point)

    def points(self, values: Floats) -> Floats:
        """The point of each row of `values`."""
        points, _ = jax.vmap(_unconstrain, (None, 0))(self, values)
        return np.asarray(points)

    def unconstrain(self, values: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """The point of `values` once they are moved `margin` inside, and d value / d coordinate there."""
        low = np.asarray(self.low)
        high = np.asarray(self.high)
        margin = np.minimum(margin, (high - low) / 4)  # the middle half of a narrow range stays open
        inside = np.clip(values, low + margin, high - margin)
        point, slope = _unconstrain(self, inside)
        return np.asarray(point), np.asarray(slope)


def _transforms(bounds: Bounds) -> Iterator[tuple[Ints, Transform]]:
    """The positions of the coefficients that have the same bounded sides, each set with its transform."""
    has_low = np.array(bounds.has_low)
    has_high = np.array(bounds.has_high)
    both = np.flatnonzero(has_low & has_high)
    if len(both):
        yield both, biject_to(constraints.interval(bounds.low[both], bounds.high[both]))
    low_only = np.flatnonzero(has_low & ~has_high)
    if len(low_only):
        yield low_only, biject_to(constraints.greater_than(bounds.low[low_only]))
    high_only = np.flatnonzero(has_high & ~has_low)
    if len(high_only):
        yield high_only, biject_to(constraints.less_than(bounds.high[high_only]))


# Both maps are also called outside compiled code, where each of their operations would be compiled on its own.
@jax.jit
def _constrain(bounds: Bounds, point: jax.Array) -> tuple[jax.Array, jax.Array]:
    values = point
    log_jacobian = jnp.zeros(())
    for positions, transform in _transforms(bounds):
        coordinates = point[positions]
        constrained = transform(coordinates)
        values = values.at[positions].set(constrained)
        log_jacobian += jnp.sum(transform.log_abs_det_jacobian(coordinates, constrained))
    return values, log_jacobian


@jax.jit
def _unconstrain(bounds: Bounds, values: jax.Array) -> tuple[jax.Array, jax.Array]:
    point = values
    for positions, transform in _transforms(bounds):
        point = point.at[positions].set(transform.inv(values[positions]))
    # Each value depends on its own coordinate alone, so the gradient of their sum holds every slope.
    slope = jax.grad(lambda at: _constrain(bounds, at)[0].sum())(point)
    return point, slope

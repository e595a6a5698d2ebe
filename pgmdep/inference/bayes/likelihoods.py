"""The log-likelihoods that NUTS can sample under.

Each is a pytree that is called with the coefficients `theta`, so its data reach compiled code as arguments, and
another network of the same shape compiles nothing.
"""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp

from pgmdep.ground.layout import Layout
from pgmdep.inference.partition.likelihood import ExactLikelihood
from pgmdep.kernels.codings.interfaces import NaturalMap
from pgmdep.kernels.conditional.density import DeviceConditionals, pointwise
from pgmdep.kernels.device import place
from pgmdep.kernels.elimination.exact import Partition
from pgmdep.support.types import Floats


class LogLikelihood(Protocol):
    """A pytree that gives a scalar from `theta` (coefficients,), up to a constant."""

    def __call__(self, theta: jax.Array) -> jax.Array: ...


class Pseudo(NamedTuple):
    """l(center + step) - tilt . step, with step = adjustment (theta - center), up to a constant.

    l is the log pseudo-likelihood.

    Attributes:
        adjustment: Shape (coefficients, coefficients). The identity leaves l uncalibrated.
        tilt: The part of l's gradient at `center` that is only the noise of imputing hidden labels.
        baseline: Comes off each row before the sum. The rows' values at `center` keep single precision usable.
    """

    data: DeviceConditionals
    center: Floats
    adjustment: Floats
    tilt: Floats
    baseline: jax.Array | float = 0.0

    def __call__(self, theta: jax.Array) -> jax.Array:
        step = self.adjustment @ (theta - self.center)
        rows = pointwise(self.data, self.center + step) - self.baseline
        return (rows * self.data.counts).sum() - self.tilt @ step


class Exact(NamedTuple):
    """linear . eta - log Z(eta) + log Z(eta | known labels), by elimination and up to a constant.

    Attributes:
        parameters: Gives the natural parameters `eta`, which for most codings are `theta` itself.
        linear: The sufficient statistics that no hidden label enters.
        joint: Gives log Z, the sum over all labels.
        latent: Gives the sum over the hidden labels, if there are any.
    """

    parameters: NaturalMap
    linear: jax.Array
    joint: Partition
    latent: Partition | None

    @classmethod
    def of(cls, exact: ExactLikelihood) -> "Exact":
        """In a form that JAX can trace."""
        natural, parameters = exact.likelihood.natural
        joint, latent, linear = exact.on(natural.at_zero)
        hidden = None if latent is None else latent.traceable()
        return cls(parameters, place(linear[:-1]), joint.traceable(), hidden)

    def __call__(self, theta: jax.Array) -> jax.Array:
        eta = self.parameters(theta)
        value = self.linear @ eta - self.joint(eta)
        return value if self.latent is None else value + self.latent(eta)


class Quadratic(NamedTuple):
    """The Gaussian approximation of a log-likelihood. Its precision is 0 along fixed coefficients."""

    center: Floats
    precision: Floats

    @classmethod
    def of(cls, layout: Layout, center: Floats, precision: Floats) -> "Quadratic":
        """From the precision of the free coefficients."""
        return cls(center, layout.expand(layout.expand(precision).T))

    def __call__(self, theta: jax.Array) -> jax.Array:
        shift = jnp.subtract(theta, self.center)
        return -0.5 * shift @ self.precision @ shift

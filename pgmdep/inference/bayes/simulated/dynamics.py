"""One step of Langevin dynamics, in which only a small part of the force is simulated.

The force on the whitened position z is split in two. That of the prior and a Gaussian *stand-in* for the likelihood
is cheap, and leapfrog steps *flow* under it, with a Metropolis correction. The *residual* is the simulated score less
the stand-in's, and acts in one *kick*. A step of length h follows Leimkuhler and Matthews's (2013) order BAOAB:

    kick by h times the residual; flow for h / 2; refresh part of the momentum; flow for h / 2

If the stand-in misses a share a of some curvature, that variance is off by about `a h^2 / 12`.

Noise in the kicks would heat the chains, and a hierarchy turns a little heat into a large bias of its scale. So a kick
whose noise has the covariance K first multiplies the momentum by `sqrt(I - K)`.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.target import Target
from pgmdep.support.types import AnyArray, Floats

FRICTION = 1.0
"""Per unit of time. With less, draws would be more independent, but any heat would stay longer."""
_DIVERGENCE = 1000  # the error in the energy from which NUTS too calls a step divergent


class StandIn(NamedTuple):
    """A log-likelihood with some `slope` at the centre of its `curve`."""

    curve: Quadratic
    slope: Floats

    def __call__(self, theta: jax.Array) -> jax.Array:
        return self.curve(theta) + self.slope @ (theta - self.curve.center)


class System(NamedTuple):
    """The posterior under a stand-in, and the covariance of the `noise` in a simulated score."""

    target: Target
    noise: AnyArray


class Tuning(NamedTuple):
    """The length of a step and of its kick, the leapfrog steps in half of it, and a cap on each residual."""

    length: float
    kick: float
    leaps: int
    cap: float


class Inputs(NamedTuple):
    """For each chain: its state, the score there, a standard normal vector, and two standard exponentials."""

    z: AnyArray
    momentum: AnyArray
    score: AnyArray
    fresh: AnyArray
    allowances: AnyArray


class Moved(NamedTuple):
    """Each chain after a step.

    Attributes:
        gradient: Of the potential under the stand-in.
        residual, work: Of the kick. The second is what it added to each squared entry of the momentum.
    """

    z: Any
    momentum: Any
    gradient: Any
    residual: Any
    work: Any
    theta: Any
    sites: dict[str, Any]
    statistics: dict[str, Any]


@jax.jit
def step(system: System, tuning: Tuning, inputs: Inputs) -> Moved:
    """Move all chains."""
    return jax.vmap(partial(_step_one, system, tuning))(inputs)


_Pair = tuple[jax.Array, jax.Array]


def _step_one(system: System, tuning: Tuning, inputs: Inputs) -> Moved:
    kicked, residual = _kick(system, tuning, inputs)

    def half(state: _Pair, given: _Pair) -> tuple[_Pair, _Pair]:
        z, momentum = state
        kept, allowance = given
        momentum = kept * momentum + jnp.sqrt(1 - kept**2) * inputs.fresh
        end, error = _flow(system.target, tuning, z, momentum, allowance)
        return (end.z, end.momentum), (end.gradient, error)

    kept = jnp.array([1, jnp.exp(-FRICTION * tuning.length)])  # only the second half refreshes
    start = jnp.asarray(inputs.z), kicked
    (z, momentum), (gradients, errors) = jax.lax.scan(half, start, (kept, jnp.asarray(inputs.allowances)))
    theta, _, sites = system.target.unfold(z)
    statistics = {
        "acceptance_rate": jnp.exp(-jnp.maximum(errors, 0)).mean(),
        "diverging": errors.max() > _DIVERGENCE,
    }
    work = kicked**2 - inputs.momentum**2
    return Moved(z, momentum, gradients[-1], residual, work, theta, sites, statistics)


def _kick(system: System, tuning: Tuning, inputs: Inputs) -> _Pair:
    """The momentum after it, and the residual in z."""
    target = system.target
    theta, forward = jax.linearize(lambda z: target.unfold(z).theta, inputs.z)
    backward = jax.linear_transpose(forward, inputs.z)
    (residual,) = backward(inputs.score - jax.grad(target.likelihood.__call__)(theta))

    def times_noise(vector: AnyArray) -> jax.Array:
        (product,) = backward(system.noise @ forward(vector))
        return tuning.kick**2 * product

    once = times_noise(inputs.momentum)
    lost = once / 2 + times_noise(once) / 8  # the series of the root
    # It holds for small K. Where K is large the check of the heat objects, if the chain is kept from blowing up.
    lost /= jnp.maximum(jnp.linalg.norm(lost) / jnp.linalg.norm(inputs.momentum), 1)
    return inputs.momentum - lost + tuning.kick * jnp.clip(residual, -tuning.cap, tuning.cap), residual


class _Phase(NamedTuple):
    """A position and a momentum, with the potential and its gradient there."""

    z: jax.Array
    momentum: jax.Array
    potential: jax.Array
    gradient: jax.Array

    @property
    def energy(self) -> jax.Array:
        return self.potential + self.momentum @ self.momentum / 2


def _flow(
    target: Target, tuning: Tuning, z: jax.Array, momentum: jax.Array, allowance: jax.Array
) -> tuple[_Phase, jax.Array]:
    """The end of half a step, and its error in the energy. Past the `allowance`, that is the start turned round."""

    def leap(number: jax.Array, ends: tuple[_Phase, _Phase]) -> tuple[_Phase, _Phase]:
        # A first leap of no length finds the start's gradient, so that the potential is compiled only once.
        start, here = ends
        length = jnp.where(number == 0, 0, tuning.length / 2 / tuning.leaps)
        halfway = here.momentum - length / 2 * here.gradient
        z = here.z + length * halfway
        potential, gradient = jax.value_and_grad(target.potential)(z)
        there = _Phase(z, halfway - length / 2 * gradient, potential, gradient)
        return _either(number == 0, there, start), there

    blank = _Phase(z, momentum, jnp.zeros(()), jnp.zeros_like(z))
    start, end = jax.lax.fori_loop(0, tuning.leaps + 1, leap, (blank, blank))
    error = jnp.nan_to_num(end.energy - start.energy, nan=jnp.inf)
    return _either(error < allowance, end, start._replace(momentum=-momentum)), error


def _either(condition: jax.Array, chosen: _Phase, other: _Phase) -> _Phase:
    return jax.tree.map(partial(jnp.where, condition), chosen, other)

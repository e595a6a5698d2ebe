"""The prior as a density on unconstrained coordinates.

A free coefficient has the default prior (Student's t), or a *declared* distribution whose support is a box, or is
given by a NumPyro function. Those of the first two kinds are the prior's *own*. A *point* has a coordinate for each
of them, and then for the functions' latent sites. To *unfold* is to go from a point to the coefficients `theta`,
and to *fold* is to go back.

An intercept with the default prior is taken at the covariates' means; everything else is in the user's units.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from scipy import special

from pgmdep.ground.layout import Layout
from pgmdep.inference.bayes.bounds import Bounds
from pgmdep.inference.bayes.prior_functions import PriorFunction, PriorFunctions
from pgmdep.inference.optimize.ridge import DEGREES, SCALE
from pgmdep.kernels.device import place
from pgmdep.kernels.random import splitmix_key
from pgmdep.support.errors import ModelError
from pgmdep.support.types import AnyArray, Floats, Ints, Mask

_INSIDE = 0.01  # log-odds from a bound, on which the unconstrained density vanishes
_REJECTION_ROUNDS = 4000  # which serve bounds that hold 1 in 400 of a prior
# The share within bounds is counted in so many draws, which gives its logarithm to 0.01 if it is a tenth.
_MASS_ROUNDS = 20
_MASS_DRAWS = 5000
_FEWEST_INSIDE = 400  # which give it to 0.05


class Unfolded(NamedTuple):
    """What a point stands for: the coefficients, the log prior density, and the values of the functions' sites."""

    theta: jax.Array
    log_density: jax.Array
    sites: dict[str, jax.Array]


class _Declared(NamedTuple):
    """A distribution, the positions that it covers, and which of them are free: one flag if it is multivariate."""

    distribution: Distribution
    positions: Ints
    is_free: Mask | np.bool_

    def log_density(self, values: jax.Array) -> jax.Array:
        covered = values[self.positions]
        # A fixed value may lie outside the support of its term's prior, where the gradient would be NaN.
        feasible = jnp.where(self.is_free, covered, self.distribution.support.feasible_like(covered))
        return jnp.where(self.is_free, self.distribution.log_prob(feasible), 0).sum()

    def draw_into(self, values: Floats, key: jax.Array) -> None:
        """Overwrite its free coefficients in each row of `values`."""
        batch_shape = self.positions.shape[: self.positions.ndim - self.distribution.event_dim]
        drawn = self.distribution.expand(batch_shape).sample(key, (len(values),))
        values[:, self.positions] = np.where(self.is_free, drawn, values[:, self.positions])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Prior:
    """A pytree. `values` below are all the coefficients in the prior's units, and `theta = to_theta @ values`.

    Attributes:
        fixed: The known values, and 0 where a coefficient is free.
        own: The positions of the coefficients that are coordinates.
        rate: The inverse scale of the default prior of each of them, or 0 if it has another.
        bounds: Of each of them, from its term and from its prior's support; `None` if none is bounded.
    """

    fixed: jax.Array
    own: jax.Array
    rate: jax.Array
    bounds: Bounds | None
    to_theta: jax.Array
    declared: tuple[_Declared, ...]
    functions: PriorFunctions = field(metadata={"static": True})

    @property
    def dimension(self) -> int:
        """The length of a point."""
        return len(self.own) + self.functions.dimension

    def unfold(self, point: AnyArray) -> Unfolded:
        """From a point (dimension,). The density is of the point, and up to a constant."""
        own_values = jnp.asarray(point[: len(self.own)])
        log_density = jnp.zeros(())
        if self.bounds is not None:
            own_values, log_density = self.bounds.constrain(own_values)
        log_density -= (DEGREES + 1) / 2 * jnp.log1p((own_values * self.rate) ** 2 / DEGREES).sum()
        values = self.fixed.at[self.own].set(own_values)
        for declared in self.declared:
            log_density += declared.log_density(values)
        sites: dict[str, jax.Array] = {}
        if self.functions:
            of_sites, sites = self.functions.at(jnp.asarray(point[len(self.own) :]))
            values = self.functions.fill(values, sites)
            log_density += of_sites
        return Unfolded(self.to_theta @ values, log_density, sites)

    def fold(self, theta: Floats, margin: Floats) -> tuple[Floats, Floats]:
        """A point near `theta`, at least about `margin` inside the bounds, with the sites' coordinates at 0.

        Also gives d theta / d own coordinates there, shape (coefficients, own).
        """
        own = np.asarray(self.own)
        to_theta = np.asarray(self.to_theta)
        point: Floats = np.linalg.solve(to_theta, theta)[own]
        slope: Floats = np.ones(len(own))
        if self.bounds is not None:
            point, slope = self.bounds.unconstrain(point, margin[own])
        return np.pad(point, (0, self.functions.dimension)), to_theta[:, own] * slope

    def points(self, thetas: Floats, sites: dict[str, Floats]) -> Floats:
        """The points of some draws, whose arrays have a row for each."""
        points: Floats = np.linalg.solve(self.to_theta, thetas.T).T[:, np.asarray(self.own)]
        if self.bounds is not None:
            points = self.bounds.points(points)
        if not self.functions:
            return points
        return np.hstack([points, _site_points(self.functions, sites)])

    def log_constant(self, rng: np.random.Generator) -> float:
        """What makes the density of `unfold` integrate to 1. The share of a declared prior within bounds is counted."""
        rate = np.asarray(self.rate)
        at_zero = (
            special.gammaln((DEGREES + 1) / 2) - special.gammaln(DEGREES / 2) - np.log(DEGREES * np.pi) / 2
        )
        low, high = self._default_quantiles()
        constant = float((at_zero + np.log(rate[rate > 0] / (high - low)[rate > 0])).sum())
        if self.bounds is None or not self.declared:
            return constant
        inside = np.zeros(len(self.fixed))
        for _ in range(_MASS_ROUNDS):
            inside += (~self._outside(self._draw_own(_MASS_DRAWS, rng))).sum(axis=0)
        if inside.min() < _FEWEST_INSIDE:
            raise ModelError("Almost none of the prior lies within the bounds. Give a prior that does.")
        log_shares = np.log(inside / (_MASS_ROUNDS * _MASS_DRAWS))
        for positions in self._joint_positions:  # each of which has the share of them all
            log_shares[positions] /= len(positions)
        return constant - float(log_shares.sum())

    def preference(self, layout: Layout, theta: Floats, precision: Floats) -> float:
        """The log prior at the allowed point nearest to an optimum, less the log-likelihood lost on the way.

        `precision` is the likelihood's there, in the free coefficients, or empty where it is flat.
        """
        point, _ = self.fold(theta, _INSIDE / layout.effects)
        nearest = self.unfold(point)
        is_own = np.isin(layout.free, self.own)
        shift = (np.asarray(nearest.theta) - theta)[layout.free] * is_own
        lost = shift @ precision @ shift / 2 if precision.size else 0
        return float(nearest.log_density) - lost

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, dict[str, Floats]]:
        """Values of `theta` (count, coefficients), by rejection where there are bounds, and of the functions' sites."""
        values = self._draw_own(count, rng)
        for _ in range(_REJECTION_ROUNDS):
            is_outside = self._outside(values)
            if not is_outside.any():
                values, sites = self._with_functions(values, rng)
                return values @ np.asarray(self.to_theta).T, sites
            values = np.where(is_outside, self._draw_own(count, rng), values)
        raise ModelError("Almost none of the prior lies within the bounds, so it cannot be drawn from.")

    def _default_quantiles(self) -> tuple[Floats, Floats]:
        """Where each own coefficient's bounds lie in the default prior."""
        rate = np.where(self.rate, self.rate, 1)
        if self.bounds is None:
            return np.zeros(len(rate)), np.ones(len(rate))
        low = special.stdtr(DEGREES, rate * np.asarray(self.bounds.low))
        return low, special.stdtr(DEGREES, rate * np.asarray(self.bounds.high))

    def _draw_own(self, count: int, rng: np.random.Generator) -> Floats:
        """Values (count, coefficients), which only a declared prior may put out of bounds."""
        values = np.tile(np.asarray(self.fixed), (count, 1))
        rate = np.where(self.rate, self.rate, 1)  # those without one are overwritten below
        quantiles = rng.uniform(*self._default_quantiles(), (count, len(rate)))
        values[:, self.own] = special.stdtrit(DEGREES, quantiles) / rate
        for declared in self.declared:
            declared.draw_into(values, jax.random.key(rng.integers(2**32)))
        return values

    def _outside(self, values: Floats) -> Mask:
        """Mark the entries that are out of bounds, and the others of a multivariate draw that has one."""
        is_outside = np.zeros(values.shape, bool)
        if self.bounds is not None:
            is_outside[:, self.own] = ~self.bounds.contain(values[:, self.own])
        for positions in self._joint_positions:
            is_outside[:, positions] = is_outside[:, positions].any(axis=1, keepdims=True)
        return is_outside

    @property
    def _joint_positions(self) -> list[Ints]:
        """The coefficients of each multivariate distribution."""
        return [each.positions.ravel() for each in self.declared if each.distribution.event_shape]

    def _with_functions(self, values: Floats, rng: np.random.Generator) -> tuple[Floats, dict[str, Floats]]:
        if not self.functions:
            return values, {}
        keys = rng.integers(2**32, size=(len(values), 2), dtype=np.uint32)
        return jax.tree.map(np.array, _fill_rows(self.functions, values, keys))


@partial(jax.jit, static_argnums=0)
def _site_points(functions: PriorFunctions, sites: dict[str, jax.Array]) -> jax.Array:
    return jax.vmap(functions.point)(sites)


@partial(jax.jit, static_argnums=0)
def _fill_rows(
    functions: PriorFunctions, values: AnyArray, keys: AnyArray
) -> tuple[jax.Array, dict[str, jax.Array]]:
    return jax.vmap(functions.fill_at_random)(jnp.asarray(values), splitmix_key(keys))


def build_prior(layout: Layout) -> Prior:
    """Gather the layout's priors, bounds and fixed values.

    Raises:
        ModelError: If a prior is malformed, or conflicts with its term's bounds or fixed values.
    """
    builder = _Builder(layout)
    for block in layout.blocks:
        for within, prior in block.priors:
            builder.add(block.name, block.start + within, prior)
    return builder.finish()


class _Builder:
    """Begins with the default prior on every free coefficient, and takes in the user's priors one by one."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._is_free = np.isnan(layout.fixed)
        self._is_default = self._is_free.copy()
        self._is_own = self._is_free.copy()
        self._low = layout.lower.copy()
        self._high = layout.upper.copy()
        self._declared: list[_Declared] = []
        self._functions: list[PriorFunction] = []

    def add(self, name: str, positions: Ints, prior: Any) -> None:
        """Put a prior on some coefficients of the term `name`."""
        self._is_default[positions] = False
        if not self._is_free[positions].any():
            return
        box = _box(prior) if isinstance(prior, Distribution) else None
        if box is None:
            self._add_function(name, positions, prior)
            return
        low, high = box
        self._low[positions] = np.maximum(self._low[positions], low)
        self._high[positions] = np.minimum(self._high[positions], high)
        self._add_distribution(name, positions, prior)

    def _add_distribution(self, name: str, positions: Ints, prior: Distribution) -> None:
        is_free: Mask | np.bool_ = self._is_free[positions]
        if prior.event_shape:
            if not is_free.all():
                raise ModelError(f"The prior of {name!r} is multivariate, so none of it can be fixed.")
            is_free = np.True_
        self._declared.append(_Declared(jax.tree.map(_upcast, prior), positions, is_free))

    def _add_function(self, name: str, positions: Ints, prior: Any) -> None:
        if self._layout.is_bounded[positions].any():
            raise ModelError(f"{name!r} has bounds, which its prior cannot honour. Truncate the prior.")
        self._is_own[positions] = False
        self._functions.append(PriorFunction.of(name, prior, positions, self._is_free[positions]))

    def finish(self) -> Prior:
        layout = self._layout
        bounds = self._bounds()
        rate = self._is_default * layout.effects / SCALE
        # `theta` holds an intercept at the covariates' means, but a prior of the user's is on its value at zero.
        to_theta = np.eye(layout.size)
        to_theta[layout.intercepts] += layout.means * ~self._is_default[layout.intercepts, None]
        return Prior(
            fixed=place(np.nan_to_num(layout.fixed)),
            own=place(np.flatnonzero(self._is_own)),
            rate=place(rate[self._is_own]),
            bounds=bounds,
            to_theta=place(to_theta),
            declared=tuple(self._declared),
            functions=PriorFunctions.of(self._functions),
        )

    def _bounds(self) -> Bounds | None:
        is_empty = self._is_own & (self._low >= self._high)
        if is_empty.any():
            names = self._layout.describe(np.flatnonzero(is_empty))
            raise ModelError(f"The prior of {names} has no mass within its bounds.")
        low = self._low[self._is_own]
        high = self._high[self._is_own]
        return Bounds.of(low, high) if (np.isfinite(low) | np.isfinite(high)).any() else None


def _upcast(leaf: Any) -> Any:
    """A distribution's argument in the current precision. The user may have made it in single."""
    is_float = np.issubdtype(np.asarray(leaf).dtype, np.floating)
    return place(np.asarray(leaf, float)) if is_float else leaf


def _box(distribution: Distribution) -> tuple[Floats, Floats] | None:
    """The ends of its support, if that is a box."""
    support = getattr(distribution.support, "base_constraint", distribution.support)
    is_box = support is constraints.real or hasattr(support, "lower_bound") or hasattr(support, "upper_bound")
    if not is_box:
        return None
    low = getattr(support, "lower_bound", -np.inf)
    high = getattr(support, "upper_bound", np.inf)
    return np.asarray(low), np.asarray(high)

"""The parameter vector: its names, fixed values, bounds, scaling and priors.

All coefficients of a model, fixed ones too, lie in one flat vector. Each term owns a *block* of it. The vector comes
in two coordinates: the user's, and the internal ones, in which it is called `theta`.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from pgmdep.support.errors import listing
from pgmdep.support.types import Floats, Ints, Mask

_MOST_NAMES_LISTED = 12  # in one message


@dataclass(frozen=True, eq=False)
class Block:
    """The coefficients of one term.

    Attributes:
        start: Where they begin in the vector.
        axes: The labels along each axis of the term's value, by the axis's name; none for a scalar.
        effects: Gives the typical change in log-odds for one unit of each coefficient.
        log_odds: The factor that turns a coefficient into a log odds ratio.
        intercept: Whether the first label of the first axis is an intercept.
        penalty: l1 and l2, per response. An l1 of NaN is to be chosen on validation.
        priors: The user's priors, each with the positions within the block that it covers.
        is_basis: Whether the coefficients mean nothing one by one, so that tables leave them out.
    """

    name: str
    start: int
    axes: Mapping[str, tuple[Any, ...]]
    effects: Callable[[], Floats]
    log_odds: float = 1.0
    intercept: bool = False
    penalty: tuple[float, float] = (0.0, 0.0)
    priors: tuple[tuple[Ints, Any], ...] = ()
    is_basis: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(len(labels) for labels in self.axes.values())

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def slopes(self) -> Ints:
        """The positions within the block of all but the intercepts."""
        positions = np.arange(self.size).reshape(self.shape or (1,))
        return positions[1:] if self.intercept else positions

    @cached_property
    def names(self) -> list[str]:
        """A name per coefficient, as ArviZ spells it."""
        if not self.axes:
            return [self.name]
        keys = (", ".join(map(str, labels)) for labels in itertools.product(*self.axes.values()))
        return [f"{self.name}[{key}]" for key in keys]


@dataclass(frozen=True, eq=False)
class Layout:
    """All coefficients in one vector.

    Internal coordinates equal the user's, except that an intercept holds the field at the covariates'
    means: `theta[intercepts] = user[intercepts] + means @ user`. That keeps a covariate such as a time
    stamp from cancelling digits. Fixed and bounded coefficients are the same in both.

    Attributes:
        fixed: Known values, NaN where the coefficient is free.
        lower, upper: Each coefficient's bounds, which may be infinite.
        intercepts: The positions of the intercepts that take up means.
        means: Shape (intercepts, coefficients).
    """

    blocks: tuple[Block, ...]
    fixed: Floats
    lower: Floats
    upper: Floats
    intercepts: Ints
    means: Floats

    @property
    def size(self) -> int:
        return len(self.fixed)

    @cached_property
    def free(self) -> Ints:
        """The positions of the coefficients to estimate."""
        return np.flatnonzero(np.isnan(self.fixed))

    @cached_property
    def names(self) -> list[str]:
        return [name for block in self.blocks for name in block.names]

    @property
    def is_listed(self) -> Mask:
        """Whether each coefficient is a row of the tables that a user sees."""
        mask = np.ones(self.size, bool)
        for block in self.blocks:
            mask[block.span] = not block.is_basis
        return mask

    @property
    def is_bounded(self) -> Mask:
        """Whether each coefficient has a bound on either side."""
        return np.isfinite(self.lower) | np.isfinite(self.upper)

    @property
    def penalized(self) -> bool:
        return any(block.penalty != (0, 0) for block in self.blocks)

    @property
    def is_penalized(self) -> Mask:
        """Whether a penalty shrinks each coefficient. Intercepts are spared."""
        mask = np.zeros(self.size, bool)
        for block in self.blocks:
            if block.penalty != (0, 0):
                mask[block.start + block.slopes] = True
        return mask

    @cached_property
    def of_covariance(self) -> "Layout":
        """The layout whose free coefficients a fit's covariance is over: in it, the penalised ones are fixed at 0.

        So its internal intercept takes up the means of the unpenalised covariates alone.
        """
        return replace(self, fixed=np.where(self.is_penalized, 0.0, self.fixed))

    @property
    def sparse(self) -> Mask:
        """Whether each coefficient's prior says that most of its kind are near zero."""
        mask = np.zeros(self.size, bool)
        for block in self.blocks:
            for within, prior in block.priors:
                mask[block.start + within] = getattr(prior, "is_sparse", False)
        return mask

    def restricted(self, chosen: Mask) -> "Layout":
        """The masked coefficients alone, for messages and bounds."""
        names = [self.names[position] for position in np.flatnonzero(chosen)]
        blocks = tuple(Block(name, start, {}, partial(np.ones, 1)) for start, name in enumerate(names))
        renumbered = np.cumsum(chosen) - 1
        is_kept = chosen[self.intercepts]
        return Layout(
            blocks=blocks,
            fixed=self.fixed[chosen],
            lower=self.lower[chosen],
            upper=self.upper[chosen],
            intercepts=renumbered[self.intercepts[is_kept]],
            means=self.means[is_kept][:, chosen],
        )

    @cached_property
    def effects(self) -> Floats:
        """The typical change in log-odds for one unit of each coefficient, or 1 where there is none."""
        effects = np.concatenate([np.zeros(0), *(np.ravel(block.effects()) for block in self.blocks)])
        return np.where(effects > 0, effects, 1.0)

    @property
    def origin(self) -> Floats:
        """The allowed `theta` that is nearest to zero."""
        return np.where(np.isnan(self.fixed), np.clip(0.0, self.lower, self.upper), self.fixed)

    @cached_property
    def _onto_intercepts(self) -> Floats:
        """A matrix that puts a value per intercept in its place. Unlike assignment, a product serves JAX too."""
        return (self.intercepts[:, None] == np.arange(self.size)).astype(float)

    def to_internal[Array: (NDArray[Any], jax.Array)](self, values: Array) -> Array:
        """From the user's units, along the last axis."""
        return values + values @ self.means.T @ self._onto_intercepts

    def to_user[Array: (NDArray[Any], jax.Array)](self, theta: Array) -> Array:
        """To the user's units, along the last axis."""
        return theta - theta @ self.means.T @ self._onto_intercepts

    def covariance_to_user(self, covariance: Floats) -> Floats:
        """A covariance of the free coefficients, in the user's units."""

        def convert_rows(matrix: Floats) -> Floats:
            return self.to_user(self.expand(matrix))[:, self.free]

        return convert_rows(convert_rows(covariance).T).T

    def statistics_to_user(self, totals: Floats) -> Floats:
        """Sufficient statistics of the user's coefficients, from those of `theta`."""
        return totals + totals[self.intercepts] @ self.means

    def split[Array: (NDArray[Any], jax.Array)](self, values: Array) -> dict[str, Array]:
        """Cut the last axis into the terms' values."""
        leading = values.shape[:-1]
        filled = (block for block in self.blocks if block.size)
        return {block.name: values[..., block.span].reshape(leading + block.shape) for block in filled}

    def expand(self, values: Floats) -> Floats:
        """A direction among the free coefficients as one among all, along the last axis."""
        full = np.zeros((*values.shape[:-1], self.size))
        full[..., self.free] = values
        return full

    def describe(self, positions: Iterable[int]) -> str:
        """Some coefficients' names, for a message."""
        return listing([self.names[position] for position in positions], _MOST_NAMES_LISTED)

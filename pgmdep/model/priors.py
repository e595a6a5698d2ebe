"""Priors that need to know the term that they are on."""

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgmdep.support.arrays import Array
from pgmdep.support.errors import ModelError


@dataclass(frozen=True)
class Horseshoe:
    """The regularised horseshoe (Piironen and Vehtari, 2017), for a term of which few coefficients matter.

    It acts on each coefficient's effect on the log-odds per standard deviation, and spares the intercept.

    Args:
        scale: Of the half-Cauchy prior on the global shrinkage: about the share of coefficients that
            matter, times their standard error.
        slab: The standard deviation of the effects that escape shrinkage.
    """

    scale: float = 0.02
    slab: float = 2.0

    def __post_init__(self) -> None:
        if not (self.scale > 0 and self.slab > 0):
            raise ModelError(
                f"A horseshoe's scale and slab must be positive, not {self.scale} and {self.slab}."
            )

    def bound(self, name: str, effects: np.ndarray) -> Callable[[], Array]:
        """The function that draws the coefficients. The half-Cauchy scales come from uniform quantiles,
        whose light tails NUTS crosses without diverging."""

        def horseshoe() -> Array:
            overall = self.scale * jnp.tan(np.pi / 2 * numpyro.sample(f"{name}_global", dist.Uniform()))
            local = jnp.tan(np.pi / 2 * numpyro.sample(f"{name}_local", dist.Uniform().expand(effects.shape)))
            spread = (1 / (overall * local) ** 2 + 1 / self.slab**2) ** -0.5
            raw = numpyro.sample(f"{name}_raw", dist.Normal().expand(effects.shape))
            return raw * spread / np.where(effects > 0, effects, 1)

        return horseshoe

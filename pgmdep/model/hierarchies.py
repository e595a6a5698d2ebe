"""The priors of the pooled terms: normal coefficients whose spread is itself fitted.

Such a prior covers an array (rows, columns, classes). A row is a level or a wave, a column has hyperparameters of its
own, and the classes are those after the first. The compiler binds one to a term, and inference sees a NumPyro function.

A coefficient of prior sd s is drawn as

    raw ~ Normal(0, r),   coefficient = mean + raw * s / r,   r = sqrt(1 + s^2 H)

where H is a guess at what the data will know of it. The coefficient is Normal(mean, s) whatever H is. But given s,
the posterior sd of `raw` is near 1 with weak data and with strong, so there is no funnel in either case.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import jax
import numpy as np
import numpyro
import numpyro.distributions as dist

from pgmdep.model.hyperpriors import Hyperprior
from pgmdep.support.types import Floats

_SMOOTHNESS = 2.5  # Matern's nu: twice differentiable, so that few waves hold nearly all of the variance


@dataclass(frozen=True)
class Hierarchy(ABC):
    """A function that draws a term's pooled coefficients. It holds no arrays, so that equal ones hash as equal.

    Attributes:
        name: The term's, which begins the names of the NumPyro sites.
        shape: (rows, columns, classes).
        information: H, flat over (rows, columns).
    """

    name: str
    shape: tuple[int, int, int]
    hyperpriors: tuple[Hyperprior, ...]
    information: tuple[float, ...]

    is_pooling: ClassVar[bool] = True
    law: ClassVar[str]
    """The coefficients' law in a word or two, for printing."""

    @abstractmethod
    def _moments(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        """Means and sds that broadcast to (..., rows, columns), from hyperparameters (..., 1, entries) by role."""

    def __call__(self) -> jax.Array:
        mean, sd = self._moments({each.role: each.draw()[None] for each in self.hyperpriors})
        information = np.reshape(self.information, self.shape[:2])
        width = (1 + sd**2 * information)[..., None] ** 0.5
        raw = numpyro.sample(self._scores_site, dist.Normal(0, width).expand(self.shape))
        return self._coefficients(mean, sd, raw / width)

    def fresh(self, sites: Mapping[str, Floats], scores: Floats) -> Floats:
        """Coefficients that no data bear on, from standard normal scores (draws, rows, columns, classes).

        `sites` has the hyperparameters at each of those draws.
        """
        values = {each.role: each.read(sites, len(scores))[:, None] for each in self.hyperpriors}
        return self._coefficients(*self._moments(values), scores)

    def _coefficients(self, mean: Any, sd: Any, scores: Any) -> Any:
        """Each class has an independent effect, and the first's is subtracted, so no class is special.

        The differences then have the covariance `sd^2 (I + 11') / 2`, whose symmetric root is applied here.
        """
        others = self.shape[-1]
        shared = (np.sqrt(1 + others) - 1) / others
        root = (np.eye(others) + shared) / np.sqrt(2)
        return mean[..., None] + sd[..., None] * (scores @ root)

    @property
    def _scores_site(self) -> str:
        return f"{self.name}_raw"

    @property
    def helpers(self) -> set[str]:
        """The sites that are sampled, which mean nothing to a user."""
        return {self._scores_site, *(each.helper for each in self.fitted)}

    @property
    def fitted(self) -> list[Hyperprior]:
        """The hyperparameters that are not known."""
        return [each for each in self.hyperpriors if not each.is_known]

    def uninformed(self) -> Self:
        """The same prior with H = 0."""
        return replace(self, information=(0.0,) * len(self.information))


@dataclass(frozen=True)
class Levels(Hierarchy):
    """Exchangeable rows, with an `sd` and perhaps a `mean` for each column."""

    law = "normal"

    def _moments(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        return values.get("mean", np.zeros(1)), values["sd"]


@dataclass(frozen=True)
class Waves(Hierarchy):
    """The amplitudes of waves, whose variances follow the Matern spectrum and make the field's `sd^2`:

        variance_j is proportional to (2 nu + length^2 frequency_j^2) ^ -(nu + dimensions / 2)

    This is Solin and Sarkka's (2020) approximation of a Gaussian process. Since `sd` is measured within the box, a
    longer `length` does not call for a larger one, as it otherwise would.

    Attributes:
        frequencies: In radians per unit of the columns, the lowest first.
        shares: What each wave adds to the field's variance, at an amplitude of 1.
    """

    frequencies: tuple[float, ...]
    shares: tuple[float, ...]
    dimensions: int

    law = "Matern 5/2"

    def _moments(self, values: Mapping[str, Any]) -> tuple[Any, Any]:
        frequencies = np.array(self.frequencies)
        sds = wave_sds(frequencies, np.array(self.shares), self.dimensions, values["length"])
        return np.zeros(1), values["sd"] * sds


def wave_sds(frequencies: Floats, shares: Floats, dimensions: int, length: Any) -> Any:
    """Shape (..., waves, 1), for a field of sd 1. `length` is a number, or has the shape (..., 1, 1)."""
    bases = 2 * _SMOOTHNESS + (length * frequencies[:, None]) ** 2
    # Relative to the lowest frequency, so that no length makes all of them underflow.
    roots = (bases[..., :1, :] / bases) ** (_SMOOTHNESS / 2 + dimensions / 4)
    total = (shares[:, None] * roots**2).sum(axis=-2, keepdims=True)
    return roots / total**0.5

"""The prior of a hyperparameter, such as the spread of some effects: checked, and in a form that `jit` can hash."""

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
import numpyro
from numpyro.distributions import Distribution, TransformedDistribution, transforms

from pgmdep.support.errors import ModelError, listing
from pgmdep.support.types import Floats

_POSITIVE = ("sd", "length")


def check_hyperpriors(term: str, prior: Any, keys: tuple[str, ...]) -> None:
    """Refuse a pooled term's `prior=` unless it is a dict with some of the `keys`. `term` opens the messages."""
    if prior is None:
        return
    if not isinstance(prior, Mapping) or not set(prior) <= set(keys):
        found = listing(prior) if isinstance(prior, Mapping) else f"a {type(prior).__name__}"
        raise ModelError(
            f"{term} takes prior= as a dict with some of the keys {listing(keys)}, such as "
            f"{{'sd': dist.HalfNormal(0.5)}}; found {found}."
        )
    for role in ("mean", *_POSITIVE):
        if role in prior:
            _check_law(f"prior[{role!r}] of {term}", prior[role], role in _POSITIVE)


def _check_law(what: str, law: Any, is_positive: bool) -> None:
    least = 0 if is_positive else -math.inf
    if isinstance(law, numbers.Real):
        if not least < float(law) < math.inf:
            raise ModelError(
                f"{what} must be a {'positive' if is_positive else 'finite'} number, not {law!r}."
            )
        return
    if not isinstance(law, Distribution) or law.event_shape or law.support.is_discrete:
        raise ModelError(f"{what} must be a continuous NumPyro distribution of one variable, or a number.")
    if np.any(np.asarray(getattr(law.support, "lower_bound", -math.inf)) < least):
        raise ModelError(f"{what} allows negative values. Use one such as dist.HalfNormal or dist.LogNormal.")


@dataclass(frozen=True)
class Hyperprior:
    """One hyperparameter of a term, with its prior.

    What is sampled is the helper site `<site>_raw`, the value over its unit. So a sampler meets the same density,
    and starts at the same place in it, whatever the units of the columns.

    Attributes:
        role: `"mean"`, `"sd"` or `"length"`.
        labels: The names of its entries; none for a scalar.
        units: A plausible size of each entry.
        law: A distribution in the user's units, or the known value.
        key: Stands for `law` in comparisons, since distributions are equal only if they are one object.
    """

    term: str
    role: str
    labels: tuple[Any, ...]
    units: tuple[float, ...]
    law: Any = field(compare=False)
    key: tuple[Any, ...]

    @classmethod
    def of(
        cls,
        term: str,
        role: str,
        prior: Any,
        default: Distribution,
        units: Floats,
        labels: tuple[Any, ...] = (),
    ) -> "Hyperprior":
        """The entry `role` of the user's `prior=`, or else the default."""
        law = (prior or {}).get(role, default)
        if isinstance(law, Distribution) and law.batch_shape not in ((), (1,), (len(units),)):
            raise ModelError(
                f"prior[{role!r}] of {term!r} has shape {law.batch_shape}, but must be a scalar"
                + (f" or have an entry for each of {listing(labels)}." if labels else ".")
            )
        leaves, structure = jax.tree.flatten(law)
        key = str(structure), *(tuple(np.ravel(leaf).tolist()) for leaf in leaves)
        return cls(term, role, labels, tuple(units.tolist()), law, key)

    @property
    def site(self) -> str:
        """The NumPyro site that holds its value. A known one has none."""
        return f"{self.term}_{self.role}"

    @property
    def helper(self) -> str:
        return f"{self.site}_raw"

    @property
    def is_known(self) -> bool:
        return not isinstance(self.law, Distribution)

    @property
    def names(self) -> list[str]:
        """Its rows in a summary."""
        return [f"{self.site}[{label}]" for label in self.labels] or [self.site]

    def to_log_odds(self, factor: float) -> float:
        """What multiplies it when `factor` multiplies the term's coefficients."""
        return 1.0 if self.role == "length" else factor

    def draw(self) -> Any:
        """Its entries as a vector, by `numpyro.sample`."""
        units = np.array(self.units)
        if self.is_known:
            return np.full(len(units), float(self.law))
        in_units = transforms.AffineTransform(0.0, 1 / units, domain=self.law.support)
        law = TransformedDistribution(self.law.expand(units.shape), in_units)
        value = units * numpyro.sample(self.helper, law)
        numpyro.deterministic(self.site, value if self.labels else value[0])
        return value

    def read(self, sites: Mapping[str, Floats], count: int) -> Floats:
        """Shape (count, entries), from the sites of `count` draws."""
        if self.is_known:
            return np.full((count, len(self.units)), float(self.law))
        return np.reshape(sites[self.site], (count, -1))

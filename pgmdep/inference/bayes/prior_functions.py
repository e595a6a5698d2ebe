"""Priors that are NumPyro functions, such as the horseshoe or a hierarchy.

Such a function draws latent values with `numpyro.sample`, its *sites*, and returns the coefficients that follow
from them. A sampler moves in the sites' unconstrained coordinates, and never in those coefficients themselves.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to
from numpyro.infer.util import constrain_fn, potential_energy, unconstrain_fn

from pgmdep.support.errors import ModelError
from pgmdep.support.types import Ints, Mask

_UNUSED = -1  # the position of a drawn value whose coefficient is fixed


class PriorFunction(NamedTuple):
    """A function without arguments that draws a value of `shape`, and the coefficient that each entry goes to."""

    function: Callable[[], jax.Array]
    positions: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, name: str, prior: Any, positions: Ints, is_free: Mask) -> "PriorFunction":
        """From the user's prior for the term `name`. `positions` and `is_free` have the shape to draw."""
        targets = np.where(is_free, positions, _UNUSED).ravel()
        return cls(_as_function(name, prior, positions.shape), tuple(targets.tolist()), positions.shape)


class _WithShape(NamedTuple):
    """A function that is given the shape to draw. Unlike a `partial`, it equals the next fit's, so none recompiles."""

    function: Callable[[tuple[int, ...]], jax.Array]
    shape: tuple[int, ...]

    def __call__(self) -> jax.Array:
        return self.function(self.shape)


class _Site(NamedTuple):
    """A latent site, with the shape of its unconstrained coordinates."""

    name: str
    shape: tuple[int, ...]


@dataclass(frozen=True)
class PriorFunctions:
    """All of a model's functions, run as one NumPyro model. It holds no arrays, so `jit` can take it as static."""

    parts: tuple[PriorFunction, ...]
    sites: tuple[_Site, ...]

    @classmethod
    def of(cls, parts: Sequence[PriorFunction]) -> "PriorFunctions":
        """Run them once, to find their sites."""
        return cls(tuple(parts), _find_sites(parts) if parts else ())

    def __bool__(self) -> bool:
        return bool(self.parts)

    @property
    def dimension(self) -> int:
        """The number of the sites' coordinates."""
        return sum(math.prod(site.shape) for site in self.sites)

    @property
    def is_hierarchical(self) -> bool:
        """Whether coefficients share a scale: they say so, or draw more values than they give."""
        return self._any("is_pooling") or self.dimension > sum(len(part.positions) for part in self.parts)

    @property
    def pools(self) -> bool:
        """Whether some hierarchy draws coefficients together, and not most of them to zero."""
        return self._any("is_pooling") or (self.is_hierarchical and not self._any("is_sparse"))

    def _any(self, trait: str) -> bool:
        """The package's own priors declare their traits as attributes."""
        return any(getattr(part.function, trait, False) for part in self.parts)

    def at(self, point: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        """At the sites' coordinates: their log density, and the value of every site, deterministic ones too."""
        model = partial(_run_all, self.parts)
        coordinates = self._by_site(point)
        log_density = -potential_energy(model, (), {}, coordinates)
        return log_density, constrain_fn(model, (), {}, coordinates, return_deterministic=True)

    def point(self, sites: dict[str, jax.Array]) -> jax.Array:
        """The coordinates at which the sites have these values."""
        latent = {site.name: sites[site.name] for site in self.sites}
        coordinates = unconstrain_fn(partial(_run_all, self.parts), (), {}, latent)
        return jnp.concatenate([jnp.ravel(coordinates[site.name]) for site in self.sites])

    @property
    def is_normalized(self) -> bool:
        """Whether their density integrates to 1, which a factor or an observed site would undo."""
        observed: list[bool] = []

        def look() -> None:
            trace = handlers.trace(handlers.seed(_run_all, 0)).get_trace(self.parts)
            observed.extend(site.get("is_observed", False) for site in trace.values())

        jax.eval_shape(look)
        return not any(observed)

    def fill(self, values: jax.Array, sites: dict[str, jax.Array]) -> jax.Array:
        """All coefficients' `values`, with the functions' own set to what follows from `sites`."""
        latent = {site.name: sites[site.name] for site in self.sites}
        return self._place(values, handlers.substitute(_run_all, latent)(self.parts))

    def fill_at_random(self, values: jax.Array, key: jax.Array) -> tuple[jax.Array, dict[str, jax.Array]]:
        """The same with the sites drawn from their priors, and the value of every site."""
        with handlers.trace() as trace:
            results = handlers.seed(_run_all, key)(self.parts)
        kept = {name: site for name, site in trace.items() if site["type"] in ("sample", "deterministic")}
        return self._place(values, results), {name: site["value"] for name, site in kept.items()}

    def _by_site(self, point: jax.Array) -> dict[str, jax.Array]:
        ends = np.cumsum([math.prod(site.shape) for site in self.sites])
        pieces = jnp.split(point, ends[:-1])
        return {site.name: piece.reshape(site.shape) for site, piece in zip(self.sites, pieces)}

    def _place(self, values: jax.Array, results: list[jax.Array]) -> jax.Array:
        for part, result in zip(self.parts, results):
            positions = np.array(part.positions)
            positions[positions == _UNUSED] = len(values)  # past the end, where a write is dropped
            values = values.at[positions].set(result.ravel(), mode="drop")
        return values


def _run_all(parts: Sequence[PriorFunction]) -> list[jax.Array]:
    return [jnp.broadcast_to(part.function(), part.shape) for part in parts]


def _as_function(name: str, prior: Any, shape: tuple[int, ...]) -> Callable[[], jax.Array]:
    """A distribution becomes one site. A function with a required argument is given the shape to draw."""
    if isinstance(prior, Distribution):
        batch_shape = shape[: len(shape) - prior.event_dim]
        return partial(numpyro.sample, name, prior.expand(batch_shape))
    function: Any = _WithShape(prior, shape) if _needs_argument(prior) else prior
    found = jax.eval_shape(lambda: jnp.asarray(handlers.seed(function, 0)())).shape
    if found != shape:
        raise ModelError(f"The prior of {name!r} draws a value of shape {found}, but it needs {shape}.")
    return function


def _needs_argument(function: Callable[..., Any]) -> bool:
    variadic = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
    parameters = inspect.signature(function).parameters.values()
    return any(each.default is each.empty and each.kind not in variadic for each in parameters)


def _find_sites(parts: Sequence[PriorFunction]) -> tuple[_Site, ...]:
    """From shapes alone. Real draws would compile a sampler for each site, which takes seconds."""
    sites: list[_Site] = []
    jax.eval_shape(lambda: sites.extend(_trace_sites(parts)))
    return tuple(sites)


def _trace_sites(parts: Sequence[PriorFunction]) -> list[_Site]:
    try:
        trace = handlers.trace(handlers.seed(_run_all, 0)).get_trace(parts)
    except AssertionError as error:
        raise ModelError(f"Two priors draw a site of one name: {error}") from error
    latent = [site for site in trace.values() if site["type"] == "sample" and not site["is_observed"]]
    if not latent or any(site["fn"].support.is_discrete for site in latent):
        raise ModelError("A prior that is a function must draw continuous values with numpyro.sample.")
    sites = []
    for site in latent:
        transform = biject_to(site["fn"].support)
        sites.append(_Site(site["name"], transform.inverse_shape(np.shape(site["value"]))))
    return sites

"""Numbers that tell whether a model is the one that was fitted, since its code is not saved.

Each is a property of the model as the user wrote it, so it does not depend on how the model is lowered.
"""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions import Distribution, biject_to

from pgmdep.compiler.problem import Problem
from pgmdep.ground.labels import Labels
from pgmdep.ground.layout import Layout
from pgmdep.kernels.codings.lookup import design_at
from pgmdep.kernels.neural.field import freeze
from pgmdep.model.hierarchies import Hierarchy
from pgmdep.support.types import AnyArray, Classes, Floats

_COMPARISONS = 4096
"""Enough log-odds that a feature which few configurations switch on still shows in some."""
_MOST_LABELLINGS = 16
_TOLERANCE = 1e-7
"""Well above the rounding of sums in double precision, in whatever order."""
_NEURAL_TOLERANCE = 2e-3
"""Neural fields run in single precision, and an accelerator's products keep about three digits."""
_INTERCEPT_ROUNDING = 1e-13
"""An intercept that cancels a covariate as large as a time stamp leaves this share of itself behind."""
_PRIOR_POINTS = (0.2, -0.7)
"""Two unconstrained values that differ in size, so that a prior's place and its width both show."""


class Fingerprint(NamedTuple):
    """Conditional log-odds at arbitrary coefficients and labels.

    Attributes:
        coefficients: In the user's units.
        labellings: Class numbers, shape (labellings, variables).
        log_odds: Shape (labellings, modelled variables): the log-odds of the variable's class against the
            label's next one (after the last comes the first), given all the other labels.
    """

    coefficients: Floats
    labellings: Classes
    log_odds: Floats

    @classmethod
    def of(cls, problem: Problem, weights: dict[str, Any]) -> "Fingerprint":
        """A problem's fingerprint, where `weights` are those of its neural fields."""
        layout = problem.ground.layout
        variables = problem.ground.variables
        rng = np.random.default_rng(0)
        # Each coefficient moves the log-odds by about one, so that none drowns the others.
        sizes = rng.uniform(0.5, 1, layout.size) * rng.choice([-1, 1], layout.size)
        coefficients = layout.to_user(sizes / layout.effects)
        count = np.clip(_COMPARISONS // len(variables), 1, _MOST_LABELLINGS)
        class_counts = variables.own_counts.astype(int)
        labellings = rng.integers(class_counts, size=(count, len(variables)), dtype=np.int8)
        return cls(coefficients, labellings, _log_odds(problem, weights, coefficients, labellings))

    def matches(self, problem: Problem, weights: dict[str, Any]) -> bool:
        """Whether a problem gives these log-odds."""
        found = _log_odds(problem, weights, self.coefficients, self.labellings)
        tolerance = _NEURAL_TOLERANCE if weights else _TOLERANCE
        intercepts = self.coefficients[problem.ground.layout.intercepts]
        rounding = _INTERCEPT_ROUNDING * np.abs(intercepts).max(initial=0)
        return np.allclose(found, self.log_odds, rtol=tolerance, atol=tolerance + rounding)


def _log_odds(problem: Problem, weights: dict[str, Any], coefficients: Floats, labellings: Classes) -> Floats:
    """The `log_odds` of a `Fingerprint` with these coefficients and labellings."""
    modelled = problem.in_scope
    class_counts = problem.ground.variables.own_counts.astype(int)[modelled]
    # A label with fewer than K classes is padded with copies of its first, which together have this logit.
    first_class = problem.ground.variables.log_repeats[modelled]
    theta = problem.ground.layout.to_internal(coefficients)
    ground = freeze(problem.ground, weights)
    variables = np.arange(len(class_counts))
    log_odds = np.empty((len(labellings), len(class_counts)))
    for row, values in zip(log_odds, labellings):
        with jax.enable_x64(True):
            design = design_at(ground, Labels(values, modelled), theta)
            logits = np.vstack([first_class, design.logits(theta)])
        own = values[modelled].astype(int)
        following = (own + 1) % class_counts
        row[:] = logits[own, variables] - logits[following, variables]
    return log_odds


def prior_fingerprint(layout: Layout) -> Floats:
    """The user's priors at two points, shape (points, 2, coefficients); NaN under the default prior.

    At a point, every random site takes one value in NumPyro's unconstrained coordinates. The two rows hold
    the value that each coefficient then has, and the log density of the prior that covers it.
    """
    table = np.full((len(_PRIOR_POINTS), 2, layout.size), np.nan)
    with jax.enable_x64(True):
        for block in layout.blocks:
            for within, prior in block.priors:
                positions = block.start + within
                for (values, densities), point in zip(table, _PRIOR_POINTS):
                    values[positions], densities[positions] = _prior_at(prior, within.shape, point)
    return table


def priors_match(layout: Layout, saved: Floats) -> bool:
    """Whether a layout has the priors of a `prior_fingerprint`. A prior's arguments may be single precision."""
    return np.allclose(prior_fingerprint(layout), saved, rtol=1e-5, atol=1e-6, equal_nan=True)


def _prior_at(
    prior: Distribution | Callable[..., Any], shape: tuple[int, ...], point: float
) -> tuple[AnyArray, AnyArray | float]:
    """The coefficients' values and the prior's log density, with every random site at one unconstrained point."""
    if isinstance(prior, Distribution):
        value = _constrained(prior, shape, point)
        return value, prior.log_prob(value).sum()
    if isinstance(prior, Hierarchy):  # its guess of the information shapes the sites, and not the prior
        return _compiled_function_at(prior.uninformed(), shape, point)
    return _function_at(prior, shape, point)


def _function_at(
    prior: Callable[..., Any], shape: tuple[int, ...], point: float
) -> tuple[AnyArray, AnyArray | float]:
    def value_of(site: dict[str, Any]) -> jax.Array | None:
        if site["type"] != "sample" or site["is_observed"]:
            return None
        distribution = site["fn"]
        return _constrained(distribution, distribution.shape(site["kwargs"]["sample_shape"]), point)

    arguments = (shape,) if _has_required_argument(prior) else ()
    with handlers.trace() as sites, handlers.substitute(substitute_fn=value_of):
        value = prior(*arguments)
    samples = [site for site in sites.values() if site["type"] == "sample"]
    return value, sum(jnp.sum(site["fn"].log_prob(site["value"])) for site in samples)


# Run eagerly, each of a hierarchy's many small operations would be compiled on its own.
_compiled_function_at = jax.jit(_function_at, static_argnums=(0, 1))


def _constrained(distribution: Distribution, shape: tuple[int, ...], point: float) -> jax.Array:
    transform = biject_to(distribution.support)
    return transform(jnp.full(transform.inverse_shape(shape), point))


def _has_required_argument(function: Callable[..., Any]) -> bool:
    try:
        inspect.signature(function).bind()
    except TypeError:
        return True
    return False

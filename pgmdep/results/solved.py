"""A problem together with its solution: the numbers behind a result, for the reports that are built on it.

`theta` is the vector of all coefficients. A *free* coefficient is one that the user did not fix.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdep.compiler.problem import Problem
from pgmdep.ground.form import Ground
from pgmdep.ground.layout import Layout
from pgmdep.inference.optimize.matrices import whitener
from pgmdep.inference.solution import Solution
from pgmdep.kernels.neural.field import freeze
from pgmdep.model.models import coding_of
from pgmdep.results.carrying import extended
from pgmdep.results.joint_law import check_joint_law, unanchored
from pgmdep.support.errors import listing
from pgmdep.support.normals import even_normals
from pgmdep.support.types import Floats, Mask

PREDICTIVE_DRAWS = 128
"""Of a posterior, which predictions average over. More would change a probability by less than its sampling error."""


class Reported(NamedTuple):
    """In the user's units: all estimates, the covariance of the free unpenalised ones, and a posterior's draws."""

    estimates: Floats
    covariance: Floats | None = None
    draws: Floats | None = None


@dataclass(frozen=True, eq=False)
class Solved:
    """Values of `theta` are in internal coordinates, and those under `reported` in the user's units.

    Attributes:
        saved: What a file holds. It is reported as it stands, since a trip through internal coordinates may change
            the last digit.
    """

    problem: Problem
    solution: Solution
    saved: Reported | None = None
    _laws_like_the_data: list[Problem] = field(default_factory=list, init=False)

    @property
    def layout(self) -> Layout:
        return self.problem.ground.layout

    @cached_property
    def ground(self) -> Ground:
        """The problem's ground form, with any neural fields evaluated."""
        return freeze(self.problem.ground, self.solution.weights)

    @cached_property
    def center(self) -> Floats:
        """The point estimate of `theta`, which for a posterior is its mean."""
        draws = self.solution.draws
        if draws is None:
            return self.solution.theta
        is_free = np.isnan(self.layout.fixed)  # a mean could round a fixed value
        return np.where(is_free, draws.theta.mean(axis=(0, 1)), self.layout.fixed)

    @cached_property
    def reported(self) -> Reported:
        if self.saved is not None:
            return self.saved
        layout = self.layout
        covariance = self.solution.covariance
        draws = self.solution.draws
        return Reported(
            layout.to_user(self.center),
            None if covariance is None else layout.of_covariance.covariance_to_user(covariance),
            None if draws is None else layout.to_user(draws.theta),
        )

    @property
    def at_bound(self) -> Mask:
        """The free coefficients whose estimates lie on a bound."""
        layout = self.layout
        is_on_bound = (self.center <= layout.lower) | (self.center >= layout.upper)
        return np.isnan(layout.fixed) & is_on_bound

    def thetas(self, count: int) -> Floats:
        """The rows that predictions average over: the estimate alone, or at most `count` of a posterior's draws."""
        if self.solution.draws is None:
            return self.center[None]
        return _thinned(self.solution.draws.theta, count)

    def sites(self, count: int) -> dict[str, Floats]:
        """The sites of the priors at the rows of `thetas(count)`."""
        sites = {} if self.solution.draws is None else self.solution.draws.sites
        return {name: _thinned(values, count) for name, values in sites.items()}

    def carry(self, thetas: Floats, other: Problem, rng: np.random.Generator) -> Floats:
        """What `thetas` or `plausible` gave, for another lowering. Each row draws the effects that are new there."""
        return self._carry(thetas, other, self.sites(len(thetas)), rng)

    def center_on(self, other: Problem) -> Floats:
        """`center` for another lowering, with the effects that are new there at their mean."""
        draws = self.solution.draws
        sites = {} if draws is None else draws.sites
        means = {name: values.mean(axis=(0, 1))[None] for name, values in sites.items()}
        return self._carry(self.center[None], other, means, None)[0]

    def _carry(
        self, thetas: Floats, other: Problem, sites: dict[str, Floats], rng: np.random.Generator | None
    ) -> Floats:
        values = self.layout.to_user(thetas)
        layout = other.ground.layout
        carried = np.empty((len(thetas), layout.size))
        for before, after in zip(self.layout.blocks, layout.blocks):
            carried[:, after.span] = extended(before, values[:, before.span], after.size, sites, rng)
        return layout.to_internal(carried)

    def plausible(self, count: int, rng: np.random.Generator) -> Floats | None:
        """Rows that reflect the uncertainty of `theta`, where that is known: a posterior's draws, or Gaussian ones.

        Gaussian rows are spread evenly and are not independent, so that their spread hardly depends on `rng`.
        """
        if self.solution.draws is not None:
            return self.thetas(count)
        if self.solution.covariance is None or self.layout.penalized or self.at_bound.any():
            return None
        layout = self.layout
        root = np.linalg.inv(whitener(self.solution.covariance))
        thetas = self.center + layout.expand(even_normals(count, len(root), rng) @ root)
        return np.clip(thetas, layout.lower, layout.upper)

    @cached_property
    def unanchored(self) -> Problem:
        """The problem with no label held fixed, as a prediction from covariates alone has it."""
        return unanchored(self.problem)

    def check_joint_law(self, law: Problem, what: str) -> None:
        """Refuse `what` if the fit's own labellings under a problem are unlike its data. A pass is remembered."""
        if law not in self._laws_like_the_data:
            thetas = self.carry(self.thetas(PREDICTIVE_DRAWS), law, np.random.default_rng(0))
            check_joint_law(law, self.solution.weights, thetas, what)
            self._laws_like_the_data.append(law)

    def facts(self) -> dict[str, str]:
        """What was fitted to what, by heading, for printing."""
        problem = self.problem
        model = problem.model
        labels = problem.labels
        coding = "" if coding_of(model) == "classes" else f", {coding_of(model)} coding"
        hidden = f", {labels.hidden.sum():,} missing labels imputed" if labels.has_hidden else ""
        facts = {
            "model": f"{type(model).__name__} for {model.label!r}{coding}",
            "classes": "; ".join(listing(classes, 12) for classes in problem.outcomes.classes.values()),
            "data": f"{labels.responses.sum():,} responses among {len(problem.net):,} nodes{hidden}",
        }
        for name, term in model.terms.items():
            note = problem.notes[name]
            facts[f"term {name}"] = f"{term!r}; {note}" if note else repr(term)
        return facts


def _thinned(draws: Floats, count: int) -> Floats:
    """At most `count` evenly spaced ones, from (chains, draws, ...)."""
    pooled = draws.reshape(-1, *draws.shape[2:])
    return pooled[np.linspace(0, len(pooled) - 1, min(count, len(pooled))).astype(int)]

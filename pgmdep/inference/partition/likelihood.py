"""log Z, and the log-likelihood that follows from it.

Z is the sum of exp(energy) over all labellings of the free variables. The energy is `statistics . (theta, 1)`, whose
last entry carries the offsets. Z is exact by variable elimination where that fits, and else is found by annealing.

Under a coding that is not log-linear an energy holds at one `theta` only. Its statistics still give the exact gradient
there, and their covariance is the Fisher information. The Hessian has one more part, the *bend*.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference.latent.law import HiddenLaw
from pgmdep.inference.partition.annealing import anneal
from pgmdep.inference.solution import Estimate
from pgmdep.kernels.codings.interfaces import NaturalMap
from pgmdep.kernels.codings.lookup import is_log_linear, joint_of
from pgmdep.kernels.conditional.moments import Moments
from pgmdep.kernels.elimination.exact import Elimination, TooWide
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support import limits
from pgmdep.support.types import Floats

_EVALUATIONS = 30  # of a fit at the least: several Newton steps, each with one for every coefficient
_DIFFERENCE = 1e-7  # log-odds: a step at which rounding and the next derivative both leave about seven digits


def log_partition(
    energy: Energy,
    theta: Floats,
    method: str,
    runs: int | None,
    rng: np.random.Generator,
) -> Estimate:
    """In the model's own normalisation, with the clamped labels' terms included.

    Args:
        method: `"exact"`, `"sampled"`, or `"auto"` for the first of them that is possible.
        runs: Of annealing in each direction, or `None` for as many as the budget allows.
    """
    constant = float(energy.constant(theta)[0])
    if method != "sampled":
        try:
            value = Elimination(energy, value_only=True).value(theta)
            return Estimate(value + constant, 0.0, "exact")
        except TooWide:
            if method == "exact":
                raise
    value, error = anneal(energy, theta, runs, rng)
    return Estimate(value + constant, error, "sampled")


class Energies(NamedTuple):
    """What a likelihood is made of at one `theta`.

    Attributes:
        joint: The energy of all modelled variables.
        latent: The energy of the hidden ones given the rest, if any is hidden.
    """

    joint: Energy
    latent: Energy | None


class Likelihood:
    """log p(known responses | clamped labels) = log Z(every known label clamped) - log Z.

    Attributes:
        is_log_linear: Whether one energy holds at every `theta`, so that there is no `bend`.
    """

    def __init__(self, ground: Ground, labels: Labels) -> None:
        self.ground = ground
        self.labels = labels
        self.layout = ground.layout
        self.is_log_linear = is_log_linear(ground)
        self._joint = joint_of(ground, labels)
        self._latent = HiddenLaw(ground, labels).joint if labels.has_hidden else None

    def at(self, theta: Floats) -> Energies:
        """Energies that are right at `theta`, and whose statistics are the derivatives there."""
        latent = None if self._latent is None else self._latent.energy(theta)
        return Energies(self._joint.energy(theta), latent)

    @cached_property
    def at_zero(self) -> Energies:
        """Also for what no `theta` changes: the variables, the cliques and the work of a sweep."""
        return self.at(np.zeros(self.layout.size))

    @cached_property
    def natural(self) -> tuple["Likelihood", NaturalMap]:
        """The same as a log-linear function of the natural parameters, and the map from `theta` to those."""
        ground, parameters = self._joint.natural_form()
        return self if ground is self.ground else Likelihood(ground, self.labels), parameters

    def bend(self, theta: Floats, residuals: Floats) -> Floats:
        """What the Hessian gains because the unary logits are not linear in `theta`. Only its free part is filled.

        It is the sum of each logit's own Hessian times its residual, E[y | known] - E[y], of shape (K - 1, modelled
        variables). An energy has the logits' exact slopes, so differences of those give it.
        """
        layout = self.layout

        def slope(theta: Floats) -> Floats:
            return self._joint.energy(theta).unary.pull_back(residuals, layout.size)

        here = slope(theta)
        bend = np.zeros((layout.size, layout.size))
        for position in layout.free:
            moved = theta.copy()
            moved[position] += _DIFFERENCE / layout.effects[position]
            bend[position] = (slope(moved) - here) / (moved - theta)[position]
        return (bend + bend.T) / 2

    def sampled(self, theta: Floats, rng: np.random.Generator, runs: int | None = None) -> Estimate:
        """With whichever of the partition functions do not fit taken by annealing."""
        energies = self.at(theta)
        free = log_partition(energies.joint, theta, "auto", runs, rng)
        clamped = self._clamped(energies, theta, runs, rng)
        return Estimate(clamped.value - free.value, float(np.hypot(clamped.se, free.se)), free.method)

    def _clamped(
        self, energies: Energies, theta: Floats, runs: int | None, rng: np.random.Generator
    ) -> Estimate:
        """log Z with every known label clamped. With none hidden, that is the data's own energy."""
        joint, latent = energies
        if latent is not None:
            return log_partition(latent, theta, "auto", runs, rng)
        energy = joint.statistics(self.labels.state)[0] @ np.append(theta, 1)
        constant, _ = joint.constant(theta)
        return Estimate(float(energy + constant), 0.0, "exact")


class Eliminations(NamedTuple):
    """The log-likelihood at one `theta` is `linear . (theta, 1)`, plus the `latent` log Z, less the `joint` one.

    `linear` holds the statistics that no hidden label changes.
    """

    joint: Elimination
    latent: Elimination | None
    linear: Floats

    @classmethod
    def of(cls, joint: Elimination, latent: Elimination | None) -> "Eliminations":
        linear = joint.energy.statistics(joint.energy.labels.start(1))[0]
        if latent is not None:
            linear -= latent.energy.statistics(latent.energy.labels.start(1))[0]
        return cls(joint, latent, linear)


class ExactLikelihood:
    """The same by elimination, on plans that are made once.

    Attributes:
        joint, latent: The plans. Their own energies are those at zero, and `at` gives them any other.

    Raises:
        TooWide: If either elimination would cost more than `cost`.
    """

    def __init__(self, likelihood: Likelihood, cost: float = limits.ELIMINATION_COST) -> None:
        joint, latent = likelihood.at_zero
        self.joint = Elimination(joint, cost, evaluations=_EVALUATIONS)
        self.latent = None if latent is None else Elimination(latent, cost, evaluations=_EVALUATIONS)
        self.likelihood = likelihood
        self._at_zero = Eliminations.of(self.joint, self.latent)

    def at(self, theta: Floats) -> Eliminations:
        """The plans, on the energies at `theta`."""
        return self.on(self.likelihood.at(theta))

    def on(self, energies: Energies) -> Eliminations:
        """The plans, on other energies with the same cliques."""
        if energies.joint is self.joint.energy:
            return self._at_zero
        latent = None
        if self.latent is not None and energies.latent is not None:
            latent = self.latent.on(energies.latent)
        return Eliminations.of(self.joint.on(energies.joint), latent)

    def value(self, theta: Floats) -> float:
        joint, latent, linear = self.at(theta)
        hidden = 0 if latent is None else latent.value(theta)
        return float(linear @ np.append(theta, 1) + hidden - joint.value(theta))

    def moments(self, theta: Floats) -> Moments:
        """With T the statistics, the gradient is E[T | known] - E[T].

        The curvature is the observed information, Cov[T] - Cov[T | known] - bend. Near a fold of the centred coding
        Cov[T], the Fisher information, all but vanishes in one direction, and the bend alone makes the peak.
        """
        here = self.at(theta)
        joint = here.joint.moments(theta)
        value = here.linear @ np.append(theta, 1)
        gradient = here.linear[:-1]
        curvature = joint.curvature
        if here.latent is not None:
            hidden = here.latent.moments(theta)
            value = value + hidden.value
            gradient = gradient + hidden.gradient
            curvature = curvature - hidden.curvature
        if not self.likelihood.is_log_linear:
            curvature = curvature - self.likelihood.bend(theta, self._residuals(here, theta))
        return Moments(float(value - joint.value), gradient - joint.gradient, curvature)

    def _residuals(self, here: Eliminations, theta: Floats) -> Floats:
        """E[y | known] - E[y], shape (K - 1, modelled variables)."""
        labels = self.likelihood.labels
        chances = np.eye(here.joint.energy.classes)[labels.start(1)[:, 0]]
        if here.latent is not None:
            chances[labels.hidden[labels.modelled]] = here.latent.marginals(theta)
        return (chances - here.joint.marginals(theta)).T[1:]

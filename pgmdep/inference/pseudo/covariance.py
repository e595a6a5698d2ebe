"""The covariance of the MPLE from one sample, and the matching adjustment of the pseudo-likelihood.

The covariance is the *sandwich* H^-1 J H^-1, where H is minus the Hessian of the log pseudo-likelihood and J the
variance of its score. Each response's score s_i has mean zero given the other labels, so

    J = H + the sum of E[s_i s_j' | all other labels] over the ordered pairs (i, j) that share a clique.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.ground.layout import Layout
from pgmdep.inference.optimize.matrices import whitener
from pgmdep.inference.optimize.mode import Mode
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.solution import Rival, Solution
from pgmdep.kernels.codings.lookup import design_at, energy_at
from pgmdep.kernels.conditional.moments import score
from pgmdep.kernels.conditional.score_variance import score_covariances
from pgmdep.kernels.logits import probabilities
from pgmdep.support.types import Floats

LEAST_RATIO = 1e-6
"""Of J to H in any direction, below which J does not count as positive."""
# The simulated scores whose variance stands in for J: at least this many, and so many for each coefficient.
_FEWEST_SWEEPS = 200
_SWEEPS_PER_COEFFICIENT = 10
# J is H less a sum over pairs that can cancel it by chance, so it is taken to be at least what so many responses give
# to H. With fewer, errors under a third of the usual size remain on graphs of 25 to 50 nodes.
_FEWEST_RESPONSES = 4
_HIGHEST_FLOOR = 0.25  # of J to H: an error that is half the naive one has not collapsed


class Sandwich(NamedTuple):
    """H^-1 J H^-1 in the free coefficients, as `vectors` V and `ratios` L with J V = H V L and V'HV = I.

    Attributes:
        curvature: H.
        method: How J was found, for the result to state.
    """

    curvature: Floats
    vectors: Floats
    ratios: Floats
    method: str

    @classmethod
    def of(cls, curvature: Floats, variance: Floats, method: str) -> "Sandwich":
        """From H and J."""
        basis = whitener(curvature)
        ratios, rotation = np.linalg.eigh(basis.T @ variance @ basis)
        return cls(curvature, basis @ rotation, ratios, method)

    @classmethod
    def with_covariance(cls, curvature: Floats, covariance: Floats, method: str) -> "Sandwich":
        """From H and H^-1 J H^-1."""
        return cls.of(curvature, curvature @ covariance @ curvature, method)

    @property
    def least_ratio(self) -> float:
        """Of J to H in any direction, or 1 if none is less."""
        return float(self.ratios.min(initial=1))

    def floored(self, least: float) -> "Sandwich":
        """With J raised to `least` times H, in the directions where it is below that."""
        return self._replace(ratios=np.maximum(self.ratios, least))

    @property
    def covariance(self) -> Floats:
        """V L V'."""
        return self.vectors * self.ratios @ self.vectors.T

    @property
    def adjustment(self) -> Floats:
        """C with C'HC = H J^-1 H (Chandler and Bate, 2007), in the form that no change of units alters."""
        return self.vectors / np.sqrt(self.ratios) @ self.vectors.T @ self.curvature


def sandwich(ground: Ground, labels: Labels, mode: Mode) -> Sandwich:
    """In closed form, or from Gibbs sweeps where a very small graph makes that form indefinite.

    Either way J is kept from nearly vanishing by chance, in the directions that few responses inform.
    """
    free = np.ix_(ground.layout.free, ground.layout.free)
    variance = mode.curvature + score_covariances(ground, labels, mode.design, mode.theta)[free]
    found = Sandwich.of(mode.curvature, variance, "the score's variance in closed form")
    if found.least_ratio <= LEAST_RATIO:
        scores = _simulated_scores(ground, labels, mode.theta)[:, ground.layout.free]
        method = f"the score's variance over {len(scores):,} Gibbs sweeps from the observed labels"
        found = Sandwich.of(mode.curvature, scores.T @ scores / len(scores), method).floored(LEAST_RATIO)
    return _above_noise(found, ground.layout, mode)


def _above_noise(found: Sandwich, layout: Layout, mode: Mode) -> Sandwich:
    """With no ratio below what its responses can resolve. That floor falls as 1 / n, so a large graph is spared."""
    ratios = found.ratios.copy()
    for small in np.flatnonzero(ratios < _HIGHEST_FLOOR):
        share = _typical_share(mode, layout.expand(found.vectors[:, small]))
        floor = min(_FEWEST_RESPONSES * share, _HIGHEST_FLOOR)
        ratios[small] = max(ratios[small], floor)
    if np.array_equal(ratios, found.ratios):
        return found
    return found._replace(ratios=ratios, method=f"{found.method}, raised where too few labels determine it")


def _typical_share(mode: Mode, direction: Floats) -> float:
    """The sum of squares of the responses' shares of v'Hv = 1, which is 1 / n if n of them share it equally.

    A response's share is the variance, over its classes, of what the direction v adds to their logits.
    """
    design = mode.design
    chances, _ = probabilities(design.logits(mode.theta))
    changes = replace(design, offset=None).logits(direction)
    weighted = chances[1:] * changes
    shares = (weighted * changes).sum(axis=0) - weighted.sum(axis=0) ** 2
    return float(design.weights @ shares**2)


def _simulated_scores(ground: Ground, labels: Labels, theta: Floats) -> Floats:
    energy = energy_at(ground, labels, theta)
    sampler = Sampler("gibbs", energy, theta, labels.state, np.random.default_rng(0))
    scores = []
    for _ in range(max(_FEWEST_SWEEPS, _SWEEPS_PER_COEFFICIENT * ground.layout.size)):
        drawn = labels.with_state(sampler.run(1)[:, 0])
        scores.append(score(design_at(ground, drawn, theta), theta))
    return np.array(scores)


class Calibration(NamedTuple):
    """The MPLE with its sandwich: all that an estimate, or a pseudo-posterior around it, is made from.

    Attributes:
        labels: The labels, with one completion of any hidden ones that stands for all. `mode` is of that completion.
        tilt: The part of its score at the estimate that is imputation noise.
        rivals: Other optima, best first.
        completions: Several completions of any hidden labels, for a check of the sandwich.
        is_widened: Whether the sandwich is wider than the model's own.
    """

    mode: Mode
    sandwich: Sandwich
    labels: Labels
    tilt: Floats
    rivals: tuple[Rival, ...] = ()
    completions: tuple[Labels, ...] = ()
    is_widened: bool = False

    def widened(self, covariance: Floats, method: str) -> "Calibration":
        """With the sandwich that has this covariance."""
        sandwich = Sandwich.with_covariance(self.sandwich.curvature, covariance, method)
        return self._replace(sandwich=sandwich, is_widened=True)

    def solution(self) -> Solution:
        """As a point estimate."""
        return Solution(
            "MPLE",
            self.mode.theta,
            remarks={"intervals": f"Wald, from {self.sandwich.method}"},
            rivals=self.rivals,
            covariance=self.sandwich.covariance,
            curvature=self.mode.curvature,
            is_widened=self.is_widened,
            value=self.mode.value,
        )

"""Newton steps on a log-likelihood whose derivatives are simulated.

With T the sufficient statistics, the gradient is E[T | known labels] - E[T], and the information is the same
difference of covariances, the other way round. Short chains that begin at the data give both. Draws made at one
`theta` also serve nearby ones, once they are reweighted (Geyer and Thompson, 1992).

Under a coding that is not log-linear, T is the energy's derivative at the sample's own `theta`, and the information
also loses the likelihood's bend. Reweighting then follows the energy's tangent, so it is right for short steps only.

A search has two stages: `approach` simulates anew after every step, and `refine` climbs on one sample by reweighting.
Lengths are in standard errors, as the information measures them.
"""

import contextlib
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from pgmdep.inference import budgets
from pgmdep.inference.optimize.ascent import bounded_step, move
from pgmdep.inference.optimize.matrices import inverse, whitener
from pgmdep.inference.optimize.newton import Newton
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.partition.start import Start
from pgmdep.inference.sampling.choice import NotMixed, equilibrate, quickest_kind
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.mixing import statistic_series
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Classes, Floats, Ints

_ROUNDS = 60  # a search that needs more is on its way to infinity, or swings between phases
_THIN = 4  # sweeps between the draws that steer
_STEERING_DRAWS = 256  # which give the gradient to a sixteenth of a standard error
_DRAWS_PER_COEFFICIENT = 8  # at the least, for a covariance that can be inverted
_DRAWS_PER_CHAIN = 8  # at the least, to show how a chain is correlated
_PHASE_CHAINS = 4  # few, since each step of a chain that crosses phases is costly
_FLOOR = 0.01  # of the reference curvature over the draws: it stands in for directions that no draw moved in
# The share of the information that the known labels are taken to hold at the least, to keep steps short.
_LEAST_KNOWN = 0.1
_SHRINKINGS = 12  # of the trust region for one step, each to a third
_OVERSHOOT = 0.8  # of the slope before a step: the most that it may have turned by, and still be a gain
_SLOPE_NOISE = 0.2  # allowed on top of that
_MOST_BENT = 1.0  # of log-likelihood, past which a bend that was measured at one point is no guide
_AT_THE_TOP = 1e-8  # squared standard errors from the top of a reweighted likelihood


class SampleMoments(NamedTuple):
    """The log-likelihood's derivatives in the free coefficients. The information is `total - lost`.

    Attributes:
        total: The statistics' covariance in the model: the information if no label were hidden.
        lost: Their covariance given the known labels, plus any bend.
    """

    gradient: Floats
    total: Floats
    lost: Floats


class Sample(NamedTuple):
    """Statistics (chains, draws, coefficients) at `theta`: of the model, and of the data with hidden labels drawn.

    Attributes:
        bend: The likelihood's, or `None` if the statistics are the same at every `theta`.
    """

    theta: Floats
    model: Floats
    data: Floats
    bend: Floats | None = None

    @property
    def size(self) -> int:
        """The number of the model's draws."""
        return self.model[..., 0].size

    @property
    def gaps(self) -> Floats:
        """The model's statistics less the data's, a row per draw."""
        rows = self.model.reshape(self.size, -1)
        return rows - np.resize(self.data, rows.shape)

    def weights(self, theta: Floats) -> list[Floats]:
        """The importance weights that carry the model's draws, and the data's, to another `theta`."""
        return [special.softmax(series @ (theta - self.theta)) for series in (self.model, self.data)]

    def reaches(self, theta: Floats) -> bool:
        """Whether half the draws still count when they are reweighted to `theta`, and any bend adds little."""
        shift = np.abs(theta - self.theta)
        if self.bend is not None and shift @ np.abs(self.bend) @ shift / 2 > _MOST_BENT:
            return False
        # Weights that sum to 1 have the effective size 1 / sum(weights^2).
        return all((weights**2).sum() * weights.size <= 2 for weights in self.weights(theta))

    def moments(self, theta: Floats, free: Ints) -> SampleMoments:
        """At a nearby `theta`."""
        model_weights, data_weights = self.weights(theta)
        model_mean, total = _mean_and_covariance(self.model[..., free], model_weights)
        data_mean, lost = _mean_and_covariance(self.data[..., free], data_weights)
        gradient = data_mean - model_mean
        if self.bend is None:
            return SampleMoments(gradient, total, lost)
        bend = self.bend[np.ix_(free, free)]
        return SampleMoments(gradient + bend @ (theta - self.theta)[free], total, lost + bend)


def _mean_and_covariance(series: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Of (chains, draws, columns), under weights (chains, draws) that sum to 1."""
    weights = weights.ravel()
    rows = series.reshape(len(weights), -1)
    mean = weights @ rows
    deviations = rows - mean
    return mean, deviations.T * weights @ deviations


class _Tally:
    """What is kept of states of all modelled variables: their statistics, and perhaps each variable's classes."""

    def __init__(self, joint: Energy, *, by_variable: bool) -> None:
        self._joint = joint
        self._parts: list[Floats] = []
        self._counts = np.zeros((joint.classes - 1 if by_variable else 0, len(joint)))
        self._draws = 0

    def add(self, states: Classes) -> None:
        """Take in states (draws, variables, chains)."""
        self._parts.append(statistic_series(self._joint, states)[..., :-1])
        self._draws += states[:, 0].size
        for k, counts in enumerate(self._counts, 1):
            counts += np.count_nonzero(states == k, axis=(0, 2))

    @property
    def series(self) -> Floats:
        """The statistics, shape (chains, draws, coefficients)."""
        return np.concatenate(self._parts, axis=1)

    @property
    def chances(self) -> Floats:
        """How often each variable had each class, shape (K - 1, variables)."""
        return self._counts / self._draws


class Step(NamedTuple):
    """A Newton step in the free coefficients, with what it was made from."""

    change: Floats
    gradient: Floats
    information: Floats

    @property
    def distance(self) -> float:
        """How many standard errors it spans."""
        return math.sqrt(max(float(self.change @ self.gradient), 0))


class Search:
    """The chains and the trust region of one search. `ridge` is the precision of a Gaussian penalty.

    Attributes:
        quick: The number of draws that is enough to steer by.
    """

    def __init__(
        self, likelihood: Likelihood, start: Start, rng: np.random.Generator, ridge: Floats | None = None
    ) -> None:
        self.likelihood = likelihood
        self.start = start
        self.quick = max(_STEERING_DRAWS, _DRAWS_PER_COEFFICIENT * len(likelihood.layout.free))
        self._rng = rng
        self._has_modes = False
        self._ridge = np.zeros(len(start.theta)) if ridge is None else ridge
        self._width = budgets.SEARCH_CHAINS.power_of_two(likelihood.at_zero.joint.work)
        self._samplers = [self._from_data(energy, "gibbs", _THIN) for energy in self._energies(start.theta)]
        # In standard errors, which shrink as a network grows.
        self._radius = 2 + np.sqrt(len(likelihood.at_zero.joint)) / 10

    def _energies(self, theta: Floats) -> list[Energy]:
        """One for each sampler: the joint, and then any latent one."""
        return [energy for energy in self.likelihood.at(theta) if energy is not None]

    def _from_data(self, energy: Energy, kind: str, thin: int) -> Sampler:
        return Sampler(kind, energy, self.start.theta, energy.labels.start(self._width), self._rng, thin)

    def cross_phases(self) -> None:
        """Steer by chains that can pass from one ordered phase to another, where there are such."""
        self._width = _PHASE_CHAINS
        self.quick = max(_STEERING_DRAWS // 2, _DRAWS_PER_COEFFICIENT * len(self.likelihood.layout.free))
        energies = self._energies(self.start.theta)
        self._samplers = [self._from_data(energy, quickest_kind(energy), 1) for energy in energies]

    def verify(self, theta: Floats) -> None:
        """Replace the chains by ones that are known to mix at `theta`."""
        self._samplers = [self._checked(energy, theta) for energy in self._energies(theta)]

    def _checked(self, energy: Energy, theta: Floats) -> Sampler:
        if self._has_modes and quickest_kind(energy) != "gibbs":
            with contextlib.suppress(NotMixed):
                return equilibrate(energy, theta, self._rng, quickest_kind(energy), self._width)
        return equilibrate(energy, theta, self._rng, chains=self._width)

    def expect_modes(self) -> None:
        """From now on, verify chains that can cross between modes, where there are such.

        Sweeps pass the check wherever one mode has nearly all the weight, and then stay in it a short step away.
        """
        self._has_modes = True

    def simulate(self, theta: Floats, draws: int) -> Sample:
        """About so many draws at `theta`."""
        likelihood = self.likelihood
        energies = self._energies(theta)
        joint = energies[0]
        model = _Tally(joint, by_variable=not likelihood.is_log_linear)
        data = _Tally(joint, by_variable=not likelihood.is_log_linear)
        for states in self._batches(self._samplers[0], joint, theta, draws):
            model.add(states)
        if likelihood.labels.has_hidden:
            for states in self._batches(self._samplers[1], energies[1], theta, draws):
                data.add(np.stack([likelihood.labels.states(imputations) for imputations in states]))
        else:  # the data then have one value
            data.add(likelihood.labels.state[None])
        bend = None if likelihood.is_log_linear else likelihood.bend(theta, data.chances - model.chances)
        return Sample(theta, model.series, data.series, bend)

    def _batches(self, sampler: Sampler, energy: Energy, theta: Floats, draws: int) -> Iterator[Classes]:
        """States (draws, variables, chains), a few at a time."""
        if not np.array_equal(sampler.theta, theta):
            sampler.follow(theta, energy)
        per_chain = max(math.ceil(draws / sampler.width), _DRAWS_PER_CHAIN)
        return sampler.batches(per_chain, len(self.likelihood.at_zero.joint))

    def newton(self, sample: Sample, theta: Floats) -> Step:
        """The step from a `theta` that is near the sample's own."""
        layout = self.likelihood.layout
        gradient, total, lost = sample.moments(theta, layout.free)
        gradient -= (self._ridge * theta)[layout.free]
        floor = self.start.reference * _FLOOR / sample.size
        basis = whitener(total + floor + np.diag(self._ridge[layout.free]))
        lost_shares, rotation = np.linalg.eigh(basis.T @ lost @ basis)
        known_shares = np.maximum(1 - lost_shares, _LEAST_KNOWN)
        root = basis @ rotation / np.sqrt(known_shares)
        change = bounded_step(layout, theta, gradient, root)
        return Step(change, gradient, inverse(root @ root.T))

    def distance(self, sample: Sample) -> float:
        """How many standard errors a sample's own `theta` seems to be from the maximum."""
        return self.newton(sample, sample.theta).distance

    def advance(self, sample: Sample, step: Step, draws: int) -> Sample:
        """Take a step within the trust region, which shrinks for as long as the step overshoots."""
        length = np.sqrt(step.change @ step.information @ step.change)
        states = [sampler.state for sampler in self._samplers]
        for _ in range(_SHRINKINGS):
            is_cut = length > self._radius
            taken = step.change * (self._radius / length) if is_cut else step.change
            there = self.simulate(move(self.likelihood.layout, sample.theta, taken), draws)
            if self._is_gain(step, taken, there):
                if is_cut:
                    self._radius *= 2
                break
            self._radius = min(self._radius, length) / 3
            for sampler, state in zip(self._samplers, states):
                sampler.place(state)
        return there

    def _is_gain(self, step: Step, taken: Floats, there: Sample) -> bool:
        """Judged by the slope along the step, since simulation gives no value of the likelihood."""
        slope = self.newton(there, there.theta).gradient @ taken
        return bool(slope > -_OVERSHOOT * step.gradient @ taken - _SLOPE_NOISE)


def approach(search: Search, theta: Floats, rounds: int = _ROUNDS) -> Sample:
    """Come to within about a standard error of the maximum, simulating anew after each step."""
    ended = _Approach(search, rounds).run(search.simulate(theta, search.quick))
    if not ended.is_done:
        return ended.point
    return search.advance(ended.point, ended.step, search.quick)


class _Approach(Newton[Sample, Step]):
    def __init__(self, search: Search, rounds: int) -> None:
        self.rounds = rounds
        self._search = search

    def step(self, here: Sample) -> Step:
        return self._search.newton(here, here.theta)

    def is_done(self, here: Sample, step: Step) -> bool:
        return step.distance < 1

    def attempt(self, here: Sample, step: Step, fraction: float) -> Sample:
        return self._search.advance(here, step, self._search.quick)


def refine(search: Search, sample: Sample) -> tuple[Floats, bool]:
    """Climb one sample's reweighted likelihood while enough draws count. Also says whether that reached its top."""
    ended = _Refinement(search, sample).run(sample.theta)
    if not ended.is_done:
        return ended.point, False
    return move(search.likelihood.layout, ended.point, ended.step.change), True


class _Refinement(Newton[Floats, Step]):
    rounds = _ROUNDS
    tries = 10

    def __init__(self, search: Search, sample: Sample) -> None:
        self._search = search
        self._sample = sample

    def step(self, here: Floats) -> Step:
        return self._search.newton(self._sample, here)

    def is_done(self, here: Floats, step: Step) -> bool:
        return step.distance**2 < _AT_THE_TOP

    def attempt(self, here: Floats, step: Step, fraction: float) -> Floats | None:
        theta = move(self._search.likelihood.layout, here, fraction * step.change)
        return theta if self._sample.reaches(theta) else None

"""The true posterior of many parameters, by Langevin dynamics on simulated scores.

Each chain of parameters has several chains of labels that follow it, its *copies*. Warm-up takes turns at fitting the
stand-in to their scores, and at whitening the posterior under that stand-in, which needs no labels.

Two things are checked. The labels must mix, at the posterior's edges too. And since kicks by an exact force do no work
on average, the work that they do measures the *heat*: the share by which lagging labels or long steps raise a variance.
"""

import math
from typing import NamedTuple

import jax
import numpy as np

from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.simulated import dynamics
from pgmdep.inference.bayes.simulated.dynamics import Inputs, Moved, StandIn, System, Tuning
from pgmdep.inference.bayes.simulated.request import Request, Simulated, TooRough
from pgmdep.inference.bayes.target import Spread, first_target
from pgmdep.inference.optimize.matrices import whitener
from pgmdep.inference.optimize.ridge import default_ridge
from pgmdep.inference.partition.simulation import Simulation
from pgmdep.inference.sampling.predictive import probes
from pgmdep.inference.solution import Draws
from pgmdep.support import progress
from pgmdep.support.types import Floats

# Lengths of time. A whitened Gaussian oscillates with the period 2 pi.
_LONGEST_STEP = 0.8  # which leaves a twentieth of the stand-in's error
_LARGEST_KICK = 0.6  # the root mean square in any coordinate, up to which the heat is about 1%
_TIME_PER_DRAW = 1.5  # which makes over a third of the draws effective
_MOST_STEPS_PER_DRAW = 24  # a posterior that needs more is nothing like its stand-in
_FIRST_LEAP = 0.1
_MOST_LEAPS = 64
_ACCEPTANCE = 0.95  # of a flow, since a rejection turns the momentum round
_CAPPED_KICK = 3.0  # during warm-up, when the stand-in may be far off

_FEWEST_COPIES = 4  # whose noise in a kick is well within the largest
_FEWEST_LABEL_CHAINS = 16  # for the check of mixing
_COPIES_IF_HIDDEN = 3  # times as many, as the score is then a difference of two noisy means
_INTERVALS = 3  # of the labels in a step. With two, their lag moved the scale of 100 sites by 0.05 sd

_STAGES = (30, 60)  # steps, to which each early stand-in is fitted
_LAST_STAGE = (90, 600)  # its fewest and most steps
_SCORES_PER_COEFFICIENT = 50  # in that stage, which give each curvature to about a fifth
_WHITENINGS = (40, 80, 160)  # steps under the first stand-in. The last is repeated under each later one
_SETTLING = 3  # the first part in so many of a stage is left out
_BURN_IN = 50
_FLOOR = 0.01  # of the default prior's precision: it stands in for a statistic that never moved
_LEAST_KNOWN = 0.02  # the share of the information that known labels are taken to hold, whatever noise says

_MOST_ERROR = 0.12  # in sds, beyond the noise in measuring it
_NOISE_ALLOWANCE = 3  # standard errors, as the heat is measured in many coordinates
_MOST_SLOWING = 2  # of the labels, from the check before the draws to the one after
_TRIES = 3


class _Step(NamedTuple):
    """Where labels were simulated, their scores (laws, chains, copies, coefficients), and the move that followed."""

    theta: Floats
    scores: Floats
    moved: Moved


class _Chains:
    """Chains of parameters, with their copies.

    Attributes:
        length: Of a step.
        caution: Divides the step, and multiplies the labels' intervals in it.
    """

    def __init__(self, request: Request) -> None:
        likelihood, guess, nuts = request
        ground = likelihood.ground
        self._ground = ground
        self._rng = nuts.rng
        pairs = math.ceil(max(_FEWEST_COPIES, _FEWEST_LABEL_CHAINS / nuts.chains) / 2)
        self._copies = 2 * pairs * (_COPIES_IF_HIDDEN if likelihood.labels.has_hidden else 1)
        self.simulation = Simulation(likelihood, nuts.chains * self._copies, nuts.rng)
        stand_in = StandIn(guess, np.zeros(ground.layout.size))
        self._place(System(first_target(stand_in, nuts.prior, guess), guess.precision / self._copies))
        self._z: Floats = np.zeros((nuts.chains, nuts.prior.dimension))
        self._momentum = nuts.rng.normal(size=self._z.shape)
        self._theta = np.tile(guess.center, (nuts.chains, 1))
        self._leap = _FIRST_LEAP
        self.length = _LONGEST_STEP / 2
        self.caution = 1
        self._residual = 0.0  # the largest root mean square of any coordinate

    @property
    def step_error(self) -> float:
        """About the share by which the step's length changes an sd. See `dynamics`."""
        return self._residual * self.length**2 / 12

    def whiten(self, steps: int) -> Floats:
        """Run under the stand-in alone, and change to coordinates that suit it. Gives the values of `theta` seen."""
        moves = []
        for _ in range(steps):
            length = min(2 * _LONGEST_STEP, 2 * _MOST_LEAPS * self._leap)
            moves.append(self._move(np.zeros_like(self._theta), length, kick=0))
            self._adapt_leap(moves[-1])
        seen = jax.tree.map(lambda *rows: np.concatenate(rows), *moves[steps // _SETTLING :])
        spread = Spread.matching(seen.z, seen.gradient)
        self._z = spread.whiten(self._z)
        self._place(self._system._replace(target=self._system.target.moved(spread.mean, spread.root)))
        self._leap = max(self._leap, _FIRST_LEAP)
        return seen.theta

    def adapt(self, count: int) -> list[_Step]:
        """Take steps whose length follows the residuals of the later half. Gives those after the first few."""
        steps = []
        squares = []
        for _ in range(count):
            steps.append(self.advance(cap=_CAPPED_KICK / self.length))
            self._adapt_leap(steps[-1].moved)
            squares.append((steps[-1].moved.residual ** 2).mean(axis=0))
            self._residual = np.mean(squares[len(squares) // 2 :], axis=0).max() ** 0.5
            self.length = (
                _LONGEST_STEP / max(_LONGEST_STEP * self._residual / _LARGEST_KICK, 1) / self.caution
            )
        return steps[count // _SETTLING :]

    def advance(self, cap: float = math.inf) -> _Step:
        """Simulate where the chains are, and take one step."""
        theta = self._theta
        scores = self.simulation.scores(theta, _INTERVALS * self.caution)
        score = scores.mean(axis=2).sum(axis=0)
        return _Step(theta, scores, self._move(score, self.length, self.length, cap))

    def refit(self, steps: list[_Step]) -> None:
        """Give the stand-in the mean slope of some steps, and the curvature that the spread of their copies shows."""
        layout = self._ground.layout
        center = np.mean([each.theta for each in steps], axis=(0, 1))
        scores = np.concatenate([each.scores for each in steps], axis=1)[..., layout.free]
        means = scores.mean(axis=2, keepdims=True)
        deviations = (scores - means).reshape(len(scores), -1, len(layout.free))
        covariances = deviations.mT @ deviations / (scores.shape[1] * (self._copies - 1))
        total = covariances[0] + np.diag(_FLOOR * default_ridge(layout)[layout.free])
        curve = Quadratic.of(layout, center, _difference(total, covariances[1:].sum(axis=0)))
        slope = layout.expand(means.sum(axis=0).mean(axis=(0, 1)))
        noise = Quadratic.of(layout, center, covariances.sum(axis=0) / self._copies).precision
        self._place(System(self._system.target._replace(likelihood=StandIn(curve, slope)), noise))

    def probes(self, thetas: Floats) -> Floats:
        """Rows at which to check the labels' mixing, from some draws (..., coefficients)."""
        rows = thetas.reshape(-1, thetas.shape[-1])
        return probes(self._ground, rows, self.simulation.width // 2, self._rng)

    def _place(self, system: System) -> None:
        self._system = system
        self._on_device = jax.device_put(system)

    def _move(self, score: Floats, length: float, kick: float, cap: float = math.inf) -> Moved:
        leaps = min(math.ceil(length / 2 / self._leap), _MOST_LEAPS)
        fresh = self._rng.normal(size=self._z.shape)
        allowances = self._rng.exponential(size=(len(self._z), 2))
        inputs = Inputs(self._z, self._momentum, score, fresh, allowances)
        tuning = Tuning(float(length), float(kick), leaps, float(cap))
        moved: Moved = jax.tree.map(np.asarray, dynamics.step(self._on_device, tuning, inputs))
        self._z = moved.z
        self._momentum = moved.momentum
        self._theta = moved.theta
        return moved

    def _adapt_leap(self, moved: Moved) -> None:
        excess = moved.statistics["acceptance_rate"].mean() - _ACCEPTANCE
        self._leap = min(self._leap * math.exp(excess), _LONGEST_STEP / 2)


def _difference(total: Floats, lost: Floats) -> Floats:
    """`total - lost`, kept positive definite."""
    basis = whitener(total)
    lost_shares, rotation = np.linalg.eigh(basis.T @ lost @ basis)
    root = total @ basis @ rotation * np.sqrt(np.maximum(1 - lost_shares, _LEAST_KNOWN))
    return root @ root.T


def langevin_posterior(request: Request) -> Simulated:
    """Warm up and draw, and do so again with more care if a check fails.

    Raises:
        TooRough: If the steps would have to be too short, or the heat stays.
        NotMixed: If the labels do not mix somewhere in the posterior.
    """
    chains = _Chains(request)
    for steps in _WHITENINGS:
        thetas = chains.whiten(steps)
    # At the centre alone, since the edges of a first guess may lie where the posterior is not.
    chains.simulation.tune(chains.probes(thetas.mean(axis=0, keepdims=True)))
    for _ in range(_TRIES):
        _warm_up(chains)
        thin = math.ceil(_TIME_PER_DRAW / chains.length)
        if thin > _MOST_STEPS_PER_DRAW:
            break
        draws, heat = _draw(chains, request.nuts.draws, request.nuts.chains, thin)
        method = f"by Langevin dynamics, with {thin} steps per draw and labellings {chains.simulation.method}"
        effort = chains.simulation.effort
        chains.simulation.check(chains.probes(draws.theta))
        if chains.simulation.effort > _MOST_SLOWING * effort:
            continue
        error, noise = _error(heat, is_pooled=request.nuts.prior.functions.is_hierarchical)
        if error <= _MOST_ERROR + _NOISE_ALLOWANCE * noise:
            return Simulated(draws, method, math.hypot(error, noise, chains.step_error))
        chains.caution *= 2
    raise TooRough("This likelihood is too far from Gaussian for simulations to follow it.")


def _warm_up(chains: _Chains) -> None:
    last = _SCORES_PER_COEFFICIENT * len(chains.simulation.natural.layout.free) // chains.simulation.width
    for count in (*_STAGES, int(np.clip(last, *_LAST_STAGE))):
        steps = chains.adapt(count)
        chains.refit(steps)
        chains.whiten(_WHITENINGS[-1])
    chains.simulation.tune(chains.probes(np.array([each.theta for each in steps])))
    chains.adapt(_BURN_IN)


def _draw(chains: _Chains, count: int, width: int, thin: int) -> tuple[Draws, Floats]:
    """The draws, and the heat that went into each: shape (draws, coordinates)."""
    progress.expect(width * count)
    draws = []
    work = []
    for _ in range(count):
        moves = [chains.advance().moved for _ in range(thin)]
        work.append(np.mean([each.work for each in moves], axis=(0, 1)))
        last = moves[-1]
        draws.append(Draws(last.theta, last.sites, last.statistics))
        progress.report(width, "draws")
    refreshed = 1 - math.exp(
        -2 * dynamics.FRICTION * chains.length
    )  # the share of the heat that a step takes out
    return jax.tree.map(lambda *rows: np.stack(rows, axis=1), *draws), np.array(work) / refreshed


def _error(heat: Floats, *, is_pooled: bool) -> tuple[float, float]:
    """The effect of the heat on the mean or sd where it most exceeds its noise, in sds, and that noise.

    An sd grows by half its heat. A scale that d coefficients share moves by about their mean heat times sqrt(d / 2).
    """
    effects = heat / 2
    if is_pooled:
        on_scale = heat.mean(axis=1) * math.sqrt(heat.shape[1] / 2)
        effects = np.column_stack([effects, on_scale])
    sizes = np.abs(effects.mean(axis=0))
    noises = effects.std(axis=0) / math.sqrt(len(effects))
    worst = np.argmax(sizes - _NOISE_ALLOWANCE * noises)
    return float(sizes[worst]), float(noises[worst])

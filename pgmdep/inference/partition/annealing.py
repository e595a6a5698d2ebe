"""The partition function by annealed importance sampling, run in both directions.

A *run* is a chain whose energy `(1 - t) base + t target` moves in steps between an independent model, the *base*, and
the target. Its log weight is the sum over steps of `|change of t| (target - base)` at its state, and estimates
log Z(target) - log Z(base). The parameter t is called the *heat*.

Runs from the independent model to the target underestimate log Z on average, and runs back from draws of the
target overestimate it. So a mode that annealing misses shows as a gap, and cannot hide behind a small error.
Bennett's acceptance ratio joins the two sets of runs (Bennett, 1976; Shirts, Bair, Hooker and Pande, 2003).
On a large network they do not overlap, and the midpoint of their means takes its place.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from pgmdep.inference import budgets
from pgmdep.inference.sampling.choice import equilibrate
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.kernels.joint.energy import Energy
from pgmdep.kernels.joint.mean_field import mean_logits
from pgmdep.kernels.logits import independent_draws, own_logits, probabilities
from pgmdep.support.types import Classes, Floats

_OVERLAP = 2.0  # the gap between the directions' mean log weights under which their runs overlap
_LEAST_SHARED = 2  # runs' worth of overlap, below which Bennett's error cannot be estimated
_SWEEPS = 2  # steps of the sampler at each heat
_CLUSTER_COST = 5  # of a Swendsen-Wang step against the budget, where a Gibbs sweep is 1
_PILOT_HEATS = 25  # at which the path's length is measured
# A speed of zero would leave a part of the path without steps, so each gains a share of the mean, and a trace.
_SPEED_SHARE = 0.05
_LEAST_SPEED = 1e-9
_STEPS_PER_SQUARED_LENGTH = 2  # which gives log weights a variance of 1/2, if chains keep up
_FEWEST_STEPS = 32
_GROWTH = 4  # of the steps between tries, so that all the earlier ones cost a third of the last
# Of the path. Variances summed over these are four times as precise as the runs' own, and leave out what a chain
# remembers for long, as it does in hysteresis.
_STRETCHES = 16
# The share of the gap by which each direction's variance may miss it, if the log weights are to count as Gaussian.
# That is about three standard errors, with the fewest runs.
_MOST_MISFIT = 1 / 3


class _Runs(NamedTuple):
    """What each stretch of the path adds to the log weights in each direction, shape (stretches, runs)."""

    path: "_Path"
    steps: int
    forward: Floats
    backward: Floats

    @property
    def gap(self) -> float:
        return float((self.backward - self.forward).sum(axis=0).mean())


class _Path:
    """The way from the independent model with the logits `base` (K - 1, variables) to the sampler's target.

    The sampler must hold draws of the target, from which the backward runs begin.

    Attributes:
        length: The thermodynamic length: the integral over the heat of the sd of `target - base`, its *speed*.
    """

    def __init__(self, sampler: Sampler, base: Floats) -> None:
        self.base = base
        self._sampler = sampler
        self._energy = sampler.energy
        self._theta = sampler.theta
        self._targets = sampler.state
        self._keeps_field = np.array_equal(base, self._energy.unary.logits(self._theta))
        self._pilot_heats = np.linspace(0, 1, _PILOT_HEATS) ** 2
        speeds = self._walk(self._pilot_heats, self._independent()).std(axis=1)
        speeds = speeds + _SPEED_SHARE * speeds.mean() + _LEAST_SPEED
        self._distances = np.cumsum([0, *(speeds * np.diff(self._pilot_heats))])
        self.length = self._distances[-1]

    def run(self, steps: int) -> _Runs:
        """In both directions. Equal steps in length spread the variance of the weights evenly."""
        heats = np.interp(np.linspace(0, self.length, steps + 1), self._distances, self._pilot_heats)
        changes = np.diff(heats)[:, None]
        forward = changes * self._walk(heats, self._independent())
        backward = changes[::-1] * self._walk(heats[::-1], self._targets)
        return _Runs(self, steps, _by_stretch(forward), _by_stretch(backward))

    def _independent(self) -> Classes:
        return independent_draws(self.base, self._sampler.width, self._sampler.rng)

    def _walk(self, heats: Floats, state: Classes) -> Floats:
        """The target's energy less the base's, at each heat but the last: shape (steps, runs)."""
        self._sampler.place(state)
        excesses = [self._excess(state)]
        for heat in heats[1:-1]:
            excesses.append(self._excess(self._advance(heat)))
        return np.array(excesses)

    def _excess(self, state: Classes) -> Floats:
        target = self._energy.statistics(state) @ np.append(self._theta, 1)
        return target - own_logits(self.base, state).sum(axis=0)

    def _advance(self, heat: float) -> Classes:
        sampler = self._sampler
        if self._keeps_field or not self.base.any():  # the sampler scales these two without new weights
            on_field = 1 if self._keeps_field else heat
            return sampler.run(_SWEEPS, np.tile([[on_field], [heat]], sampler.width))
        offset = (1 - heat) * self.base + heat * self._energy.offset
        sampler.aim(heat * self._theta, self._energy.with_offset(offset))
        return sampler.run(_SWEEPS)


def _by_stretch(gains: Floats) -> Floats:
    """Sums of the gains (steps, runs), shape (stretches, runs)."""
    return np.array([part.sum(axis=0) for part in np.array_split(gains, _STRETCHES)])


def anneal(energy: Energy, theta: Floats, runs: int | None, rng: np.random.Generator) -> tuple[float, float]:
    """log Z of the energy, and its standard error, from so many `runs` in each direction."""
    if not energy.groups:
        return _independent_log_partition(energy.unary.logits(theta)), 0.0
    runs = runs or budgets.ANNEALING_RUNS.power_of_two(energy.work)
    checked = equilibrate(energy, theta, rng)
    found = _closest_runs(checked, runs)
    log_ratio, error = _join(found.forward, found.backward)
    if checked.tempered:  # a mode with less than this share of the mass may be in none of the targets
        error = float(np.hypot(error, 1 / runs))
    return log_ratio + _independent_log_partition(found.path.base), error


def _independent_log_partition(logits: Floats) -> float:
    _, normalizers = probabilities(logits)
    return float(normalizers.sum())


def _closest_runs(checked: Sampler, runs: int) -> _Runs:
    """Choose a path to a checked sampler's target, and add steps until the directions overlap or the budget ends."""
    energy = checked.energy
    theta = checked.theta
    targets = checked.draw(runs)
    needs_clusters = checked.kind != "gibbs" and not energy.tables
    step_cost = _CLUSTER_COST if needs_clusters else 1
    most_steps = budgets.ANNEALING_STEPS.count(runs * energy.work * step_cost)

    def first_try(kind: str, base: Floats) -> _Runs:
        path = _Path(Sampler(kind, energy, theta, targets, checked.rng), base)
        steps = _STEPS_PER_SQUARED_LENGTH * path.length**2
        return path.run(int(np.clip(steps, _FEWEST_STEPS, most_steps)))

    tries = []
    if checked.tempered or (energy.tables and most_steps > budgets.ANNEALING_STEPS.fewest):
        # The usual path may cross a sudden change of phase. One from within the target's own mode does not.
        tries.append(first_try("gibbs", mean_logits(energy, theta, checked.draw(runs))))
    if not tries or tries[0].gap >= _OVERLAP:
        base = energy.unary.logits(theta)
        if (
            energy.tables
        ):  # general cliques may offset the field, so it is annealed too and the start is uniform
            base = np.zeros_like(base)
        tries.append(first_try("swendsen-wang" if needs_clusters else "gibbs", base))
    found = min(tries, key=lambda tried: tried.gap)
    while found.gap >= _OVERLAP and found.steps < most_steps:
        found = found.path.run(min(_GROWTH * found.steps, most_steps))
    return found


def _join(forward: Floats, backward: Floats) -> tuple[float, float]:
    """The log ratio and its error, from each direction's log weights by stretch."""
    return bennett(forward.sum(axis=0), backward.sum(axis=0)) or _midpoint(forward, backward)


def bennett(forward: Floats, backward: Floats) -> tuple[float, float] | None:
    """The r that solves `sum expit(forward - r) = sum expit(r - backward)`, and its error, if the runs overlap."""
    from scipy.optimize import brentq

    def imbalance(log_ratio: float) -> float:
        return (special.expit(forward - log_ratio) - special.expit(log_ratio - backward)).sum()

    both = np.append(forward, backward)
    log_ratio = brentq(imbalance, both.min() - 1, both.max() + 1)
    forward_terms = special.expit(forward - log_ratio)
    backward_terms = special.expit(log_ratio - backward)
    if forward_terms.sum() < _LEAST_SHARED:
        return None
    variance = _relative_variance(forward_terms) + _relative_variance(backward_terms)
    return log_ratio, float(np.sqrt(variance))


def _midpoint(forward: Floats, backward: Floats) -> tuple[float, float]:
    """The midpoint of the directions' mean log weights, which bracket the log ratio, and its error.

    Gaussian log weights have the gap between the means as their variance in both directions, and then the midpoint
    is unbiased. To the next cumulant it falls short by `(forward variance - backward variance) / 12` (Hummer, 2001).
    That term is about as noisy as it is large, so it joins the error and not the value.

    A missed mode or a late change of phase adds to the gap without adding variance, and may do so on either side. The
    truth is taken as uniform over that part of the gap, or over all of it if the weights are far from Gaussian.
    """
    runs = forward.shape[1]
    log_weights = np.stack([forward.sum(axis=0), backward.sum(axis=0)])
    gap = log_weights[1].mean() - log_weights[0].mean()
    noise = log_weights.var(axis=1, ddof=1).sum() / (4 * runs)
    variances = np.stack([forward, backward]).var(axis=2, ddof=1).sum(axis=1)

    squared_bias = gap**2 / 12
    if np.abs(variances - gap).max() <= _MOST_MISFIT * gap:
        skew = (variances[0] - variances[1]) / 12
        unexplained = gap - variances.mean()
        squared_bias = skew**2 + unexplained**2 / 12
    return float(log_weights.mean()), float(np.sqrt(noise + squared_bias))


def _relative_variance(terms: Floats) -> float:
    """The variance of the log of the terms' mean, to first order."""
    return float(terms.var(ddof=1) / terms.mean() ** 2 / len(terms))

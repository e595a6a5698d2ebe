"""The MPLE with missing labels: the root of U(t) = E_t[score(t) | known labels], over Gibbs imputations.

With T the sufficient statistics, the sensitivity is S = E[H | known] - Cov(score, T | known), the
variability V = E[J | known] - Var(score | known), and the covariance S^-1 V S^-T.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.ground.layout import Layout
from pgmdep.inference.completions import Completions
from pgmdep.inference.covariance import Sandwich
from pgmdep.inference.existence import NoEstimate, check_aliasing, check_size, uniform_curvature
from pgmdep.inference.mple import Mode, climb, find_mode
from pgmdep.inference.newton import flat_coefficients, move, whitener
from pgmdep.inference.priors import default_ridge
from pgmdep.inference.sampling import Sampler, equilibrate, random_states, start_chains
from pgmdep.kernels.centering import design_at
from pgmdep.kernels.design import build_design
from pgmdep.kernels.energy import build_energy
from pgmdep.kernels.moments import moments, score
from pgmdep.kernels.score_variance import score_covariances

_CHAINS = 16


class Imputed(NamedTuple):
    """The estimate, with one completion of the labels that stands for all in a pseudo-posterior.

    `mode` is of that completion, and `tilt` the part of its score at the estimate that is imputation noise.
    """

    mode: Mode
    sandwich: Sandwich
    labels: Labels
    tilt: np.ndarray


class Imputer:
    """Persistent Gibbs chains on the hidden labels, for stochastic EM. Nothing checks their mixing."""

    def __init__(self, ground: Ground, labels: Labels, chains: int, rng: np.random.Generator) -> None:
        self.labels, self.energy = labels, build_energy(ground, labels.latent)
        self.chains = start_chains(
            "gibbs", self.energy, ground.layout.origin, random_states(self.energy, chains, rng), rng
        )

    def draw(self, theta: np.ndarray, logits: np.ndarray | None = None) -> list[Labels]:
        """A completion per chain, with `logits` added to the hidden variables' field."""
        unary = self.energy.unary
        if logits is not None:
            unary = replace(unary, offset=logits + (0 if unary.offset is None else unary.offset))
        self.chains.aim(theta, replace(self.energy, unary=unary))
        return [self.labels.completed(state) for state in self.chains.advance(1, 20)[0].T]


class _Averages(NamedTuple):
    value: float
    score: np.ndarray
    curvature: np.ndarray
    sensitivity: np.ndarray
    noise: np.ndarray


def _average(completions: Completions, theta: np.ndarray, sampler: Sampler, states: np.ndarray) -> _Averages:
    """The value and the curvature vary little, so a few of the completions serve for them."""
    energy = sampler.chains.energy
    free, few = energy.ground.layout.free, _few(completions)
    some = [moments(completions.design(state, theta), theta) for state in states.T[:few]]
    rest = [score(completions.design(state, theta), theta) for state in states.T[few:]]
    scores = np.array([*(one.gradient for one in some), *rest])[:, free]
    value, mean, curvature = (
        np.mean([one.value for one in some]),
        scores.mean(axis=0),
        np.mean([one.curvature for one in some], axis=0),
    )
    deviations, statistics = (scores - mean).T / (len(scores) - 1), energy.statistics(states)[:, free]
    noise = deviations @ (scores - mean)
    for steady in (moments(design, theta) for design in completions.steady(theta)):
        value, mean, curvature = (
            value + steady.value,
            mean + steady.gradient[free],
            curvature + steady.curvature,
        )
    curvature = curvature[np.ix_(free, free)]
    return _Averages(
        float(value), mean, curvature, curvature - deviations @ (statistics - statistics.mean(axis=0)), noise
    )


def _few(completions: Completions) -> int:
    return int(np.clip(2**16 // len(completions.moving), 1, _CHAINS))


def _newton_step(layout: Layout, theta: np.ndarray, found: _Averages) -> tuple[np.ndarray, float, np.ndarray]:
    """S^-1 U over the coefficients that no bound holds. Also the least share of H that S keeps, and where."""
    low, high = ((bound - theta)[layout.free] for bound in (layout.lower, layout.upper))
    moving = ~np.where(found.score > 0, high <= 0, low >= 0)
    part, step, weakest = np.ix_(moving, moving), np.zeros(len(moving)), np.zeros(len(moving))
    if not moving.any():
        return step, 1.0, weakest
    basis = whitener(found.curvature[part])
    left, shares, right = np.linalg.svd(basis.T @ found.sensitivity[part] @ basis)
    step[moving] = basis @ right.T / np.maximum(shares, 0.1) @ left.T @ basis.T @ found.score[moving]
    weakest[moving] = basis @ right[-1]
    return step, shares[-1], weakest


def imputed_mple(
    ground: Ground, labels: Labels, rng: np.random.Generator, tick: Callable[[int], object]
) -> Imputed:
    """Stochastic EM comes near; Newton steps on ever more imputations finish."""
    layout, completions = ground.layout, Completions(ground, labels)
    check_size(layout)
    theta, reference, sampler = _start(ground, labels, rng)
    few = max(32, 8 * len(layout.free))
    count, many = few, None
    for _ in range(40):
        tick(1)
        sampler = _aim(ground, labels, theta, sampler, rng, verify=many is not None and not sampler.checked)
        states = sampler.draw(count)
        found = _average(completions, theta, sampler, states)
        step, share, weakest = _newton_step(layout, theta, found)
        length = np.sqrt(step @ found.curvature @ step)
        change = np.sqrt(step @ reference @ step / labels.free.sum())  # half the typical change of a logit
        moved = move(layout, theta, step * min(1, 0.25 / max(change, 1e-9)))
        held = ((theta <= layout.lower) | (theta >= layout.upper)) == (
            (moved <= layout.lower) | (moved >= layout.upper)
        )
        if many and length < 0.75 and change < 0.25 and share > 1 / np.sqrt(count) and held.all():
            return _conclude(ground, labels, theta, moved, found, states, _few(completions))
        least, flat = flat_coefficients(found.curvature, reference, layout)
        if least < 1e-7:
            break
        # The more the missing labels would have told, the more imputations it takes to measure that.
        needed = np.clip(1000 * len(step) * (1 - min(share, 1)) ** 2, 2 * few, 16 * few)
        many = int(max(needed, many or 0)) if length < 3 else None
        theta, count = moved, many or few
    weakest = np.abs(weakest) * np.sqrt(np.diag(found.curvature))
    names = layout.describe(flat if least < 1e-3 else layout.free[weakest > 0.3 * weakest.max()])
    raise NoEstimate(
        f"The MPLE does not exist: with the missing labels imputed, the known ones do not determine {names}. "
        "Remove, fix or bound a term, or use pg.nuts."
    )


def _start(
    ground: Ground, labels: Labels, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, Sampler]:
    layout, theta = ground.layout, ground.layout.origin
    energy = build_energy(ground, labels.latent, theta)
    sampler = Sampler(start_chains("gibbs", energy, theta, random_states(energy, _CHAINS, rng), rng), 3)
    completions = [
        labels.completed(state) for state in sampler.chains.state.T[: 4 if len(labels.free) < 2**16 else 1]
    ]
    reference = np.mean([uniform_curvature(design_at(ground, c, theta), layout) for c in completions], axis=0)
    check_aliasing(reference, layout, "MPLE")
    for _ in range(3):
        completed = labels.completed(sampler.draw(1)[:, 0])
        design = build_design(ground, completed)
        if ground.centered:
            theta = find_mode(ground, completed, design).theta
        else:
            theta = climb(design, layout, theta, default_ridge(layout)).theta
        sampler = _aim(ground, labels, theta, sampler, rng, verify=False)
    return theta, reference, sampler


def _aim(
    ground: Ground,
    labels: Labels,
    theta: np.ndarray,
    sampler: Sampler,
    rng: np.random.Generator,
    verify: bool,
) -> Sampler:
    chains, energy = sampler.chains, sampler.chains.energy
    if ground.centered:
        energy = build_energy(ground, labels.latent, theta)
    if verify:
        return equilibrate(energy, theta, rng, chains=_CHAINS)
    chains.aim(theta, energy)
    chains.advance(1, 6 * sampler.thin)
    return sampler


def _conclude(
    ground: Ground,
    labels: Labels,
    theta: np.ndarray,
    estimate: np.ndarray,
    found: _Averages,
    states: np.ndarray,
    few: int,
) -> Imputed:
    layout, free = ground.layout, np.ix_(ground.layout.free, ground.layout.free)
    completions = [labels.completed(state) for state in states.T[:few]]
    between = np.mean(
        [score_covariances(ground, c, design_at(ground, c, theta), theta) for c in completions], axis=0
    )
    # The noise of a finite number of imputations is part of the estimate's error.
    variability = found.curvature + between[free] - found.noise * (1 - 1 / states.shape[1])
    spread = Sandwich.of(found.curvature, variability, "")
    root = np.linalg.solve(
        found.sensitivity, found.curvature @ spread.vectors * np.sqrt(np.maximum(spread.ratios, 0.05))
    )
    design = design_at(ground, completions[0], estimate)
    _, gradient, curvature = moments(design, estimate)
    root, remaining = (
        curvature[free] @ root,
        found.score - found.sensitivity @ (estimate - theta)[layout.free],
    )
    method = f"the score's variance, less what {states.shape[1]:,} imputations of the missing labels vary by"
    return Imputed(
        Mode(estimate, found.value, curvature[free], design),
        Sandwich.of(curvature[free], root @ root.T, method),
        completions[0],
        layout.expand(gradient[layout.free] - remaining),
    )

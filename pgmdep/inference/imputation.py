"""The MPLE with missing labels: the root of U(t) = E_t[score(t) | known labels], over Gibbs imputations.

With T the sufficient statistics, the sensitivity is S = E[H | known] - Cov(score, T | known), the
variability V = E[J | known] - Var(score | known), and the covariance S^-1 V S^-T.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.inference.covariance import Sandwich
from pgmdep.inference.existence import NoEstimate, check_aliasing, check_size, uniform_curvature
from pgmdep.inference.mple import Mode, climb, find_mode
from pgmdep.inference.newton import bounded_step, flat_coefficients, move, whitener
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


def _average(
    ground: Ground, labels: Labels, theta: np.ndarray, sampler: Sampler, states: np.ndarray
) -> _Averages:
    free, values, curvatures, scores = ground.layout.free, [], [], []
    for number, state in enumerate(states.T):
        design = design_at(ground, labels.completed(state), theta)
        if number < _CHAINS:
            value, gradient, curvature = moments(design, theta)
            values.append(value)
            curvatures.append(curvature[np.ix_(free, free)])
        scores.append((gradient if number < _CHAINS else score(design, theta))[free])
    statistics, mean = sampler.chains.energy.statistics(states)[:, free], np.mean(scores, axis=0)
    deviations, curvature = (scores - mean).T / (len(scores) - 1), np.mean(curvatures, axis=0)
    sensitivity = curvature - deviations @ (statistics - statistics.mean(axis=0))
    return _Averages(float(np.mean(values)), mean, curvature, sensitivity, deviations @ (scores - mean))


def imputed_mple(
    ground: Ground, labels: Labels, rng: np.random.Generator, tick: Callable[[int], object]
) -> Imputed:
    """Stochastic EM comes near; Newton steps on ever more imputations finish."""
    layout = ground.layout
    check_size(layout)
    theta, reference, sampler = _start(ground, labels, rng)
    few, many = max(64, 8 * len(layout.free)), max(512, 32 * len(layout.free))
    count, verified = few, False
    for _ in range(40):
        tick(1)
        sampler = _aim(ground, labels, theta, sampler, rng, verify=count == many and not verified)
        verified = count == many
        states = sampler.draw(count)
        found = _average(ground, labels, theta, sampler, states)
        basis = whitener(found.curvature)
        left, shares, right = np.linalg.svd(basis.T @ found.sensitivity @ basis)
        root = basis @ right.T / np.maximum(shares, 0.1)  # Gauss-Newton on |U|^2 in units of H
        step = bounded_step(layout, theta, np.linalg.solve(root.T, left.T @ basis.T @ found.score), root)
        length = np.sqrt(step @ found.curvature @ step)
        change = np.sqrt(step @ reference @ step / labels.free.sum())  # half the typical change of a logit
        least, flat = flat_coefficients(found.curvature, reference, layout)
        if count == many and length < 0.75 and change < 0.25 and shares.min() > 2 / np.sqrt(many) * 0.5:
            return _conclude(ground, labels, theta, move(layout, theta, step), found, states)
        if least < 1e-7:
            break
        theta, count = (
            move(layout, theta, step * min(1, 0.25 / max(change, 1e-9))),
            many if length < 1.5 else few,
        )
    weakest = np.abs(basis @ right[-1]) * np.sqrt(np.diag(found.curvature))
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
    completions = [labels.completed(state) for state in sampler.chains.state.T[:4]]
    reference = np.mean([uniform_curvature(design_at(ground, c, theta), layout) for c in completions], axis=0)
    check_aliasing(reference, layout, "MPLE")
    for _ in range(3):
        completed = labels.completed(sampler.draw(1)[:, 0])
        design = build_design(ground, completed)
        if ground.centered:
            theta = find_mode(ground, completed, design).theta
        else:
            theta = climb(design, layout, theta, layout.effects**2 / 25).theta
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
    return Sampler(chains, sampler.thin)


def _conclude(
    ground: Ground,
    labels: Labels,
    theta: np.ndarray,
    estimate: np.ndarray,
    found: _Averages,
    states: np.ndarray,
) -> Imputed:
    layout, free = ground.layout, np.ix_(ground.layout.free, ground.layout.free)
    completions = [labels.completed(state) for state in states.T[:_CHAINS]]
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

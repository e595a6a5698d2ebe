"""Class probabilities of the free variables, given the clamped labels."""

import contextlib
from collections.abc import Callable

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.inference.predictive import Predictive
from pgmdep.inference.sampling import NotMixed
from pgmdep.kernels.belief_propagation import beliefs, is_pairwise
from pgmdep.kernels.elimination.exact import Elimination, TooWide
from pgmdep.support.errors import ModelError, warn

METHODS = ("auto", "exact", "bp", "gibbs")
_EXACT_COST, _SAMPLING_WORK, _DRAWS = 2e9, 3e5, 4096


def marginals(
    ground: Ground,
    labels: Labels,
    thetas: np.ndarray,
    method: str,
    rng: np.random.Generator,
    tick: Callable[[int], object],
) -> tuple[np.ndarray, str]:
    """Shape (free variables, K), averaged over `thetas`; and the method used.

    `"auto"` takes elimination where it is quick, then sampling where that is, then belief propagation.
    `"quick"` puts belief propagation first.
    """
    predictive = Predictive(ground, labels, thetas)
    energy = predictive.energy()
    if method == "bp" and not is_pairwise(energy):
        raise ModelError(
            "Belief propagation needs cliques of at most two unlabelled nodes. Use method='gibbs'."
        )
    if method in ("auto", "exact") and energy.groups:
        with contextlib.suppress(*[TooWide] * (method == "auto")):
            shared = (
                Elimination(energy) if method == "exact" else Elimination(energy, _EXACT_COST / len(thetas))
            )
            exact = (Elimination(predictive.energy(t)) if ground.centered else shared for t in thetas)
            return np.mean([one.marginals(theta) for one, theta in zip(exact, thetas)], axis=0), "exact"
    large = method == "auto" and energy.work > _SAMPLING_WORK
    if not energy.groups or (is_pairwise(energy) and (method in ("bp", "quick") or large)):
        total, settled = 0.0, True
        for theta in (some := thetas[:: max(len(thetas) * energy.work // 10**7, 1)]):
            chances, done = beliefs(predictive.energy(theta), theta)
            total, settled = total + chances / len(some), settled and done  # type: ignore[assignment]
            tick(1)
        if not settled and method != "bp":
            with contextlib.suppress(NotMixed):
                return _sampled(predictive, rng, tick), "gibbs"
        if not settled:
            warn("Belief propagation did not settle, so these probabilities are rough.")
        return np.asarray(total), "bp" if energy.groups else "exact"
    return _sampled(predictive, rng, tick), "gibbs"


def _sampled(predictive: Predictive, rng: np.random.Generator, tick: Callable[[int], object]) -> np.ndarray:
    plan, energy = predictive.plan(rng), predictive.energy()
    if len(predictive.thetas) == 1 and not predictive.ground.centered and plan.kind < 2:
        predictive = Predictive(
            predictive.ground, predictive.labels, np.repeat(predictive.thetas, 64, axis=0)
        )
    draws = np.clip(4e9 // (energy.work * plan.thin * 20**plan.kind), 512, _DRAWS)
    counts = np.zeros((len(energy), energy.classes))
    for _, states in predictive.states(
        plan, int(-(-draws // len(predictive.thetas))), int(rng.integers(2**63))
    ):
        counts += np.stack([(states == k).sum(axis=0).sum(axis=1) for k in range(energy.classes)], axis=1)
        tick(len(states))
    return counts / counts.sum(axis=1, keepdims=True)

"""The partition function by annealed importance sampling, run in both directions.

Runs from the independent model to the target underestimate log Z on average, and runs back from draws of the
target overestimate it. So a mode that annealing misses shows as a gap, and cannot hide behind a small error.
Bennett's acceptance ratio joins the two sets of runs (Bennett, 1976; Shirts, Bair, Hooker and Pande, 2003).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from pgmdep.inference.sampling import equilibrate, start_chains
from pgmdep.kernels.energy import Energy
from pgmdep.kernels.moments import probabilities

_BUDGET = 2e9  # labels read in one direction


def anneal(
    energy: Energy,
    theta: np.ndarray,
    runs: int | None,
    rng: np.random.Generator,
    tick: Callable[[int], object],
) -> tuple[float, float]:
    """log Z of the energy, and its standard error."""
    logits = energy.unary.logits(theta)
    if not energy.groups:
        return float(probabilities(logits)[1].sum()), 0.0
    runs = runs or int(np.clip(2 ** (21 - energy.work.bit_length()), 16, 64))
    sampler = equilibrate(energy, theta, rng, tick=tick)
    targets = sampler.draw(runs)
    # With general cliques the field may offset them, so it is annealed too and the start is uniform.
    kept = 0.0 if energy.tables else 1.0
    chances, normalizers = probabilities(kept * logits)
    kind = "swendsen-wang" if sampler.chains.name != "gibbs" and not energy.tables else "gibbs"
    chains = start_chains(kind, energy, theta, targets, rng, tick)
    field = np.pad(kept * logits, [(1, 0), (0, 0)]).T

    def walk(schedule: np.ndarray, state: np.ndarray) -> np.ndarray:
        """The annealed part of the energy at each temperature but the last, shape (steps, runs)."""
        chains.state, values = state, []
        for step, heat in enumerate(schedule[:-1]):
            if step:
                chains.advance(1, 2, np.tile([[max(heat, kept)], [heat]], runs))
            total = energy.statistics(chains.state) @ np.append(theta, 1)
            values.append(total - np.take_along_axis(field, chains.state, 1).sum(axis=0))
        return np.array(values)

    def independent() -> np.ndarray:
        return (chances.cumsum(axis=0)[:-1, :, None] < rng.random((len(energy), runs))).sum(
            axis=0, dtype=np.int8
        )

    # Equal steps in thermodynamic length spread the variance of the weights evenly.
    grid = np.linspace(0, 1, 25) ** 2
    spreads = walk(grid, independent()).std(axis=1)
    length = np.cumsum([0, *((spreads + 0.05 * spreads.mean() + 1e-9) * np.diff(grid))])
    most = int(np.clip(_BUDGET / (runs * energy.work * (1 if kind == "gibbs" else 5)), 64, 8192))
    steps = int(np.clip(2 * length[-1] ** 2, 32, most))
    while True:
        schedule = np.interp(np.linspace(0, length[-1], steps + 1), length, grid)
        forward = np.diff(schedule) @ walk(schedule, independent())
        backward = np.diff(schedule)[::-1] @ walk(schedule[::-1], targets)
        if backward.mean() - forward.mean() < 2 or steps == most:
            value, error = _join(forward, backward)
            return value + float(normalizers.sum()), error
        steps = min(4 * steps, most)


def _join(forward: np.ndarray, backward: np.ndarray) -> tuple[float, float]:
    from scipy.optimize import brentq

    def shares(value: float) -> tuple[np.ndarray, np.ndarray]:
        return special.expit(forward - value), special.expit(value - backward)

    both = np.append(forward, backward)
    value = brentq(lambda v: np.subtract(*shares(v)).sum(), both.min() - 1, both.max() + 1)
    if shares(value)[0].sum() >= 2:
        return value, float(np.sqrt(sum(s.var(ddof=1) / s.mean() ** 2 / len(s) for s in shares(value))))
    # The two sets do not overlap. Their means still bracket the truth, which is taken as uniform between.
    gap, noise = backward.mean() - forward.mean(), (forward.var(ddof=1) + backward.var(ddof=1)) / len(forward)
    return float(both.mean()), float(np.sqrt(gap**2 / 12 + noise / 4))

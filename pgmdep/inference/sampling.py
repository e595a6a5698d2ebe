"""Choosing a sampler and a run length, so that draws of the labels are from the model."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmdep.inference.chains import KINDS, GibbsChains
from pgmdep.inference.diagnostics import effective_sizes, varying
from pgmdep.kernels.elimination.exact import Elimination, TooWide
from pgmdep.kernels.energy import Energy
from pgmdep.support import limits
from pgmdep.support.errors import EstimationError, ModelError

METHODS = ("auto", "exact", *KINDS)
_LONGEST_ROUND = 2e10  # labels read, which bounds the time spent on a model that will not mix


class NotMixed(EstimationError):
    """Chains from different starts do not agree."""


class Sampler(NamedTuple):
    """Chains, the steps between their draws, and whether they have passed the check of mixing."""

    chains: GibbsChains
    thin: int
    checked: bool = False

    def draw(self, count: int) -> np.ndarray:
        """Shape (variables, count)."""
        size, width = self.chains.state.shape
        return self.chains.advance(-(-count // width), self.thin).swapaxes(0, 1).reshape(size, -1)[:, :count]


def random_states(energy: Energy, chains: int, rng: np.random.Generator) -> np.ndarray:
    """Uniformly random labels, shape (variables, chains)."""
    return rng.integers(energy.classes, size=(len(energy), chains), dtype=np.int8)


def opposite_states(energy: Energy, chains: int, rng: np.random.Generator) -> np.ndarray:
    """Starts as far apart as can be had: all of one class for some chains, and random for the rest."""
    states, uniform = (
        random_states(energy, chains, rng),
        min(energy.classes * max(chains // 4, 1), chains * 3 // 4),
    )
    states[:, :uniform] = np.arange(uniform) % energy.classes
    return states


def statistic_series(energy: Energy, states: np.ndarray) -> np.ndarray:
    """The statistics of states (draws, variables, chains), shape (chains, draws, coefficients + 1)."""
    draws, size, chains = states.shape
    return (
        energy.statistics(states.swapaxes(0, 1).reshape(size, -1)).reshape(draws, chains, -1).swapaxes(0, 1)
    )


def correlation_time(energy: Energy, states: np.ndarray) -> float:
    """How many of the recorded states make one independent draw; infinite if chains are stuck apart.

    It watches the sufficient statistics and the class counts. Those can miss a mode that mirrors another,
    or a small frozen part of a large network, so it also compares each variable between chains.
    """
    draws, _, chains = states.shape
    shares = (states == states[-1, :, :1]).sum(axis=0, dtype=np.int16) / np.float32(draws)
    overall = shares.mean(axis=1)
    if (shares.var(axis=1) > 0.5 * overall * (1 - overall)).any():
        return np.inf
    by_chain = np.ascontiguousarray(states.transpose(2, 0, 1))
    counts = np.stack([np.count_nonzero(by_chain == k, axis=2) for k in range(1, energy.classes)], axis=-1)
    series = varying(np.concatenate([statistic_series(energy, states), counts], axis=-1))
    return draws * chains / effective_sizes(series).min() if series.size else 1.0


def settle(chains: GibbsChains, longest: int) -> Sampler | None:
    """Run rounds of doubling length until one has mixed, each the warm-up of the next."""
    energy, width = chains.energy, chains.state.shape[1]
    draws, thin = 64 if energy.work < 2**20 else 32, 1
    chains.advance(1, draws // 2)
    while thin <= longest and (
        thin <= 2 or thin * draws * width * energy.work * chains.cost < _LONGEST_ROUND
    ):
        time = correlation_time(energy, chains.advance(draws, thin))
        if time <= draws / 12:
            return Sampler(chains, int(np.ceil(1.5 * thin * max(time, 1))), checked=True)
        thin *= 2
    return None


def equilibrate(
    energy: Energy,
    theta: np.ndarray,
    rng: np.random.Generator,
    method: str = "auto",
    chains: int | None = None,
    tick: Callable[[int], object] = lambda steps: None,
) -> Sampler:
    """The cheapest sampler whose chains, started from opposite states, come to agree."""
    width = max(chains or (8 if energy.work < 2**22 else 4), 4)
    longest = {
        "gibbs": 128 if energy.tables or energy.work < 2000 else 16,
        "swendsen-wang": 32,
        "field tempering": 8,
        "tempering": 64,
    }
    if method != "auto":
        longest = {method: 256}
    elif energy.tables or not energy.bonds:
        del longest["swendsen-wang"], longest["field tempering"]
    for name, thin in longest.items():
        running = start_chains(name, energy, theta, opposite_states(energy, width, rng), rng, tick)
        if sampler := settle(running, thin):
            return sampler
    advice = "" if method == "auto" else " The default method may do better."
    raise NotMixed(
        f"The sampler did not mix: after the longest runs of {', '.join(longest)}, chains that began in "
        f"different states still disagree. At these parameters the model has modes that are far apart.{advice} "
        "For draws from one mode, unchecked, pass method='gibbs' with warmup= and thin= to simulate."
    )


def start_chains(
    method: str,
    energy: Energy,
    theta: np.ndarray,
    state: np.ndarray,
    rng: np.random.Generator,
    tick: Callable[[int], object] = lambda steps: None,
) -> GibbsChains:
    """Chains of the named kind, aimed at `theta`."""
    if method in ("swendsen-wang", "field tempering") and energy.tables:
        raise ModelError("Swendsen-Wang needs pair terms that only reward agreement. Use method='tempering'.")
    chains = KINDS[method](energy, state, rng)
    chains.tick = tick
    chains.aim(theta)
    return chains


def draw_labels(
    energy: Energy,
    theta: np.ndarray,
    draws: int,
    rng: np.random.Generator,
    method: str = "auto",
    chains: int | None = None,
    tick: Callable[[int], object] = lambda steps: None,
) -> tuple[np.ndarray, str]:
    """Nearly independent draws (variables, draws), and the method that made them."""
    if method == "exact":
        return Elimination(energy).draw(theta, draws, rng), method
    if method == "auto" and chains is None and energy.work < 2**18:
        with contextlib.suppress(TooWide):
            return Elimination(energy, limits.EXACT_DRAW_COST).draw(theta, draws, rng), "exact"
    try:
        sampler = equilibrate(energy, theta, rng, method, chains, tick)
    except NotMixed:
        with contextlib.suppress(TooWide):
            if method == "auto":
                return Elimination(energy).draw(theta, draws, rng), "exact"
        raise
    return sampler.draw(draws), sampler.chains.name

"""The check that chains on the labels have forgotten where they began.

Chains begin in states that are far apart. They have mixed when none still favours its first class (`Memory`), and
their correlation time is short (`correlation_time`). Recorded `states` have shape (draws, variables, chains).
"""

import numpy as np

from pgmdep.inference.sampling.diagnostics import effective_sizes, varying
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Classes, Floats, Ints

# A chain remembers its start where it holds its first class this much more often than the other chains do.
_MEMORY = 0.5
_STUCK = 0.5  # the share of a variable's variance that lies between chains, past which they are stuck apart


def random_states(energy: Energy, chains: int, rng: np.random.Generator) -> Classes:
    """Uniformly random labels, shape (variables, chains)."""
    return rng.integers(energy.classes, size=(len(energy), chains), dtype=np.int8)


def opposite_states(energy: Energy, chains: int, rng: np.random.Generator) -> Classes:
    """Starts as far apart as can be had: all of one class, for every class, and the rest random.

    There are at least `chains`, and more where the classes need them.
    """
    classes = energy.classes
    most_uniform = 3 * chains // 4  # so that some chains are left to begin at random
    if classes > most_uniform:
        chains = 4 * (classes // 4 + 1)  # a multiple of four divides among cores
        most_uniform = 3 * chains // 4
    per_class = chains // 4
    uniform = max(classes, min(classes * per_class, most_uniform))
    states = random_states(energy, chains, rng)
    states[:, :uniform] = np.arange(uniform) % classes
    return states


def statistic_series(energy: Energy, states: Classes) -> Floats:
    """The sufficient statistics of recorded states, shape (chains, draws, coefficients + 1)."""
    draws, size, chains = states.shape
    statistics = energy.statistics(states.swapaxes(0, 1).reshape(size, -1))
    return statistics.reshape(draws, chains, -1).swapaxes(0, 1)


def summary_series(energy: Energy, states: Classes) -> Floats:
    """The same with the count of each class, which tells apart the modes of a model without a field."""
    by_chain = np.ascontiguousarray(states.transpose(2, 0, 1))
    counts = np.stack([np.count_nonzero(by_chain == k, axis=2) for k in range(energy.classes)], axis=-1)
    return np.concatenate([statistic_series(energy, states), counts], axis=-1)


def correlation_time(energy: Energy, states: Classes) -> float:
    """How many of the recorded states make one independent draw; infinite if chains are stuck apart.

    It watches the sufficient statistics and the class counts. Those can miss a mode that mirrors another,
    or a small frozen part of a large network, so it also compares each variable between chains.
    """
    if _are_stuck_apart(states):
        return np.inf
    draws, _, chains = states.shape
    series = varying(summary_series(energy, states))
    if not series.size:
        return 1.0
    return draws * chains / effective_sizes(series).min()


def _are_stuck_apart(states: Classes) -> bool:
    """Whether the chains disagree on how often some variable has the class that it ends with in the first chain."""
    shares = _shares(states, states[-1, :, :1])
    overall = shares.mean(axis=1)
    return bool((shares.var(axis=1) > _STUCK * overall * (1 - overall)).any())


class Memory:
    """The variables that some chain has favoured with its first class in every round so far.

    One chain in a mode of its own, on a small part of the network, moves no total and hardly any variance between
    chains. Chance flags some variable of a large network in one round, but not the same one in the next.
    """

    def __init__(self, start: Classes) -> None:
        is_uniform = (start == start[0]).all(axis=0)  # only a chain that begins all in one class is watched
        self._first_class = np.where(is_uniform, start[0], 0).astype(np.int8)
        self._suspects: dict[int, Ints] = {
            chain: np.arange(len(start)) for chain in np.flatnonzero(is_uniform).tolist()
        }

    def update(self, states: Classes) -> None:
        """Clear the variables that behave like the other chains' in one round of recorded states."""
        own = _shares(states, self._first_class)
        for chain, suspects in self._suspects.items():
            suspects = suspects[own[suspects, chain] > _MEMORY]
            shares = _shares(states.take(suspects, axis=1), self._first_class[chain])
            others = np.delete(shares, chain, axis=1).mean(axis=1)
            self._suspects[chain] = suspects[shares[:, chain] - others > _MEMORY]

    @property
    def is_gone(self) -> bool:
        return all(len(suspects) == 0 for suspects in self._suspects.values())


def _shares(states: Classes, classes: Classes) -> Floats:
    """How often each variable of each chain held the given class, shape (variables, chains)."""
    return (states == classes).sum(axis=0, dtype=np.int16) / np.float32(len(states))

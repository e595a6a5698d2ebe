"""Chains side by side, each at its own parameters, which check their own mixing.

Each row of parameters has two chains, its *twins*. One begins at the data, and the other all in one class. With
a and b their statistics, a row's *persistence* is

    1 - mean (a[t + 1] - a[t])^2 / mean (a[t] - b[t])^2

That is the correlation between successive draws if the twins have mixed, and near 1 if they are stuck apart.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.sampling.chains import KINDS
from pgmdep.inference.sampling.choice import NotMixed, quickest_kind
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.mixing import statistic_series
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Classes, Floats

_AIMED_PERSISTENCE = 0.17  # over two intervals, 3% of the memory is then left
_MOST_PERSISTENCE = 0.3  # on average over the rows, of any statistic
STUCK = 0.85
"""The persistence of any one row that shows it has not mixed. From that average, chance does not reach it."""
_TRIAL_DRAWS = 16
_BURN_IN = 8  # intervals, which leave a millionth of the start
_MOST_GROWTH = 4  # of the interval after one trial, since a persistence near 1 says little about the time
_MOST_SWEEPS = 512  # between draws, where there are no cluster moves to turn to
_SWEEPS_BEFORE_CLUSTERS = 64  # between draws, which is about what cluster moves cost
_MOST_CLUSTER_MOVES = 32
_ROUNDING = 1e-10  # of a statistic's size


class _Attempt(NamedTuple):
    """The kind of chain that leaves the start, the kind that draws, and the most steps between its draws."""

    warming: str
    kind: str
    most_thin: int


class Ensemble:
    """So many chains on one energy. Their kind and the `thin` steps between draws change as checks demand.

    Args:
        roams: Whether `step` will take the chains to other parameters. They must then be able to change phase.
        watched: Gives the series that must mix, (chains, draws, columns), from the energy and recorded states.
    """

    def __init__(
        self,
        energy: Energy,
        width: int,
        rng: np.random.Generator,
        *,
        roams: bool,
        watched: Callable[[Energy, Classes], Floats] = statistic_series,
    ) -> None:
        self.energy = energy
        self.thin = 1
        self._width = width
        self._rng = rng
        self._watched = watched
        self._attempts = _attempts(energy, roams)
        self._samplers: dict[str, Sampler] = {}

    @property
    def kind(self) -> str:
        return self._attempts[0].kind

    def draw(self, thetas: Floats, draws: int) -> Floats:
        """The checked series (rows, 2, draws, columns), at half as many rows of `thetas` as there are chains.

        Raises:
            NotMixed: If some row's twins never agree.
        """
        by_chain = np.repeat(thetas, 2, axis=0)
        sampler = self._warmed(by_chain)
        count = draws
        while True:
            sampler.thin = self.thin
            batches = [self._watched(self.energy, states) for states in sampler.batches(count)]
            series = np.concatenate(batches, axis=1).reshape(len(thetas), 2, count, -1)
            found = persistence(series)
            typical = found.mean(axis=0).max(initial=0)
            is_stuck = found.max(initial=0) > STUCK
            has_mixed = typical <= _MOST_PERSISTENCE and not is_stuck
            if has_mixed and count == draws:
                return series
            count = draws if has_mixed else min(draws, _TRIAL_DRAWS)
            if not has_mixed and not self._lengthen(typical, is_stuck):
                sampler = self._warmed(by_chain)

    def check(self, thetas: Floats) -> None:
        """The same with no more draws than the check needs."""
        self.draw(thetas, _TRIAL_DRAWS)

    def step(self, thetas: Floats, intervals: int) -> Classes:
        """The state so many intervals after each chain is aimed at its row of `thetas`. A check must come first."""
        sampler = self._samplers[self.kind]
        sampler.aim(thetas)
        return sampler.run(intervals * self.thin)

    def statistics(self, thetas: Floats, intervals: int) -> Floats:
        """Those of that state, shape (chains, coefficients)."""
        return self.energy.statistics(self.step(thetas, intervals))[:, :-1]

    def _warmed(self, thetas: Floats) -> Sampler:
        """Chains that began in opposite states, and have had time to leave them."""
        attempt = self._attempts[0]
        warming = self._sampler(attempt.warming, thetas, twin_states(self.energy, self._width))
        state = warming.run(_BURN_IN * (self.thin if attempt.warming == attempt.kind else 1))
        if attempt.warming == attempt.kind:
            return warming
        sampler = self._sampler(attempt.kind, thetas, state)
        sampler.run(_BURN_IN * self.thin)
        return sampler

    def _sampler(self, kind: str, thetas: Floats, state: Classes) -> Sampler:
        if kind not in self._samplers:
            self._samplers[kind] = Sampler(kind, self.energy, thetas, state, self._rng)
        else:
            self._samplers[kind].place(state)
            self._samplers[kind].aim(thetas)
        return self._samplers[kind]

    def _lengthen(self, typical: float, is_stuck: bool) -> bool:
        """After a failed check, take more steps between draws. If too many, turn to the next attempt and say no."""
        growth = math.log(_AIMED_PERSISTENCE) / math.log(np.clip(typical, _AIMED_PERSISTENCE, STUCK))
        thin = math.ceil(self.thin * np.clip(growth, 2 if is_stuck else 1, _MOST_GROWTH))
        work = thin * _TRIAL_DRAWS * self._width * self.energy.work * KINDS[self.kind].cost
        if thin <= self._attempts[0].most_thin and work <= budgets.LONGEST_CHECK:
            self.thin = thin
            return True
        if len(self._attempts) == 1:
            raise NotMixed(
                f"The labels do not mix within this posterior: after long runs of {self.kind}, chains that began in "
                "different states still disagree. The dependence is so strong that the model has modes far apart."
            )
        self._attempts = self._attempts[1:]
        self.thin = 1
        return False


def _attempts(energy: Energy, roams: bool) -> list[_Attempt]:
    """From the cheapest up. Where one phase has all the weight, cluster moves need only find it."""
    crossing = quickest_kind(energy)
    if crossing == "gibbs":
        return [_Attempt("gibbs", "gibbs", _MOST_SWEEPS)]
    sweeps = _Attempt("gibbs", "gibbs", _SWEEPS_BEFORE_CLUSTERS)
    within_phase = [] if roams else [sweeps._replace(warming=crossing)]
    return [sweeps, *within_phase, _Attempt(crossing, crossing, _MOST_CLUSTER_MOVES)]


def twin_states(energy: Energy, width: int) -> Classes:
    """For each pair of chains, the data and then one class. The classes take turns."""
    states = energy.labels.start(width)
    states[:, 1::2] = np.arange(width // 2) % energy.classes
    return states


def persistence(series: Floats) -> Floats:
    """By row and column, from a series (rows, 2, draws, columns). It is 0 for a statistic that never moves."""
    squared_steps = np.diff(series, axis=2) ** 2
    squared_gaps = (series[:, 0] - series[:, 1]) ** 2
    within = squared_steps.mean(axis=(1, 2))
    between = squared_gaps.mean(axis=1)
    sizes = np.abs(series).max(axis=(1, 2))
    differs = between > (_ROUNDING * sizes) ** 2
    ratios = np.divide(within, between, out=np.ones_like(within), where=differs)
    return np.maximum(1 - ratios, -1)

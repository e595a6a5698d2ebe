"""Chains side by side, each at its own parameters, which check their own mixing.

Each row of parameters has two chains, its *twins*. One begins at the data, and the other all in one class. With
a and b the twins' values of some statistic, a row's *persistence* is

    1 - mean (a[t + 1] - a[t])^2 / mean (a[t] - b[t])^2

That is the correlation between successive draws if the twins have mixed, and near 1 if they are stuck apart. It is
also taken of the labels themselves, since walls between frozen domains bias the statistics without showing in them.
"""

import math
from typing import NamedTuple

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.sampling.choice import NotMixed, quickest_kind
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.mixing import statistic_series
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Classes, Floats

STUCK = 0.85
"""The persistence at which one row has not mixed. Chance does not reach it from the most that is allowed on average."""
_MOST_PERSISTENCE = 0.3  # on average over the rows
_AIMED_PERSISTENCE = 0.17  # over two intervals, 3% of the memory is then left
_TRIAL_DRAWS = 16
_CHECKED_DRAWS = 512  # in all rows together, which give the average to 0.05
_NOISE = 2  # standard errors of that average
_BURN_IN = 8  # intervals, which leave a millionth of the start
_MOST_GROWTH = 4  # of the interval after one trial, since a persistence near 1 says little about the time
# The most steps between draws.
_MOST_SWEEPS = 512
_SWEEPS_BEFORE_CLUSTERS = 64  # which is about what cluster moves cost
_MOST_CLUSTER_MOVES = 32
_WATCHED_LABELS = 4096  # evenly spaced ones stand for all
_ROUNDING = 1e-10  # of a statistic's size


class _Record(NamedTuple):
    """One trial's statistics (rows, 2, draws, coefficients), and watched labels (draws, variables, chains)."""

    series: Floats
    labels: Classes


class Ensemble:
    """So many chains on one energy. Their kind, and the `thin` steps between draws, change as checks demand."""

    def __init__(self, energy: Energy, width: int, rng: np.random.Generator) -> None:
        self.energy = energy
        self._width = width
        self._rng = rng
        self._has_clusters = quickest_kind(energy) != "gibbs"
        self.restart()

    def restart(self) -> None:
        """Go back to the cheapest chains, as for parameters unlike those of earlier checks."""
        self.sampler = Sampler(
            "gibbs", self.energy, self.energy.ground.layout.origin, self._starts(), self._rng
        )

    def draw(self, thetas: Floats, draws: int) -> Floats:
        """Checked statistics (rows, 2, draws, coefficients), at half as many rows of `thetas` as there are chains.

        Raises:
            NotMixed: If some row's twins never agree.
        """
        self.sampler.aim(np.repeat(thetas, 2, axis=0))
        self.sampler.place(self._starts())
        self.sampler.run(_BURN_IN * self.sampler.thin)
        records: list[_Record] = []
        while True:
            records.append(self._record())
            series = np.concatenate([each.series for each in records], axis=2)
            labels = np.concatenate([each.labels for each in records])
            found = np.column_stack([persistence(series), _label_persistence(labels)])
            typical = found.mean(axis=0).max()
            is_stuck = found.max() > STUCK
            # Chance can make a few draws look slow, so until there are enough it takes more to fail.
            allowance = 0 if len(labels) >= draws else _NOISE / math.sqrt(len(labels) * len(thetas))
            if typical > _MOST_PERSISTENCE + allowance or (is_stuck and len(records) > 1):
                self._try_harder(typical, is_stuck)
                records = []
            elif len(labels) >= draws and not is_stuck:
                return series[:, :, :draws]

    def check(self, thetas: Floats) -> None:
        """The same with no more draws than the check needs."""
        self.draw(thetas, max(_CHECKED_DRAWS // len(thetas), _TRIAL_DRAWS))

    def step(self, thetas: Floats, intervals: int) -> Classes:
        """The state so many intervals after each chain is aimed at its row of `thetas`. A check must come first."""
        self.sampler.aim(thetas)
        return self.sampler.run(intervals * self.sampler.thin)

    def statistics(self, thetas: Floats, intervals: int) -> Floats:
        """Those of that state, shape (chains, coefficients)."""
        return self.energy.statistics(self.step(thetas, intervals))[:, :-1]

    def _starts(self) -> Classes:
        """For each pair of chains, the data and then one class. All but the data's commonest take turns."""
        classes = self.energy.classes
        states = self.energy.labels.start(self._width)
        commonest = np.bincount(states[:, 0]).argmax()
        states[:, 1::2] = (commonest + 1 + np.arange(self._width // 2) % (classes - 1)) % classes
        return states

    def _record(self) -> _Record:
        stride = math.ceil(len(self.energy) / _WATCHED_LABELS)
        statistics = []
        watched = []
        for states in self.sampler.batches(_TRIAL_DRAWS):
            statistics.append(statistic_series(self.energy, states)[..., :-1])
            watched.append(states[:, ::stride].copy())
        series = np.concatenate(statistics, axis=1).reshape(self._width // 2, 2, _TRIAL_DRAWS, -1)
        return _Record(series, np.concatenate(watched))

    def _try_harder(self, typical: float, is_stuck: bool) -> None:
        """After a failed check, take more steps between draws or, if that would be too many, cluster moves."""
        sampler = self.sampler
        growth = math.log(_AIMED_PERSISTENCE) / math.log(np.clip(typical, _AIMED_PERSISTENCE, STUCK))
        thin = math.ceil(sampler.thin * np.clip(growth, 2 if is_stuck else 1, _MOST_GROWTH))
        can_switch = self._has_clusters and sampler.kind == "gibbs"
        most = _MOST_SWEEPS
        if self._has_clusters:
            most = _SWEEPS_BEFORE_CLUSTERS if can_switch else _MOST_CLUSTER_MOVES
        work = thin * _TRIAL_DRAWS * self._width * self.energy.work * sampler.cost
        if thin <= most and work <= budgets.LONGEST_CHECK:
            sampler.thin = thin
        elif can_switch:
            self.sampler = Sampler(
                quickest_kind(self.energy), self.energy, sampler.theta, sampler.state, self._rng
            )
            self.sampler.run(_BURN_IN)
        else:
            raise NotMixed(
                f"The labels do not mix within this posterior: after long runs of {sampler.kind}, chains that began "
                "in different states still disagree. The dependence is so strong that the model has modes far apart."
            )


def persistence(series: Floats) -> Floats:
    """By row and column, from a series (rows, 2, draws, columns). It is 0 for a statistic that never moves."""
    squared_steps = np.diff(series, axis=2) ** 2
    squared_gaps = (series[:, 0] - series[:, 1]) ** 2
    rounding = _ROUNDING * np.abs(series).max(axis=(1, 2))
    return _one_less_ratio(squared_steps.mean(axis=(1, 2)), squared_gaps.mean(axis=1), rounding**2)


def _label_persistence(states: Classes) -> Floats:
    """By row, from states (draws, variables, chains). The squared distance is the number of labels that differ."""
    changes = np.count_nonzero(states[1:] != states[:-1], axis=(0, 1)) / (len(states) - 1)
    gaps = np.count_nonzero(states[..., ::2] != states[..., 1::2], axis=(0, 1)) / len(states)
    return _one_less_ratio(changes.reshape(-1, 2).mean(axis=1), gaps, 0)


def _one_less_ratio(within: Floats, between: Floats, least: Floats | float) -> Floats:
    ratios = np.divide(within, between, out=np.ones_like(within), where=between > least)
    return np.maximum(1 - ratios, -1)

"""Draws of the labels at each of many parameter values, such as a posterior's.

A check of mixing at every value would cost too much. So a few extreme values are checked, and the slowest sampler
that any of them needs, the *plan*, serves for all. `thetas` has shape (values, coefficients).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference import budgets
from pgmdep.inference.sampling.chains import KINDS
from pgmdep.inference.sampling.choice import draw_labels, equilibrate
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.mixing import random_states
from pgmdep.kernels.codings.interfaces import Joint
from pgmdep.kernels.codings.lookup import joint_of
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Classes, Floats

_SAME_MIXING = 0.05  # log-odds per clique, within which one sampler serves
_DIRECTIONS = 2  # each costs two checks of mixing


class Plan(NamedTuple):
    """A kind of sampler with the cost of its step, and its steps between independent draws. Greater is safer."""

    cost: int
    kind: str
    thin: int


def _clique_log_odds(ground: Ground, thetas: Floats) -> Floats:
    cliques = ground.clique_coefficients
    return thetas[:, cliques] * ground.layout.effects[cliques]


def clique_scores(ground: Ground, thetas: Floats) -> Floats:
    """Where each row lies along the directions in which the cliques' strengths vary most: (values, directions)."""
    log_odds = _clique_log_odds(ground, thetas)
    scores, sizes, _ = np.linalg.svd(log_odds - log_odds.mean(axis=0), full_matrices=False)
    return (scores * sizes)[:, :_DIRECTIONS]


def extremes(ground: Ground, thetas: Floats, spared: int = 0) -> Floats:
    """The rows of `thetas` whose cliques are strongest, and at both ends of the directions in which they vary most.

    `spared` rows at each end are passed over.
    """
    log_odds = _clique_log_odds(ground, thetas)
    if np.ptp(log_odds, axis=0).max(initial=0) <= _SAME_MIXING:
        return thetas[:0]
    ends = np.argsort(clique_scores(ground, thetas), axis=0)[[spared, -1 - spared]]
    strongest = np.argsort(np.abs(log_odds).sum(axis=1))[-1 - spared]
    return thetas[np.unique([strongest, *ends.ravel()])]


def probes(ground: Ground, thetas: Floats, count: int, rng: np.random.Generator) -> Floats:
    """So many rows of a posterior's draws: up to half where a change of phase would first show, and the rest random.

    That is at the ends of the cliques' strengths, of the intercepts, and then of each other coefficient.
    """
    layout = ground.layout
    directions = np.hstack(
        [clique_scores(ground, thetas), thetas[:, layout.intercepts], thetas[:, layout.free]]
    )
    ends = np.column_stack([directions.argmax(axis=0), directions.argmin(axis=0)])
    chosen = list(dict.fromkeys(ends.ravel().tolist()))[: count // 2]
    return thetas[[*chosen, *rng.choice(len(thetas), count - len(chosen))]]


@dataclass(frozen=True, eq=False)
class Predictive:
    """The free variables of a ground form, at the rows of `thetas`."""

    ground: Ground
    labels: Labels
    thetas: Floats

    @cached_property
    def joint(self) -> Joint:
        return joint_of(self.ground, self.labels)

    @cached_property
    def _central(self) -> Energy:
        return self.joint.energy(self.thetas.mean(axis=0))

    def energy(self, theta: Floats | None = None) -> Energy:
        """At `theta`, by default the mean of `thetas`."""
        return self._central if theta is None else self.joint.energy(theta)

    @property
    def width(self) -> int:
        """How many rows of `thetas` are sampled side by side."""
        return self.joint.batch_size(budgets.PREDICTIVE_CHAINS.power_of_two(self.energy().work))

    def plan(self, rng: np.random.Generator) -> Plan:
        """The slowest sampler that the mean and the extreme clique coefficients call for."""
        probes = [self.thetas.mean(axis=0), *extremes(self.ground, self.thetas)]
        samplers = [equilibrate(self.energy(theta), theta, rng) for theta in probes]
        return max(Plan(sampler.cost, sampler.kind, sampler.thin) for sampler in samplers)

    def states(
        self, plan: Plan, count: int, seed: int, thin: int | None = None
    ) -> Iterator[tuple[slice, Classes]]:
        """Some rows of `thetas` at a time, with `count` states for each: (count, variables, rows).

        Each row has its own chain from random labels. With one plan and seed, two models share their
        random numbers, so the difference between their draws is far less noisy than either.

        `thin` replaces the plan's steps between states after the burn-in, for a mean that need not be of
        independent ones. Tempered kinds ignore it.
        """
        rng = np.random.default_rng(seed)
        if KINDS[plan.kind].tempered:
            return self._one_by_one(count, rng)
        return self._side_by_side(plan, count, thin or plan.thin, rng)

    def _one_by_one(self, count: int, rng: np.random.Generator) -> Iterator[tuple[slice, Classes]]:
        """For kinds of chain that cannot run at different parameters side by side."""
        for row, theta in enumerate(self.thetas):
            drawn, _ = draw_labels(self.energy(theta), theta, count, rng)
            yield slice(row, row + 1), drawn.T[..., None]

    def _side_by_side(
        self, plan: Plan, count: int, thin: int, rng: np.random.Generator
    ) -> Iterator[tuple[slice, Classes]]:
        energy = self.energy()
        width = self.width
        sampler = Sampler(plan.kind, energy, self.thetas[0], random_states(energy, width, rng), rng)
        for rows in blocks(len(self.thetas), width):
            thetas = self.thetas[rows]
            by_chain = np.resize(thetas, (width, thetas.shape[1]))  # the last block may leave chains over
            sampler.place(random_states(energy, width, rng))
            sampler.aim(by_chain, self.energy(thetas[0]))
            sampler.thin = plan.thin
            sampler.burn_in()
            sampler.thin = thin
            for states in sampler.batches(count):
                yield rows, states[..., : len(thetas)]

    def one_each(self, plan: Plan, rng: np.random.Generator) -> Classes:
        """One state for each row of `thetas`, shape (thetas, variables)."""
        seed = int(rng.integers(2**63))
        return np.vstack([states[0].T for _, states in self.states(plan, 1, seed)])

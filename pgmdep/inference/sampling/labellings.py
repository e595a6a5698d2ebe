"""One labelling of the modelled variables at each draw from a posterior or a prior.

A posterior's draws lie close together, so chains that were checked at its edges can go from one to the next. A prior's
lie far apart, and at some no sampler mixes, so each is checked by itself.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference import budgets
from pgmdep.inference.sampling.choice import NotMixed, quickest_kind
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.ensemble import STUCK, Ensemble, persistence
from pgmdep.inference.sampling.mixing import random_states, summary_series
from pgmdep.inference.sampling.predictive import Predictive, probes
from pgmdep.kernels.codings.interfaces import natural_rows
from pgmdep.kernels.codings.lookup import joint_of
from pgmdep.kernels.elimination.exact import Elimination, TooWide
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Classes, Floats, Mask

_INTERVALS = 2  # from one of a posterior's draws to the next, which leave 3% of the last labelling
# The share of the variables on which twins may differ throughout: too few to show in a check.
_MOST_FROZEN = 0.01


class _Trial(NamedTuple):
    """So many draws, `thin` steps apart, after a burn-in as long."""

    draws: int
    thin: int


_TRIALS = {"gibbs": _Trial(16, 4), "swendsen-wang": _Trial(6, 1)}


def posterior_labellings(ground: Ground, labels: Labels, thetas: Floats, rng: np.random.Generator) -> Classes:
    """Shape (thetas, variables).

    Raises:
        NotMixed: If no sampler mixes somewhere in the posterior.
    """
    natural, parameters = joint_of(ground, labels).natural_form()
    energy = joint_of(natural, labels).energy(thetas[0])
    width = budgets.PREDICTIVE_CHAINS.power_of_two(energy.work)
    ensemble = Ensemble(energy, width, rng)
    try:
        ensemble.check(natural_rows(parameters, probes(ground, thetas, width // 2, rng)))
    except NotMixed:  # tempering may still do, one draw at a time
        law = Predictive(ground, labels, thetas)
        return law.one_each(law.plan(rng), rng)
    drawn = np.empty((len(thetas), len(energy)), np.int8)
    for rows in blocks(len(thetas), width):
        by_chain = np.resize(thetas[rows], (width, thetas.shape[1]))  # the last block may leave chains over
        state = ensemble.step(natural_rows(parameters, by_chain), _INTERVALS)
        drawn[rows] = state.T[: rows.stop - rows.start]
    return drawn


def prior_labellings(
    ground: Ground, labels: Labels, thetas: Floats, rng: np.random.Generator
) -> tuple[Classes, Mask]:
    """Shape (thetas, variables), and whether each passed its check. One that did not comes from a single mode."""
    natural, parameters = joint_of(ground, labels).natural_form()
    energy = joint_of(natural, labels).energy(thetas[0])
    etas = natural_rows(parameters, thetas)
    drawn = np.empty((len(thetas), len(energy)), np.int8)
    has_mixed = np.zeros(len(thetas), bool)

    def eliminate(total_cost: float) -> None:
        left = np.flatnonzero(~has_mixed)
        if not len(left):
            return
        with contextlib.suppress(TooWide):
            elimination = Elimination(energy, total_cost / len(left), evaluations=len(left))
            for row in left:
                drawn[row] = elimination.draw(etas[row], 1, rng)[:, 0]
            has_mixed[:] = True

    eliminate(budgets.QUICK_PRIOR_COST)
    for kind in dict.fromkeys(["gibbs", quickest_kind(energy)]):
        left = np.flatnonzero(~has_mixed)
        if len(left):
            drawn[left], has_mixed[left] = _by_twins(kind, energy, etas[left], rng)
    eliminate(budgets.SLOW_PRIOR_COST)
    return drawn, has_mixed


def _by_twins(kind: str, energy: Energy, etas: Floats, rng: np.random.Generator) -> tuple[Classes, Mask]:
    """For each row: where a chain from random labels ends, and whether it agreed with a twin from every class."""
    width = budgets.PREDICTIVE_CHAINS.power_of_two(energy.work)
    sampler = Sampler(kind, energy, etas[0], random_states(energy, width, rng), rng, _TRIALS[kind].thin)
    ends = random_states(energy, len(etas), rng)
    agrees = np.ones(len(etas), bool)
    for start in range(energy.classes):
        left = np.flatnonzero(agrees)
        for block in blocks(len(left), width // 2):
            rows = left[block]
            padded = np.resize(rows, width // 2)
            states = _run_twins(sampler, etas[padded], ends[:, padded], start)
            agrees[rows] = _twins_agree(energy, states)[: len(rows)]
            ends[:, rows] = states[-1, :, : 2 * len(rows) : 2]
    return ends.T, agrees


def _run_twins(sampler: Sampler, etas: Floats, firsts: Classes, start: int) -> Classes:
    """States (draws, variables, chains). A row's first chain goes on from `firsts`, and its twin from one class."""
    draws, thin = _TRIALS[sampler.kind]
    state = firsts.repeat(2, axis=1)
    state[:, 1::2] = start
    sampler.place(state)
    sampler.aim(etas.repeat(2, axis=0))
    sampler.run(draws * thin)
    return sampler.record(draws)


def _twins_agree(energy: Energy, states: Classes) -> Mask:
    """In their statistics, and in all but a few of the labels that never move."""
    draws, _, chains = states.shape
    series = summary_series(energy, states).reshape(chains // 2, 2, draws, -1)
    first = states[..., ::2]
    never_moves = (first == first[0]).all(axis=0)
    always_differs = (first != states[..., 1::2]).all(axis=0)
    frozen = (never_moves & always_differs).mean(axis=0)
    return (persistence(series).max(axis=1) <= STUCK) & (frozen <= _MOST_FROZEN)

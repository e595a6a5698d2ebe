"""The standard error of the difference between two results' criteria, on the deviance scale.

A sum of pointwise scores has neighbours that are correlated, so its variance is taken over cells of the network. A
likelihood is no such sum. The difference of two is that of their energies, up to a constant, so its variance is taken
over labellings that are drawn from the better fit.
"""

import numpy as np
import pandas as pd

from pgmdep.compiler.problem import Problem
from pgmdep.inference import budgets
from pgmdep.inference.latent.law import HiddenLaw
from pgmdep.inference.robust.blocks import by_scale
from pgmdep.inference.robust.rules import counted_scales
from pgmdep.inference.sampling.choice import draw_labels
from pgmdep.kernels.codings.lookup import energy_at
from pgmdep.reports.neighborhoods import network_blocks
from pgmdep.results.solved import Solved
from pgmdep.support.types import Classes, Floats, Ints, Mask


def pointwise_errors(problems: list[Problem], scores: list[Floats]) -> Floats:
    """Of each sum of `scores` less the first, where each problem has a log-probability for each of its responses."""
    best = problems[0]
    differences = np.zeros((len(scores[0]), len(scores)))
    for column, problem, own in zip(differences.T, problems, scores):
        column[:] = 2 * (
            scores[0] - own[_positions(problem, problem.labels.responses, best, best.labels.responses)]
        )
    as_if_independent = len(differences) * differences.var(axis=0)
    found = by_scale(network_blocks(best), differences, np.ones_like(differences))
    over_cells = np.where(counted_scales(found), found.variance, 0).max(axis=0)
    return np.sqrt(np.maximum(over_cells, as_if_independent))


def likelihood_errors(fits: list[Solved], rng: np.random.Generator) -> Floats:
    """Of each fit's deviance less the first's, if the first is the truth.

    Raises:
        NotMixed: If no sampler mixes at the first.
    """
    best = fits[0]
    labels = best.problem.labels
    energy = energy_at(best.ground, labels, best.center)
    draws = budgets.DIFFERENCE_DRAWS.count(energy.work)

    def variances(states: Classes) -> Floats:
        energies = np.array([_energies(fit, best.problem, states) for fit in fits])
        return (energies - energies[0]).var(axis=1, ddof=1)

    variance = variances(draw_labels(energy, best.center, draws, rng)[0])
    if labels.has_hidden:  # what only the hidden labels vary by is summed out of a likelihood
        latent = HiddenLaw(best.ground, labels).energy(best.center)
        variance -= variances(labels.states(draw_labels(latent, best.center, draws, rng)[0]))
    return 2 * np.sqrt(np.maximum(variance, 0))


def _energies(fit: Solved, origin: Problem, states: Classes) -> Floats:
    """A fit's energy at each of the `states` of another problem with the same responses."""
    problem = fit.problem
    labels = problem.labels
    positions = _positions(origin, origin.labels.modelled, problem, labels.modelled)
    own = labels.start(states.shape[1])
    for part in problem.parts(labels.modelled):
        rows = np.arange(len(own))[part.rows]
        rows = rows[positions[rows] >= 0]  # a hidden label that the other problem lacks stays as it is
        theirs = origin.outcomes.classes[part.name]
        numbers = np.array([part.classes.index(name) if name in part.classes else 0 for name in theirs])
        drawn = origin.ground.variables.own_classes(
            origin.outcomes.number(part.name), states[positions[rows]]
        )
        own[rows] = numbers[drawn]
    return energy_at(fit.ground, labels, fit.center).statistics(own) @ np.append(fit.center, 1)


def _positions(problem: Problem, among: Mask, other: Problem, wanted: Mask) -> Ints:
    """Where each of the other's `wanted` variables stands `among` some of the problem's, or -1."""
    same_labels = list(problem.outcomes.classes) == list(other.outcomes.classes)
    if same_labels and problem.net.ids.equals(other.net.ids) and np.array_equal(among, wanted):
        return np.arange(np.count_nonzero(among))
    return _names(problem, among).get_indexer(_names(other, wanted))


def _names(problem: Problem, chosen: Mask) -> pd.Index:
    """The label and the node id of each chosen variable."""
    return pd.concat({part.name: pd.Series(0, part.ids) for part in problem.parts(chosen)}).index

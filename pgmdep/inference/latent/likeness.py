"""Whether a fitted model's own labellings have class shares like those of its data.

The pseudo-likelihood fits each label given its neighbours. On a network with hubs or communities the joint law
with those conditionals can lie past a phase transition, where one class takes nearly every node.

The checks run from the cheapest up: a few sweeps from opposite starts, chains from the data, belief propagation, and
last a sampler that is known to mix.
"""

from functools import cached_property

import numpy as np

from pgmdep.ground.labels import Labels
from pgmdep.ground.variables import Variables
from pgmdep.inference import budgets
from pgmdep.inference.latent.law import Imputer
from pgmdep.inference.latent.propagation import checked_beliefs
from pgmdep.inference.sampling.choice import NotMixed, draw_labels, quickest_kind
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.mixing import opposite_states
from pgmdep.inference.sampling.predictive import Predictive
from pgmdep.kernels.joint.belief_propagation import is_pairwise
from pgmdep.support.types import Classes, Floats, Mask

TOLERANCE = 0.2
"""The largest gap between a class's shares in two labellings that are alike."""
_CHANCE = 1.5  # over the root of the responses: three standard errors of a share of independent labels
_SWEEPS = 32  # in which weakly dependent labels forget any start
_STEPS = 32  # of a chain from the data, before it is watched and while it is
_DRAWS = 128  # among which a kind of labelling that has a chance of 5% is all but sure to show


class Shares:
    """The responses' class shares, for each label, in states of all modelled variables."""

    def __init__(self, labels: Labels, variables: Variables) -> None:
        self.labels = labels
        self._variables = variables
        responses = labels.responses[labels.modelled]
        label = variables.label[labels.modelled]
        self._rows = [np.flatnonzero(responses & (label == number)) for number in variables.labels]
        self._sizes = np.array([[max(len(rows), 1)] for rows in self._rows])

    def of(self, states: Classes) -> Floats:
        """From (modelled variables, draws) to (draws, labels, K). A class that a label lacks has no share."""
        variables = self._variables
        counts = np.zeros((states.shape[1], len(self._rows), variables.classes))
        for label, rows in enumerate(self._rows):
            own = variables.own_classes(label, states[rows])
            for k in range(variables.class_counts[label]):
                counts[:, label, k] = np.count_nonzero(own == k, axis=0)
        return counts / self._sizes

    @cached_property
    def observed(self) -> Floats:
        """The data's own shares (labels, K)."""
        return self.of(self.labels.start(1))[0]

    def are_like(self, shares: Floats) -> Mask:
        """Whether each of (draws, labels, K) is like the data."""
        tolerance = np.maximum(TOLERANCE, _CHANCE / np.sqrt(self._sizes))
        return np.all(np.abs(shares - self.observed) <= tolerance, axis=(1, 2))


def unlike_shares(law: Predictive, shares: Shares, rng: np.random.Generator) -> Floats | None:
    """The law's mean shares (labels, K) if they are far from the data's, and chance cannot explain it."""
    if every_start_agrees(law, shares, budgets.CHECK_CHAINS, rng):
        return None
    drawn = departure(law, shares, rng)
    if drawn is None:  # the data may yet lie in a mode that holds a chain, but has no weight
        try:
            if _beliefs_agree(law, shares, rng):
                return None
            drawn = shares.of(_checked_draws(law, rng))
        except NotMixed:  # which whoever samples this law is told
            return None
    mean = drawn.mean(axis=0)
    if shares.are_like(drawn).any() or shares.are_like(mean[None]).any():
        return None
    return mean


def _beliefs_agree(law: Predictive, shares: Shares, rng: np.random.Generator) -> bool:
    """Whether belief propagation, where it applies, finds the data's shares and so spares a sampler."""
    energy = law.energy()
    if len(law.thetas) > 1 or not is_pairwise(energy):
        return False
    chances = checked_beliefs(energy, law.thetas[0], rng)
    if chances is None:
        return False
    thresholds = chances.cumsum(axis=1)[:, :-1]
    uniforms = rng.random((len(chances), 1))
    # Each label drawn from its own belief.
    state = (thresholds < uniforms).sum(axis=1, keepdims=True, dtype=np.int8)
    return bool(shares.are_like(shares.of(state))[0])


def departure(law: Predictive, shares: Shares, rng: np.random.Generator) -> Floats | None:
    """The shares (draws, labels, K) of chains that began at the data, if all have left its like for good.

    That needs no check of mixing: from a typical labelling a chain is stationary at once, and keeps returning.
    """
    energy = law.energy()
    labels = shares.labels
    if labels.has_hidden:
        labels = Imputer(law.ground, labels, 1, rng).draw(law.thetas[0])[0]
    data = labels.values[energy.labels.modelled, None]
    width = budgets.DEPARTURE_CHAINS.count(energy.work)
    sampler = _sampler(law, quickest_kind(energy), np.repeat(data, width, axis=1), rng)
    sampler.run(_STEPS)
    drawn = []
    for _ in range(_STEPS):
        drawn.append(shares.of(sampler.run(1)))
        if shares.are_like(drawn[-1]).any():
            return None
    return np.concatenate(drawn)


def every_start_agrees(
    law: Predictive, shares: Shares, chains: budgets.Budget, rng: np.random.Generator
) -> bool:
    """Whether a few sweeps bring every class's own phase to the data's shares, as they do for most fits.

    `chains` is the budget of the sampler that the caller will run next, so that the two share compiled code.
    """
    if not law.energy().groups:  # the joint law is then the conditionals themselves
        return True
    starts = opposite_states(law.energy(), chains.power_of_two(law.energy().work), rng)
    sampler = _sampler(law, "gibbs", starts, rng)
    reached = shares.of(sampler.run(_SWEEPS))
    return bool(shares.are_like(reached).all())


def _sampler(law: Predictive, kind: str, state: Classes, rng: np.random.Generator) -> Sampler:
    """Unchecked chains from `state`, each at a random row of the law's parameters."""
    rows = 0 if len(law.thetas) == 1 else rng.integers(len(law.thetas), size=state.shape[1])
    return Sampler(kind, law.energy(), law.thetas[rows], state, rng)


def _checked_draws(law: Predictive, rng: np.random.Generator) -> Classes:
    """Shape (variables, draws)."""
    if len(law.thetas) > 1:
        return law.one_each(law.plan(rng), rng).T
    return draw_labels(law.energy(), law.thetas[0], _DRAWS, rng)[0]

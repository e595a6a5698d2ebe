"""Markov chains on the labels: Gibbs sweeps, Swendsen-Wang moves, jumps between modes, and parallel tempering.

Each class defines one *step*, and `driver.Sampler` runs them. A *sweep* redraws every variable given the others. A
*bond* is a pair term that only rewards agreement. *Heat* (2, chains) multiplies each chain's unary logits and its
cliques, so that 0 gives the uniform distribution and 1 the target.
"""

from collections.abc import Callable

import numpy as np

from pgmdep.inference.sampling.mixing import opposite_states
from pgmdep.kernels.joint.belief_propagation import is_pairwise
from pgmdep.kernels.joint.clusters import cluster_move
from pgmdep.kernels.joint.energy import Energy
from pgmdep.kernels.joint.gibbs import Gibbs
from pgmdep.kernels.joint.jumps import Jumps
from pgmdep.kernels.joint.mean_field import mean_logits
from pgmdep.kernels.logits import own_logits
from pgmdep.support.arrays import bucket
from pgmdep.support.errors import ModelError
from pgmdep.support.types import Classes, Floats

# Sweeps after each move of a whole cluster or block. They cost far less than the move, above all on a small network.
_SWEEPS_PER_MOVE = 3
_SWEEPS_PER_MOVE_IF_SMALL = 24
_SMALL_WORK = 5000  # reads in a sweep

# Scouts are short Gibbs runs from opposite starts, which find the modes to jump between.
_SCOUTS = 4
_SCOUT_WARMUP = 24  # sweeps in which each falls into a mode
_SCOUT_DRAWS = 8  # whose conditionals are averaged
_SCOUT_THIN = 2

_FIRST_RUNGS = 8
_MOST_RUNGS = 64
_RUNGS_PER_BARRIER = 2.5  # so that at most about 40% of swaps are rejected
_TUNINGS = 5  # of the ladder, each from the rejections on the one before
_TUNING_WARMUP = 8  # steps in which replicas settle on their rungs
_TUNING_STEPS = 16  # over which rejections are then averaged
_LEAST_REJECTION = 0.01  # keeps the barrier rising, so that it can be inverted


class Unsuitable(ModelError):
    """This kind of chain cannot run on this energy."""


class GibbsChains:
    """Chains that keep their state as the parameters change. A step is one sweep.

    Attributes:
        name: The key in `KINDS`.
        cost: About how many sweeps a step costs.
        tempered: Whether all chains must share one target.
        state: Shape (variables, chains).
    """

    name = "gibbs"
    cost = 1
    tempered = False

    def __init__(self, energy: Energy, state: Classes, rng: np.random.Generator) -> None:
        self.energy = energy
        self.state = state
        self.rng = rng
        self._gibbs = Gibbs(energy, state.shape[1])

    def aim(self, theta: Floats, energy: Energy | None = None) -> None:
        """Set the parameters, a vector or a row per chain, and perhaps an energy with the same cliques."""
        self.theta = theta
        self.energy = energy or self.energy
        self._gibbs.energy = self.energy
        self._weights = self._gibbs.weights(theta)

    def advance(self, draws: int, thin: int, heat: Floats | None = None) -> Classes:
        """The state after every `thin` steps, shape (draws, variables, chains). Tempered kinds ignore `heat`."""
        states = self._gibbs.run(self._weights, self.state, self.rng, draws, thin, heat)
        self.state = states[-1]
        return states

    def place(self, state: Classes) -> None:
        """Put the chains somewhere else."""
        self.state = state

    def _record(self, step: Callable[[], object], draws: int, thin: int) -> Classes:
        """`advance`, for a kind whose steps are taken one at a time."""
        states = np.empty((draws, *self.state.shape), np.int8)
        for draw in range(draws):
            for _ in range(thin):
                step()
            states[draw] = self.state
        return states


class ClusterChains(GibbsChains):
    """A step is a Swendsen-Wang move and a few sweeps. All cliques must be bonds."""

    name = "swendsen-wang"
    cost = 20

    def __init__(self, energy: Energy, state: Classes, rng: np.random.Generator) -> None:
        if energy.tables:
            raise Unsuitable(
                "Swendsen-Wang needs pair terms that only reward agreement. Use method='tempering'."
            )
        super().__init__(energy, state, rng)

    def aim(self, theta: Floats, energy: Energy | None = None) -> None:
        super().aim(theta, energy)
        rows = np.atleast_2d(theta)
        self._logits = self.energy.unary.logits_by_column(rows.T)
        self._strengths = self.energy.strengths(rows.T)

    def advance(self, draws: int, thin: int, heat: Floats | None = None) -> Classes:
        on_field, on_bonds = (1, 1) if heat is None else heat
        logits = self._logits * on_field
        strengths = self._strengths * on_bonds
        sweeps = _SWEEPS_PER_MOVE_IF_SMALL if self.energy.work < _SMALL_WORK else _SWEEPS_PER_MOVE

        def step() -> None:
            self.state = cluster_move(self.energy, logits, strengths, self.state, self.rng)
            GibbsChains.advance(self, 1, sweeps, heat)

        return self._record(step, draws, thin)


class JumpChains(GibbsChains):
    """A step is a jump of each dense block between its modes, and a few sweeps. All cliques must be pairs."""

    name = "jumps"
    cost = 30
    tempered = True

    def aim(self, theta: Floats, energy: Energy | None = None) -> None:
        super().aim(theta, energy)
        applies = self.energy.groups and is_pairwise(self.energy)
        jumps = Jumps.between(self.energy, theta, self._modes()) if applies else None
        if jumps is None:
            raise Unsuitable("Jumps need pair terms, and densely joined nodes that have several modes.")
        self._jumps = jumps

    def _modes(self) -> Floats:
        """The logits (scouts, K - 1, variables) of the independent model near where each scout settles."""
        scouts = GibbsChains(self.energy, opposite_states(self.energy, _SCOUTS, self.rng), self.rng)
        scouts.aim(self.theta)
        scouts.advance(1, _SCOUT_WARMUP)
        by_scout = scouts.advance(_SCOUT_DRAWS, _SCOUT_THIN).T
        return np.stack([mean_logits(self.energy, self.theta, states) for states in by_scout])

    def advance(self, draws: int, thin: int, heat: Floats | None = None) -> Classes:
        return self._record(self._step, draws, thin)

    def _step(self) -> None:
        self.state = self._jumps.move(self.state, self.rng)
        super().advance(1, _SWEEPS_PER_MOVE)


class TemperedChains(GibbsChains):
    """Non-reversible parallel tempering (Syed, Bouchard-Cote, Deligiannidis and Doucet, 2022).

    Each chain is a *ladder* of replicas, whose *rungs* are heats from 0 to 1. A step is two sweeps, and then swaps
    between the even or the odd pairs of rungs in turn. Replicas of energies E and E' at heats t and t' swap with
    probability `min(1, exp(-(t' - t) (E' - E)))`.

    The *barrier* at a rung is the sum of the chances of rejection below it. Whenever the parameters are set, rungs
    are placed at equal steps of it, so that swaps are rejected equally often all along the ladder.
    """

    name = "tempering"
    cost = 200
    tempered = True
    _inner: type[GibbsChains] = GibbsChains

    def __init__(self, energy: Energy, state: Classes, rng: np.random.Generator) -> None:
        self.energy = energy
        self.state = state
        self.rng = rng
        self._ladder: Floats = np.zeros(0)
        self._round = 0

    def aim(self, theta: Floats, energy: Energy | None = None) -> None:
        self.theta = theta
        self.energy = energy or self.energy
        if not len(self._ladder):
            self._build(np.linspace(0, 1, _FIRST_RUNGS) ** 2)
        self._replicas.aim(theta, energy)
        for _ in range(_TUNINGS):
            self._tune()

    def advance(self, draws: int, thin: int, heat: Floats | None = None) -> Classes:
        return self._record(self._step, draws, thin)

    def place(self, state: Classes) -> None:
        """Each chain is the replica on its top rung. The hotter ones stay."""
        self.state = state
        replicas = self._replicas.state.copy()
        replicas[:, self._on_rung[-1]] = state
        self._replicas.place(replicas)

    def _build(self, ladder: Floats) -> None:
        """Put a copy of each chain on every rung. `_on_rung` (rungs, chains) says which replica is where."""
        self._ladder = ladder
        self._replicas = self._inner(self.energy, np.tile(self.state, len(ladder)), self.rng)
        self._on_rung = np.arange(len(ladder) * self.state.shape[1]).reshape(len(ladder), -1)

    def _tune(self) -> None:
        """Measure the barrier and space the rungs by it, with more of them if it is high."""
        for _ in range(_TUNING_WARMUP):
            self._step()
        rejections = np.mean([self._step() for _ in range(_TUNING_STEPS)], axis=0)
        barrier = np.cumsum([0, *(rejections + _LEAST_REJECTION)])
        wanted = bucket(int(_RUNGS_PER_BARRIER * barrier[-1]) + 1, steps=1)
        rungs = int(np.clip(wanted, len(self._ladder), _MOST_RUNGS))
        ladder = np.interp(np.linspace(0, barrier[-1], rungs), barrier, self._ladder)
        if rungs > len(self._ladder):
            self._build(ladder)
            self._replicas.aim(self.theta)
        self._ladder = ladder

    def _step(self) -> Floats:
        """Returns each pair of rungs' chance of rejecting a swap."""
        heat = np.empty((2, self._on_rung.size))
        heat[:, self._on_rung] = self._ladder[:, None]
        states, energies = self._move(heat)
        log_ratios = -np.diff(self._ladder)[:, None] * np.diff(energies[self._on_rung], axis=0)
        chances = np.exp(np.minimum(log_ratios, 0))
        self._swap(chances)
        self.state = states[:, self._on_rung[-1]]
        return 1 - chances.mean(axis=1)

    def _move(self, heat: Floats) -> tuple[Classes, Floats]:
        """Advance all replicas. Returns their states, and the part of their energy that is tempered."""
        states = self._replicas.advance(1, 2, heat)[0]
        return states, self.energy.statistics(states) @ np.append(self.theta, 1)

    def _swap(self, chances: Floats) -> None:
        """Let the pairs of rungs whose turn it is trade replicas, with these chances (rungs - 1, chains)."""
        self._round += 1
        is_due = np.arange(len(chances)) % 2 == self._round % 2
        is_accepted = self.rng.random(chances.shape) < chances
        rung, chain = np.nonzero(is_due[:, None] & is_accepted)
        rising = self._on_rung[rung, chain]
        self._on_rung[rung, chain] = self._on_rung[rung + 1, chain]
        self._on_rung[rung + 1, chain] = rising


class FieldTemperedChains(TemperedChains):
    """Swendsen-Wang replicas on a ladder that fades the field alone.

    A field of mixed signs pins a large cluster either way up. Without the field it turns freely, and this
    ladder is far shorter than one that must also melt the couplings.
    """

    name = "field tempering"
    cost = 160
    _inner = ClusterChains

    def _move(self, heat: Floats) -> tuple[Classes, Floats]:
        heat[1] = 1  # the cliques keep their full strength on every rung
        states = self._replicas.advance(1, 1, heat)[0]
        return states, own_logits(self.energy.unary.logits(self.theta), states).sum(axis=0)


KINDS = {
    kind.name: kind for kind in (GibbsChains, ClusterChains, JumpChains, FieldTemperedChains, TemperedChains)
}

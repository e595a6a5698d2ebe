"""NumPyro's NUTS in whitened coordinates, a thread per chain.

Warm-up runs in *stages*. Each adapts the step size, and the draws of each but the last whiten the posterior anew,
which takes the place of adapting a mass matrix.

The kernel is compiled once for each shape of problem and runs in short *stretches*, which lets the progress bar
move and Ctrl-C act. The draws do not depend on where the stretches end.
"""

import itertools
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.infer.hmc import HMCState, hmc
from numpyro.infer.util import ParamInfo

from pgmdep.inference.bayes.likelihoods import LogLikelihood, Quadratic
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.bayes.target import Spread, Target, locate, potential_at
from pgmdep.inference.solution import Draws
from pgmdep.kernels.random import splitmix_key
from pgmdep.support import progress
from pgmdep.support.parallel import each, local_devices
from pgmdep.support.types import Floats

STAGE = 100
"""The steps of one stage of warm-up, over which the step size is adapted."""
_SETTLING = 3  # the first part in so many of a stage is left out of its spread
_OVERDISPERSION = 1.5  # of the starts, in sds, where no early stage will spread the chains out
_LONGEST_STRETCH = 256  # steps, and so the rows of the compiled kernel's record
_STRETCH_SECONDS = 0.5
_MOST_GROWTH = 8  # from one stretch to the next, since a few steps say little about the time of many


class _Care(NamedTuple):
    """The steps of warm-up, and the target of the acceptance rate."""

    warmup: int
    accept: float


# A posterior that does not look Gaussian needs whitening by its own draws, and shorter steps.
_GAUSSIAN = _Care(STAGE, 0.8)
_BRISK = _Care(3 * STAGE, 0.8)
_CAUTIOUS = _Care(10 * STAGE, 0.95)
# Against a bound, the density falls doubly exponentially away from it. At 0.95, one run in six then had a divergence.
_MOST_CAUTIOUS = _Care(10 * STAGE, 0.99)
PILOT_DRAWS = 125
PILOT_CHAINS = 4


class _Tuning(NamedTuple):
    """The target of the acceptance rate, and the steps over which the step size is adapted to it."""

    accept: float
    steps: int


class _Record(NamedTuple):
    """What is kept of each step: the whitened position, the potential's gradient, and what the position stands for."""

    z: Floats
    gradient: Floats
    draws: Draws


class Nuts(NamedTuple):
    """A request for draws under a prior, for any likelihood.

    Attributes:
        draws: For each chain.
        warmup: The steps before it draws, or `None` to go by the posterior's shape.
        accept: The target acceptance rate, likewise.
    """

    prior: Prior
    draws: int
    chains: int
    rng: np.random.Generator
    warmup: int | None = None
    accept: float | None = None

    def sample(self, likelihood: LogLikelihood, guess: Quadratic) -> Draws:
        """`guess` approximates the likelihood. A hasty run with a divergence is replaced by a careful one."""
        target, is_gaussian = locate(likelihood, self.prior, guess)
        care = self._first_care(is_gaussian)
        found = self._with(care, target)
        is_hasty = care.accept < _CAUTIOUS.accept and self.accept is None
        if is_hasty and found.statistics["diverging"].any():
            return self._with(_MOST_CAUTIOUS, target)
        return found

    def pilot(self, likelihood: LogLikelihood, guess: Quadratic) -> Draws:
        """A few hundred draws, which show where the posterior lies."""
        target, is_gaussian = locate(likelihood, self.prior, guess)
        warmup, accept = _GAUSSIAN if is_gaussian else _BRISK
        return _sample(target, warmup, PILOT_DRAWS, PILOT_CHAINS, accept, self.rng)

    def _first_care(self, is_gaussian: bool) -> _Care:
        if is_gaussian:
            return _GAUSSIAN
        if self.prior.bounds is not None:
            return _MOST_CAUTIOUS
        return _BRISK if self.prior.functions.pools else _CAUTIOUS

    def _with(self, care: _Care, target: Target) -> Draws:
        warmup = care.warmup if self.warmup is None else self.warmup
        progress.expect(self.chains * (warmup + self.draws))
        return _sample(target, warmup, self.draws, self.chains, self.accept or care.accept, self.rng)


def _sample(
    target: Target,
    warmup: int,
    draws: int,
    chains: int,
    accept: float,
    rng: np.random.Generator,
) -> Draws:
    """Take `warmup` steps in stages, aiming at the acceptance rate `accept`, and then draw."""
    stages = _early_stages(warmup)
    last_stage = warmup - sum(stages)
    tuning = _Tuning(accept, min(last_stage, STAGE))
    dimension = len(target.center)
    positions: Floats = rng.normal(size=(chains, dimension))
    if not stages:
        positions *= _OVERDISPERSION
    for length in stages:
        visited, gradients, _ = _run(target, positions, length, tuning, rng)
        settled = [rows[:, length // _SETTLING :].reshape(-1, dimension) for rows in (visited, gradients)]
        spread = Spread.matching(*settled)
        positions = spread.whiten(visited[:, -1])
        target = target.moved(spread.mean, spread.root)
    record = _run(target, positions, last_stage + draws, tuning, rng)
    return jax.tree.map(lambda rows: rows[:, last_stage:], record.draws)


def _early_stages(warmup: int) -> list[int]:
    """The lengths of the stages before the last. They grow, and a rest too short to repeat one joins it."""
    remaining = warmup - STAGE
    stages: list[int] = []
    while remaining >= STAGE:
        length = STAGE * (len(stages) + 1)
        stages.append(length if remaining >= 2 * length else remaining)
        remaining -= stages[-1]
    return stages


def _run(target: Target, positions: Floats, steps: int, tuning: _Tuning, rng: np.random.Generator) -> _Record:
    """Run a new chain from each of the `positions`. The record's arrays begin (chains, steps)."""
    chains = range(len(positions))
    devices = list(itertools.islice(itertools.cycle(local_devices()), len(chains)))
    targets = {device: jax.device_put(target, device) for device in devices}
    states = [jax.device_put(_initial_state(target, z, rng), device) for z, device in zip(positions, devices)]

    def advance(chain: int, count: int) -> _Record:
        states[chain], record = _stretch(targets[devices[chain]], states[chain], count, *tuning)
        return jax.tree.map(lambda rows: np.asarray(rows)[:count], record)

    stretches = []
    done = 0
    count = 1
    while done < steps:
        began = time.perf_counter()
        count = min(count, steps - done)
        # The first step may compile, which threads would each do for themselves.
        mapper = each if done else map
        records = list(mapper(partial(advance, count=count), chains))
        stretches.append(jax.tree.map(lambda *rows: np.stack(rows), *records))
        done += count
        progress.report(count * len(chains), "draws")
        count = _next_count(count, time.perf_counter() - began)
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *stretches)


def _next_count(count: int, seconds: float) -> int:
    """The steps of the next stretch, given how long the last took."""
    most = min(_MOST_GROWTH * count, _LONGEST_STRETCH)
    return int(np.clip(_STRETCH_SECONDS * count / seconds, 1, most))


def _initial_state(target: Target, z: Floats, rng: np.random.Generator) -> HMCState:
    """At `z`, or as much nearer to the centre as makes the density finite."""
    value, gradient = potential_at(target, z)
    while not np.isfinite(value):
        z = z / 2
        value, gradient = potential_at(target, z)
    key_data = rng.integers(2**32, size=2, dtype=np.uint32)
    step_size = np.float64(len(z) ** -0.25)  # how the best step on a standard normal scales with dimension
    return _first_state(ParamInfo(z, np.float64(value), gradient), key_data, step_size)


@jax.jit
def _first_state(start: ParamInfo, key_data: jax.Array, step_size: jax.Array) -> HMCState:
    """`start` holds the potential and its gradient, so this needs no target, and is compiled once per dimension."""
    key = splitmix_key(key_data)
    any_tuning = _Tuning(0.8, STAGE)  # a first state does not depend on it
    state, _ = _kernel(lambda z: jnp.zeros(()), start, key, step_size, any_tuning)
    return state


def _kernel(
    potential: Callable[[jax.Array], jax.Array],
    start: ParamInfo,
    key: jax.Array,
    step_size: jax.Array | float,
    tuning: _Tuning,
) -> tuple[HMCState, Callable[[HMCState], HMCState]]:
    """NumPyro's first state and its step. The step learns its settings only when that state is made."""
    initialize, step = hmc(potential_fn=potential)
    state = initialize(
        start,
        tuning.steps,
        step_size=step_size,
        adapt_mass_matrix=False,
        target_accept_prob=tuning.accept,
        trajectory_length=None,
        rng_key=key,
    )
    return state, step


@partial(jax.jit, static_argnames="adapted")
def _stretch(
    target: Target, state: HMCState, count: int, accept: float, adapted: int
) -> tuple[HMCState, _Record]:
    """Take `count` steps, and record them in the first rows. One compiled loop serves every count."""
    any_start = ParamInfo(state.z, 0.0, state.z)  # only the step is wanted
    _, step = _kernel(target.potential, any_start, state.rng_key, 1.0, _Tuning(accept, adapted))

    def take_step(number: jax.Array, carry: tuple[HMCState, _Record]) -> tuple[HMCState, _Record]:
        before, record = carry
        after = step(before)
        record = jax.tree.map(lambda rows, row: rows.at[number].set(row), record, _report(target, after))
        return after, record

    shapes = jax.eval_shape(_report, target, state)
    empty = jax.tree.map(lambda row: jnp.zeros((_LONGEST_STRETCH, *row.shape), row.dtype), shapes)
    return jax.lax.fori_loop(0, count, take_step, (state, empty))


def _report(target: Target, state: HMCState) -> _Record:
    """One row of a record, with the statistics under ArviZ's names."""
    unfolded: Any = target.unfold(state.z)  # traced here, and NumPy's by the time that it is read
    statistics = {
        "diverging": state.diverging,
        "energy": state.energy,
        "lp": -state.potential_energy,
        "n_steps": state.num_steps,
        "acceptance_rate": state.accept_prob,
        "step_size": state.adapt_state.step_size,
    }
    return _Record(state.z, state.z_grad, Draws(unfolded.theta, unfolded.sites, statistics))

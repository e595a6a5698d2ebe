"""The true posterior of a few parameters, under a likelihood that reweights one pool of simulations.

A *round* simulates labels at some *anchors*, which are draws from the posterior so far, and pools them with the last
rounds' as a `Mixture`. The posterior is sampled under that likelihood, by NUTS unless a simpler sampler will do.
The likelihood is accepted when

- the last round hardly changed it,
- each quarter of the pool gives nearly the same posterior, and
- enough simulations count at nearly every draw.
"""

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.bayes.independence import independent_draws
from pgmdep.inference.bayes.likelihoods import LogLikelihood, Quadratic
from pgmdep.inference.bayes.nuts import PILOT_CHAINS, PILOT_DRAWS, Nuts
from pgmdep.inference.bayes.simulated.pool import Pool, Round
from pgmdep.inference.bayes.simulated.request import Request, Simulated, TooRough
from pgmdep.inference.partition.simulation import Simulation
from pgmdep.inference.sampling.predictive import probes
from pgmdep.inference.solution import Draws
from pgmdep.support.types import Floats

MOST_COEFFICIENTS = 8
"""The share of a pool that counts at one draw falls by a third with each coefficient, and is then about 2%."""
_ANCHORS = 32  # in a round
_WEAKEST = 4  # of the anchors, which go where the fewest simulations count
_KEPT_ROUNDS = 3  # each makes NUTS slower
_MOST_ROUNDS = 12  # each of which can move or widen the posterior severalfold
_MOST_NOISY_ROUNDS = 3  # after which the pool is full of good anchors, and will not improve
_CHECKED_DRAWS = 500
_MOST_CHANGE = 0.35  # the sd of what a round adds to the log-likelihood. Noise alone gives up to 0.25
_MOST_ERROR = 0.05  # of a mean or an sd, in sds: what 400 independent draws would leave


def reweighted_posterior(request: Request) -> Simulated:
    """Simulate in rounds until the likelihood passes its checks.

    Raises:
        TooRough: If it never does.
        NotMixed: If the labels do not mix at some anchor.
    """
    likelihood, guess, nuts = request
    ground = likelihood.ground
    layout = ground.layout
    simulation = Simulation(likelihood, 2 * _ANCHORS, nuts.rng)
    budget = budgets.reweighted_draws(len(layout.free))
    draws = budget.power_of_two(likelihood.at_zero.joint.work)
    capacity = _KEPT_ROUNDS * simulation.width * draws

    def simulate(anchors: Floats) -> Round:
        etas = simulation.etas(anchors)
        return Round(anchors, [ensemble.draw(etas, draws) for ensemble in simulation.ensembles])

    rough = _some(_pilot(nuts, guess, guess))
    # Not at the guess's edges, which may lie where the posterior is not and the labels are slow.
    rounds = [simulate(nuts.rng.choice(rough, _ANCHORS, replace=False))]
    pool = Pool(layout, simulation, rounds)
    noisy_rounds = 0
    for _ in range(_MOST_ROUNDS):
        thetas = _some(_pilot(nuts, pool.likelihood.padded(capacity), pool.around))
        before, sizes = pool.values(thetas)
        weakest = thetas[np.argsort(sizes)[:_WEAKEST]]
        others = probes(ground, thetas, _ANCHORS - _WEAKEST, nuts.rng)
        rounds = [*rounds, simulate(np.vstack([weakest, others]))][-_KEPT_ROUNDS:]
        pool = Pool(layout, simulation, rounds)
        after, _ = pool.values(thetas)
        if np.std(after - before) > _MOST_CHANGE:
            continue
        error = pool.error(thetas)
        if error <= _MOST_ERROR:
            found = _sample(nuts, pool.likelihood.padded(capacity), pool.around)
            if pool.covers(_some(found)):
                count = len(rounds) * simulation.width * draws
                return Simulated(found, f"by reweighting {count:,} labellings, {simulation.method}", error)
        noisy_rounds += 1
        if noisy_rounds > _MOST_NOISY_ROUNDS:
            break
    raise TooRough("Reweighted simulations do not settle on one likelihood.")


def _pilot(nuts: Nuts, likelihood: LogLikelihood, guess: Quadratic) -> Draws:
    found = independent_draws(likelihood, nuts.prior, guess, (PILOT_CHAINS, PILOT_DRAWS), nuts.rng)
    return found or nuts.pilot(likelihood, guess)


def _sample(nuts: Nuts, likelihood: LogLikelihood, guess: Quadratic) -> Draws:
    found = independent_draws(likelihood, nuts.prior, guess, (nuts.chains, nuts.draws), nuts.rng)
    return found or nuts.sample(likelihood, guess)


def _some(draws: Draws) -> Floats:
    """Enough evenly spaced rows of `theta` for a check."""
    rows = draws.theta.reshape(-1, draws.theta.shape[-1])
    return rows[np.linspace(0, len(rows) - 1, _CHECKED_DRAWS).astype(int)]

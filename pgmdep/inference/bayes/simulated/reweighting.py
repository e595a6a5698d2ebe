"""The true posterior of a few parameters, under a likelihood that reweights one pool of simulations.

A *round* simulates labels at some *anchors*, which are draws from the posterior so far, and pools them with the last
rounds' as a `Mixture`. NUTS then runs under that likelihood. It is accepted when

- the last round hardly changed it,
- each quarter of the pool gives nearly the same posterior, and
- enough simulations count at nearly every draw.
"""

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.bayes.simulated.pool import Pool, Round
from pgmdep.inference.bayes.simulated.request import Request, Simulated, TooRough
from pgmdep.inference.bayes.target import locate
from pgmdep.inference.optimize.matrices import whitener
from pgmdep.inference.partition.simulation import Simulation
from pgmdep.inference.sampling.predictive import probes
from pgmdep.inference.solution import Draws
from pgmdep.support.types import Floats

MOST_COEFFICIENTS = 8
"""The share of a pool that counts at one draw falls by a third with each coefficient, and is then about 2%."""
_ANCHORS = 32  # in a round
_WEAKEST = 4  # of the anchors, which go where the fewest simulations count
_OVERDISPERSION = 1.2  # of the first anchors, since the guess is rough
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
    likelihood, _, nuts = request
    ground = likelihood.ground
    layout = ground.layout
    simulation = Simulation(likelihood, 2 * _ANCHORS, nuts.rng)
    budget = budgets.reweighted_draws(len(layout.free))
    draws = budget.power_of_two(likelihood.at_zero.joint.work)
    capacity = _KEPT_ROUNDS * simulation.width * draws

    def simulate(anchors: Floats) -> Round:
        etas = simulation.etas(anchors)
        return Round(anchors, [ensemble.draw(etas, draws) for ensemble in simulation.ensembles])

    rounds = [simulate(_first_anchors(request))]
    pool = Pool(layout, simulation, rounds)
    noisy_rounds = 0
    for _ in range(_MOST_ROUNDS):
        thetas = _some(nuts.pilot(pool.likelihood.padded(capacity), pool.around))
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
            found = nuts.sample(pool.likelihood.padded(capacity), pool.around)
            if pool.covers(_some(found)):
                count = len(rounds) * simulation.width * draws
                return Simulated(found, f"by reweighting {count:,} labellings, {simulation.method}", error)
        noisy_rounds += 1
        if noisy_rounds > _MOST_NOISY_ROUNDS:
            break
    raise TooRough("Reweighted simulations do not settle on one likelihood.")


def _first_anchors(request: Request) -> Floats:
    """Around the posterior's mode under the guess or, where a prior function may have none, around the guess."""
    layout = request.likelihood.layout
    guess = request.guess
    prior = request.nuts.prior
    rng = request.nuts.rng
    if prior.functions:
        precision = guess.precision[np.ix_(layout.free, layout.free)]
        scores = _OVERDISPERSION * rng.normal(size=(_ANCHORS, len(precision)))
        thetas = guess.center + layout.expand(scores @ whitener(precision).T)
        return np.clip(thetas, layout.lower, layout.upper)
    target, _ = locate(guess, prior, guess)
    return target.unfold_rows(_OVERDISPERSION * rng.normal(size=(_ANCHORS, prior.dimension))).theta


def _some(draws: Draws) -> Floats:
    """Enough evenly spaced rows of `theta` for a check."""
    rows = draws.theta.reshape(-1, draws.theta.shape[-1])
    return rows[np.linspace(0, len(rows) - 1, _CHECKED_DRAWS).astype(int)]

"""The exchange algorithm (Murray, Ghahramani and MacKay, 2006).

An *auxiliary* draw w of the labels at the proposed parameters t' cancels both partition functions. With T the
sufficient statistics and y the data, a symmetric proposal from t has the log acceptance ratio

    log prior(t') - log prior(t) + (t' - t) . (T(y) - T(w))

w comes from a chain that starts at the data and runs for several correlation times, which are measured at
the posterior's centre and again at its edges. Hidden labels in y are drawn anew before each proposal.
"""

import jax
import numpy as np

from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.bayes.target import Spread, Target, UnfoldedRows, locate
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.sampling.chains import KINDS
from pgmdep.inference.sampling.choice import NotMixed, equilibrate
from pgmdep.inference.sampling.driver import Sampler
from pgmdep.inference.sampling.predictive import extremes
from pgmdep.inference.solution import Draws
from pgmdep.support import limits, progress
from pgmdep.support.errors import EstimationError, ModelError
from pgmdep.support.types import Classes, Floats, Mask

_STAGES = (60, 90, 150)  # of warm-up, in draws
_SETTLING = 4  # the first part in so many of a stage is left out of its spread
# One draw in so many, at each edge of the posterior, is too rare to tune the auxiliary chain for.
_OUTLYING = 50
_CORRELATION_TIMES = 3  # that the auxiliary chain runs for
_IMPUTATION_STEPS = 2  # of the hidden labels' chain, between proposals
_FIRST_SCALE = 2.4  # over sqrt(dimension): the best step of a random walk on a standard normal
_WALK_SHARE = 0.7  # of the scale, for the proposals that are a random walk
_TARGET_ACCEPTANCE = 0.3
_ADAPTATION_RATE = 0.3  # the change of the log scale, per unit by which a draw's acceptance misses the target


class _Walk:
    """Chains of parameters, at positions z (chains, dimension) in the whitened coordinates of a `Target`.

    Only the target's coordinates and prior are used. Call `tune` before the first `run`.

    Attributes:
        kind: Of the auxiliary chain.
        steps: That the auxiliary chain takes for each proposal.
        thin: The proposals between two draws.
    """

    def __init__(self, likelihood: Likelihood, target: Target, z: Floats, rng: np.random.Generator) -> None:
        dimension = target.prior.dimension
        self._likelihood = likelihood
        self._rng = rng
        self._data = likelihood.labels.start(len(z))
        self._observed = self._statistics(self._data)
        self._scale = _FIRST_SCALE / np.sqrt(dimension)
        self._moves = 0
        self.kind = "gibbs"
        self.steps = 0
        self.thin = 2 * (dimension * 3 // 4 + 1)  # even, so that both kinds of proposal count alike
        self._place(target, z)

    def unfold(self, z: Floats) -> UnfoldedRows:
        """What the positions `z` (rows, dimension) stand for."""
        return self._target.unfold_rows(z)

    def whiten(self, spread: Spread) -> None:
        """Change to the coordinates in which that spread is standard. The chains' parameters stay as they are."""
        self._place(self._target.moved(spread.mean, spread.root), spread.whiten(self._z))

    def tune(self, thetas: Floats) -> None:
        """Lengthen the auxiliary chain until it forgets its start at all these parameters."""
        joint = self._likelihood.at_zero.joint
        for theta in thetas:
            sampler = equilibrate(joint, theta, self._rng)
            if sampler.tempered:
                raise NotMixed(
                    "The exchange algorithm needs a fresh draw of the labels for every proposal, and within "
                    "this posterior only tempering mixes. Use pg.nuts."
                )
            if sampler.cost > KINDS[self.kind].cost:
                self.kind = sampler.kind
                self.steps = 0
            if sampler.kind == self.kind:
                self.steps = max(self.steps, _CORRELATION_TIMES * sampler.thin)
        self._auxiliary = Sampler(self.kind, joint, thetas[0], self._data, self._rng)

        latent = self._likelihood.at_zero.latent
        if latent is not None:
            chains = len(self._z)
            sampler = equilibrate(latent, thetas[0], self._rng, chains=chains)
            kind = self.kind if sampler.tempered else sampler.kind  # each chain has its own parameters
            self._imputer = Sampler(kind, latent, thetas[0], sampler.state[:, :chains], self._rng)

    def run(self, draws: int, *, adapt: bool) -> tuple[Floats, Floats]:
        """Positions (chains, draws, dimension) and acceptance rates (chains, draws)."""
        positions = []
        rates = []
        for _ in range(draws):
            rate = np.mean([self._move() for _ in range(self.thin)], axis=0)
            rates.append(rate)
            positions.append(self._z.copy())
            if adapt:
                self._scale *= np.exp(_ADAPTATION_RATE * (rate.mean() - _TARGET_ACCEPTANCE))
            progress.report(len(self._z), "draws")
        return np.stack(positions, axis=1), np.stack(rates, axis=1)

    def _place(self, target: Target, z: Floats) -> None:
        self._target = target
        self._z = z
        self._theta, self._log_prior, _ = self.unfold(z)

    def _move(self) -> Mask:
        """One proposal per chain. Says which were accepted."""
        z, log_ratio = self._propose()
        if self._likelihood.at_zero.latent is not None:
            self._impute()
        theta, log_prior, _ = self.unfold(z)
        self._auxiliary.place(self._data)
        self._auxiliary.aim(theta)
        simulated = self._statistics(self._auxiliary.run(self.steps))
        exchanged = ((theta - self._theta) * (self._observed - simulated)).sum(axis=1)
        log_ratio = log_ratio + (log_prior - self._log_prior + exchanged)
        log_uniform = -self._rng.exponential(size=len(z))
        accepted = log_uniform < log_ratio
        self._z[accepted] = z[accepted]
        self._theta[accepted] = theta[accepted]
        self._log_prior[accepted] = log_prior[accepted]
        return accepted

    def _propose(self) -> tuple[Floats, Floats]:
        """In turn a random walk, and a step that keeps N(0, I) invariant; with log q(back) - log q(forth)."""
        noise = self._rng.normal(size=self._z.shape)
        self._moves += 1
        if self._moves % 2:
            return self._z + _WALK_SHARE * self._scale * noise, np.zeros(len(noise))
        fresh = min(self._scale, 1)
        z = np.sqrt(1 - fresh**2) * self._z + fresh * noise
        return z, ((z**2).sum(axis=1) - (self._z**2).sum(axis=1)) / 2

    def _impute(self) -> None:
        self._imputer.aim(self._theta)
        self._data = self._likelihood.labels.states(self._imputer.run(_IMPUTATION_STEPS))
        self._observed = self._statistics(self._data)

    def _statistics(self, states: Classes) -> Floats:
        """Shape (chains, coefficients). The last column, which no coefficient multiplies, is left out."""
        return self._likelihood.at_zero.joint.statistics(states)[:, :-1]


def check_exchangeable(likelihood: Likelihood, prior: Prior) -> None:
    """Refuse a coding without fixed sufficient statistics, and more parameters than a random walk can explore."""
    if not likelihood.is_log_linear:
        raise ModelError(
            "The exchange algorithm does not serve the centred coding. Use pg.nuts with likelihood='true'."
        )
    if prior.dimension > limits.EXCHANGE_DIMENSIONS:
        raise EstimationError(
            f"The exchange algorithm is a random walk, and {prior.dimension:,} parameters are over its limit of "
            f"{limits.EXCHANGE_DIMENSIONS}. Use pg.nuts with likelihood='true'."
        )


def exchange_draws(
    likelihood: Likelihood,
    guess: Quadratic,
    prior: Prior,
    draws: int,
    chains: int,
    rng: np.random.Generator,
) -> tuple[Draws, str]:
    """The posterior's draws, and how the labels were simulated.

    Raises:
        NotMixed: If no chain that can run at separate parameters mixes within the posterior.
    """
    progress.expect(chains * (sum(_STAGES) + draws))
    target, _ = locate(guess, prior, guess)
    walk = _Walk(likelihood, target, rng.normal(size=(chains, prior.dimension)), rng)
    # A row per chain, a shape that is compiled already.
    centers = walk.unfold(np.zeros((chains, prior.dimension)))
    walk.tune(centers.theta[:1])
    _warm_up(walk, likelihood)

    positions, rates = walk.run(draws, adapt=False)
    unfolded = walk.unfold(positions.reshape(chains * draws, -1))
    by_chain = jax.tree.map(lambda rows: rows.reshape(chains, draws, *rows.shape[1:]), unfolded)
    method = f"{walk.thin} proposals per draw, each with {walk.steps} steps of {walk.kind}"
    return Draws(by_chain.theta, by_chain.sites, {"acceptance_rate": rates}), method


def _warm_up(walk: _Walk, likelihood: Likelihood) -> None:
    """Whiten anew after each stage and, from the second on, tune the auxiliary chain at the posterior's edges."""
    for stage, length in enumerate(_STAGES):
        positions, _ = walk.run(length, adapt=True)
        visited = positions[:, length // _SETTLING :].reshape(-1, positions.shape[-1])
        if stage:
            thetas = walk.unfold(visited).theta
            edges = extremes(likelihood.ground, thetas, len(thetas) // _OUTLYING)
            walk.tune(np.vstack([thetas[:1], edges]))
        walk.whiten(Spread.of(visited))

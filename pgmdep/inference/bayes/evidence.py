"""The evidence: the integral of the prior times the likelihood, from draws of the true posterior.

It is found by bridge sampling (Meng and Wong, 1996) between the posterior and a Gaussian *proposal* q in the prior's
unconstrained coordinates. A point's log weight is `log prior + log-likelihood - log q`, and Bennett's equation joins
the weights of the proposal's points with those of the posterior's.

Where the likelihood is not exact, log Z is annealed once, at the posterior's centre. A short further annealing between
the centre and each point gives the rest. It runs one way for the proposal's points and the other for the posterior's,
which keeps Bennett's equation exact however noisy each run is (Crooks, 2000).
"""

import contextlib
import math
from typing import NamedTuple, Protocol

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.bayes.priors import Prior
from pgmdep.inference.bayes.target import unfold_points
from pgmdep.inference.partition.annealing import bennett
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.simulation import Simulation
from pgmdep.inference.sampling.diagnostics import effective_sizes
from pgmdep.inference.sampling.ensemble import Ensemble
from pgmdep.inference.sampling.predictive import probes
from pgmdep.inference.solution import Draws, Estimate
from pgmdep.kernels.codings.interfaces import natural_rows
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.support import progress
from pgmdep.support.errors import EstimationError
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Floats

# Points on each side. A proposal fits worse in more dimensions, and a thousand give an error of 0.02 in a few.
_FEWEST_POINTS = 1000
_POINTS_PER_DIMENSION = 40
_FEWEST_AFFORDED = 256
_SETTLING = 3  # intervals before a run, which leave half a percent of the last
_STEP_RANGE = (2, 32)  # of a run, which otherwise has one for each coefficient, and so a variance of about 1
_IMPOSSIBLE = 1000  # below any log weight that counts
_ROUNDING = 1e-3  # in log-odds, which allows for an intercept beside a time stamp
_LEAST_VARIANCE = 1e-8  # of a standardised direction of the proposal


class _Values(Protocol):
    """Log-likelihoods at rows of `theta`, less that of a `base` whose error is common to all."""

    base: Estimate
    most_points: float

    def __call__(self, thetas: Floats, *, of_posterior: bool) -> Floats: ...


class _ExactValues:
    """Raises `TooWide` if elimination would be slow."""

    base = Estimate(0.0, 0.0, "exact")
    most_points = math.inf

    def __init__(self, likelihood: Likelihood) -> None:
        natural, self._parameters = likelihood.natural
        self._exact = ExactLikelihood(natural, budgets.EXACT_EVIDENCE_COST)

    def __call__(self, thetas: Floats, *, of_posterior: bool) -> Floats:
        return np.array([self._exact.value(eta) for eta in natural_rows(self._parameters, thetas)])


class _AnnealedValues:
    """For the proposal's points, their exponentials are unbiased. For the posterior's, the reciprocals of those are."""

    def __init__(self, likelihood: Likelihood, thetas: Floats, rng: np.random.Generator) -> None:
        work = likelihood.at_zero.joint.work
        simulation = Simulation(likelihood, budgets.EVIDENCE_CHAINS.power_of_two(work), rng)
        simulation.check(probes(likelihood.ground, thetas, simulation.width // 2, rng))
        center = thetas.mean(axis=0)
        self._simulation = simulation
        self._center = simulation.etas(center[None])
        self._steps = int(np.clip(len(likelihood.layout.free), *_STEP_RANGE))
        affordable = budgets.EVIDENCE_STEPS.count(work * simulation.effort) / (self._steps + _SETTLING)
        self.most_points = max(affordable, _FEWEST_AFFORDED)
        self.base = likelihood.sampled(center, rng, budgets.EVIDENCE_RUNS.power_of_two(work))

    def __call__(self, thetas: Floats, *, of_posterior: bool) -> Floats:
        simulation = self._simulation
        values = []
        for rows in blocks(len(thetas), simulation.width):
            by_chain = np.resize(thetas[rows], (simulation.width, thetas.shape[1]))
            shifts = simulation.etas(by_chain) - self._center
            total = shifts @ simulation.linear
            for sign, ensemble in zip(simulation.signs, simulation.ensembles):
                total += sign * self._log_ratios(ensemble, shifts, outward=of_posterior == (sign < 0))
            values.append(total)
        return np.concatenate(values)[: len(thetas)]

    def _log_ratios(self, ensemble: Ensemble, shifts: Floats, *, outward: bool) -> Floats:
        """log Z at each shift from the centre, less that at the centre, by one run away from it or towards it."""
        fractions = np.arange(self._steps) / self._steps
        total = np.zeros(len(shifts))
        for number, fraction in enumerate(fractions if outward else 1 - fractions):
            statistics = ensemble.statistics(self._center + fraction * shifts, 1 if number else _SETTLING)
            total += np.vecdot(statistics, shifts)
            progress.report()
        return total / self._steps


class _Proposal(NamedTuple):
    """The Gaussian of `mean + root @ z`."""

    mean: Floats
    root: Floats

    @classmethod
    def fitted_to(cls, points: Floats) -> "_Proposal":
        """With its axes from one half of the points and their lengths from the other (Lam, 2016), and the reverse.

        In many dimensions, the plain covariance of a sample has axes that are long or short by chance.
        """
        mean = points.mean(axis=0)
        scales = points.std(axis=0)
        halves = np.array_split((points - mean) / scales, 2)
        correlation = np.zeros((len(mean), len(mean)))
        for first, second in (halves, halves[::-1]):
            _, axes = np.linalg.eigh(first.T @ first)
            variances = np.maximum(np.mean((second @ axes) ** 2, axis=0), _LEAST_VARIANCE)
            correlation += axes * variances @ axes.T / 2
        return cls(mean, scales[:, None] * np.linalg.cholesky(correlation))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return self.mean + rng.normal(size=(count, len(self.mean))) @ self.root.T

    def log_density(self, points: Floats) -> Floats:
        z = np.linalg.solve(self.root, (points - self.mean).T)
        log_volume = np.log(np.diag(self.root)).sum() + len(self.mean) * math.log(2 * math.pi) / 2
        return -(z**2).sum(axis=0) / 2 - log_volume


def log_evidence(likelihood: Likelihood, prior: Prior, draws: Draws, rng: np.random.Generator) -> Estimate:
    """From draws of the true posterior under a proper prior.

    Raises:
        EstimationError: If the posterior is too unlike a Gaussian for its number of draws, or the labels do not mix.
    """
    constant = prior.log_constant(rng)
    chains, length, size = draws.theta.shape
    thetas = draws.theta.reshape(-1, size)
    sites = {name: values.reshape(-1, *values.shape[2:]) for name, values in draws.sites.items()}
    points = prior.points(thetas, sites)
    # A saved posterior's sites could be in the coordinates of another release's priors.
    mismatch = unfold_points(prior, points[:1]).theta - thetas[0]
    if np.abs(mismatch * likelihood.layout.effects).max() > _ROUNDING:
        raise EstimationError("The evidence cannot be computed from these saved draws. Fit the model again.")
    points = points.reshape(chains, length, -1)
    values = _values_of(likelihood, thetas, rng)

    def log_weights(proposal: _Proposal, points: Floats, *, of_posterior: bool) -> Floats:
        theta, log_prior, _ = unfold_points(prior, points)
        return log_prior + values(theta, of_posterior=of_posterior) - proposal.log_density(points)

    # A proposal would favour the draws that it was fitted to, so each half of the chains is weighed by the other's.
    halves = [part.reshape(-1, prior.dimension) for part in np.array_split(points, 2, axis=1)]
    wanted = max(_FEWEST_POINTS, _POINTS_PER_DIMENSION * prior.dimension)
    count = int(min(wanted, values.most_points, 2 * len(halves[1]))) // 2
    forward = []
    backward = []
    for fitted, weighed in (halves, halves[::-1]):
        proposal = _Proposal.fitted_to(fitted)
        chosen = weighed[np.linspace(0, len(weighed) - 1, count).astype(int)]
        forward.append(log_weights(proposal, proposal.draw(count, rng), of_posterior=False))
        backward.append(log_weights(proposal, chosen, of_posterior=True))
    value, error = _bridge(np.array(forward), np.array(backward))
    base = values.base
    method = "bridge sampling" if isinstance(values, _ExactValues) else "bridge sampling and annealing"
    return Estimate(value + base.value + constant, math.hypot(error, base.se), method)


def _values_of(likelihood: Likelihood, thetas: Floats, rng: np.random.Generator) -> _Values:
    with contextlib.suppress(TooWide):
        return _ExactValues(likelihood)
    return _AnnealedValues(likelihood, thetas, rng)


def _bridge(forward: Floats, backward: Floats) -> tuple[float, float]:
    """The log of the integral and its error, from each side's log weights (halves, points)."""
    # A point of the proposal that the prior rules out has no weight, and a finite stand-in keeps the root bracketed.
    possible = np.where(np.isfinite(forward), forward, backward.min() - _IMPOSSIBLE)
    found = bennett(possible.ravel(), backward.ravel())
    if found is None:
        raise EstimationError(
            "The evidence cannot be computed: the posterior is too unlike a Gaussian for this number of draws. "
            "Raise draws=, or rank by 'loo'."
        )
    value, error = found
    correlation_time = backward.size / effective_sizes(backward[..., None])[0]
    return value, error * math.sqrt(max(correlation_time, 1))

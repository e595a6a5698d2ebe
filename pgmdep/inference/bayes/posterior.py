"""Choosing a likelihood for a posterior, and sampling under it.

- `"pseudo"` is the pseudo-likelihood as it is, whose intervals may be too narrow.
- `"calibrated"` is the same, stretched about the MPLE until its curvature matches that estimate's covariance.
- `"exact"` is the true likelihood by variable elimination, which needs a narrow graph.
- `"simulated"` is the true likelihood as simulated labels give it, within an error that is checked.
- `"true"` is whichever of the last two is quicker.
- `"exchange"` gives the true posterior by a simulation for each proposal, which is slow and needs few parameters.
"""

import contextlib
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference import budgets
from pgmdep.inference.bayes import interpolation
from pgmdep.inference.bayes.exchange import check_exchangeable, exchange_draws
from pgmdep.inference.bayes.guess import exact_guess, simulated_guess
from pgmdep.inference.bayes.likelihoods import Exact, Quadratic
from pgmdep.inference.bayes.nuts import Nuts
from pgmdep.inference.bayes.priors import build_prior
from pgmdep.inference.bayes.routes import calibration_to_widen, valid_route
from pgmdep.inference.bayes.simulated.request import Request, TooRough
from pgmdep.inference.bayes.simulated.routes import simulated_draws
from pgmdep.inference.bayes.stand_in import StandIn, around_mple, without_mple
from pgmdep.inference.optimize.existence import NoEstimate, check_size
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.robust.check import Robustness
from pgmdep.inference.sampling.choice import NotMixed
from pgmdep.inference.solution import Draws, Rival, Solution
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.support import limits, progress
from pgmdep.support.errors import EstimationError, ModelError
from pgmdep.support.types import Floats

_NO_WAY_ROUND = (
    "The graph is too wide for a quick elimination, so the true posterior is out of reach. Tighter priors or bounds "
    "on the couplings may help, and likelihood='exact' allows a slower elimination."
)
_REFUSAL = (
    "No valid posterior can be had: {reason}, so calibration would give wrong intervals, and the true posterior "
    "is out of reach, as likelihood='true' explains. Use fewer coefficients or tighter priors, pg.Horseshoe() if "
    "only a few matter, or pg.mple with a penalty. likelihood='exact' allows a slower elimination."
)


class _OutOfReach(EstimationError):
    """No route gives the true posterior."""


def _posterior(
    likelihood: str, remark: str, draws: Draws, optimum: Floats, rivals: tuple[Rival, ...]
) -> Solution:
    return Solution(likelihood, optimum, {"likelihood": remark}, rivals, draws=draws)


def _because(reason: str, solution: Solution) -> Solution:
    """With the reason why its likelihood was chosen."""
    return solution.remarking({"likelihood": f"chosen because {reason}; {solution.remarks['likelihood']}"})


@dataclass
class Sampling:
    """One request for a posterior.

    Attributes:
        draws: For each chain.
        warmup: NUTS's steps before it draws, or `None` to go by the posterior's shape.
        accept: NUTS's target acceptance rate, likewise.
        robustness: Checks and widens a calibration. Of a true posterior it can only say that the check fails.
    """

    ground: Ground
    labels: Labels
    draws: int
    chains: int
    rng: np.random.Generator
    warmup: int | None = None
    accept: float | None = None
    robustness: Robustness | None = None

    def __post_init__(self) -> None:
        if not len(self.ground.layout.free):
            raise ModelError("The model has no free coefficient, so there is no posterior to sample.")
        check_size(self.ground.layout)
        self.prior = build_prior(self.ground.layout)
        self._likelihood = Likelihood(self.ground, self.labels)
        self.nuts = Nuts(self.prior, self.draws, self.chains, self.rng, self.warmup, self.accept)

    def run(self, likelihood: str) -> Solution:
        """Sample under the likelihood of that name, or choose one if it is `"auto"`."""
        solution = self._sample(likelihood)
        if self.robustness is None or solution.method == "calibrated":
            return solution
        assert solution.draws is not None
        mean = solution.draws.theta.mean(axis=(0, 1))
        doubt = self.robustness.doubt(self.ground, self.labels, mean)
        remark = solution.remarks["likelihood"]
        return solution if doubt is None else solution.remarking({"likelihood": f"{remark}; {doubt}"})

    def _sample(self, likelihood: str) -> Solution:
        if likelihood == "auto":
            return self._auto()
        if likelihood == "true":
            return self._true()
        if likelihood == "simulated":
            return self._simulated()
        if likelihood == "exchange":
            return self._exchange()
        if likelihood == "exact":
            return self._exact(limits.ELIMINATION_COST)
        try:
            stand_in = around_mple(self.ground, self.labels, self.prior)
        except NoEstimate:
            if likelihood == "calibrated":
                raise
            stand_in = without_mple(self.ground, self.labels)
        return self._pseudo(stand_in, likelihood)

    def _auto(self) -> Solution:
        """Calibrated where that is valid, else the true posterior, else an error."""
        ground = self.ground
        if self.robustness is not None and self.robustness.is_demanded:
            return self._pseudo(calibration_to_widen(ground, self.labels, self._around_mple()), "calibrated")
        # A prior that pools coefficients turns even a small bias of the MPLE into a tight, wrong interval.
        pools = self.prior.functions.pools
        # Asked only of a hierarchy, since it builds the energy, which calibration does not need.
        is_affordable = pools and self._likelihood.at_zero.joint.work <= budgets.POOLED_WORK
        found = self._true_because("the prior is hierarchical") if is_affordable else None
        if found is not None:
            return found
        route = valid_route(ground, self.labels, self._around_mple(), self._true_because, _REFUSAL)
        if isinstance(route, Solution):
            return route
        calibrated = self._pseudo(route, "calibrated")
        if not pools:
            return calibrated
        obstacle = "is out of reach" if is_affordable else "would be slow"
        return _because(f"the true posterior {obstacle}, and the MPLE's bias is small", calibrated)

    def _around_mple(self) -> StandIn | None:
        with contextlib.suppress(NoEstimate):
            return around_mple(self.ground, self.labels, self.prior)
        return None

    def _true_because(self, reason: str) -> Solution | None:
        found = self._true_if_in_reach
        return None if found is None else _because(reason, found)

    @cached_property
    def _true_if_in_reach(self) -> Solution | None:
        """Kept, so that a failure is not waited for twice."""
        with contextlib.suppress(_OutOfReach):
            return self._true()
        return None

    def _true(self) -> Solution:
        """By the quickest route that passes its checks."""
        if not self.ground.groups and not self.labels.has_hidden:
            return self._independent()
        with contextlib.suppress(TooWide):
            return self._exact(budgets.QUICK_NUTS_COST)
        try:
            return self._simulated()
        except (TooRough, NotMixed) as failure:
            with contextlib.suppress(TooWide):
                return self._exact(budgets.SLOW_NUTS_COST)
            raise _OutOfReach(f"{failure} {_NO_WAY_ROUND}") from failure

    def _independent(self) -> Solution:
        """Without cliques, the pseudo-likelihood is the likelihood."""
        found = self._pseudo(without_mple(self.ground, self.labels), "pseudo")
        return replace(found, method="exact", remarks={"likelihood": "the labels are independent"})

    def _pseudo(self, stand_in: StandIn, likelihood: str) -> Solution:
        adjusted = likelihood == "calibrated"
        if adjusted:
            stand_in = stand_in.checked(self.robustness)
        remark = stand_in.remark if adjusted else "not calibrated, so its intervals may be too narrow"
        pseudo, guess = stand_in.likelihood(adjusted=adjusted)
        draws = self.nuts.sample(pseudo, guess)
        calibration = stand_in.calibration
        return _posterior(likelihood, remark, draws, calibration.mode.theta, calibration.rivals)

    def _exact(self, most_cost: float) -> Solution:
        """Raises `TooWide` if one elimination would cost more than `most_cost`."""
        exact = ExactLikelihood(self._likelihood, most_cost)
        guess, rivals = exact_guess(self._likelihood, exact, self.prior, self.rng)
        draws, remark = self._sample_exactly(exact, guess)
        return _posterior("exact", remark, draws, guess.center, rivals)

    def _sample_exactly(self, exact: ExactLikelihood, guess: Quadratic) -> tuple[Draws, str]:
        """Where elimination is slow, a polynomial stands in for it, if it proves close enough at the draws."""
        layout = self.ground.layout
        remark = "by variable elimination"

        def value(theta: Floats) -> float:
            progress.report()
            return exact.value(theta)

        is_slow = exact.joint.plan.cost > budgets.EXACT_NUTS_COST
        polynomial = interpolation.interpolate(value, guess, layout, self.rng) if is_slow else None
        if polynomial is not None:
            draws = self.nuts.sample(polynomial, guess)
            error = interpolation.error_at(value, polynomial, draws.theta.reshape(-1, layout.size), self.rng)
            if error < interpolation.TOLERANCE:
                return draws, f"{remark}, interpolated to within {error:.0e} of the log-likelihood"
        return self.nuts.sample(Exact.of(exact), guess), remark

    def _simulated(self) -> Solution:
        guess, rivals = simulated_guess(self._likelihood, self.prior, self.rng)
        draws, remark = simulated_draws(Request(self._likelihood, guess, self.nuts))
        return _posterior("simulated", remark, draws, guess.center, rivals)

    def _exchange(self) -> Solution:
        check_exchangeable(self._likelihood, self.prior)
        guess, rivals = simulated_guess(self._likelihood, self.prior, self.rng)
        draws, remark = exchange_draws(self._likelihood, guess, self.prior, self.draws, self.chains, self.rng)
        return _posterior("exchange", remark, draws, guess.center, rivals)

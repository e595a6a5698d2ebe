"""Choosing a likelihood for a posterior, and sampling under it."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.inference import interpolation, nuts
from pgmdep.inference.calibration import Calibration, at_penalized_mode, at_unbounded_mple
from pgmdep.inference.exchange import exchange_draws
from pgmdep.inference.existence import NoEstimate, check_size, uniform_curvature
from pgmdep.inference.likelihoods import Exact, Quadratic
from pgmdep.inference.mle import Start, find_start
from pgmdep.inference.newton import maximize
from pgmdep.inference.partition import ExactLikelihood, Likelihood
from pgmdep.inference.priors import build_prior, default_ridge
from pgmdep.inference.sampling import NotMixed
from pgmdep.kernels.design import build_design
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.kernels.moments import penalized
from pgmdep.support import limits
from pgmdep.support.errors import ModelError


@dataclass
class Sampling:
    """One request for a posterior. Each method returns draws, the likelihood's name, and a remark."""

    ground: Ground
    labels: Labels
    draws: int
    chains: int
    rng: np.random.Generator
    bar: Any
    warmup: int | None = None
    accept: float | None = None

    def __post_init__(self) -> None:
        if not len(self.ground.layout.free):
            raise ModelError("The model has no free coefficient, so there is no posterior to sample.")
        check_size(self.ground.layout)
        self.prior = build_prior(self.ground.layout)

    def run(self, likelihood: str) -> tuple[nuts.Draws, str, str]:
        if likelihood == "exact":
            return self.exact(limits.ELIMINATION_COST)
        try:
            imputations = np.random.default_rng(0)  # as in mple, and the same in every process
            calibration = at_unbounded_mple(
                self.ground, self.labels, imputations, lambda steps: self.bar.update(0)
            )
        except NoEstimate:
            if likelihood == "calibrated":
                raise
            if likelihood == "auto":
                return self.without_mple()
            calibration = at_penalized_mode(self.ground, self.labels)
        if likelihood == "pseudo":
            return (
                self.pseudo(calibration, False),
                "pseudo",
                "not calibrated, so its intervals may be too narrow",
            )
        return (
            self.pseudo(calibration, True),
            "calibrated",
            f"curvature matched to {calibration.sandwich.method}",
        )

    def without_mple(self) -> tuple[nuts.Draws, str, str]:
        """The true posterior if it can be had."""
        if (
            not self.ground.groups and self.labels.hidden is None
        ):  # the pseudo-likelihood is then the likelihood
            calibration = at_penalized_mode(self.ground, self.labels)
            return self.pseudo(calibration, False), "exact", "the labels are independent, and there is no MLE"
        chosen = "chosen because the MPLE does not exist; "
        if not self.ground.centered and self.prior.dimension <= max(len(self.labels.free), 10):
            with contextlib.suppress(TooWide):
                draws, name, remark = self.exact(limits.EXACT_NUTS_COST)
                return draws, name, chosen + remark
            if self.prior.dimension <= limits.EXCHANGE_DIMENSIONS:
                with contextlib.suppress(NotMixed):
                    draws, name, remark = self.exchange()
                    return draws, name, chosen + remark
        remark = (
            "there is no MPLE, so it is calibrated only where the data inform it, and the prior sets the rest"
        )
        return self.pseudo(at_penalized_mode(self.ground, self.labels), True), "calibrated", remark

    def pseudo(self, calibration: Calibration, adjusted: bool) -> nuts.Draws:
        return self.sample(*calibration.likelihood(self.ground, adjusted=adjusted))

    def sample(self, likelihood: Any, guess: Quadratic) -> nuts.Draws:
        target, gaussian = nuts.locate(likelihood, self.prior, guess)
        stages = nuts.warmup_stages(gaussian, self.warmup)
        self.bar.reset(self.chains * (sum(stages) + nuts.STAGE + self.draws))
        accept = self.accept or (0.8 if gaussian else 0.95)
        return nuts.sample(target, stages, self.draws, self.chains, accept, self.rng, self.bar.update)

    def start(self, likelihood: Likelihood) -> Start:
        """As for the MLE, but the prior identifies even aliased coefficients."""
        layout = self.ground.layout
        try:
            start = find_start(likelihood, self.rng)
        except NoEstimate:
            start = Start(
                layout.origin, uniform_curvature(build_design(self.ground, self.labels), layout), False
            )
        return start._replace(reference=start.reference + np.diag(default_ridge(layout)[layout.free]))

    def exact(self, cost: float) -> tuple[nuts.Draws, str, str]:
        likelihood, layout = Likelihood(self.ground, self.labels), self.ground.layout
        exact, start, ridge = ExactLikelihood(likelihood, cost), self.start(likelihood), default_ridge(layout)
        best = maximize(
            lambda t: penalized(exact.moments(t), t, ridge), start.theta, layout, start.reference, 1e12, 30
        )
        guess, remark = Quadratic.of(layout, best.theta, best.curvature), "by variable elimination"

        def value(theta: np.ndarray) -> float:
            self.bar.update(0)
            return exact.value(theta)

        if exact.joint.plan.cost > limits.EXACT_NUTS_COST and (
            stand_in := interpolation.interpolate(value, guess, layout, self.rng)
        ):
            draws = self.sample(stand_in, guess)
            error = interpolation.error_at(value, stand_in, draws.theta.reshape(-1, layout.size), self.rng)
            if error < interpolation.TOLERANCE:
                return draws, "exact", f"{remark}, interpolated to within {error:.0e} of the log-likelihood"
        return self.sample(Exact.of(exact), guess), "exact", remark

    def exchange(self) -> tuple[nuts.Draws, str, str]:
        likelihood = Likelihood(self.ground, self.labels)
        start = self.start(likelihood)
        draws, remark = exchange_draws(
            likelihood, start, self.prior, self.draws, self.chains, self.rng, self.bar
        )
        return draws, "exchange", remark

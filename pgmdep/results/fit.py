"""A point estimate."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from pgmdep.compiler.lower import Problem
from pgmdep.inference.newton import inverse, whitener
from pgmdep.inference.partition import Estimate
from pgmdep.results.result import Result
from pgmdep.support.errors import EstimationError


class Fit(Result):
    """A point estimate with its covariance. `pg.mple` and `pg.mle` each return a kind of it."""

    def __init__(
        self,
        problem: Problem,
        method: str,
        remarks: dict[str, str],
        theta: np.ndarray,
        covariance: np.ndarray | None,
    ) -> None:
        layout = problem.ground.layout
        self._theta, self._covariance = theta, covariance
        self._at_bound = np.isnan(layout.fixed) & ((theta <= layout.lower) | (theta >= layout.upper))
        if self._at_bound.any():
            remarks = remarks | {
                "at a bound": f"{layout.describe(np.flatnonzero(self._at_bound))}, so without interval"
            }
        super().__init__(problem, method, remarks)

    @property
    def _center(self) -> np.ndarray:
        return self._theta

    def _plausible(self, count: int, rng: np.random.Generator) -> np.ndarray | None:
        if self._covariance is None or self._at_bound.any():
            return None
        layout, root = self._layout, np.linalg.inv(whitener(self._covariance))
        return np.clip(
            self._theta + layout.expand(rng.normal(size=(count, len(root))) @ root),
            layout.lower,
            layout.upper,
        )

    def _in_user_units(self, covariance: np.ndarray) -> pd.DataFrame:
        layout = self._layout
        for _ in range(2):
            covariance = layout.to_user(layout.expand(covariance))[:, layout.free].T
        names = [layout.names[position] for position in layout.free]
        return pd.DataFrame(covariance, names, names)

    @property
    def cov(self) -> pd.DataFrame:
        """The covariance of the free coefficients."""
        if self._covariance is None:
            raise EstimationError("A penalised or neural fit has no covariance that theory supports.")
        return self._in_user_units(self._covariance)

    def _interval(self, level: float) -> np.ndarray:
        layout, errors = self._layout, np.full(self._layout.size, np.nan)
        if self._covariance is not None:
            errors[layout.free] = np.sqrt(np.diag(self.cov))
        errors[self._at_bound] = np.nan
        ends = layout.to_user(self._theta) + np.outer([-1, 1], special.ndtri((1 + level) / 2) * errors)
        return np.vstack([errors, np.clip(ends, layout.lower, layout.upper)])


class PseudoLikelihoodFit(Fit):
    """What `pg.mple` returns.

    Attributes:
        log_pseudolikelihood: Its value at the estimate, averaged over any imputed labels.
        history: The losses per response at each training step, or at each l1 that was tried.
    """

    def __init__(
        self,
        problem: Problem,
        remarks: dict[str, str],
        theta: np.ndarray,
        covariance: np.ndarray | None,
        curvature: np.ndarray | None,
        value: float,
        history: pd.DataFrame | None = None,
        networks: dict[str, Any] | None = None,
    ) -> None:
        self._curvature, self._value, self.history = curvature, value, history
        self.log_pseudolikelihood = value + float(problem.surplus.sum())
        super().__init__(
            problem, "MPLE", remarks | {"log PL": f"{self.log_pseudolikelihood:.4f}"}, theta, covariance
        )
        self._networks = networks or {}

    @property
    def naive_cov(self) -> pd.DataFrame:
        """The inverse Hessian, which a logistic regression would report. It ignores the dependence."""
        return self.cov if self._curvature is None else self._in_user_units(inverse(self._curvature))


class LikelihoodFit(Fit):
    """What `pg.mle` returns. After a sampled fit, the log-likelihood is computed when first asked for."""

    def __init__(
        self,
        problem: Problem,
        method: str,
        remarks: dict[str, str],
        theta: np.ndarray,
        covariance: np.ndarray,
        monte_carlo: np.ndarray,
        likelihood: Callable[[], Estimate],
    ) -> None:
        super().__init__(problem, method, remarks, theta, covariance)
        self._monte_carlo, self._compute_likelihood = monte_carlo, likelihood

    @cached_property
    def _likelihood(self) -> Estimate:
        return self._compute_likelihood()

    @property
    def mc_se(self) -> pd.Series:
        """The Monte Carlo error of each free coefficient, apart from its statistical `se`; 0 when exact."""
        covariance = self._in_user_units(self._monte_carlo)
        return pd.Series(np.sqrt(np.diag(covariance)), covariance.index, name="mc_se")

    @property
    def log_likelihood(self) -> float:
        """The log-probability of the known responses at the estimate."""
        return self._likelihood.value + float(self._problem.surplus.sum())

    @property
    def log_likelihood_se(self) -> float:
        """Its Monte Carlo error."""
        return self._likelihood.se

    @property
    def aic(self) -> float:
        return 2 * len(self._layout.free) - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        """With the number of responses as the sample size."""
        return (
            len(self._layout.free) * float(np.log(self._problem.labels.free.sum())) - 2 * self.log_likelihood
        )

"""The choice between the two routes."""

import contextlib

import numpy as np

from pgmdep.inference.bayes.simulated.langevin import langevin_posterior
from pgmdep.inference.bayes.simulated.request import Request, TooRough
from pgmdep.inference.bayes.simulated.reweighting import MOST_COEFFICIENTS, reweighted_posterior
from pgmdep.inference.solution import Draws


def simulated_draws(request: Request) -> tuple[Draws, str]:
    """By reweighting where that passes its checks, else by Langevin dynamics. Also says how, and with what error.

    Raises:
        TooRough: If neither does.
        NotMixed: If the labels do not mix somewhere in the posterior.
    """
    found = None
    if len(request.likelihood.layout.free) <= MOST_COEFFICIENTS:
        with contextlib.suppress(TooRough):
            found = reweighted_posterior(request)
    draws, method, error = found or langevin_posterior(request)
    statistics = draws.statistics | {"simulation_error": np.full(draws.theta.shape[:2], error)}
    remark = f"{method}; simulation moves a mean or an sd by up to about {error:.2f} sd"
    return draws._replace(statistics=statistics), remark

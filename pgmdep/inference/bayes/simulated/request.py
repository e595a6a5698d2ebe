"""What the routes to a true posterior by simulation take and give."""

from typing import NamedTuple

from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.nuts import Nuts
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.solution import Draws
from pgmdep.support.errors import EstimationError


class TooRough(EstimationError):
    """Simulation adds too much error to a posterior."""


class Request(NamedTuple):
    """A likelihood, and a Gaussian `guess` at it. `nuts` holds the prior and the draws wanted."""

    likelihood: Likelihood
    guess: Quadratic
    nuts: Nuts


class Simulated(NamedTuple):
    """Draws, how they were made, and about the most that simulation moves a mean or an sd, in sds."""

    draws: Draws
    method: str
    error: float

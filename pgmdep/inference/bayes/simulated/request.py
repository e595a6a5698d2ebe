"""What the routes to a true posterior by simulation share: what they take and give, and where they check."""

from typing import NamedTuple

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.inference.bayes.likelihoods import Quadratic
from pgmdep.inference.bayes.nuts import Nuts
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.sampling.predictive import clique_scores
from pgmdep.inference.solution import Draws
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats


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


def probes(ground: Ground, thetas: Floats, count: int, rng: np.random.Generator) -> Floats:
    """So many rows of a posterior's draws: up to half where a change of phase would first show, and the rest random.

    That is at the ends of the cliques' strengths, of the intercepts, and then of each other coefficient.
    """
    layout = ground.layout
    directions = np.hstack(
        [clique_scores(ground, thetas), thetas[:, layout.intercepts], thetas[:, layout.free]]
    )
    ends = np.column_stack([directions.argmax(axis=0), directions.argmin(axis=0)])
    chosen = list(dict.fromkeys(ends.ravel().tolist()))[: count // 2]
    return thetas[[*chosen, *rng.choice(len(thetas), count - len(chosen))]]

"""Refusing an improper prior, before any sampling, where values must be drawn from it."""

import numpy as np

from pgmdep.ground.layout import Layout
from pgmdep.inference.bayes.priors import Prior, build_prior
from pgmdep.support.errors import ModelError


def check_drawable(layout: Layout, predictive: bool) -> None:
    """Raise `ModelError` if a prior that must be drawn from is improper.

    A function is always drawn from, to find its sites. A distribution is only for the `predictive` groups.
    """
    try:
        prior = build_prior(layout)
    except NotImplementedError as error:
        raise ModelError(
            "A prior that is a function cannot draw from an improper distribution. Use a wide proper one."
        ) from error
    if predictive and not is_proper(prior):
        raise ModelError(
            "Prior predictive labels need draws from the prior, and an improper prior cannot be drawn from. Give a "
            "proper one, or check the fit with pg.gof."
        )


def is_proper(prior: Prior) -> bool:
    """Whether it integrates to 1, and its draws follow its density."""
    try:
        prior.draw(1, np.random.default_rng(0))
    except NotImplementedError:
        return False
    return prior.functions.is_normalized

"""Refusing an MLE that matches the data only as an average of modes that are all unlike them.

At the MLE the mean of each sufficient statistic is the observed one. A *gap* is a simulated statistic less the
observed. In a degenerate model the gaps lie on both sides of zero, but hardly any are near it.
"""

import numpy as np

from pgmdep.ground.layout import Layout
from pgmdep.inference import budgets
from pgmdep.inference.latent.likeness import Shares, departure, every_start_agrees
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.inference.partition.moment_search import Search, refine
from pgmdep.inference.partition.start import Start
from pgmdep.inference.sampling.predictive import Predictive
from pgmdep.support.errors import EstimationError
from pgmdep.support.parallel import blocks
from pgmdep.support.types import Floats, Ints

_NEAR = 0.25  # standard deviations, within which a fifth of a Gaussian's draws fall
_RARE = 0.001  # the share of draws near the data below which no mode holds them
_FEWEST_VARIABLES = 20  # with fewer, a statistic has gaps between its values whatever the model
_EXACT_DRAWS = (48, 2000)  # the first few clear nearly every fit
_BISECTIONS = 7  # which find the cliques' strength to within a 256th of the start's


class Degenerate(EstimationError):
    """The model has no coefficients at which it gives labellings like the data."""

    @classmethod
    def because(cls, evidence: str) -> "Degenerate":
        """The error, with what shows it and what the user can do."""
        return cls(
            f"The model is degenerate for these labels: {evidence}. Add the terms that the labels call for, such as "
            "covariates or degree(), or use pg.mple, which describes each label given its neighbours."
        )


def check_statistics(layout: Layout, theta: Floats, gaps: Floats) -> None:
    """Raise `Degenerate` if the gaps (draws, coefficients) at the MLE `theta` show it."""
    apart = degenerate_coefficients(layout, theta, gaps)
    if len(apart):
        raise Degenerate.because(
            f"at its MLE the statistic of {layout.describe(apart)} matches the data only on average, "
            "over modes that are all unlike them"
        )


def degenerate_coefficients(layout: Layout, theta: Floats, gaps: Floats) -> Ints:
    """The coefficients whose gaps are degenerate. One that is fixed, or held by a bound, need not match the data."""
    is_matched = np.isnan(layout.fixed) & (layout.lower < theta) & (theta < layout.upper)
    share_near = np.mean(np.abs(gaps) <= _NEAR * gaps.std(axis=0), axis=0)
    is_two_sided = (gaps.min(axis=0) < 0) & (gaps.max(axis=0) > 0)
    return np.flatnonzero(is_matched & is_two_sided & (share_near < _RARE))


def check_exact(likelihood: Likelihood, exact: ExactLikelihood, theta: Floats) -> None:
    """Raise `Degenerate` if exact draws at the MLE `theta` show it."""
    eliminations = exact.at(theta)
    joint = eliminations.joint.energy
    if not joint.groups or likelihood.labels.responses.sum() <= _FEWEST_VARIABLES:
        return
    rng = np.random.default_rng(0)

    def gaps(count: int) -> Floats:
        if eliminations.latent is None:
            data = likelihood.labels.state
        else:
            data = likelihood.labels.states(eliminations.latent.draw(theta, count, rng))
        drawn = eliminations.joint.draw(theta, count, rng)
        return (joint.statistics(drawn) - joint.statistics(data))[:, :-1]  # the last column is the offset's

    for draws in _EXACT_DRAWS:
        parts = blocks(draws, budgets.LABELS_AT_ONCE // len(joint))
        found = np.vstack([gaps(part.stop - part.start) for part in parts])
        if not len(degenerate_coefficients(likelihood.layout, theta, found)):
            return
    check_statistics(likelihood.layout, theta, found)


def check_phases(likelihood: Likelihood, start: Start, rng: np.random.Generator) -> None:
    """Raise, in seconds, if the MLE is a blend of ordered phases. Checked chains would take minutes to show it.

    The sign of it is that chains at the start run away from the data. Without a field every class's phase is
    equally likely, and a faint one shifts their weights. So the cliques' strength is matched without a field, and
    the field is then found by reweighting.
    """
    shares = Shares(likelihood.labels, likelihood.ground.variables)
    law = Predictive(likelihood.ground, likelihood.labels, start.theta[None])
    if every_start_agrees(law, shares, budgets.SEARCH_CHAINS, rng) or departure(law, shares, rng) is None:
        return
    search = Search(likelihood, start, rng)
    search.cross_phases()
    theta = _without_field(search)
    work = likelihood.at_zero.joint.work
    for _ in range(budgets.REWEIGHTING_ROUNDS.count(work)):
        theta, is_top = refine(search, search.simulate(theta, search.quick))
        if is_top:
            draws = max(search.quick, budgets.REFUSAL_DRAWS.count(work))
            check_statistics(likelihood.layout, theta, search.simulate(theta, draws).gaps)
            return


def _without_field(search: Search) -> Floats:
    """The fraction of the start's clique coefficients that is best when there is no field, by bisection."""
    layout = search.likelihood.layout
    cliques = search.likelihood.ground.clique_coefficients
    direction = np.zeros(layout.size)
    direction[cliques] = (search.start.theta - layout.origin)[cliques]
    fraction = 0.5
    for halvings in range(2, 2 + _BISECTIONS):
        theta = layout.origin + fraction * direction
        gradient, _, _ = search.simulate(theta, 1).moments(theta, layout.free)
        fraction += np.sign(gradient @ direction[layout.free]) / 2**halvings
    return layout.origin + fraction * direction

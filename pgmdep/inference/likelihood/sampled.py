"""Monte Carlo maximum likelihood: a search on simulated moments, finished by importance sampling.

With T the sufficient statistics, the gradient is E[T | known labels] - E[T] and the *information* is
Cov(T) - Cov(T | known labels). A *sample* holds draws of T from both laws at one `theta`. Reweighted, it gives the
likelihood nearby (Geyer and Thompson, 1992), whose maximum is the sample's *top*.

Under the centred coding T moves with `theta`, and the information is still the observed one: it also loses the
likelihood's bend. A sample is then right only close by, so the last step must be no longer than its own noise.

Only draws from a sampler that has passed the mixing check decide the estimate.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from pgmdep.inference import budgets
from pgmdep.inference.latent.rivals import CLOSE, Found, among_rivals, best_optimum
from pgmdep.inference.latent.signs import sign_sets
from pgmdep.inference.likelihood.degeneracy import (
    Degenerate,
    check_phases,
    check_statistics,
    degenerate_coefficients,
)
from pgmdep.inference.likelihood.exact import no_mle
from pgmdep.inference.likelihood.folds import across_folds
from pgmdep.inference.optimize.ascent import FLAT, flat_coefficients
from pgmdep.inference.optimize.existence import NoEstimate, separating
from pgmdep.inference.optimize.matrices import inverse, whitener
from pgmdep.inference.optimize.newton import Newton
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.partition.moment_search import Sample, Search, approach, refine
from pgmdep.inference.partition.score import approximate_score
from pgmdep.inference.partition.start import Start, imputed_starts
from pgmdep.inference.pseudo.imputation import imputed_mple
from pgmdep.inference.sampling.choice import NotMixed
from pgmdep.inference.sampling.diagnostics import effective_sizes, varying
from pgmdep.inference.solution import Estimate, Rival, Solution
from pgmdep.kernels.conditional.building import build_design
from pgmdep.kernels.conditional.design import Design
from pgmdep.support.errors import EstimationError
from pgmdep.support.types import Floats, Ints

_DRAWS_PER_COEFFICIENT = 20  # at the least, for their covariance
_WITHIN_REACH = 3.0  # standard errors from the maximum, from which the next sample may well reach it
_SAME_MIXING = 2.0  # standard errors, within which a check of mixing still holds
_MATCHED = 2.0  # standard errors from the maximum, within which the draws' means are the data's
_LEAST_EFFECTIVE = 0.25  # share of the draws. Checked chains are thinned until over half count
_ROUNDS_ON_BOUNDARY = 6  # near the top, in which no draw has passed the data
# The information is a difference of two covariances. If it is a share s of the larger, 400 / s^2 draws give it to 10%.
_DRAWS_FOR_A_DIFFERENCE = 400
_LEAST_SHARE = 1e-3  # is taken in place of a share that noise has made smaller, or negative
_MOST_EXTRA_DRAWS = 16  # times those that were asked for
_MEASURABLE = 4  # over the root of the draws: the share below which sampling noise hides the information
_NEAR_TOP = 1.0  # standard errors from the maximum
_AT_TOP = 0.5  # likewise. Further off, a stronger coupling can empty the gap between modes that the MLE fills
_ROUNDING = 1e-9  # of a coefficient's effect, within which a draw's statistic equals the data's
# Over the draws: the share of the reference that a label has if it changes in about five of them.
_FEWEST_CHANGES = 20
_SHORT_STEP = 2.0  # times the length that noise alone gives a step between two samples' tops
_WORTH_A_SEARCH = 3 * CLOSE  # the most that a peak across a fold may trail by, since that gap is a rough one


def sampled_mle(
    likelihood: Likelihood,
    start: Start,
    draws: int,
    rng: np.random.Generator,
) -> Solution:
    """The best maximum, from about `draws` independent draws, or an error within a bounded number of rounds."""
    ground = likelihood.ground
    if not len(likelihood.layout.free):
        return _solution(likelihood.layout.origin, np.zeros((0, 0)), np.zeros((0, 0)))

    def solve(theta: Floats) -> Found[Solution]:
        near = start._replace(theta=theta)
        try:
            check_phases(likelihood, near, rng)
            best = _nearest_maximum(likelihood, near, draws, rng)
        except EstimationError as error:
            return Found(theta, None, error)
        assert best.covariance is not None
        return Found(best.theta, inverse(best.covariance), best)

    candidates = _candidates(likelihood, start, rng)
    judge = partial(_score, likelihood, rng)
    best, rivals = best_optimum(ground, map(solve, candidates.starts), candidates.doubtful, solve, judge)
    all_rivals = sorted(rivals + candidates.beaten, key=lambda rival: rival.gap)
    return among_rivals(likelihood.layout, best, tuple(all_rivals))


def _score(likelihood: Likelihood, rng: np.random.Generator, theta: Floats) -> Estimate:
    """By which optima are compared. Those across a fold differ too little for the pseudo-likelihood to rank them."""
    if likelihood.is_log_linear:
        return approximate_score(likelihood.ground, likelihood.labels, rng, theta)
    try:
        return likelihood.sampled(theta, rng)
    except NotMixed as error:
        raise EstimationError(
            "The likelihood has several peaks, and no sampler mixes at one of them, so they cannot be compared. "
            "Rule it out with bounds=, or use pg.mple."
        ) from error


class _Candidates(NamedTuple):
    """Where to look for maxima.

    Attributes:
        doubtful: The sets of coefficients whose other sign is still to try.
        beaten: The optima that the far quicker MPLE has already ruled out.
    """

    starts: list[Floats]
    doubtful: list[Ints]
    beaten: tuple[Rival, ...]

    @classmethod
    def among(cls, theta: Floats, rivals: Sequence[Rival], margin: float) -> "_Candidates":
        """`theta`, and those of its rivals that trail by less than the margin."""
        close = [rival.theta for rival in rivals if rival.gap < margin]
        beaten = tuple(rival for rival in rivals if rival.gap >= margin)
        return cls([theta, *close], doubtful=[], beaten=beaten)


def _candidates(likelihood: Likelihood, start: Start, rng: np.random.Generator) -> _Candidates:
    ground = likelihood.ground
    labels = likelihood.labels
    if not labels.has_hidden:
        sides = across_folds(likelihood, start.theta, rng, shoulders=False)
        return _Candidates.among(start.theta, sides, _WORTH_A_SEARCH)
    try:
        root = imputed_mple(ground, labels, rng)
    except NoEstimate:
        return _Candidates(imputed_starts(likelihood, start, rng), sign_sets(ground, labels), beaten=())
    margin = CLOSE if likelihood.is_log_linear else _WORTH_A_SEARCH
    return _Candidates.among(root.mode.theta, root.rivals, margin)


def _nearest_maximum(likelihood: Likelihood, start: Start, draws: int, rng: np.random.Generator) -> Solution:
    search = Search(likelihood, start, rng)
    near = approach(search, start.theta)
    search.verify(near.theta)
    draws = max(draws, _DRAWS_PER_COEFFICIENT * len(likelihood.layout.free))
    first = search.simulate(near.theta, draws)
    if search.distance(first) > _WITHIN_REACH + search.distance(near):  # the chains that steered were stuck
        search.expect_modes()
        search.verify(near.theta)
        first = search.simulate(near.theta, draws)
    ended = _Finish(search, near, draws).run(first)
    if not ended.is_done:
        raise Degenerate.because(
            "the search for its MLE does not converge, since small changes of the coefficients move the simulated "
            "statistics past the observed ones, from one extreme to another"
        )
    _check_field(likelihood, start, ended.point)
    return _conclude(likelihood, ended.point, ended.step.theta)


def _check_field(likelihood: Likelihood, start: Start, sample: Sample) -> None:
    """Refuse a centred field that runs off because it separates the labels.

    The draws then never pass the data in those labels. But the field's statistic also reads their neighbours', so it
    keeps a trace of variance, on both sides.
    """
    if sample.bend is None:
        return
    ground = likelihood.ground
    layout = likelihood.layout
    total = sample.moments(sample.theta, layout.free).total
    least, _ = flat_coefficients(total, start.reference, layout)
    fixed = layout.fixed.copy()
    fixed[ground.clique_coefficients] = 0
    of_field = replace(layout, fixed=fixed)
    if least > _FEWEST_CHANGES / sample.size or not len(of_field.free):
        return
    design = build_design(replace(ground, groups=()), likelihood.labels.completed(0))
    is_field = np.isin(layout.free, of_field.free)
    culprits = separating(design, of_field, start.reference[np.ix_(is_field, is_field)])
    if culprits is not None:
        raise no_mle(likelihood, culprits)


class _Step(NamedTuple):
    """The best `theta` that a sample can vouch for, and what must be done before that is the answer.

    Attributes:
        is_top: Whether it is the top of the sample's likelihood, and the MLE is known to exist.
        is_verified: Whether the chains were checked near enough to it.
        draws: How many the information there calls for.
        is_short: Whether the sample's statistics still hold there.
    """

    theta: Floats
    is_top: bool
    is_verified: bool = False
    draws: int = 0
    is_short: bool = False


def _is_sticky(sample: Sample, free: Ints) -> bool:
    """Whether chains that were checked elsewhere mix badly here, as they do once the model has several modes."""
    series = varying(sample.model[..., free])
    return bool(series.size and effective_sizes(series).min() < _LEAST_EFFECTIVE * sample.size)


def _is_short(sample: Sample, theta: Floats, free: Ints) -> bool:
    """Whether the step to `theta` is one that a further sample could not improve on."""
    if sample.bend is None:
        return True
    _, total, lost = sample.moments(theta, free)
    information = total - lost
    if np.linalg.eigvalsh(information).min() <= 0:  # no peak to measure it by, which the conclusion reports
        return True
    spread = total + lost - sample.bend[np.ix_(free, free)]  # of the gradient, from one draw of each law
    basis = whitener(information)
    squared_noise = 2 * np.trace(basis.T @ spread @ basis) / sample.size
    shift = (theta - sample.theta)[free]
    return bool(shift @ information @ shift <= _SHORT_STEP**2 * squared_noise)


class _Finish(Newton[Sample, _Step]):
    """The last steps, on checked chains. They end when one sample both reaches the top and measures it well."""

    rounds = 30

    def __init__(self, search: Search, near: Sample, draws: int) -> None:
        self._search = search
        self._likelihood = search.likelihood
        self._draws = draws
        self._most_draws = _MOST_EXTRA_DRAWS * draws
        self._verified = near.theta
        self._seen = [near]
        self._exists = search.start.exists
        self._rounds_on_boundary = 0

    def step(self, here: Sample) -> _Step:
        search = self._search
        layout = self._likelihood.layout
        self._check_existence(here)
        if _is_sticky(here, layout.free) and not np.array_equal(here.theta, self._verified):
            search.expect_modes()
            return _Step(here.theta, is_top=True)  # which has the chains checked here, and draws again
        theta, is_top = refine(search, here)
        is_matched = is_top or search.distance(here) < _MATCHED
        if is_matched and len(degenerate_coefficients(layout, theta, here.gaps)):
            self._look_again(here, theta)
        if not (is_top and self._exists):
            return _Step(theta, is_top=False)
        shift = (theta - self._verified)[layout.free]
        is_verified = shift @ search.newton(here, theta).information @ shift < _SAME_MIXING**2
        needed = min(self._most_draws, _draws_needed(self._likelihood, here, theta))
        is_short = _is_short(here, theta, layout.free)
        return _Step(theta, is_top=True, is_verified=bool(is_verified), draws=needed, is_short=is_short)

    def is_done(self, here: Sample, step: _Step) -> bool:
        return step.is_verified and step.is_short and step.draws < 2 * self._draws

    def attempt(self, here: Sample, step: _Step, fraction: float) -> Sample:
        if not step.is_top:
            return self._closer(here)
        if step.is_verified:
            self._draws = max(self._draws, step.draws)
        else:
            self._verified = step.theta
            self._search.verify(step.theta)
        return self._search.simulate(step.theta, self._draws)

    def _closer(self, here: Sample) -> Sample:
        """A step of the trust region. Far from the top, a few draws are enough."""
        search = self._search
        step = search.newton(here, here.theta)
        draws = self._draws if step.distance < _WITHIN_REACH else search.quick
        there = search.advance(here, step, draws)
        if there.size < self._draws and search.distance(there) < _NEAR_TOP:
            return search.simulate(there.theta, self._draws)
        return there

    def _look_again(self, here: Sample, theta: Floats) -> None:
        """Refuse a degenerate model. A short sample can miss the data by chance, so a long one must agree."""
        search = self._search
        search.expect_modes()
        search.verify(theta)
        draws = budgets.REFUSAL_DRAWS.count(self._likelihood.at_zero.joint.work)
        again = search.simulate(theta, max(here.size, draws))
        if search.distance(again) < _AT_TOP:
            check_statistics(self._likelihood.layout, theta, again.gaps)

    def _check_existence(self, here: Sample) -> None:
        """The MLE exists once draws have passed the data in every direction. Raise if, near the top, none do."""
        if here.bend is not None:  # earlier samples then have other statistics, and prove nothing
            self._seen.clear()
        elif self._exists:
            return
        self._seen.append(here)
        culprits = _boundary(self._seen, self._likelihood, self._search.start)
        self._exists = culprits is None
        if culprits is not None and self._search.distance(here) < _NEAR_TOP:
            self._rounds_on_boundary += 1
            if self._rounds_on_boundary >= _ROUNDS_ON_BOUNDARY:
                raise no_mle(self._likelihood, culprits)


def _share_known(likelihood: Likelihood, sample: Sample, theta: Floats) -> float:
    """The least share of all labels' information that the known ones hold."""
    _, total, lost = sample.moments(theta, likelihood.layout.free)
    basis = whitener(total)
    return float(1 - np.linalg.eigvalsh(basis.T @ lost @ basis).max(initial=0))


def _draws_needed(likelihood: Likelihood, sample: Sample, theta: Floats) -> int:
    """To measure the information, beyond those asked for. Only hidden labels make it a difference."""
    if not likelihood.labels.has_hidden:
        return 0
    share = max(_share_known(likelihood, sample, theta), _LEAST_SHARE)
    return int(_DRAWS_FOR_A_DIFFERENCE / share**2)


def _boundary(seen: list[Sample], likelihood: Likelihood, start: Start) -> Ints | None:
    """The coefficients of a direction in which no draw has ever passed the data, if there is one."""
    layout = likelihood.layout
    observed = seen[-1].data.mean(axis=(0, 1))
    gaps = observed - np.vstack([sample.model.reshape(-1, layout.size) for sample in seen])
    gaps = np.where(np.abs(gaps) > _ROUNDING * layout.effects, gaps, 0)
    gaps = np.unique(gaps, axis=0)
    ever_differs = gaps[:, layout.free].any(axis=0)
    if not ever_differs.all():
        return layout.free[~ever_differs]
    if seen[-1].bend is not None:  # one sample alone may lie wholly in a face of the boundary
        least, flat = flat_coefficients(
            gaps[:, layout.free].T @ gaps[:, layout.free], start.reference, layout
        )
        if least < FLAT:
            return flat
    # Such a direction is one that separates a logistic regression on the gaps whose labels are all 1.
    index = np.arange(layout.size)[:, None]
    ones = np.ones(len(gaps), np.int8)
    design = Design(dense=gaps, sparse=None, index=index, gain=np.ones(index.shape), offset=None, labels=ones)
    return separating(design, layout, start.reference)


def _conclude(likelihood: Likelihood, sample: Sample, theta: Floats) -> Solution:
    free = likelihood.layout.free
    if _share_known(likelihood, sample, theta) < _MEASURABLE / np.sqrt(sample.size):
        raise EstimationError(
            "The known labels say too little about some coefficient for sampling to measure it. Raise draws=, "
            "or use method='exact' or pg.mple."
        )
    _, total, lost = sample.moments(theta, free)
    covariance = inverse(total - lost)
    noise = np.zeros_like(total)
    for series, weights in zip((sample.model, sample.data), sample.weights(theta)):
        if weights.size > 1:  # without hidden labels, the data's side is one exact row
            noise += _variance_of_mean(series[..., free] @ covariance, weights)
    return _solution(theta, covariance, noise)


def _variance_of_mean(series: Floats, weights: Floats) -> Floats:
    """The covariance of the weighted mean of a series (chains, draws, free), given its chains' autocorrelation."""
    deviations = series - np.tensordot(weights, series, 2)
    terms = deviations * weights[..., None] * weights.size
    scaled = (terms / np.sqrt(effective_sizes(terms))).reshape(weights.size, -1)
    return scaled.T @ scaled / weights.size


def _solution(theta: Floats, covariance: Floats, noise: Floats) -> Solution:
    return Solution("sampled MLE", theta, covariance=covariance, monte_carlo=noise)

"""The MPLE with missing labels: choosing among the roots of U(t) = E_t[score(t) | known labels].

The expectation is over Gibbs imputations, and S = -dU / dt is the *sensitivity*. U also vanishes at troughs and
saddles of the likelihood, where S is not positive, so steps lead away from such roots. But hidden labels that repel
can also turn S negative at the truth. Such a root is sought from the likelihood's own peak.
"""

from functools import partial

import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.inference.latent.law import HiddenLaw
from pgmdep.inference.latent.rivals import Found, Preference, best_optimum, bridged
from pgmdep.inference.latent.signs import blind_sides, sign_sets
from pgmdep.inference.latent.stochastic_em import starts
from pgmdep.inference.optimize.existence import NoEstimate, check_aliasing, check_size, uniform_curvature
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.partition.moment_search import Search, approach
from pgmdep.inference.partition.score import approximate_score
from pgmdep.inference.partition.start import Start
from pgmdep.inference.pseudo.covariance import Calibration, Sandwich
from pgmdep.inference.pseudo.root_search import find_root
from pgmdep.kernels.codings.lookup import design_at
from pgmdep.support.types import Floats

_REFERENCE_COMPLETIONS = 4
_LARGE = 2**16  # variables, from which one completion is average enough
_PEAK_ROUNDS = 12
_AT_PEAK = 2  # standard errors, within which those rounds must come for it to count as found
_PEAK_MARGIN = 2.0  # standard errors, beyond the root of the dimension by which two estimates differ anyway
_NO_ROOT_AT_PEAK = (
    "The MPLE does not exist: its equation has no solution near the coefficients under which the known labels are "
    "likeliest. Use pg.mle or pg.nuts."
)


def imputed_mple(
    ground: Ground,
    labels: Labels,
    rng: np.random.Generator,
    prefer: Preference | None = None,
) -> Calibration:
    """The best root, with the others as its rivals. Stochastic EM comes near each, and Newton steps finish.

    Roots are compared by their likelihoods, to which `prefer` may add a prior.

    Raises:
        NoEstimate: If there is no root, or a search that found none ended at a higher likelihood.
    """
    layout = ground.layout
    check_size(layout)
    reference = _reference(ground, labels, rng)
    check_aliasing(reference, layout, "MPLE")
    law = HiddenLaw(ground, labels)
    solve = partial(find_root, law, reference, rng, positive=True)
    candidates = [solve(start) for start in starts(ground, labels, rng)]

    peak = _repelling_peak(ground, labels, reference, rng)
    reach = np.sqrt(len(reference)) + _PEAK_MARGIN
    if peak is not None and not any(found.holds(peak, layout, reach) for found in candidates):
        nearest = find_root(law, reference, rng, peak, positive=False)
        if not nearest.holds(peak, layout, reach):
            nearest = Found(peak, None, NoEstimate(_NO_ROOT_AT_PEAK))
        candidates.append(nearest)

    judge = partial(approximate_score, ground, labels, rng)
    root, rivals = best_optimum(ground, candidates, sign_sets(ground, labels), solve, judge, prefer)
    curvature = root.sandwich.curvature
    covariance = bridged(layout, root.mode.theta, root.sandwich.covariance, rivals)
    sandwich = Sandwich.with_covariance(curvature, covariance, root.sandwich.method)
    return root._replace(sandwich=sandwich, rivals=rivals)


def _repelling_peak(
    ground: Ground, labels: Labels, reference: Floats, rng: np.random.Generator
) -> Floats | None:
    """A point near the likelihood's peak with repelling cliques, where hardly any known labels touch."""
    sides = blind_sides(ground, labels)
    if not sides:
        return None
    repelling = sides[1]
    search = Search(Likelihood(ground, labels), Start(repelling, reference, exists=False), rng)
    sample = approach(search, repelling, _PEAK_ROUNDS)
    return sample.theta if search.distance(sample) < _AT_PEAK else None


def _reference(ground: Ground, labels: Labels, rng: np.random.Generator) -> Floats:
    """The curvature when all classes are equally likely, for the hidden labels too."""
    count = _REFERENCE_COMPLETIONS if len(labels.responses) < _LARGE else 1
    states = rng.integers(ground.classes, size=(count, labels.hidden.sum()), dtype=np.int8)
    designs = (design_at(ground, labels.completed(state), ground.layout.origin) for state in states)
    return np.mean([uniform_curvature(design, ground.layout) for design in designs], axis=0)

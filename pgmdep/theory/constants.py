"""The constants of He and Zhang's (2014) bound, estimated from labellings drawn at a fit.

A clique's *potential* is its term in the log-probability. The distance between two cliques is the longest
shortest path from a member of one to a member of the other.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group
from pgmdep.ground.form import Ground
from pgmdep.kernels.codings.lookup import is_log_linear
from pgmdep.kernels.statistics import statistics
from pgmdep.kernels.tables import contexts, differences
from pgmdep.network.distances import skeleton
from pgmdep.preamble import generator, verb
from pgmdep.reports.replicates import completed_labels, replicates
from pgmdep.results.result import Result, check_result
from pgmdep.support import limits
from pgmdep.support.errors import ModelError, check_count
from pgmdep.support.types import Floats, Ints

# These bound the work: correlations are measured from a few cliques, the anchors, to some at each distance.
_MAX_DISTANCE = 12
_ANCHORS = 24
_PAIRS_PER_DISTANCE = 2000
_NEAR_ZERO = 1e-9  # stands in for a coefficient of 0, whose potentials would not vary
_TINY = 1e-30


class Constants(NamedTuple):
    """The number of cliques, and the keywords of `mle_sample_size`.

    Attributes:
        n: The number of cliques, counting the largest kind that the model has.
        n_params: The number of free coefficients.
        phi_max: The largest absolute value of a feature or a covariate.
        c_min: The least eigenvalue of `Var(T) / n`, for the sufficient statistics T.
        clique_size: The members of one of the `n` cliques.
        max_degree: The largest degree of a node.
        distance: That beyond which the cliques count as uncorrelated.
    """

    n: int
    n_params: int
    phi_max: float
    c_min: float
    clique_size: int
    max_degree: int
    distance: int

    @property
    def keywords(self) -> dict[str, Any]:
        """All but `n`, by name, to pass on with `**`."""
        return {name: value for name, value in self._asdict().items() if name != "n"}


class _Pairs(NamedTuple):
    """Pairs of cliques, by their numbers in a group, and the distance within each pair."""

    first: Ints
    second: Ints
    distance: Ints


def main_group(ground: Ground) -> Group | None:
    """The cliques that n counts: the largest that the model has, and of those the most numerous.

    There are none if their term's cliques vary in size, since n then has no one meaning.
    """
    groups = list(filter(len, ground.groups))
    main = max(groups, key=lambda group: (group.size, len(group)), default=None)
    if main is not None and any(group.span == main.span and group.size != main.size for group in groups):
        return None
    return main


def largest_feature(ground: Ground) -> float:
    """phi_max, over the cliques' features and the covariates."""
    parts = list(ground.field.columns)
    if ground.field.sparse is not None:
        parts.append(ground.field.sparse.data)
    for group in filter(len, ground.groups):
        largest = np.abs(group.features).reshape(len(group.features), -1).max(axis=1)
        parts.append(largest if group.scale is None else largest[group.kinds] * group.scale)
    magnitudes = [max(part.max(initial=0), -part.min(initial=0)) for part in parts]
    return float(max(magnitudes))


@verb()
def estimate_constants(
    result: Result, *, draws: int = 500, threshold: float = 0.02, seed: int | None = None
) -> Constants:
    """Estimate the constants of He and Zhang's bound from labellings drawn at the fit.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        draws: How many labellings to draw, at least 50.
        threshold: The correlation of two cliques' potentials below which they count as uncorrelated.
        seed: Makes the draws repeatable.

    Returns:
        The constants. `distance` is the furthest at which the mean correlation is still over `threshold`
        (looking up to 12 steps), and never less than the `clique_size + 1` that Theorem 3.1 needs.

    Raises:
        ModelError: If an argument is not valid, or the model is penalised, neural, pooled, centred or has no cliques.
        EstimationError: If no sampler mixes at the fit.
    """
    check_result(result, "estimate_constants")
    check_count("draws", draws, 50)
    solved = result.solved
    solved.problem.require_plain("He and Zhang's bound", "It is for log-linear models.")
    solved.problem.require_unpooled("He and Zhang's bound", "It is for the same model without pooling.")
    ground = solved.ground
    layout = solved.layout
    group = main_group(ground)
    if group is None or not is_log_linear(ground):
        raise ModelError("He and Zhang's bound is for log-linear models with clique terms, each of one size.")

    rng = generator()
    graph = skeleton(result.net)
    pairs = _clique_pairs(graph, ground.variables.node[group.members], rng)
    chosen, places = np.unique([pairs.first, pairs.second], return_inverse=True)
    sample = group.select(chosen)
    table = group.evaluate(differences(group, ()), np.where(solved.center, solved.center, _NEAR_ZERO))
    limits.check_draws(draws, 8 * (len(sample) + layout.size) + 16 * len(pairs.first))
    totals = []
    potentials: list[Floats] = []
    for drawn in replicates(result, completed_labels(result, rng), draws, rng):
        totals.append(layout.statistics_to_user(statistics(ground, drawn))[layout.free])
        values = drawn.for_tables([sample], drawn.modelled, drawn.unknown)
        potential = table[contexts(sample, values)] * sample.scales
        potentials.append(potential.astype(np.float32))

    correlations = _mean_correlations(potentials, places, pairs.distance)
    correlated_at = np.flatnonzero(np.abs(correlations) > threshold)
    covariance = np.atleast_2d(np.cov(totals, rowvar=False))
    return Constants(
        n=len(group),
        n_params=len(layout.free),
        phi_max=largest_feature(ground),
        c_min=float(np.linalg.eigvalsh(covariance)[0] / len(group)),
        clique_size=group.size,
        max_degree=int(np.diff(graph.indptr).max()),
        distance=int(correlated_at.max(initial=group.size + 1)),
    )


def _clique_pairs(graph: sparse.csr_array, members: Ints, rng: np.random.Generator) -> _Pairs:
    """Some pairs at each distance, among cliques given as nodes (size, cliques)."""
    from scipy.sparse.csgraph import dijkstra

    found = [np.zeros((3, 0), int)]
    for anchor in rng.permutation(members.shape[1])[:_ANCHORS]:
        from_members = dijkstra(graph, unweighted=True, indices=members[:, anchor], limit=_MAX_DISTANCE)
        to_nodes = from_members.max(axis=0)
        to_cliques = to_nodes[members].max(axis=0)
        to_cliques[anchor] = np.inf
        for distance in range(1, _MAX_DISTANCE + 1):
            candidates = np.flatnonzero(to_cliques == distance)
            others = rng.permutation(candidates)[: _PAIRS_PER_DISTANCE // _ANCHORS]
            found.append(np.stack(np.broadcast_arrays(anchor, others, distance)))
    return _Pairs(*np.hstack(found))


def _mean_correlations(potentials: list[Floats], places: Ints, distances: Ints) -> Floats:
    """The mean correlation of the pairs at distance 0, 1, 2..., or 0 where there are none.

    Args:
        potentials: For each draw, those of some cliques.
        places: Shape (2, pairs): where each pair's cliques stand among those.
        distances: One for each pair.
    """
    scores = np.transpose(potentials - np.mean(potentials, axis=0))
    scores /= np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), _TINY)
    correlations = np.einsum("pd,pd->p", *scores[places])
    return np.bincount(distances, correlations) / np.maximum(np.bincount(distances), 1)

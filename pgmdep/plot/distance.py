"""The correlation of labels against distance along edges: the observed curve, over those of the fit's draws."""

from typing import TYPE_CHECKING

import numpy as np

from pgmdep.ground.labels import UNKNOWN, Labels
from pgmdep.network.distances import rings, skeleton
from pgmdep.network.network import Network
from pgmdep.plot.maps import chosen_label
from pgmdep.preamble import generator, verb
from pgmdep.reports.replicates import completed_labels, replicates
from pgmdep.reports.statistics import agreement
from pgmdep.results.result import Result
from pgmdep.support import limits
from pgmdep.support.errors import DataError, check_count
from pgmdep.support.types import Ints, Mask

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Bounds the pairs at each distance; past it, those of some random nodes stand in for all.
_MAX_WALKS = 400_000


@verb()
def correlation(
    result: Result, *, distance: int = 6, draws: int = 200, label: str | None = None, seed: int | None = None
) -> "Figure":
    """Draw the observed correlation of labels against distance along edges, over the model's 95% band.

    Correlation is agreement beyond chance (Scott's pi), which for two classes is Pearson's. Only pairs
    of known labels count.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        distance: The furthest distance, in edges of any relation and either direction.
        draws: The labellings behind the band, at least 20.
        label: The label to draw, if the model has several.
        seed: Makes the draws repeatable.

    Returns:
        The Matplotlib figure.

    Raises:
        ModelError: If an argument is not valid, or `label` does not pick one of the result's labels.
        DataError: If no two known labels lie within `distance` of each other.
        EstimationError: If no sampler mixes at the fit.
    """
    label = chosen_label(result, label)
    check_count("distance", distance)
    check_count("draws", draws, 20)
    rng = generator()
    problem = result.solved.problem
    variables = problem.ground.variables
    number = problem.outcomes.number(label)
    known = variables.to_nodes(number, ~problem.labels.unknown, False)
    pairs = _pairs_by_distance(result.net, known, distance, rng)
    if not pairs:
        raise DataError(f"No two known labels lie within distance={distance} of each other.")
    limits.check_draws(draws, 8 * (len(pairs) + result.solved.layout.size))

    def curve(labels: Labels) -> list[float]:
        by_node = variables.to_nodes(number, labels.values, UNKNOWN)
        classes = variables.own_classes(number, by_node)
        return [agreement(classes, ends) for ends in pairs.values()]

    observed = completed_labels(result, rng)
    simulated = [curve(drawn) for drawn in replicates(result, observed, draws, rng)]
    return _draw(label, list(pairs), curve(observed), simulated)


def _pairs_by_distance(net: Network, known: Mask, furthest: int, rng: np.random.Generator) -> dict[int, Ints]:
    """Pairs of `known` nodes, shape (2, pairs), for each distance that has any."""
    anchors = rng.permutation(np.flatnonzero(known))
    pairs = {}
    for distance, ring in enumerate(rings(skeleton(net), anchors, furthest, _MAX_WALKS), 1):
        _, far_ends = ring
        is_known = known[far_ends]
        ends = ring[:, is_known]
        if ends.size:
            pairs[distance] = ends
    return pairs


def _draw(label: str, distances: list[int], observed: list[float], simulated: list[list[float]]) -> "Figure":
    from matplotlib import pyplot

    lower, median, upper = np.quantile(simulated, [0.025, 0.5, 0.975], axis=0)
    figure, axis = pyplot.subplots(figsize=(5.5, 3.6), layout="constrained")
    axis.fill_between(distances, lower, upper, color="C0", alpha=0.25, linewidth=0, label="model, 95%")
    axis.plot(distances, median, color="C0")
    axis.plot(distances, observed, "o-", color="black", label="observed")
    axis.axhline(0, color="0.6", linewidth=0.8)
    axis.set(xlabel="distance along edges", xticks=distances)
    axis.set_ylabel(f"correlation of {label}", parse_math=False)
    axis.legend(frameon=False)
    axis.spines[["top", "right"]].set_visible(False)
    return figure

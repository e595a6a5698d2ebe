"""Class probabilities under a fitted model.

A *variable* is one label at one node. The user's `given` holds some of them fixed, and the rest are predicted.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.compiler.lower import relower
from pgmdep.compiler.outcomes import Outcomes
from pgmdep.compiler.problem import Problem
from pgmdep.ground.labels import UNKNOWN, Labels
from pgmdep.inference.latent.law import HiddenLaw
from pgmdep.kernels.neural.field import freeze
from pgmdep.network.network import Network
from pgmdep.results.solved import PREDICTIVE_DRAWS, Solved
from pgmdep.support.errors import DataError, listing
from pgmdep.support.types import Classes, Floats, Mask


def predict(
    solved: Solved, net: Network, labels: Labels, missing: str, method: str, rng: np.random.Generator
) -> pd.DataFrame:
    """The probabilities of the labels that are not given. No other label is read."""
    problem = relower(solved.problem, net, labels)
    ground = freeze(problem.ground, solved.solution.weights)
    thetas = solved.carry(solved.thetas(PREDICTIVE_DRAWS), problem, rng)
    if missing == "ignore":  # each node on its own, with its given neighbours
        ground = ground.without_cliques(labels.modelled, members=2)
    chances, method = HiddenLaw(ground, labels).marginals(thetas, method, rng)
    table = probability_table(problem, labels.modelled, chances)
    table.attrs["method"] = method
    return table


def given_labels(fitted: Problem, net: Network, given: Any) -> Labels:
    """The labels that `given` holds fixed, with all others free."""
    values = _given_values(fitted.outcomes, net, given)
    if (values != UNKNOWN).all():
        raise DataError(
            "Every label is given, so nothing is left to predict. Use fitted() for each node given the others, "
            "given=ids to hide the rest, or given=None for the marginal map."
        )
    return Labels.given(values)


def _given_values(outcomes: Outcomes, net: Network, given: Any) -> Classes:
    """A class for each variable, or `UNKNOWN` where it is not given."""
    if isinstance(given, str) and given == "known":
        return outcomes.read(net)
    if given is None or _holds_labels(outcomes, net, given):
        return outcomes.read_given(net, given)
    return _values_at(outcomes, net, net.parts.ids.mask(given, "`given`"))


def _values_at(outcomes: Outcomes, net: Network, chosen: Mask) -> Classes:
    """The network's own labels at the chosen nodes, each of which must have one."""
    if not chosen.any():
        return outcomes.read_given(net, None)
    shown = {label: net.column(label).astype(object).where(chosen) for label in outcomes.classes}
    values = outcomes.read(net.with_columns(**shown))
    labelled_nodes = outcomes.variables(net).node[values != UNKNOWN]
    lacking = chosen.copy()
    lacking[labelled_nodes] = False
    if lacking.any():
        raise DataError(f"`given` includes node {listing(net.ids[lacking])}, whose label is missing.")
    return values


def _holds_labels(outcomes: Outcomes, net: Network, given: Any) -> bool:
    """Whether `given` maps ids to labels. A series may instead list ids, or be a mask."""
    is_xarray = hasattr(given, "dims")
    if is_xarray or isinstance(given, Mapping | pd.DataFrame):
        return True
    if not isinstance(given, pd.Series) or outcomes.several or given.empty:
        return False
    label, classes = next(iter(outcomes.classes.items()))
    if pd.api.types.is_bool_dtype(given.dtype):
        is_whole = given.count() == len(net)  # as labels it would leave nothing to predict
        has_boolean_classes = all(isinstance(value, bool | np.bool_) for value in classes)
        return has_boolean_classes and not is_whole
    if given.name == label or not given.isin(net.ids).all():
        return True
    if given.is_unique and given.isin(classes).all():
        raise DataError(
            f"`given` holds {listing(given)}, which could be ids or labels. Pass ids as a list, or labels as a dict."
        )
    # A stray value among labels must come to light as one, and not turn them all into ids.
    is_mostly_classes = given.isin(classes).mean() > 0.5
    return not given.is_unique and is_mostly_classes


def probability_table(problem: Problem, chosen: Mask, chances: Floats) -> pd.DataFrame:
    """Probabilities (chosen variables, K) as a row per node, and a column per class or per label and class."""
    variables = problem.ground.variables
    tables = {}
    for part in problem.parts(chosen):
        classes = pd.Index(part.classes, name=part.name, tupleize_cols=False)
        own_chances = variables.fold(part.number, chances[part.rows])
        tables[part.name] = pd.DataFrame(own_chances, part.ids, classes)
    if not problem.outcomes.several:
        return next(iter(tables.values()))
    table = pd.concat(tables, axis=1, names=["label", "class"], sort=False)
    nodes_in_order = np.unique(variables.node[chosen])
    return table.reindex(problem.net.ids[nodes_in_order])

"""The option `robust=`: from a user's choice and network to the cells and links of the responses."""

from typing import Any, TypeGuard

import numpy as np
import pandas as pd

from pgmdep.compiler.problem import Problem
from pgmdep.inference.robust.check import Robustness
from pgmdep.reports.neighborhoods import clustered_blocks, network_blocks
from pgmdep.support.errors import DataError, ModelError, listing
from pgmdep.support.types import Ints

_FEWEST_CLUSTERS = 3  # two leave one degree of freedom, whose t is over 12
_CHOICES = "robust must be 'auto', True, False or the name of a node column"


def check_robust(robust: Any) -> None:
    """Refuse a value that is none of the choices."""
    if not isinstance(robust, bool | np.bool_ | str):
        raise ModelError(f"{_CHOICES}, not {robust!r}.")


def is_demanded(robust: bool | str) -> bool:
    """Whether the user asked for other intervals than the model's, whatever the data say."""
    return robust != "auto" if isinstance(robust, str) else bool(robust)


def names_clusters(robust: bool | str) -> TypeGuard[str]:
    """Whether it is the name of a column."""
    return isinstance(robust, str) and robust != "auto"


def check_widening(robust: Any, likelihood: str) -> None:
    """Refuse a demand for wider intervals under a likelihood that has no calibration to widen."""
    check_robust(robust)
    if is_demanded(robust) and likelihood not in ("auto", "calibrated"):
        raise ModelError(
            f"robust={robust!r} widens a calibration, so it cannot go with likelihood={likelihood!r}."
        )


def robustness_of(problem: Problem, robust: bool | str) -> Robustness | None:
    """The request, or `None` for the model's own intervals, unchecked."""
    check_robust(robust)
    if not names_clusters(robust):
        return Robustness(network_blocks(problem), always=is_demanded(robust)) if robust else None
    clusters = cluster_numbers(robust, response_column(problem, robust))
    return Robustness(clustered_blocks(problem, clusters), clusters=robust)


def response_column(problem: Problem, name: str) -> pd.Series:
    """A column of clusters, at each response."""
    if name in problem.outcomes.classes:
        raise ModelError(f"robust={name!r} names the label. It takes a column of clusters, such as schools.")
    if name.lower() in ("auto", "true", "false") and name not in problem.net.nodes:
        raise ModelError(f"{_CHOICES}, not {name!r}.")
    column = problem.net.column(name).iloc[problem.ground.variables.node[problem.labels.responses]]
    if column.isna().any():
        raise DataError(
            f"robust={name!r} is missing at node {listing(column.index[column.isna()].unique())}."
        )
    return column


def cluster_numbers(name: str, column: Any) -> Ints:
    """From 0, for each entry."""
    numbers, clusters = pd.factorize(column)
    if len(clusters) < _FEWEST_CLUSTERS:
        raise DataError(
            f"robust={name!r} needs at least {_FEWEST_CLUSTERS} clusters, and has {len(clusters)}."
        )
    return numbers.astype(np.int32)

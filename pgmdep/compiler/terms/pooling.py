"""What the lowerings of the pooled terms share: default hyperpriors, guesses of information, and new levels."""

from typing import Any

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from pgmdep.compiler.scope import Scope
from pgmdep.model.hyperpriors import Hyperprior
from pgmdep.support.errors import DataError
from pgmdep.support.types import Floats

FIELD_SD = 1.5
"""The scale of the half-normal prior on a field's sd, in log-odds. It puts 5% above 3, where labels hardly vary."""
# On its log-odds: p (1 - p), which covariates and neighbours keep below a quarter.
_INFORMATION_PER_RESPONSE = 0.15


def sd_hyperprior(
    term: str, prior: Any, scale: float, effects: Floats, labels: tuple[Any, ...] = ()
) -> Hyperprior:
    """By default HalfNormal(scale) in log-odds, of which one unit of each column's coefficients gives `effects`."""
    return Hyperprior.of(term, "sd", prior, dist.HalfNormal(scale / effects), 1 / effects, labels)


def field_information(scope: Scope, squares: Floats) -> tuple[float, ...]:
    """A guess at the information on some coefficients, from their columns' sums of squares over the responses."""
    per_response = _INFORMATION_PER_RESPONSE * 2 / len(scope.classes)
    information = per_response * scope.gain**2 * squares
    return tuple(information.ravel().tolist())


def class_axis(scope: Scope) -> dict[str, tuple[Any, ...]]:
    """The last axis of a field's coefficients. An Ising model has none."""
    return {"class": scope.classes[1:]} if scope.coding == "classes" else {}


def level_name(level: Any) -> Any:
    """A combination of several columns' values is spelled as in R."""
    return ":".join(map(str, level)) if isinstance(level, tuple) else level


def with_new_levels(column: pd.Series, fitted: list[Any], found: list[Any]) -> list[Any]:
    """The fitted levels, followed by those `found` in the column that are not among them.

    Raises:
        DataError: If a new level looks like a fitted one, whose effect it would silently lose.
    """
    known = set(fitted)
    new = [level for level in found if level not in known]
    is_deliberate = isinstance(column.dtype, pd.CategoricalDtype)

    def spelling(level: Any) -> str:
        text = str(level_name(level))
        return text if is_deliberate else text.strip().casefold().removesuffix(".0")

    spellings = {spelling(level): level for level in fitted} if new else {}
    for level in new:
        if spelling(level) in spellings:
            raise DataError(
                f"{column.name!r} has the new level {level!r}, which looks like the fitted "
                f"{spellings[spelling(level)]!r}. Give it the same type and spelling or, if it is another, a new name."
            )
    return [*fitted, *new]


def or_one(effects: Floats) -> Floats:
    """A column of zeros has no scale, so any will do."""
    return np.where(effects > 0, effects, 1.0)

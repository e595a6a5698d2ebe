"""Which classes a label has, and labels as class numbers.

A *label* is a node column that a model explains, and its *classes* are the values that it can take. The model
may state them. Otherwise they are read from the column.
"""

from typing import Any

import numpy as np
import pandas as pd

from pgmdep.compiler.slips import check_spelling
from pgmdep.model.models import Ising, MarkovNetwork, coding_of
from pgmdep.network.network import Network
from pgmdep.support import limits
from pgmdep.support.errors import DataError, ModelError, listing
from pgmdep.support.types import Classes


def sorted_levels(column: pd.Series) -> list[Any]:
    """The values that occur: in a categorical's own order, else sorted."""
    values = column.unique()
    values = values[~pd.isna(values)]
    try:
        return values[values.argsort()].tolist()
    except TypeError as error:
        raise DataError(
            f"Column {column.name!r} mixes types: {listing(values)}. Convert it to one."
        ) from error


def find_classes(
    model: MarkovNetwork, label: Any, stated: Any, net: Network, observed: bool
) -> tuple[Any, ...]:
    """One label's classes.

    Args:
        stated: The model's `classes` for this label, or `None`.
        observed: Whether the network must hold the label. If not, an Ising model can do without any values.
    """
    column = net.column(label) if observed or label in net.parts.nodes else None
    if stated is not None:
        classes = _stated_classes(stated)
        _check_number(model, classes, f"`classes` lists {len(classes):,}")
        return tuple(classes)

    classes = [] if column is None else _seen_classes(column)
    if not observed and len(classes) < 2:
        return _unobserved_classes(model, label, classes)
    noun = "value" if len(classes) == 1 else "values"
    found = f"Column {label!r} has {len(classes):,} distinct {noun}"
    if column is not None:
        check_spelling(column, classes, "list them in `classes`")
    if len(classes) > 2 and any(isinstance(value, float) and value % 1 for value in classes):
        raise DataError(f"{found} and looks continuous: {listing(classes)}. Labels must be classes.")
    _check_number(model, classes, found)
    return tuple(classes)


def _stated_classes(stated: Any) -> list[Any]:
    classes = pd.Index(stated).tolist() if pd.api.types.is_list_like(stated) else []
    if len(set(classes)) != len(classes) or len(classes) < 2:
        raise ModelError(f"classes must list two or more different values, not {stated!r}.")
    return classes


def _seen_classes(column: pd.Series) -> list[Any]:
    classes = sorted_levels(column)
    # A column of integers turns to floats when one is missing.
    if all(isinstance(value, float) and value.is_integer() for value in classes):
        return [int(value) for value in classes]
    return classes


def _check_number(model: MarkovNetwork, classes: list[Any], found: str) -> None:
    """Refuse too few or too many classes. `found` opens the message, and says where they came from."""
    if len(classes) < 2:
        raise DataError(f"{found}: {listing(classes)}. A label needs at least two classes.")
    if len(classes) > limits.CLASSES:
        raise DataError(f"{found}: {listing(classes)}. The limit is {limits.CLASSES} classes.")
    if isinstance(model, Ising) and len(classes) > 2:
        raise DataError(
            f"{found}: {listing(classes)}. An Ising model has two classes; use pg.Potts for more."
        )


def _unobserved_classes(model: MarkovNetwork, label: Any, seen: list[Any]) -> tuple[Any, ...]:
    """The usual classes of an Ising model's coding, if they include those `seen`."""
    if isinstance(model, Ising):
        usual = [(-1, 1), (0, 1)] if coding_of(model) == "spin" else [(0, 1)]
        for classes in usual:
            if set(seen) <= set(classes):
                return classes
    raise ModelError(
        f"The classes of {label!r} cannot be read from the network, which shows {listing(seen)}. "
        "Set them on the model, as in classes=['a', 'b', 'c']."
    )


def class_numbers(column: pd.Series, classes: tuple[Any, ...], what: str) -> Classes:
    """Each label's position among the classes, or -1 where it is missing. `what` names the column in errors."""
    codes, values = pd.factorize(column)
    number = {value: position for position, value in enumerate(classes)}
    if unknown := [value for value in values.tolist() if value not in number]:
        raise DataError(f"{what} holds {listing(unknown)}, but the classes are {listing(classes)}.")
    positions = [number[value] for value in values.tolist()]
    # A missing value has code -1, which reads the last entry.
    return np.array([*positions, -1], np.int8)[codes]

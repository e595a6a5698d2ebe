"""What the compiler gives back: a ground form with its labels, and the names to put on the answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmdep.compiler.coefficients import hierarchies, read_params
from pgmdep.compiler.outcomes import Outcomes
from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.kernels.neural.field import freeze
from pgmdep.model.models import MarkovNetwork
from pgmdep.network.network import Network
from pgmdep.support.errors import ModelError, listing
from pgmdep.support.types import Classes, Floats, Mask, Rows


class LabelPart(NamedTuple):
    """One label's share of some chosen variables.

    Attributes:
        number: The label's number in the table of variables.
        rows: An index of its variables among the chosen ones.
        ids: Their nodes.
    """

    name: Any
    number: int
    classes: tuple[Any, ...]
    rows: Rows
    ids: pd.Index


@dataclass(frozen=True, eq=False)
class Problem:
    """A model lowered on a network.

    Attributes:
        encoding: What each term learned from the first network, such as levels, transforms and divisors.
        notes: What a result should say of each term.
        covariates: The node columns that the terms read.
        edge_columns: The edge columns that they read, each with the name of its relation.
        in_scope: The variables that the terms were lowered for: the modelled ones, and any that are given or
            held out for now, but must not change what the coefficients mean.
        unread: The absent variables that share no feature with one in scope.
    """

    model: MarkovNetwork
    net: Network
    outcomes: Outcomes
    encoding: Mapping[str, dict[str, Any]]
    notes: Mapping[str, str]
    covariates: tuple[str, ...]
    edge_columns: tuple[tuple[str | None, str], ...]
    ground: Ground
    labels: Labels
    in_scope: Mask
    unread: Mask

    def carry(self, thetas: Floats, origin: "Problem") -> Floats:
        """Another lowering's coefficients in this one's coordinates."""
        return self.ground.layout.to_internal(origin.ground.layout.to_user(thetas))

    def at(self, params: Any) -> tuple[Ground, Floats]:
        """The ground form with any neural fields evaluated, and `theta`, from a user's `params`."""
        theta = self.ground.layout.to_internal(np.asarray(read_params(self.ground, params)))
        return freeze(self.ground, params), theta

    @property
    def surplus(self) -> Floats:
        """What each response's log-probability lacks because it is in a first class that has copies."""
        if not self.outcomes.several:
            return np.zeros(1)
        lacking = self.ground.variables.log_repeats * (self.labels.values == 0)
        return lacking[self.labels.responses]

    def ids_of(self, variables: Mask) -> pd.Index:
        """The node of each masked variable."""
        return self.net.ids[self.ground.variables.node[variables]]

    def parts(self, chosen: Mask | None = None) -> list[LabelPart]:
        """How the chosen variables, by default all, fall to the labels."""
        variables = self.ground.variables
        if chosen is not None and not chosen.all():
            variables = variables.take(np.flatnonzero(chosen))
        parts = []
        for number, (name, classes) in enumerate(self.outcomes.classes.items()):
            rows = variables.of(number)
            nodes = variables.node[rows]
            ids = self.net.ids if len(nodes) == len(self.net) else self.net.ids[nodes]
            parts.append(LabelPart(name, number, classes, rows, ids))
        return parts

    def class_numbers(self, part: LabelPart, values: Classes) -> Classes:
        """A label's own class numbers, from values whose last axis runs over the chosen variables."""
        return self.ground.variables.own_classes(part.number, values[..., part.rows])

    def decode(self, part: LabelPart, values: Classes) -> NDArray[Any]:
        """The same as the label's own values."""
        classes = pd.Index(part.classes, tupleize_cols=False).to_numpy()
        return classes.take(self.class_numbers(part, values))

    def require_unpooled(self, what: str, advice: str = "Use pg.nuts.") -> None:
        """Refuse the terms whose coefficients share a fitted spread, which only a posterior has."""
        names = list(hierarchies(self.ground.layout.blocks))
        if names:
            raise ModelError(
                f"{what} is not available for the pooled term {listing(names)}, whose coefficients share a "
                f"fitted spread. {advice}"
            )

    def require_plain(self, what: str, advice: str) -> None:
        """Refuse neural fields and penalties, which only `mple` fits."""
        names = [neural.name for neural in self.ground.neural_fields]
        names += [block.name for block in self.ground.layout.blocks if block.penalty != (0, 0)]
        if names:
            raise ModelError(
                f"{what} is not available for the neural or penalised field {listing(names)}. {advice}"
            )

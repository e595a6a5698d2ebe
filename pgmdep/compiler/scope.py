"""What a term's lowering is given: the network, with the variables that count and checks on its columns.

A *variable* is one label at one node. *Lowering* turns a term of the user's model into arrays over the variables.
"""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmdep.compiler.outcomes import Outcomes
from pgmdep.ground.variables import Variables
from pgmdep.network.network import Network
from pgmdep.network.relation import Relation
from pgmdep.support.errors import DataError, ModelError, listing
from pgmdep.support.types import Floats, Ints, Mask, Rows

type Column = pd.Series | NDArray[Any]

LEAVE_OUT = (
    "Fill it in, or leave the nodes concerned out of responses= "
    "(and if their labels are missing too, pass missing='ignore')."
)


@dataclass(frozen=True, eq=False)
class Scope:
    """A network as one term sees it: for one label, or `whole` for all the model's variables.

    Attributes:
        net: The network. `net.relation().ends` has the positions of its edges' ends, shape (2, edges).
        coding: The model's: `"spin"`, `"binary"`, `"centered"` or, for K classes, `"classes"`.
        label: The label of this view, or `None` for the whole.
        modelled: The variables whose labels are random. A clique without one is dropped.
        absent: Those without a label that are ignored. A clique with one is dropped.
        unread: Those of `absent` that share no feature with a modelled variable. A template keeps a clique
            with one, provided that its features do not depend on that label.
        with_field: Those whose covariates are needed.
        responses: Those of `modelled` whose labels are known.
        covariates: The names of the node columns that any view has been asked for.
    """

    net: Network
    outcomes: Outcomes
    variables: Variables
    coding: str
    label: Any
    modelled: Mask
    absent: Mask
    unread: Mask
    with_field: Mask
    responses: Mask
    is_whole: bool = False
    covariates: list[str] = field(default_factory=list)

    @classmethod
    def whole(
        cls, net: Network, outcomes: Outcomes, coding: str, modelled: Mask, absent: Mask, unread: Mask
    ) -> "Scope":
        """The view of all labels, whose masks run over the variables."""
        return cls(
            net=net,
            outcomes=outcomes,
            variables=outcomes.variables(net),
            coding=coding,
            label=None,
            modelled=modelled,
            absent=absent,
            unread=unread,
            with_field=modelled,
            responses=modelled,
            is_whole=True,
        )

    def of(self, label: Any) -> "Scope":
        """One label's view, whose masks run over the nodes. A node that lacks the label is absent."""
        by_node = partial(self.variables.to_nodes, self.outcomes.number(label))
        return replace(
            self,
            label=label,
            modelled=by_node(self.modelled, False),
            absent=by_node(self.absent, True),
            unread=by_node(self.unread, False),
            with_field=by_node(self.with_field, False),
            responses=by_node(self.responses, False),
            is_whole=False,
        )

    @property
    def label_number(self) -> int:
        """The number of this view's label in the table of variables."""
        return self.outcomes.number(self.label)

    def variables_at(self, positions: Ints) -> Ints:
        """The variables at some positions of this view's masks."""
        return positions if self.is_whole else self.variables.at(self.label_number, positions)

    @property
    def classes(self) -> tuple[Any, ...]:
        """The label's classes, in the order of every table's axes."""
        return self.outcomes.classes[self.label]

    def values(self, numbers: Ints) -> Ints:
        """Class numbers in the model's coding."""
        return 2 * numbers - 1 if self.coding == "spin" else numbers

    @property
    def gain(self) -> float:
        """The log-odds of one unit of field."""
        return 2.0 if self.coding == "spin" else 1.0

    def covariate(self, name: str) -> pd.Series:
        """The node column `name`, in the network's order. A saved result keeps the columns that were read so.

        Raises:
            ModelError: If it is a label.
            DataError: If there is none of that name.
        """
        if name in self.outcomes.classes:
            raise ModelError(
                f"The label {name!r} cannot also be a covariate. A Coupling or a template carries the effect "
                "of neighbours' labels."
            )
        self.covariates.append(name)
        return self.net.column(name)

    def check_nodes(self, name: str, column: Column, nodes: Rows) -> None:
        """Check a node column, which an error calls `name`, at some `nodes`: a mask or positions.

        Raises:
            DataError: If it is missing or infinite at one of them.
        """
        faults = np.unique(_marked_among(unusable(column), nodes))
        if len(faults):
            found = listing(np.asarray(column)[faults[:1]])
            raise DataError(f"{name!r} is {found} at node {listing(self.net.ids[faults])}. {LEAVE_OUT}")

    def edge_column(self, relation: Relation, name: str, edges: Rows, advice: str = "") -> pd.Series:
        """The column `name` over all of a relation's edges, checked on those that `edges` picks.

        Args:
            relation: From `net.relation()`.
            advice: More words for the error on merged edges that disagree.

        Raises:
            DataError: If there is no such column, or it is missing, infinite or ambiguous on a picked edge.
        """
        if name not in relation.attributes:
            raise DataError(
                f"The edges have no column {name!r}. They have {listing(relation.attributes.columns)}."
            )
        column = relation.attributes[name]
        disputed = relation.conflicts.get(name, np.zeros(len(relation), bool))

        def refuse(is_faulty: Mask, fault: str) -> None:
            faults = _marked_among(is_faulty, edges)
            if len(faults):
                ends = self.net.ids[relation.ends[:, faults[0]]]
                raise DataError(f"The edge between nodes {listing(ends)} {fault}")

        refuse(disputed, f"has copies or opposite arcs that disagree on {name!r}. Combine them{advice}.")
        refuse(unusable(column), f"has a missing or infinite {name!r}. {LEAVE_OUT}")
        return column

    def touching(self, members: Ints) -> Rows:
        """An index of the cliques (size, cliques) that count: those with a modelled member and no absent one."""
        if self.modelled.all():
            return slice(None)
        return self.modelled[members].any(axis=0) & ~self.absent[members].any(axis=0)


def _marked_among(marks: Mask, rows: Rows) -> Ints:
    """The positions of those of `rows` that are marked, in the order of `rows`."""
    # Nearly always there are none, and then no array of positions is needed.
    if not marks.any() or not marks[rows].any():
        return np.zeros(0, int)
    return np.arange(len(marks))[rows][marks[rows]]


def is_number(column: Column) -> bool:
    """Whether a column holds real numbers or booleans."""
    return bool(column.dtype.kind in "biuf")


def unusable(column: Column) -> Mask:
    """Mark missing and infinite entries."""
    return ~np.isfinite(as_floats(column)) if is_number(column) else np.asarray(pd.isna(column))


def as_floats(column: Column) -> Floats:
    """A numeric column in double precision, without a copy where it is that already."""
    if isinstance(column, np.ndarray):
        return np.asarray(column, float)
    if isinstance(column.dtype, np.dtype):
        return np.asarray(column.values, float)
    return column.to_numpy(float, na_value=np.nan)


def numbers(name: str, column: pd.Series) -> Floats:
    """A column that must be numeric."""
    column = column.infer_objects() if column.dtype == object else column
    if not is_number(column) and len(column):
        raise DataError(f"Column {name!r} must hold numbers, but it has {listing(column.unique(), 4)}.")
    return as_floats(column)


def level_numbers(name: str, column: Column, levels: list[Any]) -> Ints:
    """Each value's position among known levels."""
    found = pd.Index(levels, tupleize_cols=False).get_indexer(column)
    if (found < 0).any():
        unseen = pd.unique(column[found < 0])
        raise DataError(f"{name!r} has the level {listing(unseen)}, but the fit saw only {listing(levels)}.")
    return found.astype(np.int32)

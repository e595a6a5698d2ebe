"""Which parts of a network a file holds: what the model reads, plot positions, and what the user asks for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.compiler.lower import lower
from pgmdep.compiler.problem import Problem
from pgmdep.model.families import CliqueFamily
from pgmdep.model.terms import Template
from pgmdep.network.network import Network, with_parts
from pgmdep.network.relation import Relation
from pgmdep.support.errors import DataError, ModelError, listing


@dataclass
class Contents:
    """The names of some node columns, some arrays, and some relations, each with some of its edge columns."""

    columns: set[Any] = field(default_factory=set)
    arrays: set[Any] = field(default_factory=set)
    relations: dict[Any, set[Any]] = field(default_factory=dict)

    @classmethod
    def of(cls, net: Network) -> "Contents":
        """All of a network."""
        relations = {name: set(relation.attributes) for name, relation in net.parts.relations.items()}
        return cls(set(net.nodes), set(net.parts.arrays), relations)

    def __or__(self, other: "Contents") -> "Contents":
        relations = {
            name: self.relations.get(name, set()) | other.relations.get(name, set())
            for name in {*self.relations, *other.relations}
        }
        return Contents(self.columns | other.columns, self.arrays | other.arrays, relations)

    def cut(self, net: Network) -> Network:
        """A copy of a network with nothing else."""
        relations = {
            name: _with_only(relation, self.relations[name])
            for name, relation in net.parts.relations.items()
            if name in self.relations
        }
        return with_parts(
            net,
            nodes=net.nodes[[name for name in net.nodes if name in self.columns]],
            relations=relations,
            arrays={name: matrix for name, matrix in net.parts.arrays.items() if name in self.arrays},
        )


def _with_only(relation: Relation, columns: set[Any]) -> Relation:
    attributes = relation.attributes[[name for name in relation.attributes if name in columns]]
    conflicts = {name: marks for name, marks in relation.conflicts.items() if name in columns}
    return replace(relation, attributes=attributes, conflicts=conflicts)


def contents_to_keep(net: Network, read: Contents, columns: str | Iterable[Any]) -> Contents:
    """What the model reads, the plot positions, and what `columns=` names."""
    everything = Contents.of(net)
    if isinstance(columns, str) and columns == "all":
        return everything
    names = [columns] if isinstance(columns, str) else columns
    if not pd.api.types.is_list_like(names):
        raise ModelError(f"columns= takes a list of names or 'all', not {columns!r}.")
    kept = read | Contents(net.parts.drawn_columns())
    if not kept.relations:  # `gof` tests a model of independent labels against the edges
        kept.relations = {name: set() for name in everything.relations}
    for name in names:
        kept |= _named(name, everything, kept)
    return kept


def _named(name: Any, everything: Contents, kept: Contents) -> Contents:
    """The parts with a name. An edge column is sought first in the relations that are kept anyway."""
    found = Contents(everything.columns & {name}, everything.arrays & {name})
    owners = [relation for relation, columns in everything.relations.items() if name in columns]
    is_on_nodes = found != Contents()
    if is_on_nodes or kept.relations.keys() & owners:
        owners = [relation for relation in owners if relation in kept.relations]
    found.relations = {relation: {name} for relation in owners}
    if name in everything.relations:
        found.relations.setdefault(name, set())
    if found == Contents():
        raise DataError(
            f"columns= names {name!r}, which is no node column, edge column, array or relation. The node "
            f"columns are {listing(sorted(everything.columns, key=str), 20)}."
        )
    return found


def contents_read(problem: Problem) -> Contents:
    """What a model reads of its network, found by lowering it again and watching."""
    net = problem.net
    watched = _WatchedNetwork(net)
    lower(problem.model, watched, problem.outcomes, {}, problem.labels, problem.in_scope, problem.unread)
    read = watched.seen | Contents(set(problem.outcomes.classes))
    for relation, column in problem.edge_columns:
        read |= _edge_columns(net, relation, [column])
    for name, term in problem.model.terms.items():
        if isinstance(term, Template):
            read |= _read_by_template(term.cliques, problem.encoding[name]["edge columns"], net)
    return read


def _read_by_template(family: CliqueFamily, edge_columns: list[Any], net: Network) -> Contents:
    """What watching misses of a template: its edge columns, and whatever a user's family reads."""
    read = Contents()
    if edge_columns:
        for relation in _relations_of(family, net):
            read |= _edge_columns(net, relation, edge_columns)
    if not _is_built_in(family):
        read |= _read_by_family(family, net)
    return read


def _relations_of(family: CliqueFamily, net: Network) -> list[Any]:
    """The relations behind the edges whose columns a family's templates read."""
    watched = _WatchedNetwork(net)
    family.edges(watched)
    return list(watched.seen.relations)


def _edge_columns(net: Network, relation: Any, names: list[Any]) -> Contents:
    name = _relation_name(net, relation)
    return Contents(relations={name: set(net.relation(name).attributes).intersection(names)})


def _relation_name(net: Network, name: Any) -> Any:
    """`None` stands for the only relation, whatever its name."""
    return next(iter(net.parts.relations)) if name is None else name


def _is_built_in(family: CliqueFamily) -> bool:
    return type(family).__module__ == CliqueFamily.__module__


class _WatchedNetwork(Network):
    """A network that notes in `seen` the node columns, arrays and relations that are asked of it."""

    def __init__(self, net: Network) -> None:
        vars(self).update(vars(net))
        self.seen = Contents()
        self.parts = replace(net.parts, arrays=_WatchedArrays(net.parts.arrays, self.seen.arrays))

    def column(self, name: str) -> pd.Series:
        self.seen.columns.add(name)
        return super().column(name)

    def relation(self, name: str | None = None) -> Relation:
        self.seen.relations.setdefault(_relation_name(self, name), set())
        return super().relation(name)


class _WatchedArrays(dict[str, Any]):
    """Arrays by name, which add each name that is looked up to `seen`."""

    def __init__(self, arrays: Mapping[str, Any], seen: set[Any]) -> None:
        super().__init__(arrays)
        self._seen = seen

    def __getitem__(self, name: str) -> Any:
        self._seen.add(name)
        return super().__getitem__(name)


def _read_by_family(family: CliqueFamily, net: Network) -> Contents:
    """The parts without which a user's family finds other cliques.

    Its code may reach the data through any table or graph, where it cannot be watched. So parts are taken
    away, many at a time, for as long as the cliques stay the same.
    """
    cliques = family.members(net)
    parts = _single_parts(net)

    def joined(positions: Iterable[int]) -> Contents:
        contents = Contents()
        for position in positions:
            contents |= parts[position]
        return contents

    def is_enough(positions: set[int]) -> bool:
        try:
            return np.array_equal(family.members(joined(positions).cut(net)), cliques)
        except Exception:  # the user's code may fail in any way for want of a column
            return False

    kept = set(range(len(parts)))
    trials = [range(len(parts))]
    while trials:
        trial = trials.pop()
        if is_enough(kept.difference(trial)):
            kept.difference_update(trial)
        elif len(trial) > 1:
            middle = len(trial) // 2
            trials += [trial[middle:], trial[:middle]]
    return joined(kept)


def _single_parts(net: Network) -> list[Contents]:
    """Each node column, array, edge column and bare relation on its own."""
    parts = [Contents(columns={name}) for name in net.nodes]
    parts += [Contents(arrays={name}) for name in net.parts.arrays]
    for relation, edges in net.parts.relations.items():
        parts += [Contents(relations={relation: {name}}) for name in edges.attributes]
    parts += [Contents(relations={relation: set()}) for relation in net.parts.relations]
    return parts

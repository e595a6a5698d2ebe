"""From a model and a network to the ground form."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pgmdep.compiler import fields, pairwise, templates
from pgmdep.compiler.coefficients import read_constraints, read_priors
from pgmdep.compiler.labels import class_numbers, find_classes
from pgmdep.compiler.scope import Piece, Scope
from pgmdep.ground.form import Field, Ground, Labels
from pgmdep.ground.layout import Block, Layout
from pgmdep.model import terms
from pgmdep.model.families import Cliques, Edges, Nodes
from pgmdep.model.models import MarkovNetwork, as_model, coding_of
from pgmdep.network.network import Network, as_network
from pgmdep.support.errors import DataError, ModelError, check_choice, listing

_CLIQUE_TERMS: dict[type, Callable[..., Piece]] = {
    terms.Coupling: pairwise.lower_coupling,
    terms.Compatibility: pairwise.lower_compatibility,
    terms.Template: templates.lower_template,
}
_FIELD_TERMS: dict[type, Callable[..., Piece]] = {
    terms.Linear: fields.lower_linear,
    terms.Offset: fields.lower_offset,
}


@dataclass(frozen=True, eq=False)
class Encoding:
    """What was learned from the first network: classes, and each term's levels, transforms and divisors."""

    classes: tuple[Any, ...]
    terms: Mapping[str, dict[str, Any]]


@dataclass(frozen=True, eq=False)
class Problem:
    """A ground form with its labels, and what is needed to put names on the answers."""

    model: MarkovNetwork
    net: Network
    encoding: Encoding
    notes: Mapping[str, str]
    ground: Ground
    labels: Labels


def lower_observed(
    model: Any, net: Any, responses: Any = None, missing: str = "impute", withheld: Any = None
) -> Problem:
    """The problem of explaining the known labels of `responses`. The `withheld` labels count as missing."""
    model, net = as_model(model), as_network(net)
    check_choice("missing", missing, ("impute", "ignore"))
    classes = find_classes(model, net, observed=True)
    values = known_labels(model, net, classes)
    known = values >= 0 if withheld is None else (values >= 0) & ~withheld
    free = known if responses is None else known & net._ids.mask(responses, "`responses`")
    if not free.any():
        raise DataError(f"No node is left to fit: no response has a known {model.label!r}.")
    hidden = None if missing == "ignore" or known.all() else _linked(model, net, free, ~known)
    labels = Labels(values * known, free, hidden if hidden is not None and hidden.any() else None)
    return lower(model, net, Encoding(classes, {}), labels, labels.joint.free, ~known & ~labels.joint.free)


def lower_generative(model: Any, net: Any, given: Any = None) -> Problem:
    """The problem of drawing labels, with those of the series `given` held fixed."""
    model, net = as_model(model), as_network(net)
    classes = find_classes(model, net, observed=False)
    values = np.full(len(net), -1, np.int8)
    if given is not None:
        values = class_numbers(net._ids.align(given, "`given`"), classes, "`given`")
    # Clamped nodes stay in scope, so that the parameters do not depend on which labels are given.
    everyone = np.ones(len(net), bool)
    return lower(
        model, net, Encoding(classes, {}), Labels(np.maximum(values, 0), values < 0), everyone, ~everyone
    )


def known_labels(model: MarkovNetwork, net: Network, classes: tuple[Any, ...]) -> np.ndarray:
    """The class numbers in the network's label column, -1 where there is none."""
    return class_numbers(net.column(model.label), classes, f"Column {model.label!r}")


def _linked(model: MarkovNetwork, net: Network, free: np.ndarray, unknown: np.ndarray) -> np.ndarray:
    """The unlabelled nodes that can tell on a response, directly or through other unlabelled nodes."""
    from scipy.sparse.csgraph import connected_components

    families = [term.cliques for term in model.terms.values() if isinstance(term, terms.Template)]
    if not any(isinstance(term, terms.Pairwise | terms.Template) for term in model.terms.values()):
        return np.zeros_like(unknown)
    if not all(isinstance(family, Nodes | Edges | Cliques) for family in families):
        return unknown  # their cliques reach past the edges
    ends = np.hstack([relation.ends for relation in net._relations.values()])
    ends = ends[:, (free | unknown)[ends].all(axis=0)]
    _, component = connected_components(
        sparse.coo_array((np.ones(ends.shape[1]), ends), (len(net),) * 2), False
    )
    return unknown & np.isin(component, component[free])


def lower(
    model: MarkovNetwork,
    net: Network,
    encoding: Encoding,
    labels: Labels,
    modelled: np.ndarray,
    absent: np.ndarray,
) -> Problem:
    """Lower every term within a `Scope`. Whatever the encoding lacks is learned here."""
    scope = Scope(net, model.label, encoding.classes, coding_of(model), modelled, absent, modelled)
    declared, pieces = model.terms, {}
    for lowerings in (_CLIQUE_TERMS, _FIELD_TERMS):
        for name, term in declared.items():
            if isinstance(term, terms.Template):
                term = replace(term, function=partial(term.function, model))
            for lowering in (lowerings[kind] for kind in lowerings if isinstance(term, kind)):
                pieces[name] = lowering(name, term, scope, encoding.terms.get(name, {}))
        if scope.coding == "centered":  # a neighbour is measured from its own field
            scope = replace(
                scope, with_field=_reached(modelled, [g for p in pieces.values() for g in p.groups])
            )
    if unknown := [name for name in declared if name not in pieces]:
        raise ModelError(f"The compiler does not know the kind of the term {listing(unknown)}.")
    ground = _assemble(scope, declared, {name: pieces[name] for name in declared})
    encoding = Encoding(encoding.classes, {name: piece.encoding for name, piece in pieces.items()})
    return Problem(model, net, encoding, {name: piece.note for name, piece in pieces.items()}, ground, labels)


def _reached(nodes: np.ndarray, groups: Any) -> np.ndarray:
    reached = nodes.copy()
    for group in groups:
        reached[group.members] = True
    return reached


def _assemble(scope: Scope, declared: Mapping[str, Any], pieces: Mapping[str, Piece]) -> Ground:
    others, size = len(scope.classes) - 1, 0
    blocks, groups, constraints = [], [], [np.zeros((3, 0))]
    dense: list[tuple[np.ndarray, np.ndarray]] = []
    wide: list[tuple[Any, np.ndarray]] = []
    intercepts = np.zeros(0, int)
    for name, piece in pieces.items():
        if piece.axes is None:
            continue
        term, block = declared[name], Block(name, size, piece.axes, piece.effects, piece.log_odds)
        blocks.append(replace(block, priors=read_priors(block, term.prior)))
        constraints.append(read_constraints(block, term.fixed, term.bounds))
        groups += [replace(group, start=size + group.start) for group in piece.groups]
        if piece.intercept and not np.isfinite(constraints[-1][:, :others]).any():
            intercepts = size + np.arange(others)
        for column in piece.columns:
            index = size + np.arange(others * int(np.prod(column.shape[1:]))).reshape(-1, others)
            (wide if sparse.issparse(column) else dense).append((column, index))
            size += index.size
        size = block.span.stop
    centers, means = np.zeros(len(dense)), np.zeros((len(intercepts), size))
    for position, (column, index) in enumerate(dense if len(intercepts) else []):
        if index[0, 0] != intercepts[0]:
            centers[position] = (column if scope.with_field.all() else column[scope.with_field]).mean()
            means[np.arange(others), index[0]] = centers[position]
    offsets = [piece.offset for piece in pieces.values() if piece.offset is not None]
    field = Field(
        tuple(column for column, _ in dense),
        centers,
        sparse.hstack([matrix for matrix, _ in wide], format="csr") if wide else None,
        np.vstack([np.zeros((0, others), int), *(index for _, index in dense + wide)]),
        np.sum(offsets, axis=0) if offsets else None,
        float(scope.values[0]),
    )
    fixed, lower, upper = np.hstack(constraints)
    layout = Layout(tuple(blocks), fixed, lower, upper, intercepts, means)
    centered = scope.coding == "centered" and any(group.size > 1 for group in groups)
    return Ground(len(scope.net), others + 1, field, tuple(groups), layout, centered)

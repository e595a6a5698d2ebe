"""From a model and a network to a `Problem`. Each term is lowered on its own, and the pieces are then assembled."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pgmdep.compiler.assemble import assemble
from pgmdep.compiler.coefficients import hierarchies
from pgmdep.compiler.links import linked_labels
from pgmdep.compiler.lowering import CliqueLowering, Lowering, Piece
from pgmdep.compiler.outcomes import Outcomes
from pgmdep.compiler.piece_checks import checked_piece
from pgmdep.compiler.problem import Problem
from pgmdep.compiler.scope import Scope
from pgmdep.compiler.slips import check_levels, check_strays
from pgmdep.compiler.terms import lowering_of
from pgmdep.ground.labels import UNKNOWN, Labels
from pgmdep.model.models import MarkovNetwork, coding_of
from pgmdep.model.snapshot import snapshot
from pgmdep.network.network import Network
from pgmdep.support.errors import DataError, ModelError, check_choice, listing
from pgmdep.support.types import Mask

Encoding = Mapping[str, dict[str, Any]]


def lower_observed(
    model: MarkovNetwork, net: Network, responses: Any = None, missing: str = "impute", withheld: Any = None
) -> Problem:
    """The problem of explaining the known labels of `responses`. Those of `withheld` count as missing."""
    check_choice("missing", missing, ("impute", "ignore"))
    model = snapshot(model)
    outcomes = Outcomes.find(model, net, observed=True)
    values = outcomes.read(net)
    if withheld is not None:
        values[outcomes.mask(net, withheld, "`validation`")] = UNKNOWN
    unknown = values == UNKNOWN
    modelled = ~unknown
    if responses is not None:
        modelled &= outcomes.mask(net, responses, "`responses`")
    if not modelled.any():
        raise DataError(
            f"No node is left to fit: no response has a known label in {listing(outcomes.classes)}."
        )
    unread = np.zeros_like(unknown)
    if missing == "impute" and unknown.any():
        modelled |= _linked(model, net, outcomes, {}, modelled, unknown)
        unread = unknown & ~modelled
    problem = lower(model, net, outcomes, {}, Labels(values, modelled), modelled, unread)
    _check_for_slips(problem)
    return problem


def lower_generative(model: MarkovNetwork, net: Network, given: Any = None) -> Problem:
    """The problem of drawing labels, with the `given` ones held fixed."""
    outcomes = Outcomes.find(model, net, observed=False)
    labels = Labels.given(outcomes.read_given(net, given))
    # Given nodes stay in scope, so that the parameters do not depend on which labels are given.
    everyone = np.ones(len(labels.values), bool)
    return lower(model, net, outcomes, {}, labels, everyone, ~everyone)


def relower(problem: Problem, net: Network, labels: Labels) -> Problem:
    """The same model, encoded the same way, on other labels or another network.

    Labels can be absent only if the network has the same nodes. A pooled term may gain coefficients at its end.
    """
    _check_directions(problem.net, net)
    unread = problem.unread & labels.absent if labels.absent.any() else labels.absent
    if unread.any() and net is not problem.net:
        _check_still_unread(problem, net)
    other = lower(problem.model, net, problem.outcomes, problem.encoding, labels, labels.modelled, unread)
    _check_same_coefficients(problem, other)
    return other


def lower(
    model: MarkovNetwork,
    net: Network,
    outcomes: Outcomes,
    encoding: Encoding,
    labels: Labels,
    in_scope: Mask,
    unread: Mask,
) -> Problem:
    """Lower every term. Whatever the encoding lacks is learned here. The two masks are as in `Problem`."""
    scope = Scope.whole(net, outcomes, coding_of(model), in_scope, labels.absent, unread)
    scope = replace(scope, responses=labels.responses)
    lowerings: dict[str, Lowering] = dict(_clique_lowerings(model, scope, encoding))
    pieces = {name: checked_piece(lowering) for name, lowering in lowerings.items()}
    if scope.coding == "centered":
        scope = replace(scope, with_field=_with_neighbors(scope, lowerings, pieces))
    for name, term in model.terms.items():
        if name not in pieces:
            lowerings[name] = lowering_of(name, term).bind(name, model, scope, encoding.get(name, {}))
            pieces[name] = checked_piece(lowerings[name])
    ground = assemble(scope, [(lowerings[name], pieces[name]) for name in model.terms])
    if ground.coding == "centered" and ground.is_flexible:
        raise ModelError("The centred coding takes no penalised or neural field. Use coding='spin'.")
    return Problem(
        model=model,
        net=net,
        outcomes=outcomes,
        encoding={name: lowering.encoding for name, lowering in lowerings.items()},
        notes={name: piece.note for name, piece in pieces.items()},
        covariates=tuple(dict.fromkeys(scope.covariates)),
        edge_columns=tuple(column for piece in pieces.values() for column in piece.edge_columns),
        ground=ground,
        labels=labels,
        in_scope=in_scope,
        unread=unread,
    )


def _check_for_slips(problem: Problem) -> None:
    """Only a new fit is checked: a saved one opens on the data that it was fitted to."""
    net = problem.net
    if getattr(problem.model, "classes", None) is None:
        for label, classes in problem.outcomes.classes.items():
            check_strays(net.column(label), classes)
    formulas = repr(problem.model.terms)
    for name in problem.covariates:
        if f"{name}.str." not in formulas:  # which may well tidy it
            check_levels(net.column(name))
    for relation, name in problem.edge_columns:
        check_levels(net.relation(relation).attributes[name])


def _clique_lowerings(model: MarkovNetwork, scope: Scope, encoding: Encoding) -> dict[str, CliqueLowering]:
    kinds = {name: lowering_of(name, term) for name, term in model.terms.items()}
    return {
        name: kind.bind(name, model, scope, encoding.get(name, {}))
        for name, kind in kinds.items()
        if issubclass(kind, CliqueLowering)
    }


def _with_neighbors(scope: Scope, lowerings: Mapping[str, Lowering], pieces: Mapping[str, Piece]) -> Mask:
    """The variables whose covariates the centred coding needs. It measures each neighbour from its own field."""
    reached = scope.modelled.copy()
    for name, piece in pieces.items():
        for group in piece.groups:
            reached[lowerings[name].scope.variables_at(group.members)] = True
    return reached & ~scope.unread


def _linked(
    model: MarkovNetwork, net: Network, outcomes: Outcomes, encoding: Encoding, responses: Mask, unknown: Mask
) -> Mask:
    """The unknown labels that can tell on a response, directly or through other unknown ones."""
    no_one = np.zeros_like(unknown)
    scope = Scope.whole(net, outcomes, coding_of(model), responses | unknown, no_one, no_one)
    return linked_labels(list(_clique_lowerings(model, scope, encoding).values()), responses, unknown)


def _check_directions(fitted: Network, net: Network) -> None:
    for name, relation in fitted.parts.relations.items():
        other = net.parts.relations.get(name, relation)
        if other.directed != relation.directed and len(other):
            raise DataError(
                f"The fitted edges had directed={relation.directed}, and these do not. Build them alike."
            )


def _check_same_coefficients(fitted: Problem, other: Problem) -> None:
    pooled = hierarchies(fitted.ground.layout.blocks)
    for before, after in zip(fitted.ground.layout.blocks, other.ground.layout.blocks):
        if before.axes != after.axes and before.name not in pooled:
            raise ModelError(
                f"Term {before.name!r} has the coefficients {listing(after.names)} on this network, but was fitted "
                f"with {listing(before.names)}. Its lowering must keep what it learns in `encoding`."
            )


def _check_still_unread(problem: Problem, net: Network) -> None:
    """Other covariates can switch on a feature that reads a label which the fit left out."""
    linked = _linked(problem.model, net, problem.outcomes, problem.encoding, problem.in_scope, problem.unread)
    if linked.any():
        raise DataError(
            f"With these covariates a template reads the missing label of node {listing(problem.ids_of(linked))}, "
            "which the fit had no need to impute. Compare `predict` on the two networks instead."
        )

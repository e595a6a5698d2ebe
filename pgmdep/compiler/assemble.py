"""Putting the terms' pieces together as one ground form.

A piece speaks of its own label's nodes and classes, and counts its own coefficients from 0. Here those become
variables, the K shared classes, and positions in `theta`.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pgmdep.compiler.coefficients import hierarchies, read_constraints, read_priors
from pgmdep.compiler.effects import clique_effects, column_effects
from pgmdep.compiler.field_builder import FieldBuilder
from pgmdep.compiler.lowering import CliqueLowering, Lowering, Piece, Pool
from pgmdep.compiler.scope import Scope
from pgmdep.ground.cliques import Group
from pgmdep.ground.form import Ground
from pgmdep.ground.layout import Block, Layout
from pgmdep.support.errors import ModelError


def assemble(whole: Scope, terms: Sequence[tuple[Lowering, Piece]]) -> Ground:
    """The ground form of all terms, whose coefficients follow each other in the order given."""
    field = FieldBuilder(whole)
    blocks = []
    groups = []
    neural_fields = []
    constraints = [np.zeros((3, 0))]
    size = 0
    for lowering, piece in terms:
        scope = lowering.scope
        if piece.offset is not None:
            field.add_offset(scope, piece.offset)
        if piece.neural_field is not None:
            variables = scope.variables_at(piece.neural_field.variables)
            neural_fields.append(replace(piece.neural_field, variables=variables))
        if piece.axes is None:
            continue
        block = _block(lowering, piece, size)
        blocks.append(block)
        constraints.append(read_constraints(block, lowering.term.fixed, lowering.term.bounds))
        groups += [_lift(scope, group, block.start) for group in piece.groups]
        field.add_columns(scope, piece, block.start, constraints[-1])
        size = block.span.stop
    _check_names(blocks)
    linear, intercepts, means = field.build(size)
    fixed, lower, upper = np.hstack(constraints)
    layout = Layout(tuple(blocks), fixed, lower, upper, intercepts, means)
    # Without cliques that join labels, there is nothing to centre.
    is_centered = whole.coding == "centered" and any(group.size > 1 for group in groups)
    coding = "centered" if is_centered else "plain"
    return Ground(whole.variables, linear, tuple(groups), layout, coding, tuple(neural_fields))


def _block(lowering: Lowering, piece: Piece, start: int) -> Block:
    assert piece.axes is not None
    scope = lowering.scope
    effects: Any
    if isinstance(lowering, CliqueLowering):
        size = math.prod(len(labels) for labels in piece.axes.values())
        effects = partial(clique_effects, piece.groups, size)
    else:
        effects = partial(column_effects, piece.columns, scope.with_field, scope.gain, len(scope.classes) - 1)
    block = Block(lowering.name, start, piece.axes, effects, piece.log_odds, piece.intercept, piece.penalty)
    if piece.pool is not None:
        return _pooled(block, piece.pool, lowering.term)
    return replace(block, priors=read_priors(block, lowering.term.prior))


def _pooled(block: Block, pool: Pool, term: Any) -> Block:
    """The block under the prior that its term brings. What that leaves out may have one of the user's."""
    rows = np.arange(pool.prior.shape[0]) if pool.rows is None else pool.rows
    by_row = np.arange(block.size).reshape(block.shape[0], -1)
    covered = by_row[rows].reshape(pool.prior.shape)
    roles = [each.role for each in pool.prior.hyperpriors]
    others = read_priors(
        block, {key: law for key, law in (term.prior or {}).items() if key not in roles} or None
    )
    is_taken = np.isfinite(read_constraints(block, term.fixed, term.bounds)).any(axis=0)
    for positions, _ in others:
        is_taken[positions] = True
    if is_taken[covered].any():
        name = block.names[covered[is_taken[covered]][0]]
        raise ModelError(
            f"{name} is pooled, so it takes no fixed value, bounds or prior of its own. State what is known of "
            "the levels as prior={'mean': ..., 'sd': ...}, or leave out pool=True."
        )
    effects = block.effects if pool.effects is None else partial(np.ravel, pool.effects)
    return replace(block, effects=effects, priors=((covered, pool.prior), *others), is_basis=pool.is_basis)


def _check_names(blocks: Sequence[Block]) -> None:
    """Refuse a term that has the name of another's hyperparameter."""
    names = {block.name for block in blocks}
    for owner, prior in hierarchies(blocks).items():
        for site in names & (prior.helpers | {each.site for each in prior.fitted}):
            raise ModelError(f"A term is named {site!r}, which is a parameter of {owner!r}. Rename it.")


def _lift(scope: Scope, group: Group, start: int) -> Group:
    """The cliques that count, over variables and K classes. A term that sees all labels has seen to that."""
    group = replace(group, start=start + group.start)
    if scope.is_whole:
        return group
    group = group.select(scope.touching(group.members))
    features = group.features
    for axis in range(1, group.size + 1):
        features = features.take(scope.variables.class_map(scope.label_number), axis)
    return replace(group, members=scope.variables_at(group.members), features=features)

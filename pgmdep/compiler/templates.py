"""Lowering a template to a table of its values, with one entry per distinct set of covariates."""

import contextlib
import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pgmdep.compiler.scope import Piece, Scope
from pgmdep.compiler.tables import check_table, clique_effects
from pgmdep.compiler.template_inputs import ByLabel, Covariates, Inputs, StrictLabels
from pgmdep.ground.form import Group
from pgmdep.model.terms import Template
from pgmdep.support import limits
from pgmdep.support.arrays import Array, bucket, configurations, group_rows
from pgmdep.support.errors import DataError, Error, ModelError, listing
from pgmdep.support.parallel import blocks


def lower_template(name: str, term: Template, scope: Scope, encoding: dict[str, Any]) -> Piece:
    """`term.function` is bound to the model already."""
    family, count, nodes = term.cliques, scope.outcomes.count, len(scope.net)
    members, inputs = family.members(scope.net), Inputs(scope, family, encoding.get("levels"))
    size = len(members)
    if term.ordered and math.factorial(size - family.fixed_roles(scope.net)) > limits.ORDERINGS:
        raise ModelError(f"A clique of {name!r} has over {limits.ORDERINGS:,} orderings. Make it symmetric.")

    def feature(y: Callable[[Any], Array], read: Callable[[Any], Array]) -> Array:
        labels = ByLabel(y) if scope.outcomes.several else y(*scope.outcomes.classes)
        return jnp.asarray(term.function(labels, Covariates(inputs, read)), float)

    with jax.enable_x64(True), jax.core.eval_context():  # a caller's jit must not trace the table
        shape, read = _trace(name, feature, inputs, size), inputs.labels
        if count ** (size * len(read)) > limits.CONFIGURATIONS or not read:
            raise ModelError(
                f"A clique of {name!r} has {count}^{size * len(read)} label configurations, and must have from 2 "
                f"to {limits.CONFIGURATIONS:,}. Use smaller cliques."
            )
        firsts = np.array([scope.of(label).first for label in read], np.int32)[:, None, None]
        if len(scope.modelled) == nodes:
            members = members[:, scope.touching(members)]
        else:  # which of a clique's variables count is known only once it is tabulated
            members = members[:, scope.modelled[members + firsts].any(axis=(0, 1))]
        inputs.check(members)
        numbers = configurations(count, size * len(read)).T.reshape(-1, len(read), size)
        labels = {
            label: scope.values(scope.outcomes.real(label))[numbers[:, row]] for row, label in enumerate(read)
        }
        kind, examples = None, np.arange(min(members.shape[1], 1))
        if inputs.columns:
            columns = (row for values in inputs.read(members).values() for row in np.atleast_2d(values.T))
            kind, examples = group_rows(columns, members.shape[1])
        width = int(np.prod(shape))
        advice = "It reads covariates that differ from clique to clique: round them, or use smaller cliques."
        check_table(name, len(examples) * len(numbers) * width, advice)
        features = np.zeros((max(len(examples), 1), *(count,) * (size * len(read)), width))
        for part in blocks(len(examples), 2**20 // (len(numbers) * width)):
            cliques = members[:, examples[part]]
            features[part] = _tabulate(name, term, feature, inputs, cliques, labels, features.shape[1:])
    group = Group(members, features, 0, None if kind is None else kind.astype(np.int32))
    if len(scope.modelled) > nodes:
        group = _without_bystanders(replace(group, members=(members + firsts).reshape(size * len(read), -1)))
        group = group.select(scope.touching(group.members))
    axes = {"entry": tuple(range(width))} if shape else {}
    return Piece(axes, lambda: clique_effects(group), groups=(group,), encoding={"levels": inputs.levels})


def _without_bystanders(group: Group) -> Group:
    """Drop the members on which no feature depends, such as the label that a rule reads at one end only."""
    matters = [bool(np.ptp(group.features, axis=1 + position).any()) for position in range(group.size)]
    matters[0] |= not any(matters)
    features = group.features[:, *(slice(None) if kept else 0 for kept in matters)]
    return replace(group, members=group.members[matters], features=features)


def _trace(name: str, feature: Callable[..., Array], inputs: Inputs, size: int) -> tuple[int, ...]:
    """Run the template on placeholders, which tells its shape and the labels and columns that it reads."""

    def run(ones: Array) -> Array:
        return feature(
            lambda label: inputs.note(label, ones), lambda key: inputs.request(key, size) * (ones[0] > 0)
        )

    try:
        shape = jax.eval_shape(run, np.ones(size, int)).shape
        # On NumPy arrays y[2] of an edge is an error, where JAX would silently clip the index.
        with contextlib.suppress(AttributeError, TypeError), np.errstate(all="ignore"):
            feature(
                lambda label: StrictLabels.of(inputs.scope.of(label), size),
                lambda key: inputs.request(key, size),
            )
    except Error:
        raise
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ModelError(
            f"Template {name!r} uses Python control flow or NumPy on its arguments. Write it in jax.numpy: "
            "jnp.where in place of `if`, and &, |, ~ in place of `and`, `or`, `not`."
        ) from error
    except (TypeError, ValueError, IndexError) as error:
        raise ModelError(f"Template {name!r}, called as {name}(self, y, x), failed: {error}") from error
    if len(shape) > 1 or shape == (0,):
        raise ModelError(f"Template {name!r} must return a number or a vector, but its shape is {shape}.")
    return shape


def _tabulate(
    name: str,
    term: Template,
    feature: Callable[..., Array],
    inputs: Inputs,
    cliques: np.ndarray,
    labels: dict[Any, np.ndarray],
    shape: tuple[int, ...],
) -> np.ndarray:
    """The feature of some cliques at every configuration: summed over orderings, or checked to have none."""
    net, count = inputs.scope.net, cliques.shape[1]
    padded = cliques[:, np.minimum(np.arange(bucket(count, 1, steps=1)), count - 1)]

    def table(order: tuple[int, ...]) -> np.ndarray:
        def one_clique(values: dict[Any, Array]) -> Array:
            return jax.vmap(lambda *y: feature(dict(zip(labels, y)).get, values.get))(
                *(v[:, order] for v in labels.values())
            )

        values = jax.vmap(one_clique, axis_size=padded.shape[1])(inputs.read(padded[list(order)]))
        return np.asarray(values)[:count].reshape(count, *shape)

    def where(bad: np.ndarray) -> str:
        return listing(net.ids[cliques[:, bad.reshape(count, -1).any(axis=1).argmax()]])

    first, *others = _orderings(len(cliques), term.cliques.fixed_roles(net), term.ordered)
    total = table(first)
    for order in others:
        other = table(order)
        if term.ordered:
            total = total + other
        elif (differs := np.abs(other - total) > 1e-9 * np.abs(total).max()).any():
            raise ModelError(
                f"Template {name!r} depends on the order of the members of the clique ({where(differs)}), "
                "which is arbitrary. Make it symmetric, or pass ordered=True to count every ordering."
            )
    if not np.isfinite(total).all():
        raise DataError(f"Template {name!r} is NaN or infinite on the clique ({where(~np.isfinite(total))}).")
    return total


def _orderings(size: int, roles: int, every: bool) -> list[tuple[int, ...]]:
    """The orders in which members may be listed: all, or for a check of a large clique, every swap of two."""
    if size - roles > 4 and not every:
        swaps = ({a: b, b: a} for a, b in itertools.combinations(range(roles, size), 2))
        return [tuple(range(size)), *(tuple(swap.get(p, p) for p in range(size)) for swap in swaps)]
    return [(*range(roles), *rest) for rest in itertools.permutations(range(roles, size))]

"""Reading a term's `fixed=`, `bounds=` and `prior=`, and a `params` dict, against its coefficients.

A *block* is the coefficients of one term, as an array with labelled axes. A *position* counts within the flattened
block. Each option is one value for the whole block, or a dict whose keys pick parts of it.
"""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from numpyro.distributions import Distribution

from pgmdep.ground.form import Ground
from pgmdep.ground.layout import Block, Layout
from pgmdep.model.hierarchies import Hierarchy
from pgmdep.model.priors import Horseshoe
from pgmdep.support.errors import ModelError, listing
from pgmdep.support.types import AnyArray, Floats, Ints


def by_coefficient(block: Block, option: Any, what: str) -> Iterator[tuple[Ints, Any]]:
    """An option's values with the positions that each covers, in the shape of that part of the term.

    A key is a label on the first axis (`"water"`), a label per axis (`("water", "oak")`), a row name, or a
    factor or array for all its columns. `what` names the option in messages.
    """
    if option is None:
        return
    positions = np.arange(block.size).reshape(block.shape)
    if not isinstance(option, Mapping):
        yield positions, option
        return
    first_axis = next(iter(block.axes.values()), ())
    known: dict[Any, Any] = dict(zip(block.names, positions.flat))
    for labels, position in zip(itertools.product(*block.axes.values()), positions.flat):
        known[labels] = position
        known[", ".join(map(str, labels))] = position
    known.update(zip(first_axis, np.atleast_1d(positions)))
    for key, value in option.items():
        if key in known:
            yield np.asarray(known[key]), value
            continue
        is_column_of_key = [str(label).startswith(f"{key}[") for label in first_axis]
        if not any(is_column_of_key):
            raise ModelError(
                f"{what} of {block.name!r} names {key!r}, but it has {listing(first_axis or block.names, 20)}."
            )
        yield positions[is_column_of_key], value


def read_constraints(block: Block, fixed: Any, bounds: Any) -> NDArray[np.float64]:
    """Shape (3, coefficients): fixed values (NaN where free), lower bounds and upper bounds."""
    values = _fixed_values(block, fixed)
    lower, upper = _bounds(block, bounds)
    has_room = lower < upper
    is_wrong = ~has_room | (values < lower) | (values > upper)
    if is_wrong.any():
        at = is_wrong.argmax()
        fault = f"leave out its fixed value {values[at]:g}" if has_room[at] else "need low < high"
        raise ModelError(f"The bounds ({lower[at]:g}, {upper[at]:g}) of {block.names[at]} {fault}.")
    return np.stack([values, lower, upper])


def _fixed_values(block: Block, fixed: Any) -> Floats:
    values = np.full(block.size, np.nan)
    for positions, value in by_coefficient(block, fixed, "fixed="):
        values[positions] = _broadcast(block, _from_table(block, value), positions, "fixed=")
        if not np.isfinite(values[positions]).all():
            raise ModelError(f"fixed= of {block.name!r} must be finite, not {value!r}.")
    return values


def _bounds(block: Block, bounds: Any) -> tuple[Floats, Floats]:
    lower = np.full(block.size, -np.inf)
    upper = np.full(block.size, np.inf)
    for positions, pair in by_coefficient(block, bounds, "bounds="):
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise ModelError(f"bounds= of {block.name!r} must be (low, high), not {pair!r}.")
        for side, value in zip((lower, upper), pair):
            if value is not None:
                side[positions] = _broadcast(block, value, positions, "bounds=")
    return lower, upper


def read_priors(block: Block, prior: Any) -> tuple[tuple[Ints, Any], ...]:
    """The user's priors, each with the positions that it covers."""
    if isinstance(prior, Horseshoe):
        effects = block.effects().reshape(-1)[block.slopes]
        return ((block.slopes, prior.bound(block.name, effects)),)
    priors = tuple(by_coefficient(block, prior, "prior="))
    times_covered = np.zeros(block.size, int)
    for positions, value in priors:
        _check_prior(block, value, positions)
        times_covered[positions] += 1
    if (times_covered > 1).any():
        raise ModelError(f"prior= of {block.name!r} covers a coefficient twice.")
    return priors


def hierarchies(blocks: Iterable[Block]) -> dict[str, Hierarchy]:
    """The prior of each pooled term, by the term's name."""
    return {
        block.name: prior for block in blocks for _, prior in block.priors if isinstance(prior, Hierarchy)
    }


def _check_prior(block: Block, prior: Any, positions: Ints) -> None:
    if isinstance(prior, Distribution):
        _broadcast(block, np.zeros(prior.shape()), positions, "prior=")  # refuses a shape that does not fit
        if prior.support.is_discrete:
            raise ModelError(f"The prior of {block.name!r} is discrete; coefficients are real numbers.")
    elif not callable(prior) or isinstance(prior, type):
        raise ModelError(
            f"The prior of {block.name!r} must be a NumPyro distribution, such as dist.Normal(0, 1), or a "
            f"function that calls numpyro.sample; found {prior!r}."
        )


def read_params(ground: Ground, params: Any) -> AnyArray:
    """A `params` dict as one vector in the user's units. It is a NumPy array unless a value is traced."""
    _check_keys(ground, params)
    layout = ground.layout
    leaves = jax.tree.leaves(list(params.values()))
    is_traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
    xp: ModuleType = jnp if is_traced else np
    parts = [_read_block(block, params, layout.fixed[block.span], xp) for block in layout.blocks]
    values = xp.concatenate([xp.zeros(0), *parts])  # a model may have no blocks
    if not is_traced:
        _check_values(layout, values)
    return xp.where(np.isnan(layout.fixed), values, np.nan_to_num(layout.fixed))


def _check_keys(ground: Ground, params: Any) -> None:
    neural_names = [neural.name for neural in ground.neural_fields]
    names = [block.name for block in ground.layout.blocks] + neural_names
    if not isinstance(params, Mapping):
        raise ModelError(
            f"params must be a dict with the keys {listing(names)}, not {type(params).__name__}."
        )
    unknown = [name for name in params if name not in names]
    for owner, prior in hierarchies(ground.layout.blocks).items():
        for site in (each.site for each in prior.hyperpriors if each.site in unknown):
            raise ModelError(
                f"params has {site!r}, which belongs to the prior. The labels depend on the coefficients alone: "
                f"give those as {owner!r}, or draw both with pg.prior_predictive."
            )
    if unknown:
        raise ModelError(f"params has {listing(unknown)}, but the model's parameters are {listing(names)}.")
    lacking = [name for name in neural_names if name not in params]
    if lacking:
        raise ModelError(f"params lacks the weights of {listing(lacking)}, which a fit's `params` holds.")


def _check_values(layout: Layout, values: Floats) -> None:
    not_finite = np.flatnonzero(~np.isfinite(values))
    if len(not_finite):
        raise ModelError(f"params gives {layout.describe(not_finite)} no finite value.")
    moved = np.flatnonzero(~np.isnan(layout.fixed) & ~np.isclose(values, layout.fixed))
    if len(moved):
        raise ModelError(f"params changes {layout.describe(moved)}, which the model fixes.")


def _read_block(block: Block, params: Mapping[str, Any], fixed: Floats, xp: ModuleType) -> AnyArray:
    """One block's values, flat. `xp` is NumPy or `jax.numpy`. What is `fixed` need not be in `params`."""
    if block.name not in params:
        if np.isnan(fixed).any():
            raise ModelError(
                f"params lacks {block.name!r}, which has shape {block.shape}: {listing(block.names)}."
            )
        return fixed
    value = params[block.name]
    if isinstance(value, pd.Series) and not isinstance(value.index, pd.RangeIndex):
        value = value.to_dict()
    if isinstance(value, Mapping):
        value = _from_dict(block, value, fixed, xp)
    try:
        value = xp.asarray(_from_table(block, value), float)
    except (TypeError, ValueError) as error:
        raise ModelError(f"params[{block.name!r}] must hold numbers: {error}") from error
    if _squeezed(value.shape) != _squeezed(block.shape):
        raise ModelError(
            f"params[{block.name!r}] has shape {value.shape}, but needs {block.shape}: {listing(block.names)}."
        )
    return value.ravel()


def _squeezed(shape: tuple[int, ...]) -> list[int]:
    return [length for length in shape if length != 1]


def _from_dict(block: Block, parts: Mapping[Any, Any], fixed: Floats, xp: ModuleType) -> AnyArray:
    """A block's values in its own shape. Those that no key covers come from `fixed`."""
    entries = list(fixed)  # a list, since a NumPy array cannot hold traced values
    for positions, part in by_coefficient(block, parts, "params"):
        values = xp.broadcast_to(xp.asarray(part), positions.shape).ravel()
        for position, value in zip(positions.flat, values):
            entries[position] = value
    return xp.asarray(entries).reshape(block.shape)


def _from_table(block: Block, value: Any) -> Any:
    """A compatibility's coefficients, where the value is its whole symmetric table. Any other value is kept."""
    if list(block.axes) != ["pair"] or np.ndim(value) != 2:
        return value
    table = np.asarray(value, float)
    if table.shape != table.T.shape or not np.allclose(table, table.T) or table[0].any():
        raise ModelError(
            f"The table of {block.name!r} must be symmetric, with a first row and column of zeros."
        )
    return table[1:, 1:][np.triu_indices(len(table) - 1)]


def _broadcast(block: Block, value: Any, positions: Ints, what: str) -> Floats:
    try:
        return np.broadcast_to(np.asarray(value, float), positions.shape)
    except (TypeError, ValueError) as error:
        raise ModelError(
            f"{what} of {block.name!r} needs numbers of shape {positions.shape}, but has shape {np.shape(value)}."
        ) from error

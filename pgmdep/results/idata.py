"""A posterior as ArviZ's container: an `xarray.DataTree`.

It holds *groups*, such as `posterior` and `observed_data`. Here a group is a dict of `xarray.DataArray` by name.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmdep.compiler.coefficients import hierarchies
from pgmdep.compiler.problem import Problem
from pgmdep.ground.layout import Layout
from pgmdep.inference.solution import Draws
from pgmdep.results.hyperparameters import without_helpers
from pgmdep.support.types import Classes, Floats

_SAMPLE = ("chain", "draw")


def build_idata(problem: Problem, draws: Draws, extras: Mapping[str, NDArray[Any]]) -> Any:
    """The container, with the optional groups in `extras`.

    Each of those is an array (chains, draws, responses), but for `"prior"`, whose last axis is `theta`.
    """
    layout = problem.ground.layout
    labels = problem.labels
    groups = {
        "posterior": _prior_sites(layout, draws.sites) | _coefficients(layout, draws.theta),
        "sample_stats": _by_site(draws.statistics),
        "observed_data": _by_label(problem, labels.values[labels.responses]),
    }
    for name, values in extras.items():
        groups[name] = _coefficients(layout, values) if name == "prior" else _by_label(problem, values)
    return _container(groups)


def build_prior_idata(problem: Problem, draws: Draws, labellings: Classes) -> Any:
    """The same for draws from the prior, with a labelling (chains, draws, responses) at each."""
    layout = problem.ground.layout
    return _container(
        {
            "prior": _prior_sites(layout, draws.sites) | _coefficients(layout, draws.theta),
            "sample_stats_prior": _by_site(draws.statistics),
            "prior_predictive": _by_label(problem, labellings),
        }
    )


def _container(groups: dict[str, dict[str, Any]]) -> Any:
    import xarray

    spelling = _spelling(groups.values())
    return xarray.DataTree.from_dict({name: _dataset(group, spelling) for name, group in groups.items()})


def _spelling(groups: Collection[dict[str, Any]]) -> dict[str, str]:
    """For the names of variables and dimensions: the same, with `_` for a slash, which netCDF reads as a path.

    A name that another has taken, or a variable's that is also a dimension's, gains a `_`.
    """
    variables = {name for group in groups for name in group}
    dimensions = {axis for group in groups for array in group.values() for axis in array.dims}
    taken = variables | dimensions
    spelling = {}
    clashing = variables & dimensions
    with_slash = {name for name in taken if "/" in name}
    for name in sorted(clashing | with_slash):
        spelled = name.replace("/", "_")
        while spelled in taken:
            spelled += "_"
        taken.add(spelled)
        spelling[name] = spelled
    return spelling


def _dataset(group: dict[str, Any], spelling: dict[str, str]) -> Any:
    """A group with its names respelled, and its chains and draws numbered."""
    import xarray

    arrays = {}
    for name, array in group.items():
        axes = {axis: spelling[axis] for axis in array.dims if "/" in axis}
        arrays[spelling.get(name, name)] = array.rename(axes)
    dataset = xarray.Dataset(arrays)
    numbers = {axis: np.arange(dataset.sizes[axis]) for axis in _SAMPLE if axis in dataset.dims}
    return dataset.assign_coords(numbers)


def _by_site(sites: Mapping[str, NDArray[Any]]) -> dict[str, Any]:
    """Arrays that begin (chains, draws), with any further axes named as ArviZ would name them."""
    import xarray

    arrays = {}
    for name, values in sites.items():
        own_axes = [f"{name}_dim_{axis}" for axis in range(values.ndim - len(_SAMPLE))]
        arrays[name] = xarray.DataArray(values, dims=(*_SAMPLE, *own_axes))
    return arrays


def _prior_sites(layout: Layout, sites: Mapping[str, Floats]) -> dict[str, Any]:
    """The sites that mean something to a user. A pooled term's vectors have the labels of its second axis."""
    arrays = _by_site(without_helpers(layout, sites))
    axes = {block.name: list(block.axes) for block in layout.blocks}
    for term, prior in hierarchies(layout.blocks).items():
        for each in prior.fitted:
            if each.labels:
                axis = f"{term}_{axes[term][1]}"
                renamed = arrays[each.site].rename({f"{each.site}_dim_0": axis})
                arrays[each.site] = renamed.assign_coords({axis: _coordinate(each.labels)})
    return arrays


def _coefficients(layout: Layout, theta: Floats) -> dict[str, Any]:
    """Draws (chains, draws, coefficients) by term, in the user's units, without the rows that are wholly fixed."""
    import xarray

    values = layout.split(layout.to_user(theta))
    arrays = {}
    for block in layout.blocks:
        is_free = np.isnan(layout.fixed[block.span]).reshape(block.shape)
        if not is_free.any():
            continue
        axes = {f"{block.name}_{axis}": _coordinate(labels) for axis, labels in block.axes.items()}
        array = xarray.DataArray(values[block.name], axes, (*_SAMPLE, *axes))
        if axes:
            is_free_row = is_free.reshape(len(is_free), -1).any(axis=1)
            array = array[:, :, is_free_row]
        arrays[block.name] = array
    return arrays


def _by_label(problem: Problem, values: NDArray[Any]) -> dict[str, Any]:
    """Cut a last axis over the responses. Labels whose responses differ get a node dimension each."""
    import xarray

    parts = problem.parts(problem.labels.responses)
    holds_classes = values.dtype.kind == "i"  # or else log-probabilities
    share_nodes = all(part.ids.equals(parts[0].ids) for part in parts)
    arrays = {}
    for part in parts:
        axis = "node" if share_nodes else f"{part.name}_node"
        own = problem.class_numbers(part, values).astype(int) if holds_classes else values[..., part.rows]
        dims = (axis,) if own.ndim == 1 else (*_SAMPLE, axis)
        attrs = {"classes": list(map(str, part.classes))}
        arrays[part.name] = xarray.DataArray(own, {axis: _coordinate(part.ids)}, dims, attrs=attrs)
    return arrays


def _coordinate(labels: Any) -> NDArray[Any]:
    """Labels that netCDF can hold: numbers as they are, and anything else as text."""
    index = pd.Index(labels, tupleize_cols=False)
    if index.dtype.kind in "iuf":
        return index.to_numpy()
    return np.array([str(label) for label in labels])

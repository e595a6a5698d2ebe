"""Which sites of the priors are hyperparameters, and not coefficients under another name.

A *site* is a `numpyro.sample` or `numpyro.deterministic` call in a prior that is a function.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpyro.distributions import Distribution

from pgmdep.compiler.coefficients import hierarchies
from pgmdep.ground.layout import Layout
from pgmdep.model.hierarchies import Hierarchy
from pgmdep.support.types import Floats

_ALWAYS_SHOWN = 4  # entries: so short a vector may have as many as the coefficients by chance
_ROUNDING = 1e-9  # the relative difference within which two draws are equal


class Hyperparameters(NamedTuple):
    """Their names as ArviZ spells them, and their draws (chains, draws, hyperparameters).

    Attributes:
        log_odds: The factor that takes each to the scale of log odds ratios, or 1 if it has no such scale.
    """

    names: list[str]
    draws: Floats
    log_odds: Floats


def hyperparameters(layout: Layout, coefficients: Floats, sites: Mapping[str, Floats]) -> Hyperparameters:
    """Those among the `sites`, whose arrays begin (chains, draws) as the `coefficients` do.

    Those of the pooled terms come first.
    """
    names: list[str] = []
    columns = [coefficients[..., :0]]  # which gives the shape where there are none
    factors: list[float] = []
    others = without_helpers(layout, sites)
    log_odds = {block.name: block.log_odds for block in layout.blocks}
    for term, prior in hierarchies(layout.blocks).items():
        for each in prior.fitted:
            names += each.names
            columns.append(others.pop(each.site).reshape(*coefficients.shape[:2], -1))
            factors += [each.to_log_odds(log_odds[term])] * len(each.names)
    for name, values in _users_own(layout, coefficients, others).items():
        names += _entry_names(name, values.shape[2:])
        columns.append(values.reshape(*values.shape[:2], -1))
    factors += [1.0] * (len(names) - len(factors))
    return Hyperparameters(names, np.concatenate(columns, axis=-1).astype(float), np.array(factors))


def without_helpers(layout: Layout, sites: Mapping[str, Floats]) -> dict[str, Floats]:
    """The sites but for those that a pooled term samples in place of its coefficients and hyperparameters."""
    helpers = {site for prior in hierarchies(layout.blocks).values() for site in prior.helpers}
    return {name: values for name, values in sites.items() if name not in helpers}


def _users_own(layout: Layout, coefficients: Floats, sites: Mapping[str, Floats]) -> dict[str, Floats]:
    """The hyperparameters among the sites of other functions, which do not say which they are.

    A site with a value for each of many coefficients, such as a non-centred prior's standard scores, is none.
    Nor is a constant.
    """
    covered_sizes = {
        positions.size
        for block in layout.blocks
        for positions, prior in block.priors
        if not isinstance(prior, Distribution | Hierarchy)
    }
    found = {}
    for name, values in sites.items():
        flat = values.reshape(*values.shape[:2], -1)
        entries = flat.shape[-1]
        is_per_coefficient = entries > _ALWAYS_SHOWN and entries in covered_sizes
        if is_per_coefficient or _repeats_coefficients(flat, coefficients) or np.ptp(flat) == 0:
            continue
        found[name] = values
    return found


def _repeats_coefficients(site: Floats, coefficients: Floats) -> bool:
    """Whether each entry is some coefficient. One draw tells, since continuous draws are never equal by chance."""
    is_equal = np.isclose(site[0, -1, :, None], coefficients[0, -1], rtol=_ROUNDING, atol=0)
    return bool(is_equal.any(axis=1).all())


def _entry_names(name: str, shape: tuple[int, ...]) -> list[str]:
    if not shape:
        return [name]
    return [f"{name}[{', '.join(map(str, index))}]" for index in np.ndindex(shape)]

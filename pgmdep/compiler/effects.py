"""The size of a unit of each coefficient: how far it moves a typical node's log-odds.

Default priors, step sizes and tolerances are all stated in these units, so that none depends on a covariate's scale.
"""

import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group
from pgmdep.kernels.tables import differences
from pgmdep.support.types import Floats, Mask, Matrix

_ROUNDING = 1e-14  # of a column's mean: a smaller spread is that of a constant


def column_effects(columns: tuple[Matrix, ...], nodes: Mask, gain: float, others: int) -> Floats:
    """Over one standard deviation of each column at the masked nodes, once for each of the `others` classes."""
    spreads = np.concatenate([np.zeros(0), *(_spread(column[nodes]) for column in columns)])
    return gain * np.repeat(spreads, others)


def _spread(column: Matrix) -> Floats:
    """The standard deviation of each column or, where it is constant, its size."""
    mean = np.atleast_1d(column.mean(axis=0))
    variance = (column * column).mean(axis=0) - mean**2 if sparse.issparse(column) else column.var()
    is_constant = variance <= (_ROUNDING * mean) ** 2
    deviation = np.sqrt(np.maximum(variance, 0))
    return np.where(is_constant, np.abs(mean), deviation)


def clique_effects(groups: tuple[Group, ...], size: int) -> Floats:
    """How far one clique can move a member's log-odds, as a root mean square over each coefficient's cliques."""
    squares = np.zeros(size)
    counts = np.zeros(size)
    for group in groups:
        reach = _reach(group)
        squares[group.span] += group.totals(reach**2, group.scales**2)
        counts[group.span] += group.totals(np.sign(reach))
    return np.sqrt(squares / np.maximum(counts, 1))


def _reach(group: Group) -> Floats:
    """By kind and feature: the range of its change as any one member changes class."""
    reach = np.zeros((len(group.features), group.width))
    for position in range(group.size):
        changes = differences(group, (position,)).reshape(len(reach), -1, group.width)
        reach = np.maximum(reach, changes.max(axis=1, initial=0) - changes.min(axis=1, initial=0))
    return reach

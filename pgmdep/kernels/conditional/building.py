"""Building the design of a ground form's responses.

Its columns are, in order: dense covariates, dense change statistics, sparse covariates, sparse change statistics.
"""

import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group, coefficients_of
from pgmdep.ground.field import LinearField
from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.kernels.conditional.changes import ByDensity, dense_changes, sparse_changes
from pgmdep.kernels.conditional.design import BLOCK_ENTRIES, Design, check_dense
from pgmdep.support.parallel import blocks, for_each
from pgmdep.support.types import Floats, Ints

_FEWEST_ROWS = 1024  # that are filled at a time, however wide they are


def build_design(ground: Ground, labels: Labels) -> Design:
    """Each response given all other labels, with the ground form's arrays as they stand, whatever its coding."""
    field = ground.field
    responses = labels.responses
    values = labels.for_tables(ground.groups, responses, labels.unknown)
    chosen = None if responses.all() else np.flatnonzero(responses)
    groups = ByDensity.of(ground.groups)
    index, gain = _coefficients(field, groups, ground.classes - 1)
    width = len(field.columns) + (ground.classes - 1) * len(coefficients_of(groups.dense))
    check_dense(int(np.count_nonzero(responses)), width)
    dense = _dense_columns(field, chosen, dense_changes(groups.dense, values, responses, ground.classes))
    entries = field.sparse if field.sparse is None or chosen is None else field.sparse[chosen]
    if groups.sparse:
        changes = sparse_changes(groups.sparse, values, responses, ground.classes)
        entries = changes if entries is None else sparse.hstack([entries, changes], format="csr")
    rows = slice(None) if chosen is None else chosen
    offset = None if field.offset is None else field.gain * field.offset[:, rows]
    return Design(dense, entries, index, gain, offset, values[rows])


def _dense_columns(field: LinearField, chosen: Ints | None, changes: Floats) -> Floats:
    """The centred covariates of the chosen variables, by default all, beside their change statistics."""
    covariates = len(field.columns)
    width = covariates + changes.shape[1]
    dense = np.empty((len(changes), width))

    def fill(rows: slice) -> None:
        # Columns are written one by one into a block that fits in the cache, and it is then transposed.
        block = np.empty((width, rows.stop - rows.start))
        variables = rows if chosen is None else chosen[rows]
        for out, column, center in zip(block, field.columns, field.centers):
            values = column[variables]
            np.subtract(values, center, out=out)
        block[covariates:] = changes[rows].T
        dense[rows] = block.T

    for_each(fill, blocks(len(dense), max(BLOCK_ENTRIES // max(width, 1), _FEWEST_ROWS)))
    return dense


def _coefficients(field: LinearField, groups: ByDensity, others: int) -> tuple[Ints, Floats]:
    """The design's `index` and `gain`."""
    covariates = len(field.columns)
    index = np.maximum(field.index, 0)
    gain = field.gain * (field.index >= 0)
    dense_index, dense_gain = _on_changes(groups.dense, others)
    sparse_index, sparse_gain = _on_changes(groups.sparse, others)
    return (
        np.vstack([index[:covariates], dense_index, index[covariates:], sparse_index]),
        np.vstack([gain[:covariates], dense_gain, gain[covariates:], sparse_gain]),
    )


def _on_changes(groups: list[Group], others: int) -> tuple[Ints, Floats]:
    """A change statistic has a gain of 1 for its own class, and 0 for the rest."""
    coefficients = coefficients_of(groups)
    index = np.tile(coefficients[:, None], (others, others))
    gain = np.repeat(np.eye(others), len(coefficients), axis=0)
    return index, gain

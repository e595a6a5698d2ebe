"""Local features: what a clique contributes as one or two of its members change class."""

import numpy as np
from scipy import sparse

from pgmdep.ground.form import Ground, Group, Labels
from pgmdep.support.parallel import blocks, each


def differences(group: Group, positions: tuple[int, ...]) -> np.ndarray:
    """The features differenced against class 0 at each of `positions`.

    Shape (contexts, K - 1, ..., coefficients), where a context is a kind with the other members' labels.
    """
    table = np.moveaxis(group.features, [1 + p for p in positions], range(-1 - len(positions), -1))
    for axis in range(-1 - len(positions), -1):
        table = table.take(range(1, table.shape[axis]), axis) - table.take([0], axis)
    return table.reshape(-1, *table.shape[-1 - len(positions) :])


def contexts(group: Group, labels: np.ndarray, positions: tuple[int, ...] = ()) -> np.ndarray:
    """Each clique's row of `differences`. Where `labels` has a column per chain, so has the result."""
    context = np.zeros((len(group), *labels.shape[1:]), np.int32)
    if group.kind is not None:
        context.T[...] = group.kind
    for position, members in enumerate(group.members):
        if position not in positions:
            context *= group.features.shape[1]
            context += labels.take(members, axis=0)
    return context


def change_statistics(ground: Ground, labels: Labels) -> np.ndarray:
    """How the clique statistics change as each free variable goes from class 0 to each other class.

    Shape (free variables, K - 1, clique coefficients).
    """
    count, rows = int(np.count_nonzero(labels.free)), None
    changes = np.zeros((count, ground.classes - 1, len(ground.clique_coefficients)))
    if count < ground.variables:  # clamped variables share one more row, which is dropped
        rows = np.full(ground.variables, count, np.int32)
        rows[labels.free] = np.arange(count)

    def summed(job: tuple[Group, int, np.ndarray]) -> np.ndarray:
        group, position, table = job
        members = group.members[position] if rows is None else rows.take(group.members[position])
        where = members, contexts(group, labels.values, (position,))
        counts = sparse.coo_array((group.scales, where), shape=(count + 1, len(table)))
        columns = table.reshape(len(table), -1)
        return (counts @ (columns[:, 0] if columns.shape[1] == 1 else columns))[:count].reshape(
            count, *table.shape[1:]
        )

    for group in ground.groups:
        parts = [group.select(part) for part in blocks(len(group), max(count, 2**18))]
        tables = [differences(group, (position,)) for position in range(group.size)]
        jobs = [(part, position, table) for position, table in enumerate(tables) for part in parts]
        for values in each(summed, jobs) if len(group) > 2**16 else map(summed, jobs):
            changes[:, :, ground.slots(group)] += values
    return changes


def statistics(ground: Ground, labels: np.ndarray, variables: np.ndarray) -> np.ndarray:
    """The gradient of the unnormalised log-probability in `theta`, with the field of the masked variables."""
    field, totals = ground.field, np.zeros(ground.layout.size)
    codes = (field.low + field.gain * (labels[:, None] == np.arange(1, ground.classes))) * variables[:, None]
    sums = [
        np.zeros((0, codes.shape[1])),
        *((x - center) @ codes for x, center in zip(field.columns, field.centers)),
    ]
    sums += [] if field.sparse is None else [field.sparse.T @ codes]
    totals[field.index[field.index >= 0]] = np.vstack(sums)[field.index >= 0]
    for group in ground.groups:
        table = differences(group, ())
        totals[group.span] += np.bincount(contexts(group, labels), group.scale, len(table)) @ table
    return totals

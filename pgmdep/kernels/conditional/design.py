"""The regression that remains once the labels are fixed: a multinomial logit with tied coefficients.

Each row is one variable given all other labels. Its columns are covariates and change statistics.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.support import limits
from pgmdep.support.arrays import group_rows
from pgmdep.support.errors import DataError
from pgmdep.support.parallel import blocks, each
from pgmdep.support.types import Classes, Floats, Ints, Mask, Matrix, Rows

BLOCK_ENTRIES = 2**18
"""Of a block of rows that fits in the processor's cache."""
_FEWEST_ROWS = 512  # of a block, so that a wide design's products still run at full speed
_SPARSE_SLOWDOWN = 30  # about how many dense multiplications one sparse one costs
_MERGE_SAMPLE = 2**14  # rows that are tried first, to see whether merging would pay
_MOSTLY_DISTINCT = 0.9  # of that sample, past which it would not
_MERGE_BLOCK = 2**15  # rows whose table of distinct values fits in the cache


class ClassColumns(NamedTuple):
    """The columns that one class's logit reads, with their coefficients and their gains."""

    used: Rows
    coefficients: Ints
    gains: Floats


@dataclass(frozen=True, eq=False)
class Design:
    """A row per variable, whose logits are `offset + [dense, sparse] @ (gain * theta[index])`.

    A covariate's one column serves every class. A change statistic has a column per class, whose gain is
    zero for the others.

    Attributes:
        index, gain: Shape (columns, K - 1).
        offset: Shape (K - 1, rows).
        labels: Each row's own class.
        counts: How many variables each row stands for, or `None` for one.
        source: Each variable's row, or `None` where they are in order.
        shards: The rows as arrays on devices, if `moments.sharded` has placed them there.
    """

    dense: Floats
    sparse: Any
    index: Ints
    gain: Floats
    offset: Floats | None
    labels: Classes
    counts: Floats | None = None
    source: Ints | None = None
    shards: Any = None

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def classes(self) -> int:
        return self.index.shape[1] + 1

    @property
    def weights(self) -> Floats:
        """`counts`, even where they are all one."""
        return np.ones(len(self)) if self.counts is None else self.counts

    @property
    def observed(self) -> Mask:
        """Each row's class indicators, shape (K - 1, rows)."""
        return self.labels == np.arange(1, self.classes)[:, None]

    @cached_property
    def by_class(self) -> list[ClassColumns]:
        """For each class after the first."""
        reads = [slice(None) if gain.all() else np.flatnonzero(gain) for gain in self.gain.T]
        return [ClassColumns(used, self.index[used, k], self.gain[used, k]) for k, used in enumerate(reads)]

    @cached_property
    def row_size(self) -> int:
        """About how many entries `rows` gives for each row."""
        columns = len(self.index)
        if self.sparse is None:
            return columns
        filled = self.dense.shape[1] + -(-self.sparse.nnz // max(len(self), 1))
        return filled if _SPARSE_SLOWDOWN * filled**2 < columns**2 else columns

    def parts(self) -> list[slice]:
        """Blocks of rows that fit in the processor's cache."""
        return blocks(len(self), max(BLOCK_ENTRIES // max(self.row_size, 4), _FEWEST_ROWS))

    def matrix(self, rows: slice | Ints) -> Floats:
        """A few rows, dense."""
        dense = self.dense[rows] if isinstance(rows, slice) else self.dense.take(rows, axis=0)
        if self.sparse is None:
            return dense
        check_dense(len(dense), len(self.index))
        return np.hstack([dense, self.sparse[rows].toarray()])

    def rows(self, rows: slice | Ints) -> Matrix:
        """A few rows, sparse if their products with each other are quicker that way."""
        if self.row_size == len(self.index):
            return self.matrix(rows)
        return sparse.hstack([sparse.csr_array(self.dense[rows]), self.sparse[rows]], format="csr")

    def select(self, rows: Rows) -> "Design":
        """The design of some rows."""
        if isinstance(rows, slice) and rows == slice(0, len(self)):
            return self
        return replace(
            self,
            dense=self.dense[rows],
            sparse=None if self.sparse is None else self.sparse[rows],
            offset=None if self.offset is None else self.offset[:, rows],
            labels=self.labels[rows],
            counts=None if self.counts is None else self.counts[rows],
            source=None,
            shards=None,
        )

    def restricted(self, chosen: Mask) -> "Design":
        """Without the offset, in the masked coefficients alone, which are renumbered."""
        gain = self.gain * chosen[self.index]
        columns = np.flatnonzero(gain.any(axis=1))
        is_dense = columns < self.dense.shape[1]
        dense = self.dense[:, columns[is_dense]]
        entries = None if is_dense.all() else self.sparse[:, columns[~is_dense] - self.dense.shape[1]]
        renumbered = np.maximum(np.cumsum(chosen) - 1, 0)
        index = renumbered[self.index[columns]]
        return Design(dense, entries, index, gain[columns], None, self.labels, self.counts)

    def informed(self) -> Ints:
        """The coefficients that change some row's logits."""
        is_filled = self.dense.any(axis=0)
        if self.sparse is not None:
            is_filled = np.append(is_filled, abs(self.sparse).sum(axis=0) > 0)
        return np.unique(self.index[is_filled][self.gain[is_filled] != 0])

    def logits(self, theta: Floats) -> Floats:
        """Shape (K - 1, rows)."""
        coefficients = self.gain * theta[self.index]
        width = self.dense.shape[1]
        logits = np.dot(coefficients[:width].T, self.dense.T)
        if self.sparse is not None:
            logits += (self.sparse @ coefficients[width:]).T
        return logits if self.offset is None else logits + self.offset

    def logits_by_column(self, thetas: Floats) -> Floats:
        """At each column of `thetas`, shape (K - 1, rows, columns)."""
        coefficients = self.gain.T[..., None] * thetas[self.index.T]
        width = self.dense.shape[1]
        logits = self.dense @ coefficients[:, :width]
        if self.sparse is not None:
            for of_class, own in zip(logits, coefficients[:, width:]):
                of_class += self.sparse @ own
        return logits if self.offset is None else logits + self.offset[..., None]

    def pointwise(self, theta: Floats) -> Floats:
        """The log-probability of each row's label."""
        logits = self.logits(theta)
        top = logits.max(axis=0, initial=0)
        total = np.exp(-top) + np.exp(logits - top).sum(axis=0)
        return (logits * self.observed).sum(axis=0) - top - np.log(total)

    def sum_rows(self, weights: Floats) -> Floats:
        """`weights @ [dense, sparse]`."""
        totals = np.dot(weights, self.dense)
        return totals if self.sparse is None else np.hstack([totals, (self._transposed @ weights.T).T])

    @cached_property
    def _transposed(self) -> Any:
        return self.sparse.T

    def pull_back(self, values: Floats, size: int) -> Floats:
        """The gradient of `sum(values * logits)` in a `theta` of this size."""
        return self.to_theta(self.sum_rows(values), size)

    def to_theta(self, totals: Floats, size: int) -> Floats:
        """A gradient in `theta`, from one by class and column."""
        return np.bincount(self.index.ravel(), (totals.T * self.gain).ravel(), size)  # type: ignore[return-value]

    def gradients(self, rows: slice | Ints, values: Floats, size: int) -> Floats:
        """For some rows, each one's own gradient of `sum(values * logits)`: shape (rows, size)."""
        matrix = self.matrix(rows)
        gradients = np.zeros((len(matrix), size))
        for weights, (used, coefficients, gains) in zip(values, self.by_class):
            gradients[:, coefficients] += matrix[:, used] * gains * weights[:, None]
        return gradients

    def merged(self) -> "Design":
        """The same regression with equal rows as one weighted row, where that at least halves it."""
        if self.sparse is not None or self.counts is not None:
            return self
        sample = self.select(slice(None, None, max(len(self) // _MERGE_SAMPLE, 1)))
        _, distinct = _equal_rows(sample)
        if len(distinct) > _MOSTLY_DISTINCT * len(sample):
            return self
        cuts = blocks(len(self), _MERGE_BLOCK)  # each block merges first, and then their survivors do
        groups, examples = zip(*each(lambda rows: _equal_rows(self.select(rows)), cuts))
        survivors = np.concatenate([rows.start + own for rows, own in zip(cuts, examples)])
        final, kept = _equal_rows(self.select(survivors))
        if 2 * len(kept) > len(self):
            return self
        starts = np.cumsum([0, *map(len, examples)])
        source = np.concatenate([final[start + own] for start, own in zip(starts, groups)])
        return replace(self.select(survivors[kept]), counts=np.bincount(source).astype(float), source=source)


def _equal_rows(design: Design) -> tuple[Ints, Ints]:
    """Each row's group of equal rows, and one row of each group."""
    offsets = () if design.offset is None else design.offset
    return group_rows([*design.dense.T, *offsets, design.labels], len(design))


def stack_designs(copies: list[Design]) -> Design:
    """Designs of the same variables under different labels, one below another, each with an equal share."""
    first = copies[0]
    return replace(
        first,
        dense=np.vstack([copy.dense for copy in copies]),
        sparse=None if first.sparse is None else sparse.vstack([copy.sparse for copy in copies], "csr"),
        offset=None if first.offset is None else np.tile(first.offset, len(copies)),
        labels=np.tile(first.labels, len(copies)),
        counts=np.full(len(first) * len(copies), 1 / len(copies)),
    )


def check_dense(rows: int, columns: int) -> None:
    """Refuse a dense matrix before it is made."""
    size = 8 * rows * columns
    if size > limits.ARRAY_BYTES:
        raise DataError(
            f"{rows:,} nodes by {columns:,} dense columns need {limits.gigabytes(size)}, over the limit of "
            f"{limits.gigabytes(limits.ARRAY_BYTES)}. Use fewer coefficients, or a sparse entry of `arrays`."
        )

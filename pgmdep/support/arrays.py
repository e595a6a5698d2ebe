"""Array idioms that several layers share."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

Array = Any
"""A NumPy or a JAX array, for code that serves both."""


def bucket(size: int, least: int = 8, steps: int = 4) -> int:
    """Round a size up to one of `steps` values per doubling, so that similar inputs share compiled code."""
    if size <= least:
        return least
    unit = max((1 << ((int(size) - 1).bit_length() - 1)) // steps, 1)
    return -(-int(size) // unit) * unit


def pad(array: np.ndarray, size: int, value: float = 0, axis: int = 0) -> np.ndarray:
    """A copy of the array, lengthened along one axis."""
    shape = list(array.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([array, np.full(shape, value, array.dtype)], axis)


def group_rows(columns: Iterable[np.ndarray], size: int) -> tuple[np.ndarray, np.ndarray]:
    """Number the distinct rows of a table: each row's group, and one row of each group."""
    groups, count = np.zeros(size, np.intp), min(size, 1)
    for column in columns:
        if count == size:
            break
        codes, values = pd.factorize(column, use_na_sentinel=False)
        groups, distinct = pd.factorize(groups * len(values) + codes)
        count = len(distinct)
    examples = np.empty(count, np.intp)
    examples[groups] = np.arange(size)
    return groups, examples


def pair_keys(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One integer per pair, which sorts by `first` and then by `second`. They are `key >> 32` and its low 32 bits."""
    keys = first.astype(np.int64)
    keys <<= 32
    keys |= second
    return keys


def run_starts(keys: np.ndarray) -> np.ndarray:
    """Mark the first of each run of equal keys."""
    first = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=first[1:])
    return first


def spread(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For items that own `counts` slots each: every slot's owner, and its rank within that owner."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]


def configurations(classes: int, size: int) -> np.ndarray:
    """Every assignment of classes to `size` members, shape (size, classes**size), last member fastest."""
    return np.indices((classes,) * size).reshape(size, classes**size)


def symmetric_pattern(size: int, pairs: np.ndarray) -> sparse.csr_array:
    """A boolean matrix that is true at each pair (2, count), both ways round."""
    return sparse.csr_array((np.ones(pairs.size, bool), (pairs.ravel(), pairs[::-1].ravel())), (size, size))

"""Edge tables from libpysal's spatial weights, a `W` or a `Graph`, which list each node's neighbours."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.support.errors import DataError
from pgmdep.support.types import Ints


def is_spatial_weights(value: Any) -> bool:
    """Recognise the weights without importing libpysal, which is optional."""
    return hasattr(value, "neighbors") and hasattr(value, "weights")


def check_spatial_ids(weights: Any, ids: pd.Index) -> None:
    """Refuse libpysal's default ids where reading them as positions would give another network."""
    listed = pd.Index(getattr(weights, "id_order", None) or weights.unique_ids)
    could_be_positions = listed.equals(pd.RangeIndex(len(ids)))
    if could_be_positions and not listed.equals(ids) and listed.isin(ids).all():
        raise DataError(
            "The weights' ids 0, 1, 2... could be positions or node ids, and the nodes are in another order. "
            "Build the weights from this table with use_index=True, or sort the table by id."
        )


def spatial_edges(weights: Any) -> pd.DataFrame:
    """The entries that are not zero, as `source`, `target` and `weight`."""
    is_w = hasattr(weights, "id_order")
    listed = weights.to_adjlist(drop_islands=True) if is_w else weights.adjacency.reset_index()
    return listed[listed["weight"] != 0].rename(columns={"focal": "source", "neighbor": "target"})


def one_sided(edges: pd.DataFrame) -> bool:
    """Whether a list that should hold every pair both ways lacks some."""
    codes, _ = pd.factorize(pd.concat([edges["source"], edges["target"]]))
    return is_one_sided(codes.reshape(2, -1))


def is_one_sided(ends: Ints) -> bool:
    """The same for positions, shape (2, edges)."""
    size = int(ends.max(initial=0)) + 1
    matrix = sparse.csr_array((np.ones(ends.shape[1], bool), tuple(ends)), (size, size))
    return bool((matrix != matrix.T).nnz)

"""The data sets as networks. docs/datasets.md gives their columns and credits."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.datasets.cache import fetch, unpickle
from pgmdep.network.network import Network
from pgmdep.support.errors import DataError, listing


def _on_grid(nodes: pd.DataFrame) -> Network:
    if "disease" in nodes:
        nodes["disease"] = nodes["disease"].map({"N": 0, "Y": 1})
    return Network.from_coordinates(nodes.reset_index(drop=True), ["row", "col"], radius=1)


def _endive() -> Network:
    return _on_grid(pd.read_table(fetch("besag.endive.txt")))


def _pepper() -> Network:
    both = pd.read_table(fetch("gumpertz.pepper.txt")).rename(columns={"quadrat": "col"})
    return _on_grid(both[both["field"] == "F2"].drop(columns="field"))


def _hydrocotyle() -> Network:
    return _on_grid(pd.read_csv(fetch("hydrocotyle.csv")).rename(columns={"X": "col", "Y": "row"}))


def _s50() -> Network:
    nodes = pd.concat(
        [pd.read_table(fetch(name)) for name in ("s50-outcome.txt", "s50-contattr.txt")], axis=1
    )
    arcs = pd.read_table(
        fetch("s50-friendships-directed.net"), sep=r"\s+", skiprows=2, names=["source", "target"]
    )
    return Network(nodes.set_axis(nodes.index + 1), arcs, directed=True)


def _citation(name: str) -> Network:
    """Planetoid's files list the test nodes last, in the order of `test.index`, and may skip some."""
    parts = {
        part: unpickle(fetch(f"ind.{name}.{part}")) for part in ("allx", "ally", "tx", "ty", "y", "graph")
    }
    test, size = np.loadtxt(fetch(f"ind.{name}.test.index"), int), len(parts["graph"])
    listed = np.append(np.arange(len(parts["ally"])), test)
    place = sparse.csr_array((np.ones(len(listed)), (listed, np.arange(len(listed)))), (size, len(listed)))
    labels = pd.Series(np.vstack([parts["ally"], parts["ty"]]).argmax(axis=1), listed, "Int64")
    nodes, training = pd.DataFrame({"label": labels.reindex(range(size))}), len(parts["y"])
    nodes["public_split"] = _split(size, np.arange(training), training + np.arange(500), test)
    for number in range(10):
        with np.load(fetch(f"{name}_split_0.6_0.2_{number}.npz")) as masks:
            chosen = (np.flatnonzero(masks[f"{part}_mask"]) for part in ("train", "val", "test"))
            nodes[f"split_{number}"] = _split(size, *chosen)
    edges = pd.DataFrame(
        [(a, b) for a, cited in parts["graph"].items() for b in cited], columns=["source", "target"]
    )
    return Network(
        nodes, edges, directed=False, arrays={"features": place @ sparse.vstack([parts["allx"], parts["tx"]])}
    )


def _split(size: int, *parts: np.ndarray) -> pd.Categorical:
    codes = np.full(size, -1)
    for code, nodes in enumerate(parts):
        codes[nodes] = code
    return pd.Categorical.from_codes(codes, ["train", "validation", "test"])


_LOADERS: dict[str, Callable[[], Network]] = {
    "endive": _endive,
    "pepper": _pepper,
    "hydrocotyle": _hydrocotyle,
    "s50": _s50,
    **{name: partial(_citation, name) for name in ("cora", "citeseer", "pubmed")},
}
NAMES = tuple(_LOADERS)


def load(name: str) -> Network:
    """One of `NAMES`. Files are kept in the folder that `PGMDEP_DATA` names, else in the user's cache."""
    if name not in _LOADERS:
        raise DataError(f"There is no data set {name!r}. The names are {listing(NAMES)}.")
    return _LOADERS[name]()

"""The experiments of Dagan et al. (2021) on Cora, Citeseer and Pubmed, and models that do better.

A fit sees only the training and validation nodes, unless it is marked transductive, as GCNII is.
Name the parts to run, from `sparse`, `growing`, `table`, `better` and `texas`; by default all.
"""

import itertools
import sys

import numpy as np
import optax
import pandas as pd
from matplotlib import pyplot
from scipy import sparse

import pgmdep as pg
from examples.common import DATA, save

NAMES = ("cora", "citeseer", "pubmed")
PAPER = {
    "optimizer": optax.chain(optax.add_decayed_weights(5e-4), optax.adam(0.01)),
    "max_steps": 5000,
    "patience": 200,
    "tune": False,
}


def load(name):
    """The network with the paper's weights: D^-1/2 (A + I) D^-1/2 on the whole graph, without its diagonal."""
    if name == "texas":
        with np.load(DATA / "citation/texas.npz") as file:
            words = sparse.csr_array((file["x_data"], file["x_indices"], file["x_indptr"]), file["x_shape"])
            parts = np.select([file[f"geom_{p}"] for p in ("train", "val")], ["train", "validation"], "test")
            nodes = pd.DataFrame({"label": file["y"]} | {f"split_{k}": part for k, part in enumerate(parts)})
            net = pg.Network(
                nodes, pd.DataFrame(file["edges"], columns=["source", "target"]), arrays={"features": words}
            )
    else:
        net = pg.datasets.load(name)
    ends = net.edges.to_numpy()
    weights = ((1 + np.bincount(ends.ravel(), minlength=len(net))) ** -0.5)[ends].prod(axis=1)
    return pg.Network(net.nodes, net.edges.assign(weight=weights), arrays=net.arrays)


def topics(net, coupled, **options):
    class Topics(pg.Potts):
        label, classes = "label", sorted(net.nodes.label.dropna().unique())
        field = pg.MLP("features", **options)
        beta = pg.Coupling() if coupled else None

    return Topics()


def fit(model, net, split, transductive=False, **options):
    known = split.isin(["train", "validation"])
    seen = net.with_columns(label=net.nodes.label.where(known)) if transductive else net.subgraph(known)
    validation = split[seen.ids] == "validation"
    return pg.mple(model, seen, validation=validation, missing="ignore", progress=False, **options)


def accuracy(result, net, split, visible, scored="test", **options):
    labels = net.nodes.label
    guesses = result.predict(net, given=split.isin(visible) & labels.notna(), **options).idxmax(axis=1)
    return 100 * (guesses.reindex(net.ids) == labels)[split == scored].dropna().mean()


def by_the_paper(net, split, seed):
    """Two layers without dropout. A test node sees its training and validation neighbours and no others."""
    models = {
        name: topics(net, name == "MPLE-beta", dropout=0, l2=0, normalize="l1")
        for name in ("MPLE-0", "MPLE-beta")
    }
    fits = {name: fit(model, net, split, seed=seed, **PAPER) for name, model in models.items()}
    return {
        name: accuracy(one, net, split, ["train", "validation"], missing="ignore")
        for name, one in fits.items()
    }


def sparse_data(net):
    split = net.nodes.public_split

    def ours(seed):
        return accuracy(fit(topics(net, True), net, split, seed=seed), net, split, ["train", "validation"])

    return pd.DataFrame(
        by_the_paper(net, split, seed) | {"defaults": ours(seed)} for seed in range(10)
    ).mean()


def growing(net):
    """The public split's validation and test nodes, with ever more of the rest for training."""
    public, rows = net.nodes.public_split, {}
    spare = net.nodes.label[public.isna()].dropna()
    for extra in (0, 100, 300, 600, 1000):
        splits = (
            public.mask(net.ids.isin(spare.sample(extra, random_state=s).index), "train") for s in range(3)
        )
        rows[(public == "train").sum() + extra] = pd.DataFrame(
            by_the_paper(net, split, s) for s, split in enumerate(splits)
        ).mean()
    return pd.DataFrame(rows).T


def table(net):
    return pd.DataFrame(by_the_paper(net, net.nodes[f"split_{k}"], k) for k in range(10)).mean()


def better(net):
    """Each family's setting is the one with the best mean validation accuracy on the first three splits."""
    splits, rows = [net.nodes[f"split_{k}"] for k in range(10)], {}
    regular = [{"dropout": d, "l2": l2} for d, l2 in itertools.product((0.2, 0.5), (5e-5, 2e-4, 1e-3))]
    smoothed = [{"smooth": share, "steps": 8} for share in (0.3, 0.6, 0.8)]

    def validated(options):
        fits = ((fit(topics(net, True, **options), net, split), split) for split in splits[:3])
        return np.mean([accuracy(one, net, split, ["train"], "validation") for one, split in fits])

    plain = max(regular, key=validated)
    best = max((plain | {"hidden": (64,)} | options for options in smoothed), key=validated)
    print(f"  chosen on validation: {plain}, then {best}", flush=True)
    variants = {
        "MLP": (plain, {}),
        "smoothed": (best, {}),
        "smoothed, refitted": (best, {"refit": True}),
        "smoothed, transductive": (best, {"transductive": True}),
    }
    for (name, (term, options)), coupled in itertools.product(variants.items(), (True, False)):
        fits = [
            fit(topics(net, coupled, **term), net, split, seed=k, **options) for k, split in enumerate(splits)
        ]
        for visible in (["train", "validation"], ["train"])[: 2 if coupled and "refit" not in options else 1]:
            key = name, " and ".join(visible) + " labels" if coupled else "beta = 0"
            rows[key] = np.mean([accuracy(one, net, split, visible) for one, split in zip(fits, splits)])
    return pd.Series(rows)


def texas():
    net, rows = load("texas"), []
    for k in range(10):
        split = net.nodes[f"split_{k}"]
        fits = {
            name: fit(topics(net, name == "coupled"), net, split, seed=k) for name in ("beta = 0", "coupled")
        }
        scores = {name: accuracy(one, net, split, ["train", "validation"]) for name, one in fits.items()}
        rows.append(scores | {"beta": fits["coupled"].params["beta"]})
    return pd.DataFrame(rows).mean()


def plot_growth(curves):
    figure, axes = pyplot.subplots(1, len(curves), figsize=(11, 3.2), layout="constrained")
    for axis, (name, curve) in zip(axes, curves.items()):
        curve.plot(
            ax=axis, marker="o", title=name.title(), xlabel="training nodes", ylabel="test accuracy (%)"
        )
    save(figure, "citation_growing")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("sparse", "growing", "table", "better", "texas"):
        print(f"\n## {part}", flush=True)
        if part == "texas":
            print(texas().round(1).to_string())
            continue
        study = {"sparse": sparse_data, "growing": growing, "table": table, "better": better}[part]
        results = {name: study(load(name)) for name in NAMES}
        print(pd.concat(results, axis=1).round(1).to_string(na_rep=""), flush=True)
        if part == "growing":
            plot_growth(results)

"""Neural and l1 fields, against scikit-learn and skglm."""

import warnings

import numpy as np
import pandas as pd
from scipy import sparse, special

import pgmdep as pg
from benchmarks.harness import edge_list, isolated, measure, show
from benchmarks.mple import adjacency


class Topics(pg.Potts):
    label = "label"
    field = pg.MLP("features")
    beta = pg.Coupling(normalize="symmetric")


def citation(name):
    net = pg.datasets.load(name)
    labels, split = net.nodes.label, net.nodes.split_0
    return net.with_columns(label=labels.where(split != "test")), split == "train", split == "validation"


def perceptron(name):
    """scikit-learn's defaults at 32 units, timed up to its epoch of least validation loss, without the scoring."""
    from sklearn.metrics import log_loss
    from sklearn.neural_network import MLPClassifier
    from sklearn.preprocessing import normalize

    net, train, validation = citation(name)
    words, labels = (
        normalize(net.arrays["features"]).astype(np.float32),
        net.nodes.label.fillna(0).to_numpy(int),
    )
    train, validation = train.to_numpy(), validation.to_numpy()
    peer, losses = MLPClassifier((32,), random_state=np.random.RandomState(0)), []
    while len(losses) < 10 or np.argmin(losses) > len(losses) - 10:
        peer.partial_fit(words[train], labels[train], classes=np.unique(labels))
        losses.append(log_loss(labels[validation], peer.predict_proba(words[validation])))
    warnings.simplefilter("ignore")
    peer = MLPClassifier((32,), max_iter=int(np.argmin(losses)) + 1, tol=0, random_state=0)
    row, _ = measure(lambda: peer.fit(words[train], labels[train]).predict_proba(words[~train]))
    return row | {"validation loss": min(losses)}


def neural(name, steps):
    """The validation loss is of predictions that see training labels only, as the peer's do."""
    net, train, validation = citation(name)

    def run():
        options = {"max_steps": steps, "tune": False} if steps else {}
        fit = pg.mple(
            Topics(), net, responses=train, validation=validation, missing="ignore", progress=False, **options
        )
        return fit.predict(given=train)

    row, table = measure(run)
    known = net.nodes.label[validation]
    return row | {
        "validation loss": -np.log(
            table.loc[known.index].to_numpy()[np.arange(len(known)), known.to_numpy(int)]
        ).mean()
    }


def steps_to_reach(name, loss):
    return next(steps for steps in range(5, 500, 5) if neural(name, steps)["validation loss"] <= loss)


def lasso(who, size, columns, share):
    """The peers get the neighbour sum as a column, scaled up so that its penalty vanishes."""
    import skglm
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    words = sparse.random_array((size, columns), density=100 / columns, rng=rng, format="csr")
    slopes = np.append(0, rng.normal(size=columns) * (rng.random(columns) < 0.03) * 2)
    nodes, edges = pd.DataFrame(index=range(size)), edge_list("random", size, 6, rng)
    net = pg.Network(nodes, edges, arrays={"words": words})
    spins = pg.simulate(pg.Ising("y ~ words"), net, {"field": slopes, "beta": 0.1}, warmup=30, seed=0)[
        0
    ].to_numpy()
    net, matrix, l1 = (
        net.with_columns(y=spins),
        adjacency(nodes, edges),
        share * np.abs(words.T @ (spins - spins.mean())).max() / size,
    )

    class Model(pg.Ising):
        label = "y"
        field = pg.Linear("words", l1=l1)
        beta = pg.Coupling()

    def ours():
        params = pg.mple(Model(), net).params
        return params["field"][0], params["field"][1:], params["beta"]

    def theirs():
        design = sparse.hstack(
            [words, sparse.csr_array(1e3 * (matrix @ spins)[:, None])],
            format="csc" if who == "skglm" else "csr",
        )
        if who == "skglm":
            peer = skglm.SparseLogisticRegression(l1 / 2, tol=1e-6)
        else:
            peer = LogisticRegression(
                C=2 / size / l1, l1_ratio=1, solver="liblinear", intercept_scaling=1e3, tol=1e-6
            )
        design.indices, design.indptr = design.indices.astype(np.int32), design.indptr.astype(np.int32)
        peer.fit(design, spins)
        return np.ravel(peer.intercept_)[0] / 2, peer.coef_[0, :-1] / 2, peer.coef_[0, -1] * 500

    row, (intercept, slopes, beta) = measure(ours if who == "pgmdep" else theirs)
    objective = (
        l1 * np.abs(slopes).sum()
        - special.log_expit(2 * spins * (intercept + words @ slopes + beta * matrix @ spins)).mean()
    )
    return row | {"nonzero": np.count_nonzero(slopes), "objective": f"{objective:.7f}"}


def run():
    for name in ("cora", "pubmed"):
        rows = {"MLPClassifier": isolated(perceptron, name)}
        steps = isolated(steps_to_reach, name, rows["MLPClassifier"]["validation loss"])
        rows |= {
            f"pgmdep, to that loss ({steps} steps)": isolated(neural, name, steps),
            "pgmdep, to its end": isolated(neural, name, None),
        }
        show(f"Neural fit and prediction: {name}", rows)
    for size, columns, share in ((2000, 10_000, 0.3), (20_000, 50_000, 0.15), (50_000, 100_000, 0.3)):
        rows = {
            who: isolated(lasso, who, size, columns, share) for who in ("pgmdep", "skglm", "scikit-learn")
        }
        show(
            f"l1: {size:,} nodes by {columns:,} sparse columns, {8 * size * columns / 1e6:,.0f} MB if dense",
            rows,
        )

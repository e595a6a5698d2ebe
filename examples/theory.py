"""The papers' predictions beside simulation. Name the parts to run; by default all."""

import sys

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib import pyplot

import pgmdep as pg
from examples.common import by_parameter, replicate, save, with_covariate


class Bounded(pg.Ising):
    """As in Dagan et al.: row sums of 1, and parameters in a box."""

    label = "y"
    field = pg.Linear("0 + x", bounds=(-4, 4))
    beta = pg.Coupling(normalize="max", bounds=(-4, 4))


def squared_errors(model, net, truth, count, verb=pg.mple, **options):
    table = replicate(
        lambda data: verb(model, data, progress=False, **options).summary(), model, net, truth, count
    )
    return by_parameter((table.estimate - table.truth) ** 2).mean()


def plot_slopes(name, table, predicted, xlabel, ylabel, title, bound=None):
    """Each column on log axes, with its fitted slope beside the predicted one."""
    figure, axis = pyplot.subplots(figsize=(6.2, 4.2), layout="constrained")
    for column, values in table.items():
        slope, level = np.polyfit(np.log(table.index), np.log(values), 1)
        label = f"{column}: slope {slope:.2f}, predicted {predicted[column]}"
        (dots,) = axis.loglog(table.index, values, "o", label=label)
        axis.plot(table.index, np.exp(level) * table.index**slope, color=dots.get_color(), linewidth=1)
        print(label)
    if bound is not None:
        axis.plot(table.index, bound, "k--", label="Theorem 4.1's bound")
    axis.set(xlabel=xlabel, ylabel=ylabel, title=title)
    axis.set_xticks(table.index, [f"{size:,}" for size in table.index])
    axis.set_xticks([], minor=True)
    axis.legend(frameon=False)
    save(figure, f"theory_{name}")


def blocks():
    """Theorem 3's design: with a constant covariate, only ||A||_F^2 separates theta from beta."""
    size, rows = 32768, {}
    for count in (128, 256, 512, 1024, 2048):
        matrix, (theta, beta), _ = pg.theory.lower_bound_instance(size, count)
        net = pg.Network.from_adjacency(matrix, pd.DataFrame({"x": np.ones(size)}))
        rows[count] = squared_errors(Bounded(), net, {"field": [theta / 4], "beta": beta}, 150)
    table = pd.DataFrame(rows).T
    plot_slopes(
        "blocks",
        table,
        dict.fromkeys(table, -1),
        "$\\|A\\|_F^2$ (blocks)",
        "mean squared error",
        "32,768 nodes in complete blocks",
    )


def curie_weiss():
    """A balanced covariate leaves the mean spin near 0, and so nothing for beta to act on."""
    rows = {}
    for size in (100, 200, 400, 800, 1600):
        net = pg.Network.from_adjacency(1 - np.eye(size), pd.DataFrame({"x": np.resize([1, -1], size)}))
        rows[size] = squared_errors(Bounded(), net, {"field": [0.5], "beta": 0.5}, 120)
    plot_slopes(
        "curie_weiss",
        pd.DataFrame(rows).T,
        {"field[x]": -1, "beta": 0},
        "nodes",
        "mean squared error",
        "Curie-Weiss: theta is estimable, beta is not",
    )


def low_temperature():
    """beta = 0.55, past the critical 0.44, where Gibbs sampling does not mix."""
    model, truth = pg.Ising("y ~ 0 + x"), {"field": [0.1], "beta": 0.55}
    rows = {
        side**2: squared_errors(model, with_covariate(nx.grid_2d_graph(side, side)), truth, 150)
        for side in (20, 28, 40, 56)
    }
    table = pd.DataFrame(rows).T
    plot_slopes(
        "low_temperature",
        table,
        dict.fromkeys(table, -1),
        "nodes",
        "mean squared error",
        "The MPLE at low temperature",
    )


def mle_rate():
    """The error that 95% of exact MLEs stay under, on strips of width 3."""
    model, truth, errors, bounds = pg.Ising("y ~ 1"), {"field": [0.1], "beta": 0.2}, {}, []
    for length in (40, 80, 160, 320, 640):
        net = pg.Network.from_lattice({"y": np.zeros((length, 3)) * np.nan})
        table = replicate(lambda data: pg.mle(model, data).summary(), model, net, truth, 200)
        errors[len(net.edges)] = np.sqrt(
            ((table.estimate - table.truth) ** 2).groupby("draw").sum()
        ).quantile(0.95)
        fit = pg.mle(model, net.with_columns(y=pg.simulate(model, net, truth, seed=0)))
        constants = pg.theory.estimate_constants(fit, seed=0)
        bounds.append(pg.theory.mle_error(constants.n, 0.05, **constants.keywords))
    print(f"The bound is at least {min(np.divide(bounds, list(errors.values()))):,.0f} times the error.")
    plot_slopes(
        "mle_rate",
        pd.DataFrame({"MLE": errors}),
        {"MLE": -0.5},
        "edges",
        "error, 95th percentile",
        "The MLE under the PAC bound",
        bounds,
    )


def efficiency():
    """The MLE's mean squared error over the MPLE's, on the same draws of a 6 x 100 lattice."""
    model, net, rows = pg.Ising("y ~ x"), with_covariate(nx.grid_2d_graph(100, 6)), {}
    for beta in (0, 0.1, 0.2, 0.3, 0.4, 0.5):
        truth = {"field": [0, 0.3], "beta": beta}
        rows[beta] = squared_errors(model, net, truth, 200, pg.mle) / squared_errors(model, net, truth, 200)
    print((table := pd.DataFrame(rows).T).round(2))
    axis = table.plot(
        marker="o",
        xlabel="beta",
        ylabel="efficiency",
        ylim=(0, 1.1),
        title="The MPLE's efficiency against the MLE",
    )
    axis.axhline(1, color="0.6", linewidth=0.8)
    save(axis.figure, "theory_efficiency")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blocks, curie_weiss, low_temperature, mle_rate, efficiency)}
    for name in sys.argv[1:] or parts:
        print(f"\n## {name}", flush=True)
        parts[name]()

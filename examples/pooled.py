"""Do default intervals cover with site effects or a smooth field, and what does leaving those terms out do?

    python -m examples.pooled [networks] [setting ...]

Chains are a quarter of the default length, which adds noise to an interval's ends but leaves its method as it is.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import ndimage

import pgmdep as pg

SIDE = 40
SITE_SD = 0.3
SMOOTH_SD = 0.5
SMOOTHED_OVER = 4  # cells
DRAWS = 250


class Sites(pg.Ising):
    label = "y"
    field = pg.Linear("1")
    site = pg.Random("site")
    beta = pg.Coupling()


class Trend(pg.Ising):
    label = "y"
    field = pg.Linear("1")
    trend = pg.Smooth("row", "col")
    beta = pg.Coupling()


class Truth(pg.Ising):
    label = "y"
    field = pg.Offset("effect")
    beta = pg.Coupling()


def sites(rng, touching):
    """A lattice cut into 100 sites of 4 x 4, with or without the edges between them."""
    row, col = np.indices((SIDE, SIDE)) // 4
    site = row * (SIDE // 4) + col
    net = pg.Network.from_lattice({"site": site, "effect": rng.normal(0, SITE_SD, site.max() + 1)[site]})
    if touching:
        return net
    source, target = (net.nodes.site[net.edges[end]].to_numpy() for end in ("source", "target"))
    return pg.Network(net.nodes, net.edges[source == target])


def smooth(rng):
    """Smoothed white noise, which is not the Matern process that the model assumes."""
    field = ndimage.gaussian_filter(rng.normal(size=(2 * SIDE, 2 * SIDE)), SMOOTHED_OVER)[:SIDE, :SIDE]
    row, col = np.indices(field.shape)
    effect = SMOOTH_SD * (field - field.mean()) / field.std()
    return pg.Network.from_lattice({"row": row, "col": col, "effect": effect})


SETTINGS = {
    "separate": (Sites, lambda rng: sites(rng, False), {"beta": 0.15, "site_sd": SITE_SD}),
    "touching": (Sites, lambda rng: sites(rng, True), {"beta": 0.15, "site_sd": SITE_SD}),
    "smooth": (Trend, smooth, {"beta": 0.2}),
}


def labelled(setting, seed):
    _, make, truth = SETTINGS[setting]
    net = make(np.random.default_rng(seed))
    return net.with_columns(y=pg.simulate(Truth(), net, {"beta": truth["beta"]}, seed=seed))


def trial(setting, seed):
    """A row for each parameter under the model, and one for the coupling without its pooled term."""
    model, _, truth = SETTINGS[setting]
    net = labelled(setting, seed)
    posterior = pg.nuts(model(), net, draws=DRAWS, seed=seed, progress=False)
    without = pg.mple(pg.Ising("y ~ 1"), net).summary().loc["beta"]
    rows = {name: posterior.summary().loc[name] for name in truth} | {"beta, term left out": without}
    table = pd.DataFrame(rows).T.assign(truth=[*truth.values(), truth["beta"]])
    return table.assign(covered=(table.lower < table.truth) & (table.truth < table.upper))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The chains have not converged")
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 100
    for setting in sys.argv[2:] or SETTINGS:
        trials = pd.concat(trial(setting, seed) for seed in range(count))
        print(f"\n{setting}, {count} networks")
        print(trials.groupby(level=0)[["truth", "estimate", "se", "covered"]].mean().round(3), flush=True)

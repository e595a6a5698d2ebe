import runpy
from pathlib import Path

import numpy as np
import pytest

import pgmdep as pg

GALLERY = Path(__file__).parents[1] / "models"
POOLED = GALLERY / "orchards.py"  # which has no MPLE


@pytest.mark.parametrize("path", sorted(set(GALLERY.glob("*.py")) - {POOLED}), ids=lambda path: path.stem)
def test_simulated_parameters_are_recovered(path):
    gallery = runpy.run_path(str(path))
    net = gallery["network"](np.random.default_rng(0))
    for model, truth in gallery["TRUTH"].items():
        labels = pg.simulate(model(), net, truth, seed=0)
        columns = dict(labels) if isinstance(model.label, tuple) else {model.label: labels}
        table = pg.compare({"truth": truth, "fit": pg.mple(model(), net.with_columns(**columns))})
        assert (np.abs(table["fit"].estimate - table["truth"].estimate) < 3.5 * table["fit"].se).all()
        assert table["fit"].se.median() < 0.25


@pytest.mark.study
def test_simulated_spreads_are_recovered():
    gallery = runpy.run_path(str(POOLED))
    net = gallery["network"](np.random.default_rng(0))
    [(model, truth)] = gallery["TRUTH"].items()
    net = net.with_columns(diseased=pg.simulate(model(), net, truth, seed=0))
    posterior = pg.nuts(model(), net, seed=0)
    table = pg.compare({"truth": truth | gallery["SPREADS"], "fit": posterior})
    assert (np.abs(table["fit"].estimate - table["truth"].estimate) < 3.5 * table["fit"].se).all()

import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import pgmdep as pg
from pgmdep.cli.main import main
from tests.data import lattice

ROOT = Path(__file__).parents[2]


@pytest.fixture
def files(tmp_path, monkeypatch):
    net = lattice()
    net.nodes.to_csv(tmp_path / "nodes.csv")
    net.edges.to_csv(tmp_path / "edges.csv", index=False)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(pg, "enable_cache", lambda: None)
    return net


def python(*arguments, **variables):
    """Without the tests' own settings of JAX's cache, which would stand in for the package's."""
    inherited = {name: value for name, value in os.environ.items() if "_CACHE_" not in name}
    environment = inherited | {"PYTHONPATH": str(ROOT)} | variables
    return subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True, check=True
    )


@pytest.mark.parametrize(("keep", "columns"), [([], {"y"}), (["--keep", "x"], {"x", "y"})])
def test_a_saved_fit_holds_other_columns_only_on_request(files, keep, columns):
    assert (
        main(["fit", "nodes.csv", "edges.csv", "-m", "y ~ 1", "--method", "mple", "--save", "out", *keep])
        == 0
    )
    assert set(pg.load("out/mple.pgm", pg.Ising("y ~ 1")).net.nodes) == columns


def test_fit_prints_saves_and_plots(files, capsys):
    assert (
        main(["fit", "nodes.csv", "edges.csv", "-m", "y ~ x", "--save", "out", "--plot", "out/plot.png"]) == 0
    )
    expected = pg.mple(pg.Ising("y ~ x"), files).summary()
    assert f"{expected.estimate['beta']:.4g}" in capsys.readouterr().out
    assert pd.read_csv("out/comparison.csv")["mple estimate"].tolist() == pytest.approx(
        list(expected.estimate)
    )
    assert pg.load("out/nuts.pgm", pg.Ising("y ~ x")).converged
    assert Path("out/plot.png").read_bytes().startswith(b"\x89PNG")


def test_a_model_from_a_file(files, capsys):
    Path("mine.py").write_text(
        "import pgmdep as pg\nclass Mine(pg.Potts):\n    label = 'y'\n    grain = pg.Coupling(by='direction')\n"
    )
    assert main(["fit", "nodes.csv", "edges.csv", "--model", "mine.py:Mine", "--method", "mple"]) == 0
    assert "grain[(1, 0)]" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nodes.csv", "absent.csv", "-m", "y ~ x"], "absent.csv"),
        (["nodes.csv", "edges.csv", "-m", "y ~ w"], "no column 'w'"),
        (["nodes.csv", "edges.csv", "-m", "y ~ x +"], "cannot be read"),
        (["nodes.csv", "edges.csv", "-m", "absent.py:Model"], "absent.py"),
        (["nodes.csv", "edges.csv", "-m", "y ~ x", "--plot", "plot.doc"], "--plot"),
    ],
)
def test_an_error_is_one_line(files, capsys, arguments, message):
    assert main(["fit", *arguments]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


@pytest.mark.study
def test_a_second_run_of_the_demo_compiles_nothing(tmp_path):
    command = "-m", "pgmdep", "demo", "--plot", str(tmp_path / "demo.png")
    first = python(*command, PGMDEP_CACHE=str(tmp_path / "cache"))
    entries = set((tmp_path / "cache").glob("*-cache"))
    second = python(*command, PGMDEP_CACHE=str(tmp_path / "cache"))
    assert entries
    assert set((tmp_path / "cache").glob("*-cache")) == entries
    assert first.stdout == second.stdout
    assert all(word in first.stdout for word in ("truth", "mple", "mle", "nuts", "beta"))


def test_importing_is_silent_and_changes_no_setting():
    script = """
import os, warnings, jax, numpy, numpyro, pandas, scipy.special
def state():
    return dict(jax.config.values), dict(os.environ), numpy.geterr(), numpy.get_printoptions(), list(warnings.filters)
before = state()
import pgmdep
assert state() == before
[getattr(pgmdep, name) for name in pgmdep.__all__]
assert state()[:4] == before[:4]
"""
    done = python("-c", script)
    assert done.stdout + done.stderr == ""


@pytest.mark.parametrize(
    ("choice", "robust", "said"),
    [("True", True, "widened"), ("false", False, "form\n"), ("x", "x", "clustered by 'x'")],
)
def test_the_intervals_can_be_chosen_and_are_named(files, capsys, choice, robust, said):
    command = ["fit", "nodes.csv", "edges.csv", "-m", "y ~ x", "--method", "mple", "--save", "out"]
    assert main([*command, "--robust", choice]) == 0
    assert said in capsys.readouterr().out
    expected = pg.mple(pg.Ising("y ~ x"), files, robust=robust).summary().se
    assert pd.read_csv("out/comparison.csv")["mple se"].tolist() == pytest.approx(list(expected))


def test_options_name_the_columns_and_ignore_weights(files, capsys):
    files.nodes.rename_axis("plant").reset_index().iloc[::-1].reset_index(drop=True).to_csv("nodes.csv")
    edges = files.edges.set_axis(["this", "that", "direction"], axis=1)
    edges.assign(weight=range(len(edges))).to_csv("edges.csv", index=False)
    command = [
        "fit",
        "nodes.csv",
        "edges.csv",
        "-m",
        "y ~ x",
        "--method",
        "mple",
        "--source",
        "this",
        "--target",
        "that",
    ]
    assert main(command) == 1
    assert "id='plant'" in capsys.readouterr().err
    assert main([*command, "--id", "plant", "--no-weights"]) == 0
    printed = capsys.readouterr().out
    assert "joined to edges.csv on column 'plant'" in printed
    assert f"{pg.mple(pg.Ising('y ~ x'), files).summary().estimate['beta']:.4g}" in printed


def test_a_random_effect_in_a_formula_gets_the_line_to_write(files, capsys):
    assert main(["fit", "nodes.csv", "edges.csv", "-m", "y ~ x + (1 | site)"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert 'site = pg.Random("site")' in line


def test_a_pooled_model_goes_to_nuts_alone(files, monkeypatch, capsys):
    def nuts(*arguments, **options):
        raise pg.ModelError("Reached nuts.")

    monkeypatch.setattr(pg, "nuts", nuts)
    Path("m.py").write_text(
        "import pgmdep as pg\nclass M(pg.Ising):\n    label, trend = 'y', pg.Smooth('x')\n"
    )
    assert main(["fit", "nodes.csv", "edges.csv", "-m", "m.py:M"]) == 1
    assert "Reached nuts." in capsys.readouterr().err

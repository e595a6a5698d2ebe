"""What `pgmdep demo` and `pgmdep fit` do. Each ends in a table that compares estimates, printed and perhaps drawn."""

import argparse
import runpy
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pgmdep as pg

_MOST_PLOTTED = 48  # rows of the table
_DOTS_PER_INCH = 130


def run(options: argparse.Namespace) -> None:
    """Carry out a parsed command line."""
    _check_options(options)
    pg.enable_cache()
    table = _demo() if options.command == "demo" else _fit(options)
    print(table)
    if options.plot is not None:
        _plot(table, options.plot)


def _check_options(options: argparse.Namespace) -> None:
    """Refuse before any fitting what would otherwise fail, or do nothing, after it."""
    if options.plot is not None and options.plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise pg.ModelError(f"--plot must end in .png, .svg or .pdf, not {options.plot.name!r}.")
    if options.command == "fit" and options.keep and options.save is None:
        raise pg.ModelError("--keep names columns to save, so it needs --save.")


def _plot(table: pg.Comparison, path: Path) -> None:
    import matplotlib

    matplotlib.use("Agg")  # which needs no display
    path.parent.mkdir(parents=True, exist_ok=True)
    figure = table.plot(list(table.index[:_MOST_PLOTTED]))
    figure.savefig(path, dpi=_DOTS_PER_INCH)
    print(f"\nThe plot is in {path}")


def _demo() -> pg.Comparison:
    model = pg.Ising("diseased ~ moisture")
    truth = {"field": [-0.2, 0.5], "beta": 0.25}
    moisture = np.random.default_rng(0).normal(size=(10, 150))
    plants = pg.Network.from_lattice({"moisture": moisture})
    plants = plants.with_columns(diseased=pg.simulate(model, plants, truth, seed=0))
    print(
        "Disease on a simulated field of 10 x 150 plants, which follows moisture and spreads to neighbours.\n"
    )
    return pg.compare(
        {
            "truth": truth,
            "mple": pg.mple(model, plants, seed=0),
            "mle": pg.mle(model, plants, seed=0),
            "nuts": pg.nuts(model, plants, seed=0),
            "true": pg.nuts(model, plants, likelihood="true", seed=0),
        }
    )


def _fit(options: argparse.Namespace) -> pg.Comparison:
    net = _read(options)
    model = _model(options.model, options.coding, net)
    if options.save is not None:
        options.save.mkdir(parents=True, exist_ok=True)
    results = _results(model, net, options)
    facts = next(iter(results.values())).solved.facts()
    table = pg.compare(results)
    print(f"{net}\n{facts['model']}; classes {facts['classes']}; {facts['data']}")
    for method, result in results.items():
        remarks = result.solved.solution.remarks
        print(f"{method}: {remarks.get('intervals') or remarks['likelihood']}")
    print()
    if options.save is not None:
        _write_csv(table, options.save / "comparison.csv")
    return table


def _read(options: argparse.Namespace) -> pg.Network:
    key: Any = False if options.row_order else None
    if options.id:
        key = options.id[0] if len(options.id) == 1 else tuple(options.id)
    names = ("source", "target", "weight", "directed", "contiguity", "encoding")
    return pg.read_network(
        options.nodes, options.edges, id=key, **{name: getattr(options, name) for name in names}
    )


def _results(model: pg.MarkovNetwork, net: pg.Network, options: argparse.Namespace) -> dict[str, pg.Result]:
    """The result of each method. Each is saved at once, so that a later failure does not lose it."""
    default_methods = _default_methods(model)
    # A posterior can exist where the MPLE does not, but a method that the user named must succeed.
    has_fallback = not options.method and "nuts" in default_methods
    columns = "all" if "all" in options.keep else options.keep
    results = {}
    for method in options.method or default_methods:
        try:
            results[method] = _estimator(method, options.robust)(model, net, seed=options.seed)
        except pg.EstimationError as error:
            if not has_fallback or method == "nuts":
                raise
            warnings.warn(f"{error} Going on with nuts; see also --method mle.", stacklevel=1)
            continue
        if options.save is not None:
            results[method].save(options.save / f"{method}.pgm", columns=columns)
    return results


def _estimator(method: str, robust: bool | str) -> Callable[..., pg.Result]:
    """A true posterior has no choice of intervals."""
    if method == "true":
        return partial(pg.nuts, likelihood="true")
    if method == "exchange":
        return pg.exchange
    return partial(getattr(pg, method), robust=robust)


def _default_methods(model: pg.MarkovNetwork) -> list[str]:
    terms = model.terms.values()
    if any(isinstance(term, pg.Random | pg.Smooth) or getattr(term, "pool", False) for term in terms):
        return ["nuts"]
    return ["mple"] if _is_flexible(model) else ["mple", "nuts"]


def _is_flexible(model: pg.MarkovNetwork) -> bool:
    """Whether it has a neural or penalised field, which only `mple` fits."""
    terms = model.terms.values()
    is_neural = any(isinstance(term, pg.MLP | pg.Field) for term in terms)
    is_penalized = any(getattr(term, "l1", 0) or getattr(term, "l2", 0) for term in terms)
    return is_neural or is_penalized


def _write_csv(table: pg.Comparison, path: Path) -> None:
    """A row's name starts with its term's, so a spreadsheet cannot take it for a formula."""
    headings = [" ".join(column) for column in table.columns]
    table.set_axis(headings, axis=1).to_csv(path, index_label="parameter")


def _model(text: str, coding: str | None, net: pg.Network) -> pg.MarkovNetwork:
    """What `--model` names: a formula, or `file.py:Class`."""
    if "~" in text:
        return _formula_model(text, coding, net)
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or coding is not None:
        raise pg.ModelError(
            f"--model takes a formula such as 'y ~ x', or file.py:Class without --coding; found {text!r}."
        )
    return _file_model(file, name)


def _formula_model(formula: str, coding: str | None, net: pg.Network) -> pg.MarkovNetwork:
    """A Potts model if the label has more than two classes and no coding is asked for, else an Ising model."""
    potts = pg.Potts(formula)
    if coding is None and net.column(potts.label).nunique() > 2:
        return potts
    return pg.Ising(formula, coding=coding)


def _file_model(file: str, name: str) -> pg.MarkovNetwork:
    """Run the user's file, and take from it a model or a model's class."""
    try:
        found = runpy.run_path(str(Path(file))).get(name)
        model = found() if isinstance(found, type) else found
    except Exception as error:
        raise pg.ModelError(f"{file} failed: {type(error).__name__}: {error}") from error
    if not isinstance(model, pg.MarkovNetwork):
        raise pg.ModelError(f"{file} has no model named {name!r}.")
    return model

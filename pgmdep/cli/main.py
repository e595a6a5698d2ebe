"""The options of `pgmdep demo` and `pgmdep fit`, and how errors and warnings are shown."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from pgmdep.support.errors import Error

_FAILED = 1
_BAD_USAGE = 2  # as in argparse
_INTERRUPTED = 130  # the shell's convention: 128 + SIGINT


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, without the whole usage text."""

    def error(self, message: str) -> NoReturn:
        self.exit(_BAD_USAGE, f"pgmdep: {message} (see {self.prog} --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="pgmdep", description="Fit models of labels that depend on each other across a network."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    demo = commands.add_parser("demo", help="simulate a diseased field, then recover the truth three ways")
    demo.add_argument("--plot", type=Path, default=Path("output/demo.png"), help="default: %(default)s")
    fit = commands.add_parser("fit", help="fit a model to files and print the estimates side by side")
    _add_fit_options(fit)
    _add_file_options(fit)
    return parser


def _add_fit_options(fit: argparse.ArgumentParser) -> None:
    fit.add_argument("nodes", type=Path, help="a node table, or a graph or map file")
    fit.add_argument("edges", type=Path, nargs="?", help="an edge table, or a graph, weights or map file")
    fit.add_argument("-m", "--model", required=True, help="a formula such as 'y ~ a + b', or file.py:Class")
    fit.add_argument(
        "--coding",
        choices=["spin", "binary", "centered"],
        help="for a formula with two classes (default: spin)",
    )
    fit.add_argument(
        "--method",
        action="append",
        choices=["mple", "mle", "nuts", "true", "exchange"],
        help="may be repeated (default: mple and nuts)",
    )
    fit.add_argument(
        "--robust",
        default="auto",
        type=lambda text: {"true": True, "false": False}.get(text.lower(), text),
        help="when to widen intervals: auto (default), true, false, or a column of clusters; not for true or exchange",
    )
    fit.add_argument("--seed", type=int, default=0)
    fit.add_argument(
        "--save", type=Path, metavar="FOLDER", help="write METHOD.pgm for each fit, and comparison.csv"
    )
    fit.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COLUMN",
        help="save this column too, though the model does not read it; may be repeated, or be 'all'",
    )
    fit.add_argument("--plot", type=Path, metavar="FILE", help="draw the comparison, as .png, .svg or .pdf")


def _add_file_options(fit: argparse.ArgumentParser) -> None:
    """Those of `read_network`."""
    files = fit.add_argument_group("reading the files")
    join = files.add_mutually_exclusive_group()
    join.add_argument(
        "--id",
        action="append",
        metavar="COLUMN",
        help="the nodes' ids; twice for the table's and then the graph's",
    )
    join.add_argument(
        "--row-order", action="store_true", help="the table's rows follow the graph's nodes (id=False)"
    )
    files.add_argument("--source", metavar="COLUMN", help="the edges' first ends")
    files.add_argument("--target", metavar="COLUMN", help="the edges' second ends")
    weights = files.add_mutually_exclusive_group()
    weights.add_argument(
        "--weight", metavar="COLUMN", help="the edges' weights (default: the column `weight`)"
    )
    weights.add_argument(
        "--no-weights",
        dest="weight",
        action="store_const",
        const=False,
        help="give every edge the same weight",
    )
    files.add_argument("--directed", action=argparse.BooleanOptionalAction, help="where the files do not say")
    files.add_argument("--contiguity", choices=["queen", "rook"], help="of polygons (default: queen)")
    files.add_argument("--encoding", help="of text files, unless UTF-8, UTF-16 or Windows-1252")


def _show_warning(message: Warning | str, *details: object, **named: object) -> None:
    print(f"pgmdep: warning: {message}", file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status. An error is one line on standard error."""
    options = _parser().parse_args(arguments)
    try:
        # Imported late, so that --help does not wait for the numerical libraries.
        from pgmdep.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            commands.run(options)
    except (Error, OSError) as error:
        print("pgmdep:", " ".join(str(error).split()), file=sys.stderr)
        return _FAILED
    except KeyboardInterrupt:
        return _INTERRUPTED
    return 0

"""What every estimate offers."""

import html
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd

from pgmdep.inference.latent.leave_one_out import mean_chances
from pgmdep.inference.latent.marginals import METHODS
from pgmdep.model.models import MarkovNetwork, coding_of
from pgmdep.network.network import Network
from pgmdep.preamble import generator, verb
from pgmdep.results import prediction
from pgmdep.results.solved import Solved
from pgmdep.storage.files import write_result
from pgmdep.storage.records import Record
from pgmdep.support.errors import ModelError, check_choice
from pgmdep.support.types import Floats

_FITTED_DRAWS = 200  # the most of a posterior's draws that `fitted` averages over
_MOST_PRINTED_ROWS = 40
_FOUR_DIGITS = "{:.4g}".format


def check_level(level: float) -> None:
    """Refuse a coverage that is not a probability."""
    if not 0 < level < 1:
        raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")


def check_result(result: Any, verb: str) -> None:
    """Refuse anything that is not a result."""
    if not isinstance(result, Result):
        raise ModelError(
            f"{verb} takes what mple, mle, nuts or exchange returned, not {type(result).__name__}."
        )


class Result(ABC):
    """A model fitted to a network: what `pg.mple`, `pg.mle`, `pg.nuts`, `pg.exchange` and `pg.load` return.

    Attributes:
        method: How it was fitted, in a word or two.
        solved: The compiled problem and its solution, for the package's own reports. It may change in any release.
    """

    def __init__(self, solved: Solved, method: str, remarks: dict[str, str]) -> None:
        self.solved = solved
        self.method = method
        self._remarks = remarks

    @property
    def model(self) -> MarkovNetwork:
        """The model as it was when it was fitted."""
        return self.solved.problem.model

    @property
    def net(self) -> Network:
        """The fitted network. After `pg.load`, the part of it that was saved."""
        return self.solved.problem.net

    @property
    def classes(self) -> Any:
        """The classes in order, the reference first; with several labels, a dict of them by label."""
        outcomes = self.solved.problem.outcomes
        if outcomes.several:
            return dict(outcomes.classes)
        return next(iter(outcomes.classes.values()))

    @property
    def coding(self) -> str:
        """`"spin"`, `"binary"` or `"centered"` for an Ising model, else `"classes"`."""
        return coding_of(self.model)

    @property
    def params(self) -> dict[str, Any]:
        """A copy of the estimates by term, in the user's units, as `simulate` takes them.

        A neural field's entry is the pytree of its weights.
        """
        by_term = self.solved.layout.split(self.solved.reported.estimates.copy())
        coefficients = {name: value[()] for name, value in by_term.items()}  # `[()]` unwraps a scalar
        weights = jax.tree.map(np.array, self.solved.solution.weights)
        return coefficients | weights

    @abstractmethod
    def _interval(self, level: float) -> Floats:
        """Rows of standard errors, lower ends and upper ends in the user's units; NaN where there are none."""

    def summary(self, *, scale: str = "model", level: float = 0.95) -> pd.DataFrame:
        """The estimates with their standard errors and intervals.

        Args:
            scale: `"model"` gives the coefficients as they are. `"log_odds"` makes `exp(estimate)` an odds ratio in
                every coding: per unit of a covariate, or for a neighbour in the second class and not the first.
            level: The interval's coverage.

        Returns:
            A row per coefficient: `estimate`, `se`, and the interval from `lower` to `upper`. The last three are NaN
                for a coefficient that is fixed, penalised or at a bound, and for all beside l1 or a neural field.

        Raises:
            ModelError: If `scale` is neither of its choices, or `level` is not between 0 and 1.
        """
        check_choice("scale", scale, ("model", "log_odds"))
        check_level(level)
        table = np.vstack([self.solved.reported.estimates, self._interval(level)])
        if scale == "log_odds":
            for block in self.solved.layout.blocks:
                table[:, block.span] *= block.log_odds
        layout = self.solved.layout
        return pd.DataFrame(table.T, layout.names, ["estimate", "se", "lower", "upper"])[layout.is_listed]

    @verb()
    def fitted(self, *, seed: int | None = 0) -> pd.DataFrame:
        """Each response's class probabilities given the other known labels.

        Args:
            seed: For any draws of missing labels.

        Returns:
            A row per response and a column per class. With several labels, a column per label and class.
        """
        labels = self.solved.problem.labels
        chances = mean_chances(self.solved.ground, labels, self.solved.thetas(_FITTED_DRAWS), generator())
        return prediction.probability_table(self.solved.problem, labels.responses, chances)

    @verb()
    def predict(
        self,
        net: Any = None,
        *,
        given: Any = "known",
        method: str = "auto",
        missing: str = "impute",
        seed: int | None = 0,
        progress: bool | None = None,
    ) -> pd.DataFrame:
        """Class probabilities of the nodes that are not given. A posterior averages them over its draws.

        Args:
            net: The fitted network by default. Another one is encoded as the fitted one was. A pooled
                term draws the effect of a new level or place from its fitted spread.
            given: The labels to hold fixed: `"known"` for all that are known, those of some ids or a mask, `None`
                for no one's, or labels by id in a series or a dict, as in `simulate`.
            method: `"exact"`, `"bp"` (belief propagation) or `"gibbs"`. `"auto"` is exact where that is
                quick, else Gibbs. After a penalised or neural fit it tries `"bp"` first.
            missing: `"ignore"` drops the cliques among the predicted nodes, so each sees its given
                neighbours alone.
            seed: For Gibbs sampling, new levels and places, and the checks of belief propagation.
            progress: Whether to show a bar, as in `pg.mple`.

        Returns:
            A row per predicted node and a column per class, or with several labels per label and class. Its
                `attrs["method"]` is the method that was used.

        Raises:
            EstimationError: If no label is given, and the fit's own labellings are unlike its data. Also if the
                graph is too wide for `"exact"`, or no sampler mixes.
            DataError: If every label is given, `given` does not match the network, or the network lacks what the
                model reads.
            ModelError: If an option is not valid, or `"bp"` meets a clique with more than two unknown labels.

        Warns:
            ResultWarning: If `"bp"` did not settle.
        """
        check_choice("method", method, METHODS)
        check_choice("missing", missing, ("impute", "ignore"))
        if method == "auto" and self.solved.problem.ground.is_flexible:
            method = "quick"  # the same, but with belief propagation first
        if net is None:
            net = self.net
        labels = prediction.given_labels(self.solved.problem, net, given)
        if labels.unknown.all() and missing == "impute":
            self.solved.check_joint_law(self.solved.unanchored, "a prediction with no label given")
        return prediction.predict(self.solved, net, labels, missing, method, generator())

    def save(self, path: str | os.PathLike[str], *, columns: str | Iterable[Any] | None = None) -> None:
        """Write the result to one file for `pg.load`, with the ids, what the model reads and plot positions.

        Args:
            path: The file. An earlier one is replaced only once the new one is whole.
            columns: The names of further node columns, edge columns, arrays or relations to keep, or `"all"`.

        Raises:
            DataError: If the file cannot be written, `columns` names nothing in the network, or the model
                reads values of a type that cannot be saved.
            ModelError: If the model would not be the fitted one on the data that are kept.
        """
        write_result(Path(path), self.solved.problem, self._record(), () if columns is None else columns)

    @abstractmethod
    def _record(self) -> Record:
        """The numbers to save."""

    def _facts(self) -> dict[str, str]:
        """What is printed above the table, by heading."""
        return self.solved.facts() | self._remarks

    @property
    def _title(self) -> str:
        return f"{type(self).__name__} ({self.method})"

    def __repr__(self) -> str:
        facts = self._facts()
        width = max(len(heading) for heading in facts)
        lines = [f"  {heading:<{width}}  {text}" for heading, text in facts.items()]
        table = self.summary().to_string(float_format=_FOUR_DIGITS, max_rows=_MOST_PRINTED_ROWS)
        return "\n".join([self._title, *lines, "", table])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            facts = pd.Series(self._facts()).to_frame().to_html(header=False, border=0)
        table = self.summary().to_html(float_format=_FOUR_DIGITS, max_rows=_MOST_PRINTED_ROWS, border=0)
        return f"<div><b>{html.escape(self._title)}</b>{facts}{table}</div>"

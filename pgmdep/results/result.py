"""What every estimate offers."""

import html
from abc import ABC, abstractmethod
from typing import Any

import jax
import numpy as np
import pandas as pd

from pgmdep.compiler.lower import Problem
from pgmdep.model.models import MarkovNetwork, coding_of
from pgmdep.network.network import Network
from pgmdep.results import prediction
from pgmdep.support.errors import ModelError, check_choice, listing


class Result(ABC):
    """A model fitted to a network.

    Attributes:
        method: How it was fitted, in a word or two.
    """

    def __init__(self, problem: Problem, method: str, remarks: dict[str, str]) -> None:
        self._problem, self._layout = problem, problem.ground.layout
        self.method, self._remarks = method, remarks

    @property
    def model(self) -> MarkovNetwork:
        return self._problem.model

    @property
    def net(self) -> Network:
        return self._problem.net

    @property
    def classes(self) -> tuple[Any, ...]:
        """The classes in order; the first is the reference."""
        return self._problem.encoding.classes

    @property
    def coding(self) -> str:
        """`"spin"`, `"binary"` or `"centered"` for an Ising model, else `"classes"`."""
        return coding_of(self.model)

    @property
    def params(self) -> dict[str, Any]:
        """The estimates by term, in the user's units, as `simulate` takes them."""
        return {
            name: value[()] for name, value in self._layout.split(self._layout.to_user(self._center)).items()
        }

    @property
    @abstractmethod
    def _center(self) -> np.ndarray:
        """The point estimate of `theta`."""

    @abstractmethod
    def _interval(self, level: float) -> np.ndarray:
        """Rows of standard errors, lower ends and upper ends in the user's units; NaN where there are none."""

    def _thetas(self, count: int) -> np.ndarray:
        """The values of `theta` that predictions average over: at most `count`."""
        return self._center[None]

    def summary(self, *, scale: str = "model", level: float = 0.95) -> pd.DataFrame:
        """A row per coefficient: `estimate`, `se`, and the interval from `lower` to `upper`.

        Args:
            scale: `"log_odds"` makes `exp(estimate)` an odds ratio in every coding: per unit of a
                covariate, or for a neighbour in the second class and not the first.
            level: The interval's coverage.
        """
        check_choice("scale", scale, ("model", "log_odds"))
        if not 0 < level < 1:
            raise ModelError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
        table = np.vstack([self._layout.to_user(self._center), self._interval(level)])
        for block in self._layout.blocks if scale == "log_odds" else ():
            table[:, block.span] *= block.log_odds
        return pd.DataFrame(table.T, self._layout.names, ["estimate", "se", "lower", "upper"])

    def fitted(self, *, seed: int | None = 0) -> pd.DataFrame:
        """Each response's class probabilities given the other known labels, a column per class."""
        with jax.enable_x64(True):
            return prediction.fitted(self._problem, self._thetas(200), np.random.default_rng(seed))

    def _facts(self) -> dict[str, str]:
        problem, labels = self._problem, self._problem.labels
        coding = "" if self.coding == "classes" else f", {self.coding} coding"
        hidden = "" if labels.hidden is None else f", {labels.hidden.sum():,} missing labels imputed"
        facts = {
            "model": f"{type(self.model).__name__} for {self.model.label!r}{coding}",
            "classes": listing(self.classes, 12),
            "data": f"{labels.free.sum():,} responses among {len(self.net):,} nodes{hidden}",
        }
        terms = {
            name: "; ".join(filter(None, [repr(term), problem.notes[name]]))
            for name, term in self.model.terms.items()
        }
        return facts | {f"term {name}": text for name, text in terms.items()} | self._remarks

    def __repr__(self) -> str:
        facts = self._facts()
        lines = [f"  {name:<{max(map(len, facts))}}  {text}" for name, text in facts.items()]
        table = self.summary().to_string(float_format="{:.4g}".format, max_rows=40)
        return "\n".join([f"{type(self).__name__} ({self.method})", *lines, "", table])

    def _repr_html_(self) -> str:
        with pd.option_context("display.max_colwidth", None):
            facts = pd.Series(self._facts()).to_frame().to_html(header=False, border=0)
        table = self.summary().to_html(float_format="{:.4g}".format, max_rows=40, border=0)
        return f"<div><b>{html.escape(f'{type(self).__name__} ({self.method})')}</b>{facts}{table}</div>"

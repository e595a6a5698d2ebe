"""A report on what the two papers can say about a fit. It simulates nothing and makes one pass over the data."""

import html
import textwrap
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pgmdep.inference.optimize.existence import uniform_curvature
from pgmdep.kernels.conditional.building import build_design
from pgmdep.results.result import Result, check_result
from pgmdep.results.solved import Solved
from pgmdep.theory import identification
from pgmdep.theory.checks import check_delta
from pgmdep.theory.findings import dagan_findings, he_zhang_findings

_PLAUSIBLE_DRAWS = 4000  # of the coefficients; their spread gives a standard error to about 1%
_MAX_ROWS = 40  # of the printed table


@dataclass(frozen=True, repr=False)
class Guarantees:
    """The report of `guarantees`, which is made to be printed.

    Attributes:
        sections: Sentences by heading.
        parameters: By free coefficient: `noise`, the standard error of its effect on a typical node's log-odds;
            `collinearity`, the share of its column that the others explain; and whether it is `identified`:
            `"yes"`, `"weakly"` or `"no"`. It is empty for a fit that is penalised, neural or on a bound.
        values: The numbers in the sentences, by name.
    """

    sections: dict[str, list[str]]
    parameters: pd.DataFrame
    values: dict[str, float]

    def __repr__(self) -> str:
        wrapper = textwrap.TextWrapper(width=100, initial_indent="  - ", subsequent_indent="    ")
        parts = []
        for title, sentences in self.sections.items():
            parts.append("\n".join([title, *map(wrapper.fill, sentences)]))
        if len(self.parameters):
            parts.append(self.parameters.round(3).to_string(max_rows=_MAX_ROWS))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        parts = []
        for title, sentences in self.sections.items():
            items = "".join(f"<li>{html.escape(sentence)}</li>" for sentence in sentences)
            parts.append(f"<b>{title}</b><ul>{items}</ul>")
        if len(self.parameters):
            parts.append(self.parameters.round(3).to_html(max_rows=_MAX_ROWS, border=0))
        return "".join(parts)


def guarantees(result: Result, *, delta: float = 0.05) -> Guarantees:
    """Which assumptions hold, which parameters this network identifies, and what the bounds give.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        delta: The chance that a bound fails.

    Returns:
        A report to print. Where a paper does not cover the model, its section says so.

    Raises:
        ModelError: If `result` is not a result or has a pooled term, or `delta` is not between 0 and 1/2.
    """
    check_result(result, "guarantees")
    check_delta(delta, 0.5)
    solved = result.solved
    solved.problem.require_unpooled("The papers' theory", "It is for the same model without pooling.")
    ground = solved.ground
    labels = solved.problem.labels
    known = ground.without_cliques(labels.hidden) if labels.has_hidden else ground
    is_flexible = solved.problem.ground.is_flexible
    gram = None
    thetas = None
    if not is_flexible:
        gram = uniform_curvature(build_design(known, labels), ground.layout)
        thetas = solved.plausible(_PLAUSIBLE_DRAWS, np.random.default_rng(0))

    parameters = identification.verdicts(ground, gram, thetas)
    dagan = dagan_findings(solved, known, gram, delta)
    he_zhang = he_zhang_findings(solved, known, thetas, delta)
    sections = {
        "What this network identifies": _caveats(solved) + identification.in_words(parameters, is_flexible),
        "Dagan et al. (2021): rates for the MPLE": dagan.sentences,
        "He and Zhang (2014): a sample size for the MLE": he_zhang.sentences,
    }
    return Guarantees(sections, parameters, dagan.values | he_zhang.values)


def _caveats(solved: Solved) -> list[str]:
    """What the report leaves out of the data."""
    caveats = []
    if solved.solution.is_shared:
        caveats.append("This covers only this process's responses.")
    if solved.problem.labels.has_hidden:
        caveats.append(
            "Both papers assume that every label is known, so collinearity and their sample sizes count only the "
            "cliques whose labels all are. The noise is the fit's own."
        )
    return caveats

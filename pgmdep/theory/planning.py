"""How large a network is needed for a given precision, by simulation.

A standard error is taken to follow a power law, `se = c * nodes**slope`, so that reaching a target takes

    nodes = present nodes * (target / present se) ** (1 / slope)
"""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pgmdep.compiler.lower import relower
from pgmdep.compiler.problem import Problem
from pgmdep.ground.labels import UNKNOWN, Labels
from pgmdep.inference.optimize.existence import NoEstimate
from pgmdep.inference.pseudo.calibration import at_mple
from pgmdep.inference.sampling.choice import draw_labels
from pgmdep.kernels.codings.lookup import energy_at
from pgmdep.network.network import as_network
from pgmdep.preamble import generator, verb
from pgmdep.results.result import Result, check_result
from pgmdep.support import limits
from pgmdep.support.errors import EstimationError, ModelError, check_count, listing
from pgmdep.support.progress import expect, report
from pgmdep.support.types import Floats

_GROWTH_FACTORS = (1, 2, 4)
_SLOPE_OF_COPIES = -0.5  # errors fall as the root of the number of independent networks
_FLAT_SLOPE = (
    -0.1
)  # above it, growth counts as no help: halving an error would take over 1,000 times the nodes


@verb("fits")
def network_size(
    result: Result,
    se: Mapping[str, float],
    *,
    grow: Callable[[int], Any] | None = None,
    draws: int = 100,
    seed: int | None = None,
    progress: bool | None = None,
) -> pd.DataFrame:
    """How many nodes would bring the MPLE's standard errors down to `se`, if the fit is the truth?

    Labels are drawn from the fit and refitted.

    Args:
        result: What `mple`, `mle`, `nuts` or `exchange` returned.
        se: The wanted standard error by row of `summary()`.
        grow: Makes a network of about so many nodes, with its covariates, the way yours would grow. It is tried
            at 1, 2 and 4 times the present size. By default growth means more networks like this one, so the
            slope is -1/2.
        draws: How many labellings to refit at each size, at least 10.
        seed: Makes the draws repeatable.
        progress: Whether to show a bar. By default, only in a terminal or a notebook.

    Returns:
        A row per key of `se`, with the `target`, the median `se` at the present size, the `slope` of log se
        against log nodes, and the `nodes` needed: infinite if growth does not help.

    Raises:
        ModelError: If an argument is not valid, or the fit is penalised, neural or pooled.
        DataError: If a network from `grow` lacks what the model reads.
        EstimationError: If most draws at some size have no MPLE, or no sampler mixes.
    """
    check_result(result, "network_size")
    check_count("draws", draws, 10)
    problem = result.solved.problem
    problem.require_plain("A standard error", "Plan with an unpenalised model.")
    problem.require_unpooled(
        "Planning by the MPLE", "Simulate networks of each size, and fit them with pg.nuts."
    )
    layout = result.solved.layout
    names = [layout.names[position] for position in layout.free]
    _check_targets(se, names)
    problems = [problem] if grow is None else _grown(problem, grow)
    limits.check_draws(draws, max(len(each.ground.variables) for each in problems) + 8 * layout.size)

    rng = generator()
    expect(draws * len(problems))
    errors = [
        _median_errors(each, each.carry(result.solved.center, problem), draws, rng) for each in problems
    ]
    log_errors = np.log(errors)
    log_sizes = np.log([len(each.net) for each in problems])
    if grow is None:
        slopes = np.full(len(names), _SLOPE_OF_COPIES)
    else:
        slopes, _ = np.polyfit(log_sizes, log_errors, 1)
    measured = pd.DataFrame({"se": np.exp(log_errors[0]), "slope": slopes}, names)
    table = pd.DataFrame({"target": se}).join(measured)
    return table.assign(nodes=_nodes_needed(table, np.exp(log_sizes[0])))


def _check_targets(se: Any, names: list[str]) -> None:
    has_known_keys = isinstance(se, Mapping) and se and set(se) <= set(names)
    if not has_known_keys or not all(target > 0 for target in se.values()):
        raise ModelError(f"se takes positive standard errors for some of {listing(names)}, not {se!r}.")


def _grown(problem: Problem, grow: Callable[[int], Any]) -> list[Problem]:
    """The model on the user's networks of each size, with no label known."""
    nets = [as_network(grow(len(problem.net) * factor)) for factor in _GROWTH_FACTORS]
    return [relower(problem, net, Labels.given(problem.outcomes.read_given(net, None))) for net in nets]


def _nodes_needed(table: pd.DataFrame, present: float) -> Floats:
    """For each row of `target`, `se` and `slope`, where `se` is that on `present` nodes."""
    growth = (table["target"] / table["se"]) ** (1 / np.minimum(table["slope"], _FLAT_SLOPE))
    if_flat = np.where(table["se"] > table["target"], np.inf, present)
    return np.ceil(np.where(table["slope"] < _FLAT_SLOPE, present * growth, if_flat))


def _median_errors(problem: Problem, theta: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """The free coefficients' standard errors in the user's units: the median over labellings drawn at `theta`."""
    ground = problem.ground
    labels = problem.labels
    layout = ground.layout
    to_user = layout.to_user(layout.expand(np.eye(len(layout.free))))[:, layout.free]
    states = draw_labels(energy_at(ground, labels, theta), theta, draws, rng)[0]
    errors = []
    for state in states.T:
        drawn = labels.with_state(state)
        if labels.responses.any():  # the fit's own network, whose hidden labels stay hidden
            drawn.values[labels.hidden] = UNKNOWN
        try:
            covariance = at_mple(ground, drawn, rng).sandwich.covariance
            errors.append(np.sqrt(np.diag(to_user.T @ covariance @ to_user)))
        except NoEstimate:
            errors.append(np.full(len(layout.free), np.inf))
        report(1, "fits")
    median = np.median(errors, axis=0)
    if np.isinf(median).any():
        raise EstimationError(
            f"At {len(problem.net):,} nodes most draws have no MPLE, so there is no error to scale."
        )
    return median

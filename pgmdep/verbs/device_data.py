"""The arrays behind `pg.compile`'s functions. Each set is prepared when first needed, and kept on the device.

A *row* is one response with what its conditional reads. A *stand-in* is the pseudo-likelihood around its optimum,
with the calibration that lets it take the likelihood's place.
"""

from collections.abc import Callable
from functools import cached_property, wraps
from typing import Any

import jax
import numpy as np
import numpyro

from pgmdep.compiler.problem import Problem
from pgmdep.ground.labels import Labels
from pgmdep.inference import budgets
from pgmdep.inference.bayes.likelihoods import Exact, Pseudo
from pgmdep.inference.bayes.priors import build_prior
from pgmdep.inference.bayes.routes import calibration_to_widen, valid_route
from pgmdep.inference.bayes.stand_in import StandIn, around_mple, without_mple
from pgmdep.inference.latent.rivals import CLOSE
from pgmdep.inference.optimize.existence import NoEstimate
from pgmdep.inference.partition.likelihood import ExactLikelihood, Likelihood
from pgmdep.kernels.codings.lookup import conditionals_of
from pgmdep.kernels.conditional.density import DeviceConditionals, pointwise
from pgmdep.kernels.device import place
from pgmdep.kernels.elimination.exact import TooWide
from pgmdep.kernels.neural.field import DeviceField
from pgmdep.support.errors import DataError, listing
from pgmdep.verbs.rivals import announce
from pgmdep.verbs.robust import is_demanded, robustness_of

_REFUSAL = (
    "No valid likelihood can be had: {reason}, so calibration would give wrong intervals, and the exact one "
    "needs an uncentred coding and a narrow graph. Use fewer coefficients, or pg.nuts. likelihood='exact' "
    "allows a slower elimination."
)


def complete_labels(problem: Problem) -> Labels:
    """The problem's labels, for code that cannot sum over a missing one."""
    labels = problem.labels
    if labels.has_hidden:
        raise DataError(
            f"The label is missing at node {listing(problem.ids_of(labels.hidden))}, and the "
            "conditionals need every neighbour's. Compile with missing='ignore'. `observe` works as it is."
        )
    return labels


def _placed_once[Tree](prepare: Callable[..., Tree]) -> Callable[..., Tree]:
    """Run a method in double precision and outside any trace, once for each precision and each set of options."""

    @wraps(prepare)
    def placed(data: "DeviceData", *options: Any) -> Tree:
        key = (prepare.__name__, jax.dtypes.canonicalize_dtype(float), *options)
        if key not in data.placed:
            # Preparing may run a term's prior, whose sites do not belong in the caller's model.
            with jax.core.eval_context(), numpyro.handlers.block():
                with jax.enable_x64(True):
                    prepared = jax.tree.map(np.asarray, prepare(data, *options))
                data.placed[key] = place(prepared)
        return data.placed[key]

    return placed


class DeviceData:
    """A problem's pytrees, in the caller's precision. Each likelihood is one that is called with `theta`.

    Attributes:
        placed: Those that are on the device, by method, precision and options.
    """

    def __init__(self, problem: Problem) -> None:
        self._problem = problem
        self._ground = problem.ground
        self._labels = problem.labels
        self.placed: dict[tuple[Any, ...], Any] = {}

    @_placed_once
    def rows(self) -> DeviceConditionals:
        """A row for each response, in order, and then padding."""
        return conditionals_of(self._ground, complete_labels(self._problem)).on_device(merge=False)

    @_placed_once
    def merged_rows(self) -> DeviceConditionals:
        """The same with equal rows merged, which serves a sum."""
        return conditionals_of(self._ground, complete_labels(self._problem)).on_device(merge=True)

    @_placed_once
    def neural_fields(self) -> list[DeviceField]:
        """With their inputs at the `rows`."""
        ground = self._ground
        return [
            DeviceField.of(ground, neural, self._labels.responses, True) for neural in ground.neural_fields
        ]

    @_placed_once
    def exact_likelihood(self) -> Exact:
        return Exact.of(ExactLikelihood(Likelihood(self._ground, self._labels)))

    @_placed_once
    def calibrated_likelihood(self, robust: bool | str) -> Pseudo:
        return self._calibrated(self._any_stand_in(), robust)

    @_placed_once
    def raw_pseudolikelihood(self) -> Pseudo:
        return _pseudolikelihood(self._any_stand_in(), calibrated=False)

    @_placed_once
    def valid_likelihood(self, robust: bool | str) -> Pseudo | Exact:
        """The calibrated one where its intervals can be trusted, and else the exact one."""
        stand_in = self._around_mple
        objection = None
        if stand_in is not None and any(rival.gap < CLOSE for rival in stand_in.calibration.rivals):
            # A calibration holds around one optimum, and the caller's prior, unseen here, may rule that one out.
            objection = "the data cannot choose between two optima (bounds= on the coupling would)"
        if is_demanded(robust):
            return self._calibrated(
                calibration_to_widen(self._ground, self._labels, stand_in, objection), robust
            )
        route = valid_route(self._ground, self._labels, stand_in, self._affordable_exact, _REFUSAL, objection)
        return self._calibrated(route, robust) if isinstance(route, StandIn) else route

    def _calibrated(self, stand_in: StandIn, robust: bool | str) -> Pseudo:
        checked = stand_in.checked(robustness_of(self._problem, robust))
        return _pseudolikelihood(checked, calibrated=True)

    def _affordable_exact(self, reason: str) -> Exact | None:
        """The exact likelihood, if NUTS could bear its cost. `valid_route` passes a reason, which has no use here."""
        try:
            likelihood = Likelihood(self._ground, self._labels)
            return Exact.of(ExactLikelihood(likelihood, budgets.SLOW_NUTS_COST))
        except TooWide:
            return None

    @cached_property
    def _around_mple(self) -> StandIn | None:
        try:
            prior = build_prior(self._ground.layout)
            return around_mple(self._ground, self._labels, prior, sparse=False)
        except NoEstimate:
            return None

    def _any_stand_in(self) -> StandIn:
        """Around the MPLE, or else the mode under the default prior. It warns of a close rival to that optimum."""
        stand_in = self._around_mple or without_mple(self._ground, self._labels)
        calibration = stand_in.calibration
        announce(self._ground.layout, calibration.mode.theta, calibration.rivals)
        return stand_in


def _pseudolikelihood(stand_in: StandIn, *, calibrated: bool) -> Pseudo:
    """Each row is measured from its value at the optimum, which keeps single precision usable."""
    pseudo, _ = stand_in.likelihood(adjusted=calibrated)
    return pseudo._replace(baseline=pointwise(pseudo.data, pseudo.center))

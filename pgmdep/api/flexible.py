"""`mple` for penalised and neural fields, which are stopped and tuned on validation labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pgmdep.compiler.lower import Problem, lower_observed, variable_mask
from pgmdep.ground.form import Labels
from pgmdep.inference.penalized import penalized_mple, penalty_vectors
from pgmdep.inference.training import Schedule, Trained, train
from pgmdep.inference.tuning import tune_cliques
from pgmdep.kernels.design import build_design
from pgmdep.kernels.networks import freeze
from pgmdep.results.fit import PseudoLikelihoodFit
from pgmdep.support.errors import DataError

_HELD_OUT = 0.2


@dataclass(frozen=True, eq=False)
class _Split:
    """A problem to train on, and the variables that score it, among all the known labels."""

    training: Problem
    scored: np.ndarray
    values: np.ndarray

    def held_out(self) -> Problem:
        """The scored labels given their labelled neighbours."""
        labels = Labels(np.maximum(self.values, 0), self.scored)
        return self.training.relower(self.training.net, labels, self.values < 0)

    def tuned(self, theta: np.ndarray, networks: dict[str, Any]) -> np.ndarray:
        unseen = (self.values < 0) | self.scored
        problem = self.training.relower(self.training.net, Labels(self.values * ~unseen, unseen))
        ground, start = freeze(problem.ground, networks), problem.carry(theta, self.training)
        return self.training.carry(
            tune_cliques(ground, problem.labels, self.scored, self.values[self.scored], start), problem
        )


def flexible_mple(
    problem: Problem,
    responses: Any,
    missing: str,
    validation: Any,
    schedule: Schedule,
    tune: bool,
    refit: bool | None,
    rng: np.random.Generator,
    tick: Callable[[int], object],
) -> PseudoLikelihoodFit:
    """Without `validation`, a fifth of the responses stand in for it, and the fit is then redone on all."""
    remarks = {"intervals": "none, since theory supports none for a penalised or neural fit"}
    if not problem.ground.networks and not np.isnan(penalty_vectors(problem.ground.layout)[0]).any():
        path = penalized_mple(problem.ground, problem.labels, None, rng, tick)
        return PseudoLikelihoodFit(problem, remarks, path.theta, None, None, path.value)
    if problem.ground.networks and schedule.patience is None:
        trained = train(problem.ground, problem.labels, None, schedule, rng, tick)
        return _neural_fit(problem, remarks, trained, trained.history)
    split, final = _split(problem, validation, rng), problem
    if refit and validation is not None:
        chosen = (
            None
            if responses is None
            else problem.net._ids.mask(responses, "") | problem.net._ids.mask(validation, "")
        )
        final = lower_observed(problem.model, problem.net, chosen, missing)
    elif refit is False:
        final = split.training
    training, held_out = split.training, split.held_out()
    remarks["validation"] = f"{split.scored.sum():,} labels" + ", then refitted with them" * (
        final is not training
    )
    if not problem.ground.networks:
        design = build_design(held_out.ground, held_out.labels)
        path = penalized_mple(
            training.ground,
            training.labels,
            lambda t: -design.pointwise(held_out.carry(t, training)).mean(),
            rng,
            tick,
        )
        whole = (
            path
            if final is training
            else penalized_mple(final.ground, final.labels, None, rng, tick, path.l1)
        )
        remarks["l1"] = f"{path.l1:.4g}, chosen on validation"
        return PseudoLikelihoodFit(final, remarks, whole.theta, None, None, whole.value, path.history)
    if (
        tune
        and len(problem.ground.clique_coefficients) == 1
        and any(n.smoother for n in problem.ground.networks)
    ):
        # A smoothed field and a coupling both draw on the neighbours. Trained together, the coupling takes
        # the credit and the field learns too little, so the coupling is left to the validation labels.
        schedule = replace(schedule, cliques=False)
    first = train(training.ground, training.labels, (held_out.ground, held_out.labels), schedule, rng, tick)
    remarks["training"], last = f"kept step {first.steps} of {len(first.history)}", first
    if final is not training:
        last = train(final.ground, final.labels, None, replace(schedule, max_steps=first.steps), rng, tick)
    cliques, tuned = (
        training.ground.clique_coefficients,
        split.tuned(first.theta, first.networks) if tune else first.theta,
    )
    if not np.allclose(tuned[cliques], first.theta[cliques]):
        last.theta[cliques] = tuned[cliques]
        remarks["training"] += "; clique terms rescaled on validation"
    return _neural_fit(final, remarks, last, first.history)


def _neural_fit(
    problem: Problem, remarks: dict[str, str], trained: Trained, history: Any
) -> PseudoLikelihoodFit:
    design = build_design(freeze(problem.ground, trained.networks), trained.labels)
    value = float(design.pointwise(trained.theta).sum())
    return PseudoLikelihoodFit(problem, remarks, trained.theta, None, None, value, history, trained.networks)


def _split(problem: Problem, validation: Any, rng: np.random.Generator) -> _Split:
    values, labels = problem.outcomes.read(problem.net), problem.labels
    if validation is not None:
        scored = variable_mask(problem.net, problem.outcomes, validation, "`validation`") & (values >= 0)
    else:  # these stay visible as neighbours, so that no label needs imputing for their sake
        scored = np.zeros(len(values), bool)
        scored[rng.permutation(np.flatnonzero(labels.free))[: int(_HELD_OUT * labels.free.sum())]] = True
        problem = replace(problem, labels=labels._replace(free=labels.free & ~scored))
    if not scored.any():
        raise DataError(
            "There is no label to validate on: `validation` has none, or the responses are too few."
        )
    return _Split(problem, scored, values)

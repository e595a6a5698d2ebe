"""`mple` for penalised and neural fields: which labels train, which validate, and which are refitted."""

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
_NO_INTERVALS = {"intervals": "none, since theory supports none for a penalised or neural fit"}


@dataclass(frozen=True, eq=False)
class _Split:
    """The problem to train on, the variables that score it, all known labels, and the problem to end with."""

    training: Problem
    scored: np.ndarray
    values: np.ndarray
    final: Problem

    @property
    def refits(self) -> bool:
        return self.final is not self.training

    @property
    def remarks(self) -> dict[str, str]:
        return _NO_INTERVALS | {
            "validation": f"{self.scored.sum():,} labels" + ", then refitted with them" * self.refits
        }

    def held_out(self) -> Problem:
        """The scored labels given their labelled neighbours."""
        labels = Labels(np.maximum(self.values, 0), self.scored)
        return self.training.relower(self.training.net, labels, self.values < 0)

    def tuned(self, trained: Trained) -> np.ndarray:
        unseen = (self.values < 0) | self.scored
        problem = self.training.relower(self.training.net, Labels(self.values * ~unseen, unseen))
        ground, start = freeze(problem.ground, trained.networks), problem.carry(trained.theta, self.training)
        cliques = sum(map(len, self.training.ground.groups))
        best = tune_cliques(ground, problem.labels, self.scored, self.values[self.scored], start, cliques)
        return self.training.carry(best, problem)


@dataclass(frozen=True, eq=False)
class FlexibleFit:
    """One call of `mple`, with its options."""

    responses: Any
    missing: str
    validation: Any
    schedule: Schedule
    tune: bool
    refit: bool | None
    rng: np.random.Generator
    tick: Callable[[int], object]

    def run(self, problem: Problem) -> PseudoLikelihoodFit:
        """`problem` has the validation labels hidden."""
        final = self._with_validation(problem) if self.refit and self.validation is not None else problem
        ground, labels = final.ground, final.labels
        if ground.networks and self.schedule.patience is not None:
            return self._stopped_early(self._split(problem, final))
        if ground.networks:
            trained = train(ground, labels, None, self.schedule, self.rng, self.tick)
            return _neural_fit(final, _NO_INTERVALS, trained, trained.history)
        if np.isnan(penalty_vectors(ground.layout)[0]).any():
            return self._along_path(self._split(problem, final))
        path = penalized_mple(ground, labels, None, self.rng, self.tick)
        return PseudoLikelihoodFit(final, _NO_INTERVALS, path.theta, None, None, path.value)

    def _with_validation(self, problem: Problem) -> Problem:
        net, responses = problem.net, self.responses
        if responses is not None:
            responses = net._ids.mask(responses, "`responses`") | net._ids.mask(
                self.validation, "`validation`"
            )
        return lower_observed(problem.model, net, responses, self.missing)

    def _split(self, problem: Problem, final: Problem) -> _Split:
        values, labels = problem.outcomes.read(problem.net), problem.labels
        if self.validation is not None:
            scored = variable_mask(problem.net, problem.outcomes, self.validation, "`validation`") & (
                values >= 0
            )
        else:  # these stay visible as neighbours, so that no label needs imputing for their sake
            scored = np.zeros(len(values), bool)
            scored[
                self.rng.permutation(np.flatnonzero(labels.free))[: int(_HELD_OUT * labels.free.sum())]
            ] = True
            problem = replace(problem, labels=labels._replace(free=labels.free & ~scored))
        if not scored.any():
            raise DataError(
                "There is no label to validate on: `validation` has none, or the responses are too few."
            )
        return _Split(problem, scored, values, problem if self.refit is False else final)

    def _along_path(self, split: _Split) -> PseudoLikelihoodFit:
        training, held_out = split.training, split.held_out()
        design = build_design(held_out.ground, held_out.labels)

        def validate(theta: np.ndarray) -> float:
            return -design.pointwise(held_out.carry(theta, training)).mean()

        last = path = penalized_mple(training.ground, training.labels, validate, self.rng, self.tick)
        if split.refits:
            last = penalized_mple(split.final.ground, split.final.labels, None, self.rng, self.tick, path.l1)
        remarks = split.remarks | {"l1": f"{path.l1:.4g}, chosen on validation"}
        return PseudoLikelihoodFit(split.final, remarks, last.theta, None, None, last.value, path.history)

    def _stopped_early(self, split: _Split) -> PseudoLikelihoodFit:
        ground, held_out, schedule = split.training.ground, split.held_out(), self.schedule
        cliques = ground.clique_coefficients
        if self.tune and len(cliques) == 1 and any(network.smoother for network in ground.networks):
            # A smoothed field and a coupling both draw on the neighbours. Trained together, the coupling takes
            # the credit and the field learns too little, so the coupling is left to the validation labels.
            schedule = replace(schedule, cliques=False)
        last = first = train(
            ground, split.training.labels, (held_out.ground, held_out.labels), schedule, self.rng, self.tick
        )
        remark, tuned = (
            f"kept step {first.steps} of {len(first.history)}",
            split.tuned(first) if self.tune else first.theta,
        )
        if split.refits:
            schedule = replace(schedule, max_steps=first.steps)
            last = train(split.final.ground, split.final.labels, None, schedule, self.rng, self.tick)
        if not np.allclose(tuned[cliques], first.theta[cliques]):
            last.theta[cliques] = tuned[cliques]
            remark += "; clique terms rescaled on validation"
        return _neural_fit(split.final, split.remarks | {"training": remark}, last, first.history)


def _neural_fit(
    problem: Problem, remarks: dict[str, str], trained: Trained, history: Any
) -> PseudoLikelihoodFit:
    design = build_design(freeze(problem.ground, trained.networks), trained.labels)
    value = float(design.pointwise(trained.theta).sum())
    return PseudoLikelihoodFit(problem, remarks, trained.theta, None, None, value, history, trained.networks)

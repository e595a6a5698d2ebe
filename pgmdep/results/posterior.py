"""Draws from a posterior, and their ArviZ container."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pgmdep.compiler.problem import Problem
from pgmdep.ground.layout import Block, Layout
from pgmdep.inference.bayes.evidence import log_evidence
from pgmdep.inference.bayes.improper import is_proper
from pgmdep.inference.bayes.priors import build_prior
from pgmdep.inference.latent.rivals import CLOSE
from pgmdep.inference.optimize.ridge import DEGREES, SCALE
from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.sampling.diagnostics import rank_diagnostics
from pgmdep.inference.solution import Draws, Estimate
from pgmdep.model.hierarchies import Hierarchy
from pgmdep.preamble import generator, verb
from pgmdep.results.convergence import convergence_problems
from pgmdep.results.hyperparameters import Hyperparameters, hyperparameters
from pgmdep.results.idata import build_idata
from pgmdep.results.result import Result, check_level
from pgmdep.results.smooth_field import smooth_field
from pgmdep.results.solved import Solved
from pgmdep.storage.records import PosteriorRecord
from pgmdep.support.errors import ModelError, warn
from pgmdep.support.types import Floats

_METHODS = {"exchange": "exchange algorithm", "simulated": "true posterior, by simulation"}


class Posterior(Result):
    """What `pg.nuts` and `pg.exchange` return. `params` and `summary()` give posterior means.

    Attributes:
        likelihood: `"calibrated"`, `"pseudo"`, or for the true posterior `"exact"`, `"simulated"` or `"exchange"`.
    """

    def __init__(self, solved: Solved, groups: dict[str, NDArray[Any]]) -> None:
        solution = solved.solution
        assert solution.draws is not None
        assert solved.reported.draws is not None
        self.likelihood = solution.method
        self._draws = solution.draws
        self._coefficients = solved.reported.draws  # (chains, draws, coefficients), in the user's units
        self._remark = solution.remarks["likelihood"]
        self._groups = groups
        method = _METHODS.get(self.likelihood, f"NUTS, {self.likelihood} likelihood")
        super().__init__(solved, method, {"likelihood": f"{self.likelihood}: {self._remark}"})

    def _interval(self, level: float) -> Floats:
        is_free = np.isnan(self.solved.layout.fixed)
        return np.where(is_free, _spread(self._coefficients, level), np.nan)

    @cached_property
    def _hyperparameters(self) -> Hyperparameters:
        return hyperparameters(self.solved.layout, self._coefficients, self._draws.sites)

    def summary(self, *, scale: str = "model", level: float = 0.95) -> pd.DataFrame:
        """A row per coefficient, then per hyperparameter of the priors: its mean, sd and central interval.

        Args:
            scale: `"model"` or `"log_odds"`, as in `Result.summary`. A pooled term's mean and sd follow its
                coefficients, and other hyperparameters stay as they are.
            level: The posterior probability of each interval.

        Returns:
            The columns `estimate`, `se`, `lower` and `upper`. A fixed coefficient has NaN in the last three.
                The waves of a `Smooth` have no rows; see `smooth`.

        Raises:
            ModelError: If `scale` is neither of its choices, or `level` is not between 0 and 1.
        """
        table = super().summary(scale=scale, level=level)
        names, values, log_odds = self._hyperparameters
        if not names:
            return table
        if scale == "log_odds":
            values = values * log_odds
        rows = np.vstack([values.mean(axis=(0, 1)), _spread(values, level)]).T
        return pd.concat([table, pd.DataFrame(rows, names, table.columns)])

    @verb()
    def smooth(
        self, name: str, net: Any = None, *, level: float = 0.95, seed: int | None = 0
    ) -> pd.DataFrame:
        """The field of a `Smooth` term at each node, on the scale of the coefficients.

        Args:
            name: The term's name.
            net: The fitted network by default. Another needs only the term's columns.
            level: The posterior probability of each interval.
            seed: For the field far from the fitted nodes, which is drawn from the fitted spread.

        Returns:
            A row per node with `estimate`, `se`, `lower` and `upper`, which are NaN if its place is missing. In
                any model but an Ising model, those four are under each class after the first.

        Raises:
            ModelError: If the model has no `Smooth` of that name, or `level` is not between 0 and 1.
            DataError: If the network lacks one of the term's columns, or it does not hold numbers.
        """
        check_level(level)
        return smooth_field(self.solved, name, self.net if net is None else net, level, generator())

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """Rank-normalised `r_hat` and bulk `ess` of each free coefficient, waves too, and hyperparameter."""
        layout = self.solved.layout
        hyper = self._hyperparameters
        draws = np.concatenate([self._coefficients[..., layout.free], hyper.draws], axis=-1)
        names = [layout.names[position] for position in layout.free] + hyper.names
        r_hat, sizes = rank_diagnostics(draws)
        return pd.DataFrame({"r_hat": r_hat, "ess": sizes}, names)

    @property
    def is_true(self) -> bool:
        """Whether it is the posterior under the likelihood itself, and not under a pseudo-likelihood."""
        return self.likelihood not in ("calibrated", "pseudo")

    @property
    def simulation_error(self) -> float:
        """About the most that simulating the likelihood moved a mean or an sd, in sds. It is 0 under other ones."""
        return float(np.max(self._draws.statistics.get("simulation_error", 0)))

    @cached_property
    def log_evidence(self) -> Estimate:
        """The log marginal likelihood of a true posterior, as `.value` with its Monte Carlo error `.se`.

        It is the probability of the responses, averaged over the prior, so it depends on how wide the prior is. It is
        computed from the draws when it is first read, which takes about as long as they did.

        Raises:
            ModelError: If the posterior is not a true one, or a prior is improper.
            EstimationError: If the draws are too few for the posterior's shape, or the labels do not mix.
        """
        if not self.is_true:
            raise ModelError(
                f"The evidence needs the true likelihood, and this posterior's is {self.likelihood!r}. "
                "Fit it with likelihood='true'."
            )
        if any(rival.gap < CLOSE for rival in self.solved.solution.rivals):
            warn(
                "The likelihood has rival peaks, and the evidence leaves out any that the chains did not visit."
            )
        return _log_evidence(self.solved.problem, self._draws)

    @property
    def converged(self) -> bool:
        """Whether R-hat is at most 1.01, each chain gave 100 effective draws, and none diverged."""
        return not convergence_problems(self.diagnostics, self._draws)

    def _facts(self) -> dict[str, str]:
        chains, draws, _ = self._coefficients.shape
        return super()._facts() | {
            "priors": _describe_priors(self.solved.layout),
            "chains": f"{chains} of {draws:,} draws; {self._describe_convergence()}",
            "intervals": "equal-tailed, from the draws",
        }

    def _describe_convergence(self) -> str:
        table = self.diagnostics
        problems = convergence_problems(table, self._draws)
        if problems:
            return "NOT CONVERGED: " + "; ".join(problems)
        return f"R-hat at most {table.r_hat.max():.3f}, at least {table.ess.min():.0f} effective draws"

    def _record(self) -> PosteriorRecord:
        record = PosteriorRecord.of(
            self.solved.problem, self._draws, self.likelihood, self._remark, self._groups
        )
        return replace(record, estimates=self.solved.reported.estimates, draws=self._coefficients)

    @cached_property
    def idata(self) -> Any:
        """The `xarray.DataTree` that ArviZ's functions take.

        It has the groups `posterior`, `sample_stats` and `observed_data`, and those that `log_likelihood` and
        `predictive` asked for. Fixed coefficients are left out, and labels are class numbers.
        """
        return build_idata(self.solved.problem, self._draws, self._groups)


@verb(title="evidence")
def _log_evidence(problem: Problem, draws: Draws, progress: bool | None = None) -> Estimate:
    """A verb of its own, since it runs after `nuts` has returned. The same draws always give the same value."""
    prior = build_prior(problem.ground.layout)
    if not is_proper(prior):
        raise ModelError("The evidence needs proper priors, with no numpyro.factor or observed site in them.")
    found = log_evidence(Likelihood(problem.ground, problem.labels), prior, draws, generator())
    return found._replace(value=found.value + float(problem.surplus.sum()))


def _spread(values: Floats, level: float) -> Floats:
    """Rows of sds, lower ends and upper ends, from (chains, draws, parameters)."""
    ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=(0, 1))
    return np.vstack([values.std(axis=(0, 1), ddof=1), ends])


def _describe_priors(layout: Layout) -> str:
    """Each term's priors. The default is spelled out where it first occurs."""
    text = "; ".join(f"{block.name}: {_describe_term_priors(block)}" for block in layout.blocks if block.size)
    return text.replace("default", f"Student t({DEGREES}, 0, {SCALE:g}) on the log-odds effect", 1)


def _describe_term_priors(block: Block) -> str:
    descriptions = [_describe_prior(prior) for _, prior in block.priors]
    covered = sum(positions.size for positions, _ in block.priors)
    if covered < block.size:
        descriptions.append("default")
    return ", ".join(descriptions)


def _describe_prior(prior: Any) -> str:
    """A function by its name, and a distribution with its scalar arguments, as in `Normal(0, ...)`."""
    if isinstance(prior, Hierarchy):
        laws = [
            f"{each.role} = {each.law:g}" if each.is_known else f"{each.role} ~ {_describe_prior(each.law)}"
            for each in prior.hyperpriors
        ]
        return f"{prior.law} with {' and '.join(laws)}"
    if not hasattr(prior, "arg_constraints"):
        return str(getattr(prior, "__name__", "a function"))
    arguments = [np.asarray(getattr(prior, name)) for name in prior.arg_constraints if hasattr(prior, name)]
    shown = [f"{argument.item():g}" if argument.size == 1 else "..." for argument in arguments]
    return f"{type(prior).__name__}({', '.join(shown)})"

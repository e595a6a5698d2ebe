"""Lowering `Coupling` and `Compatibility`: one small table of features, on the edges of a relation.

Weights become each edge's scale, and `by=` its level, which picks its coefficients.
"""

from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import numpyro.distributions as dist
import pandas as pd

from pgmdep.compiler.effects import clique_effects
from pgmdep.compiler.labels import sorted_levels
from pgmdep.compiler.lowering import CliqueLowering, Piece, Pool
from pgmdep.compiler.scope import as_floats, is_number, level_numbers, numbers
from pgmdep.compiler.terms import pooling
from pgmdep.compiler.terms.tables import check_table, is_fixed_at_zero
from pgmdep.ground.cliques import Group
from pgmdep.model.families import Edges
from pgmdep.model.hierarchies import Levels
from pgmdep.model.hyperpriors import Hyperprior
from pgmdep.model.terms import Compatibility, Coupling, Pairwise
from pgmdep.network.relation import Relation
from pgmdep.support import limits
from pgmdep.support.errors import DataError, ModelError
from pgmdep.support.types import Floats, Ints, Rows

BETWEEN = "between"
"""The level of the edges whose ends differ in a node column."""
# The scales of the default hyperpriors, as log odds ratios. A square lattice is critical at 1.76.
_POOLED_MEAN = 2.5
_POOLED_SD = 1.0
_INFORMATION_PER_EDGE = 0.05  # on its log odds ratio: 1 / 16 between two fair coins, and less with a field
_ON_CONFLICT = (
    ", or ignore them with weight=None. Row-standardised weights have no joint distribution: pass the raw ones "
    "and use normalize='symmetric'"
)


class _Table(NamedTuple):
    """The features of one edge (classes, classes, features), with their `axes` and `log_odds` as in `Piece`."""

    features: Floats
    axes: dict[str, tuple[Any, ...]]
    log_odds: float = 1.0


class _LowerPairwise(CliqueLowering[Pairwise]):
    @abstractmethod
    def _table(self) -> _Table: ...

    @cached_property
    def _relation(self) -> Relation:
        return Edges(self.term.relation, self.term.mutual).edges(self.scope.net)

    def ties(self) -> list[Ints]:
        """All edges but those whose weight is known to be zero."""
        term = self.term
        relation = self._relation
        if is_fixed_at_zero(term) and term.by is None:
            return []
        ends = relation.ends
        if term.weight in relation.attributes and is_number(relation.attributes[term.weight]):
            is_disputed = relation.conflicts.get(str(term.weight), False)
            ends = ends[:, (as_floats(relation.attributes[term.weight]) != 0) | is_disputed]
        return [self.scope.variables_at(ends)]

    def lower(self) -> Piece:
        term = self.term
        relation = self._relation
        features, axes, log_odds = self._table()
        edges = self.scope.touching(relation.ends)
        scale, note = self._scales(edges)
        group = Group(relation.ends[:, edges], features[None], scale=scale, simple=not relation.directed)
        pool = None
        if term.by is not None:
            level, levels = self._levels(term.by, edges)
            self._check_levels(len(levels), group.width)
            group = replace(group, level=level, level_count=len(levels))
            if term.pool:
                pool = self._pool(group, levels, axes.get("pair", ()))
            axes = {"level": tuple(levels), **axes}
        read = tuple(
            (term.relation, str(name)) for name in (term.weight, term.by) if name in relation.attributes
        )
        return Piece(axes, groups=(group,), log_odds=log_odds, edge_columns=read, note=note, pool=pool)

    def _pool(self, group: Group, levels: list[Any], labels: tuple[Any, ...]) -> Pool:
        """One normal law for each feature's strengths, over all levels but `BETWEEN`. `labels` name the features."""
        has_between = self.encoding.get("has between", False)
        rows = np.flatnonzero([not (has_between and level == BETWEEN) for level in levels])
        as_one = replace(group.select(np.isin(group.levels, rows)), level=None, level_count=1)
        effects = pooling.or_one(clique_effects((as_one,), group.width))
        default_mean = dist.Normal(0.0, _POOLED_MEAN / effects)
        mean = Hyperprior.of(self.name, "mean", self.term.prior, default_mean, 1 / effects, labels)
        sd = pooling.sd_hyperprior(self.name, self.term.prior, _POOLED_SD, effects, labels)

        seen = group.select(self.scope.responses[group.members].all(axis=0))
        squares = clique_effects((seen,), len(levels) * group.width).reshape(len(levels), -1) ** 2
        counts = np.bincount(seen.levels, minlength=len(levels))
        information = _INFORMATION_PER_EDGE * (counts[:, None] * squares)[rows]
        shape = len(rows), group.width, 1
        return Pool(Levels(self.name, shape, (mean, sd), tuple(information.ravel().tolist())), rows)

    def _scales(self, edges: Rows) -> tuple[Floats | None, str]:
        """The chosen edges' weights after any normalisation, and how they were made."""
        term = self.term
        relation = self._relation
        # The default column is used only if it exists, but one that the user names must exist.
        has_weights = term.weight is not None and (term.weight != "weight" or "weight" in relation.attributes)
        weights = None
        note = "unweighted"
        if self.encoding.setdefault("weighted", has_weights):
            name = str(term.weight)
            needed = slice(None) if term.normalize else edges
            weights = numbers(name, self.scope.edge_column(relation, name, needed, _ON_CONFLICT))
            note = f"weighted by {name!r}"
        if term.normalize is None:
            return None if weights is None else weights[edges], note
        if weights is None:
            weights = np.ones(len(relation))
        row_sums = np.bincount(relation.ends.ravel(), np.tile(np.abs(weights), 2), relation.size)
        if term.normalize == "max":
            divisor = self.encoding.setdefault("divisor", float(row_sums.max()) or 1.0)
            return weights[edges] / divisor, f"{note}, divided by the largest row sum, {divisor:.6g}"
        roots = np.sqrt(np.where(row_sums > 0, row_sums, 1))
        weights = weights / roots[relation.ends].prod(axis=0)
        return weights[edges], f"{note}, normalised symmetrically"

    def _levels(self, by: str, edges: Rows) -> tuple[Ints, list[Any]]:
        """Each chosen edge's level, and the levels."""
        relation = self._relation
        if by not in relation.attributes:
            return self._node_levels(by, relation.ends[:, edges])
        if by in self.scope.net.parts.nodes:
            raise DataError(f"by={by!r} names both an edge column and a node column. Rename one.")
        column = self.scope.edge_column(relation, by, edges)[edges]
        found = sorted_levels(column)
        levels = self._with_new(column, self.encoding.setdefault("levels", found), found)
        return level_numbers(by, column, levels), levels

    def _with_new(self, column: pd.Series, fitted: list[Any], found: list[Any]) -> list[Any]:
        """Only a pooled term can say anything of a level that its fit did not see."""
        return pooling.with_new_levels(column, fitted, found) if self.term.pool else fitted

    def _node_levels(self, by: str, ends: Ints) -> tuple[Ints, list[Any]]:
        """The same from a node column: the level that both ends share, or else `BETWEEN`."""
        column = self.scope.covariate(by)
        self.scope.check_nodes(by, column, ends.ravel())
        found = sorted_levels(column)
        source, target = np.split(level_numbers(by, column.take(ends.ravel()), found), 2)
        is_between = source != target
        if BETWEEN in found and is_between.any():
            raise DataError(
                f"{by!r} has a level {BETWEEN!r}, which names the edges across levels. Rename it."
            )
        names = [*found, BETWEEN] if is_between.any() else found
        fitted = self.encoding.setdefault("levels", names)
        had_between = self.encoding.setdefault("has between", bool(is_between.any()))
        if is_between.any() and not had_between:
            raise DataError(
                f"Some edges here join different levels of {by!r}. The fitted network had none, so {self.name!r} "
                "has no strength for them. Leave those edges out, or fit a coupling without by=."
            )
        # This network's levels are renumbered as the fit's, of which only those on an edge must be there.
        own = np.where(is_between, len(found), source)
        used = np.flatnonzero(np.bincount(own))
        levels = self._with_new(column, fitted, [found[level] for level in used if level < len(found)])
        renumbered = np.zeros(len(names), np.int32)
        renumbered[used] = level_numbers(by, np.array([names[level] for level in used], object), levels)
        return renumbered[own], levels

    def _check_levels(self, count: int, width: int) -> None:
        by = self.term.by
        if not count:
            raise DataError(f"by={by!r} has no levels, because there are no edges.")
        if count * width > limits.COEFFICIENTS:
            raise ModelError(
                f"by={by!r} gives {self.name!r} {count * width:,} coefficients, over the limit of "
                f"{limits.COEFFICIENTS:,}. Give {by!r} fewer levels."
            )


class LowerCoupling(_LowerPairwise, term=Coupling):
    """The product of two Ising labels, or the agreement of two classes."""

    def _table(self) -> _Table:
        codes = self.scope.values(np.arange(len(self.scope.classes)))
        table = np.eye(len(codes)) if self.scope.coding == "classes" else np.outer(codes, codes).astype(float)
        # With two classes, the log odds ratio between a neighbour's two labels is the table's double difference.
        log_odds = np.diff(np.diff(table), axis=0).item() if len(table) == 2 else 1.0
        return _Table(table[..., None], {}, log_odds)


class LowerCompatibility(_LowerPairwise, term=Compatibility):
    """An indicator for each unordered pair of classes after the first."""

    def _table(self) -> _Table:
        classes = self.scope.classes
        first, second = np.add(np.triu_indices(len(classes) - 1), 1)
        check_table(self.name, len(classes) ** 2 * len(first), "Use a Coupling.")
        features = np.zeros((len(classes), len(classes), len(first)))
        features[first, second, np.arange(len(first))] = 1
        features[second, first, np.arange(len(first))] = 1
        names = tuple(f"{classes[a]}, {classes[b]}" for a, b in zip(first, second))
        return _Table(features, {"pair": names})

"""Lowering `Random`: a sparse column for each level and each column of the formula."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from pgmdep.compiler.formula.columns import formula_columns
from pgmdep.compiler.labels import sorted_levels
from pgmdep.compiler.lowering import Lowering, Piece, Pool
from pgmdep.compiler.scope import level_numbers
from pgmdep.compiler.terms import pooling
from pgmdep.model.hierarchies import Levels
from pgmdep.model.pooled import Random
from pgmdep.support.errors import DataError, ModelError, listing
from pgmdep.support.types import Floats, Ints


class LowerRandom(Lowering[Random], term=Random):
    """Coefficients (levels, columns, classes), of which the user sees the second axis only if there are several."""

    def lower(self) -> Piece:
        scope = self.scope
        nodes = np.flatnonzero(scope.with_field)
        level, levels = self._levels(nodes)
        names, values = self._varying(nodes)
        width = len(names)
        positions = level[:, None] * width + np.arange(width)
        entries = values.ravel(), (np.repeat(nodes, width), positions.ravel())
        matrix = sparse.csr_array(entries, (len(scope.net), len(levels) * width))

        # A slope is not centred, so it is the column's size and not its spread that moves the log-odds.
        mean_squares = (values**2).sum(axis=0) / max(len(nodes), 1)
        effects = pooling.or_one(scope.gain * np.sqrt(mean_squares))
        labels = tuple(names) if width > 1 else ()
        sd = pooling.sd_hyperprior(self.name, self.term.prior, pooling.FIELD_SD, effects, labels)
        squares = scope.responses.astype(float) @ matrix.power(2)
        shape = len(levels), width, len(scope.classes) - 1
        prior = Levels(self.name, shape, (sd,), pooling.field_information(scope, squares))

        axes = {"level": tuple(map(pooling.level_name, levels))}
        if labels:
            axes["coefficient"] = labels
        return Piece(
            axes | pooling.class_axis(scope),
            (matrix,),
            log_odds=scope.gain,
            note=f"{len(levels):,} levels",
            pool=Pool(prior, effects=np.broadcast_to(effects[:, None], shape)),
        )

    def _levels(self, nodes: Ints) -> tuple[Ints, list[Any]]:
        """The level of each of the nodes, and the levels. Those of a fit are all that its network has."""
        column = self._group(nodes)
        fitted = self.encoding.setdefault("levels", sorted_levels(column))
        needed = column.take(nodes)
        levels = pooling.with_new_levels(column, fitted, sorted_levels(needed))
        return level_numbers(str(column.name), needed, levels), levels

    def _group(self, nodes: Ints) -> pd.Series:
        """The grouping column. Several make one of tuples, which is missing where any of them is."""
        columns = {name: self.scope.covariate(name) for name in self.term.columns}
        for name, column in columns.items():
            self.scope.check_nodes(name, column, nodes)
        if len(columns) == 1:
            return column
        table = pd.DataFrame(columns)
        combinations = pd.Series(list(table.itertuples(index=False, name=None)), table.index, object)
        return combinations.where(table.notna().all(axis=1)).rename(":".join(columns))

    def _varying(self, nodes: Ints) -> tuple[list[str], Floats]:
        """The names of the formula's columns, and their values (nodes, columns)."""
        names, columns = formula_columns(self.term.formula, self.scope, self.encoding)
        if not names or len(set(names)) < len(names):
            raise ModelError(
                f"The formula of {self.name!r} must give columns with different names, but gives {listing(names)}."
            )
        fitted = self.encoding.setdefault("names", names)
        if names != fitted:
            raise DataError(f"{self.name!r} was fitted on {listing(fitted)}, but here has {listing(names)}.")
        needed: list[Any] = [column[nodes] for column in columns]
        return names, np.column_stack([part.toarray() if sparse.issparse(part) else part for part in needed])

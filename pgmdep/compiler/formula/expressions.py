"""The terms of a formula that formulaic evaluates: factors, interactions and transforms.

They are evaluated on every node whose covariates allow it, not on the responses alone. So `scale(x)` means the
same in a fit, in a prediction and in a simulation on one network. A *factor* here is a column of levels.
"""

import re
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import ModelMatrix, ModelSpec, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Term
from formulaic.transforms import TRANSFORMS

from pgmdep.compiler.formula.aliases import aliases_in, as_typed
from pgmdep.compiler.formula.graph_functions import graph_functions
from pgmdep.compiler.formula.splines import bs
from pgmdep.compiler.scope import Scope, is_number, level_numbers, unusable
from pgmdep.support import limits
from pgmdep.support.errors import DataError, Error, ModelError, listing
from pgmdep.support.types import Floats, Mask

_NUMBER = r"[-+]?[\d., ]*\d([eE][-+]?\d+)?"
# Text with more than this share of numbers is likely a numeric column with a few stray entries.
_MOSTLY_NUMBERS = 0.7
# Text that is all numbers may be codes for levels, if there are no more distinct ones than this.
_MAX_NUMERIC_CODES = 20
# A factor with under two nodes a level is likely an identifier, but small data are allowed this many levels.
_LEVELS_ALWAYS_ALLOWED = 100
# A few values are enough for a user to recognise a column.
_VALUES_SHOWN = 4


class Learned(NamedTuple):
    """What a fit keeps, so as to treat other data alike.

    Attributes:
        spec: formulaic's record of the columns, with their contrasts and the state of their transforms.
        levels: Each factor's.
        digest: A hash of the data, which tells whether later data are the same.
    """

    spec: ModelSpec
    levels: dict[str, list[Any]]
    digest: int


def evaluate(
    formula: str, terms: list[Term], variables: list[str], scope: Scope, learned: Learned | None
) -> tuple[Floats, Learned]:
    """The terms' values, shape (columns, nodes) with NaN where they have none, and what was learned.

    Args:
        formula: As it was typed.
        variables: The names that the terms read.
        learned: From the fit, or `None` to learn from these data.
    """
    data = _read_variables(formula, variables, scope)
    levels = {} if learned is None else learned.levels
    rows = np.ones(len(scope.net), bool)
    for name, column in data.items():
        scope.check_nodes(name, column, scope.with_field)
        is_declared = _in_c(name, formula)
        if learned is None and (_is_text(column) or is_declared):
            levels[name] = _levels(name, column[scope.with_field], is_declared)
        rows &= _usable_rows(name, column, levels.get(name), scope)

    columns = {name: _plain(column[rows], name in levels) for name, column in data.items()}
    frame = pd.DataFrame(columns, pd.RangeIndex(rows.sum()))
    digest = int(pd.util.hash_pandas_object(frame, index=False).sum()) if data else 0
    matrix = _materialize(formula, terms, frame, graph_functions(scope, rows), learned)
    on_rows = np.asarray(matrix, float)
    if learned is None:
        learned = Learned(matrix.model_spec, levels, digest)
    elif digest != learned.digest and len(frame) > 1:
        _check_portable(formula, terms, frame, scope, rows, learned, on_rows)
    values = np.full((on_rows.shape[1], len(scope.net)), np.nan)
    values[:, rows] = on_rows.T
    return values, learned


def _read_variables(formula: str, variables: list[str], scope: Scope) -> dict[str, pd.Series]:
    """The node columns among the names. One that formulaic supplies, such as `np`, need not be a column."""
    parts = scope.net.parts
    for name in variables:
        if name in parts.arrays:
            raise ModelError(f"In {formula!r}, the array {name!r} must be a term of its own.")
    names = [name for name in variables if name in parts.nodes or name not in TRANSFORMS]
    return {name: scope.covariate(name).infer_objects() for name in names}


def _usable_rows(name: str, column: pd.Series, levels: list[Any] | None, scope: Scope) -> Mask:
    """The nodes at which a column holds one of its `levels` or, if it has none, a finite value."""
    if levels is not None:
        level_numbers(name, column[scope.with_field], levels)  # which refuses a new level where one is needed
        return column.isin(levels).to_numpy()
    if _is_text(column):
        found = listing(column.unique(), _VALUES_SHOWN)
        raise DataError(f"{name!r} held numbers in the fit, but here has {found}.")
    return ~unusable(column)


def _is_time(column: pd.Series) -> bool:
    return column.dtype.kind in "mM"


def _is_text(column: pd.Series) -> bool:
    return not (is_number(column) or _is_time(column))


def _in_c(name: str, formula: str) -> bool:
    """Whether the formula declares a column a factor, with `C(name)`."""
    return bool(re.search(rf"\bC\(\s*`?{re.escape(name)}`?\s*[,)]", formula))


def _levels(name: str, column: pd.Series, is_declared: bool) -> list[Any]:
    """The levels that occur, unless the column looks like no factor at all."""
    counts = column.value_counts(sort=False)
    counts = counts[counts > 0]
    if not is_declared and not isinstance(column.dtype, pd.CategoricalDtype):
        _check_not_numbers(name, counts, len(column))
    most = min(limits.COEFFICIENTS, max(len(column) / 2, _LEVELS_ALWAYS_ALLOWED))
    if len(counts) > most or 8 * len(counts) * len(column) > limits.ARRAY_BYTES:
        found = listing(counts.index, _VALUES_SHOWN)
        raise DataError(f"{name!r} has {len(counts):,} levels, too many for a factor: {found}.")
    return counts.index.tolist()


def _check_not_numbers(name: str, counts: pd.Series, size: int) -> None:
    """Take text that is mostly numbers for a slip. `counts` says how often each value occurs among `size`."""
    is_numeric = counts.index.astype(str).str.fullmatch(_NUMBER)
    may_be_codes = is_numeric.all() and len(counts) <= _MAX_NUMERIC_CODES
    if counts[is_numeric].sum() > _MOSTLY_NUMBERS * size and not may_be_codes:
        strays_first = counts.index[is_numeric.argsort(kind="stable")]
        raise DataError(
            f"Column {name!r} holds numbers as text: {listing(strays_first, _VALUES_SHOWN)}. "
            f"Convert it with pd.to_numeric, or write C({name}) if each value is a level."
        )


def _plain(column: pd.Series, is_factor: bool) -> pd.Series:
    """In the types that formulaic knows. Numbers are in double precision, where no product overflows."""
    column = column.reset_index(drop=True)
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    if is_factor and (_is_time(column) or isinstance(column.dtype, pd.IntervalDtype)):
        return column.astype("category")  # under pandas 2, formulaic does not know such levels again
    if _is_time(column):
        return column
    if not is_number(column):
        return column.astype(object)
    if column.dtype.kind == "b":
        return column.astype(bool)
    if is_factor and not (column % 1).any():
        return column.astype(np.int64)  # so that a level is named 1 and not 1.0
    return column.astype(float)


def _materialize(
    formula: str,
    terms: list[Term],
    frame: pd.DataFrame,
    functions: dict[str, Callable[..., Any]],
    learned: Learned | None,
) -> ModelMatrix:
    """formulaic's matrix, shape (rows of the frame, columns), with its errors turned into ours."""
    functions = functions | {"bs": bs}
    aliases = aliases_in(" ".join(factor.expr for term in terms for factor in term.factors))
    frame = frame.assign(**{alias: frame[name] for alias, name in aliases.items() if name in frame})
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            if learned is not None:
                return learned.spec.get_model_matrix(frame, context=functions)
            parsed = SimpleFormula(terms, _ordering="none")
            return parsed.get_model_matrix(frame, context=functions, output="numpy", na_action="ignore")
    except DataMismatchWarning as error:
        raise DataError(f"The formula {formula!r} met a level that the fit never saw. {error}") from error
    except (FormulaicError, ValueError, TypeError) as error:
        if isinstance(error.__cause__, Error):
            raise error.__cause__ from None
        raise ModelError(f"The formula {formula!r} cannot be evaluated: {as_typed(str(error))}") from error


def _check_portable(
    formula: str,
    terms: list[Term],
    frame: pd.DataFrame,
    scope: Scope,
    rows: Mask,
    learned: Learned,
    whole: Floats,
) -> None:
    """Refuse to carry a term such as `I(x - x.mean())` to other data, where it would mean something else.

    Such a term gives itself away: on half of the rows, its values differ from those that it has on the `whole`.
    """
    for parity in (0, 1):
        half = np.arange(len(frame)) % 2 == parity
        nodes = rows.copy()
        nodes[rows] = half
        matrix = _materialize(formula, terms, frame[half], graph_functions(scope, nodes), learned)
        part = np.asarray(matrix, float)
        is_comparable = np.isfinite(part + whole[half])
        differs = (is_comparable & ~np.isclose(part, whole[half])).any(axis=0)
        if differs.any():
            names = [as_typed(name) for name in np.array(learned.spec.column_names)[differs]]
            raise ModelError(
                f"{listing(names)} depends on the other nodes' values, so it "
                "cannot be carried to other data. Fit with center(x) or scale(x), or make it a column first."
            )

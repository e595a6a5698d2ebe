"""Wilkinson formulas as columns. formulaic parses them, and evaluates all but the plain numeric terms."""

import ast
import re
import warnings
from collections import Counter
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.transforms import TRANSFORMS
from scipy import sparse

from pgmdep.compiler.scope import LEAVE_OUT, Scope, as_floats, is_number, level_numbers, numbers
from pgmdep.support import limits
from pgmdep.support.errors import DataError, Error, ModelError, listing


class _Parsed(NamedTuple):
    terms: list[Any]
    variables: list[str]
    functions: set[str]
    alone: dict[Any, str]
    """The terms that are a bare name which no other term reads."""


@lru_cache(maxsize=256)
def _parse(formula: str) -> _Parsed:
    try:
        parsed = Formula(formula or "1", _ordering="none")
        if not isinstance(parsed, SimpleFormula):
            raise ModelError(f"The formula {formula!r} has several parts. Join its terms with +.")
        terms = sorted(parsed, key=lambda term: term.degree > 0)
        names = [name for term in terms for factor in term.factors for name in _names(factor)]
    except (FormulaicError, SyntaxError) as error:
        raise ModelError(f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]}") from error
    values = Counter(name for name, called in names if not called)
    bare = {t: t.factors[0].expr for t in terms if [f.eval_method.value for f in t.factors] == ["lookup"]}
    alone = {term: name for term, name in bare.items() if values[name] == 1}
    return _Parsed(terms, list(values), {name for name, called in names if called}, alone)


def _names(factor: Any) -> list[tuple[str, bool]]:
    """The names in a factor, and whether each is called. formulaic's own list omits the x of `scale(x)`."""
    if factor.eval_method.value != "python":
        return [(factor.expr, False)] * (factor.eval_method.value == "lookup")
    nodes = list(ast.walk(ast.parse(re.sub("`([^`]*)`", lambda found: f"Q({found[1]!r})", factor.expr))))
    calls = {node.func: node.args for node in nodes if isinstance(node, ast.Call)}
    quoted = [ast.literal_eval(args[0]) for name, args in calls.items() if getattr(name, "id", "") == "Q"]
    return [(n.id, n in calls) for n in nodes if isinstance(n, ast.Name)] + [(name, False) for name in quoted]


def formula_columns(formula: str, scope: Scope, spec: Any) -> tuple[list[str], list[Any], Any]:
    """The coefficients' names, the columns, and formulaic's record of levels and transforms.

    Columns are zero where no covariates are needed. With `spec`, that record is reused and not learned.
    """
    parsed, net = _parse(formula), scope.net
    plain = {name: scope.covariate(name) for name in parsed.alone.values() if name not in net._arrays}
    direct = {
        term: name
        for term, name in parsed.alone.items()
        if name not in plain or (is_number(plain[name]) and (spec is None or term not in spec.term_indices))
    }
    others = [term for term in parsed.terms if term not in direct]
    if any(term.degree for term in others):
        variables = [name for name in parsed.variables if name not in direct.values()]
        matrix = _evaluate(formula, SimpleFormula(others, _ordering="none"), variables, scope, spec)
        spec, values = matrix.model_spec, np.asarray(matrix, float)
    names: list[str] = []
    columns: list[Any] = []
    for term in parsed.terms:
        if term.degree == 0:
            names.append("Intercept")
            columns.append(np.broadcast_to(1.0, len(net)))
        elif term not in direct:
            for position in spec.term_indices[term]:
                column = np.zeros(len(net))
                column[scope.with_field] = values[:, position]
                names.append(spec.column_names[position])
                columns.append(checked(names[-1], column, scope))
        elif direct[term] in net._arrays:
            matrix = array_rows(direct[term], scope)
            names += [f"{direct[term]}[{position}]" for position in range(matrix.shape[1])]
            columns += [matrix] if sparse.issparse(matrix) else list(np.ascontiguousarray(matrix.T))
        else:
            names.append(direct[term])
            columns.append(checked(names[-1], as_floats(plain[names[-1]]), scope))
    return names, columns, spec


def checked(name: str, column: np.ndarray, scope: Scope) -> np.ndarray:
    """A column that is finite where it is needed, and zero elsewhere."""
    scope.check_nodes(name, column, scope.with_field)
    return column if scope.with_field.all() else np.where(scope.with_field, column, 0)


def array_rows(name: str, scope: Scope) -> Any:
    """The same for an entry of the network's `arrays`."""
    matrix = scope.net._arrays[name].astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        scope.check_nodes(name, matrix @ np.ones(matrix.shape[1]), scope.with_field)
    if scope.with_field.all():
        return matrix
    if sparse.issparse(matrix):
        starts = np.cumsum(np.append(0, np.diff(matrix.indptr) * scope.with_field), dtype=matrix.indptr.dtype)
        kept = matrix[scope.with_field]
        return sparse.csr_array((kept.data, kept.indices, starts), matrix.shape)
    return np.where(scope.with_field[:, None], matrix, 0)


def _evaluate(formula: str, terms: SimpleFormula, variables: list[str], scope: Scope, spec: Any) -> Any:
    net, functions = scope.net, _graph_functions(scope)
    if clash := _parse(formula).functions.intersection(variables):
        raise ModelError(
            f"In {formula!r}, {listing(clash)} is both a column and a function. Rename the column."
        )
    data = {}
    for name in variables:
        if name in net._arrays:
            raise ModelError(f"In {formula!r}, the array {name!r} must be a term of its own.")
        if name in net.nodes or name not in TRANSFORMS:
            data[name] = _formula_input(name, scope, spec)
    frame = pd.DataFrame(data, index=pd.RangeIndex(scope.with_field.sum()))
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings():
            warnings.simplefilter("error", DataMismatchWarning)
            if spec is not None:
                return spec.get_model_matrix(frame, context=functions)
            return terms.get_model_matrix(frame, context=functions, output="numpy", na_action="ignore")
    except DataMismatchWarning as error:
        raise DataError(f"The formula {formula!r} met a level that the fit never saw. {error}") from error
    except (FormulaicError, ValueError, TypeError) as error:
        if isinstance(error.__cause__, Error):
            raise error.__cause__ from None
        raise ModelError(f"The formula {formula!r} cannot be evaluated: {error}") from error


def _formula_input(name: str, scope: Scope, spec: Any) -> pd.Series:
    column = scope.covariate(name).infer_objects()
    scope.check_nodes(name, column, scope.with_field)
    column = column[scope.with_field].reset_index(drop=True)
    if is_number(column):
        return column if isinstance(column.dtype, np.dtype) else column.astype(column.dtype.numpy_dtype)
    if column.dtype.kind in "mM":
        return column
    if spec is not None:
        if levels := spec.encoder_state.get(name, (None, {}))[1].get("categories"):
            level_numbers(name, column, levels)
        return column.astype(object)
    levels = pd.Series(column.unique())
    if len(levels) > limits.COEFFICIENTS or 8 * len(levels) * len(column) > limits.ARRAY_BYTES:
        raise DataError(
            f"{name!r} is text with {len(levels):,} levels, too many for a factor: {listing(levels, 4)}."
        )
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.cat.remove_unused_categories()
    numeric = pd.to_numeric(levels.astype(str).str.replace(",", "."), errors="coerce").notna()
    if numeric.sum() > max(20, 0.9 * len(levels)):
        raise DataError(
            f"Column {name!r} holds numbers as text: {listing(levels.iloc[numeric.argsort()], 4)}. Convert it "
            "with pd.to_numeric, or to a categorical if each value is a level."
        )
    return column.astype(object)


def _graph_functions(scope: Scope) -> dict[str, Callable[..., np.ndarray]]:
    """The functions of the graph that a formula may call. They see the whole network."""
    net, rows = scope.net, scope.with_field

    def degree(relation: str | None = None) -> np.ndarray:
        return net.relation(relation).undirected().degrees()[rows]

    def mutual_degree(relation: str | None = None) -> np.ndarray:
        return net.relation(relation).mutual().degrees()[rows]

    def arcs(end: int) -> Callable[..., np.ndarray]:
        def count(relation: str | None = None) -> np.ndarray:
            edges = net.relation(relation)
            return (
                np.bincount(edges.ends[end], minlength=len(net))[rows] if edges.directed else degree(relation)
            )

        return count

    def neighbor_mean(x: Any, relation: str | None = None) -> np.ndarray:
        name = x if isinstance(x, str) else getattr(x, "name", None)
        if not isinstance(x, str) and rows.all():
            values = numbers(str(name), pd.Series(x))
        elif isinstance(x, str) or (name in net.nodes and np.array_equal(x, net.column(str(name))[rows])):
            values = numbers(str(name), scope.covariate(str(name)))
        else:
            raise ModelError(
                "With responses=, neighbor_mean takes a plain column. Add one with with_columns."
            )
        ends = net.relation(relation).undirected().ends
        node, neighbor = ends.ravel(), ends[::-1].ravel()
        if len(bad := np.unique(neighbor[rows[node] & ~np.isfinite(values)[neighbor]])):
            raise DataError(f"neighbor_mean needs {name!r} at node {listing(net.ids[bad])}. {LEAVE_OUT}")
        return np.bincount(node, values[neighbor], len(net))[rows] / np.maximum(degree(relation), 1)

    return {
        "degree": degree,
        "mutual_degree": mutual_degree,
        "out_degree": arcs(0),
        "in_degree": arcs(1),
        "neighbor_mean": neighbor_mean,
    }

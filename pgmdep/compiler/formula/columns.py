"""Wilkinson formulas as columns of covariates, with a row per node.

formulaic parses a formula into terms. A term that is just the name of a numeric column, or of one of the
network's arrays, is *direct*: it is read as it stands, which keeps a sparse array sparse. formulaic evaluates
the others. Columns must be finite at the nodes whose covariates are needed, `scope.with_field`, and are set to
zero elsewhere.
"""

import ast
import copyreg
import re
from collections import Counter
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term
from scipy import sparse

from pgmdep.compiler.formula.aliases import as_typed, column_name, with_aliases
from pgmdep.compiler.formula.expressions import evaluate
from pgmdep.compiler.scope import Scope, is_number, numbers, unusable
from pgmdep.support.errors import ModelError, listing
from pgmdep.support.types import Floats, Mask, Matrix

# Patterns that R's users write, which formulaic would refuse obscurely or read otherwise, and what to tell them.
_SLIPS = {
    r"[\w_]\s*(\^|\*\*)\s*\d": "A column's power is written I(x**2).",
    r"(^|\+)\s*\.\s*($|[+-])": "List the columns in place of the dot.",
    r"\boffset\(": "Declare an offset as a term of its own, pg.Offset('column').",
    r"\|": "Declare random effects as a term of their own, pg.Random('group').",
}


# A term keeps the hash of its text, which differs between processes, so a pickled fit must build it anew.
copyreg.pickle(Term, lambda term: (Term, (term.factors, term.origin)))


class _Parsed(NamedTuple):
    """A formula's parts.

    Attributes:
        terms: The intercept first, and the rest as they were written.
        variables: The names that it reads.
        functions: The names that it calls.
        alone: The terms that are a bare name which no other term reads, with that name.
    """

    terms: list[Term]
    variables: list[str]
    functions: set[str]
    alone: dict[Term, str]


class _Name(NamedTuple):
    text: str
    is_called: bool


def formula_columns(formula: str, scope: Scope, encoding: dict[str, Any]) -> tuple[list[str], list[Matrix]]:
    """The coefficients' names, and their columns: vectors over the nodes, or a sparse matrix for several.

    Args:
        encoding: What was learned from the data of a fit, so that other data are treated alike. What it lacks
            is learned and added to it.
    """
    parsed = _parse(formula, scope)
    arrays = scope.net.parts.arrays
    plain = {name: scope.covariate(name) for name in parsed.alone.values() if name not in arrays}
    numeric = {term: name for term, name in parsed.alone.items() if name in arrays or is_number(plain[name])}
    direct = encoding.setdefault("direct", numeric)
    evaluated = _evaluate_others(formula, parsed, scope, encoding)

    names: list[str] = []
    columns: list[Matrix] = []
    for term in parsed.terms:
        if term.degree == 0:
            names.append("Intercept")
            columns.append(np.broadcast_to(1.0, len(scope.net)))
        elif term in direct:
            own_names, own_columns = _direct_columns(direct[term], plain, scope)
            names += own_names
            columns += own_columns
        else:
            for name, column in evaluated[term]:
                names.append(name)
                columns.append(checked(name, column, scope))
    return names, columns


def _evaluate_others(
    formula: str, parsed: _Parsed, scope: Scope, encoding: dict[str, Any]
) -> dict[Term, list[tuple[str, Floats]]]:
    """The named columns of each term that is not direct."""
    direct = encoding["direct"]
    others = [term for term in parsed.terms if term not in direct]
    if not any(term.degree for term in others):
        return {}
    variables = [name for name in parsed.variables if name not in direct.values()]
    if clash := parsed.functions.intersection(variables):
        raise ModelError(
            f"In {formula!r}, {listing(clash)} is both a column and a function. Rename the column."
        )
    values, learned = evaluate(formula, others, variables, scope, encoding.get("learned"))
    encoding["learned"] = learned
    named = [(as_typed(name), column) for name, column in zip(learned.spec.column_names, values)]
    positions = learned.spec.term_indices
    return {term: [named[position] for position in positions[term]] for term in others if term.degree}


def _direct_columns(name: str, plain: dict[str, pd.Series], scope: Scope) -> tuple[list[str], list[Matrix]]:
    """The names and columns of one of the network's arrays, or else of one of the `plain` columns."""
    if name not in scope.net.parts.arrays:
        return [name], [checked(name, numbers(name, plain[name]), scope)]
    matrix = _checked_array(name, scope)
    names = [f"{name}[{position}]" for position in range(matrix.shape[1])]
    if sparse.issparse(matrix):
        return names, [matrix]
    return names, list(np.ascontiguousarray(matrix.T))


def complete_rows(formula: str, scope: Scope) -> Mask:
    """The nodes at which every column and array that the formula names is known."""
    net = scope.net
    rows = np.ones(len(net), bool)
    for name in _parse(formula, scope).variables:
        if name in net.parts.arrays:
            rows &= np.isfinite(net.parts.arrays[name].sum(axis=1))
        elif name in net.parts.nodes:
            rows &= ~unusable(net.column(name))
    return rows


def checked(name: str, column: Floats, scope: Scope) -> Floats:
    """A column that is finite where it is needed, and zero elsewhere."""
    scope.check_nodes(name, column, scope.with_field)
    return column if scope.with_field.all() else np.where(scope.with_field, column, 0)


def _checked_array(name: str, scope: Scope) -> Matrix:
    """One of the network's arrays, whose rows are finite where they are needed and zero elsewhere."""
    needed = scope.with_field
    matrix = scope.net.parts.arrays[name].astype(float, copy=False)
    with np.errstate(invalid="ignore"):
        row_sums = matrix @ np.ones(matrix.shape[1])
        scope.check_nodes(name, row_sums, needed)
    if needed.all():
        return matrix
    if not sparse.issparse(matrix):
        return np.where(needed[:, None], matrix, 0)
    row_lengths = np.diff(matrix.indptr) * needed
    row_starts = np.cumsum(np.pad(row_lengths, (1, 0)), dtype=matrix.indptr.dtype)
    kept = matrix[needed]
    return sparse.csr_array((kept.data, kept.indices, row_starts), matrix.shape)


def _parse(formula: str, scope: Scope) -> _Parsed:
    parts = scope.net.parts
    aliased = with_aliases(formula, {*parts.nodes.columns, *parts.arrays})
    return _parse_aliased(formula, aliased)


@lru_cache(maxsize=256)
def _parse_aliased(formula: str, aliased: str) -> _Parsed:
    """`aliased` has identifiers for awkward column names. `formula` is as typed, for messages."""
    operators = _outside_calls(formula)
    for pattern, advice in _SLIPS.items():
        if re.search(pattern, operators):
            raise ModelError(f"The formula {formula!r} cannot be read. {advice}")
    try:
        parsed = Formula(aliased or "1", _ordering="none")
        if not isinstance(parsed, SimpleFormula):
            raise ModelError(f"The formula {formula!r} has several parts. Join its terms with +.")
        terms = sorted(parsed, key=lambda term: term.degree > 0)
        names = [name for term in terms for factor in term.factors for name in _names(factor)]
    except (FormulaicError, SyntaxError) as error:
        reason = as_typed(str(error).splitlines()[0])
        raise ModelError(f"The formula {formula!r} cannot be read: {reason}") from error
    reads = Counter(name.text for name in names if not name.is_called)
    functions = {name.text for name in names if name.is_called}
    bare = {term: term.factors[0].expr for term in terms if _is_bare_name(term)}
    alone = {term: name for term, name in bare.items() if reads[name] == 1}
    return _Parsed(terms, list(reads), functions, alone)


def _is_bare_name(term: Term) -> bool:
    return len(term.factors) == 1 and term.factors[0].eval_method is Factor.EvalMethod.LOOKUP


def _outside_calls(formula: str) -> str:
    """The formula's own operators, without quoted names and the Python inside calls and braces."""
    kept = ""
    depth = 0  # of brackets within Python code
    for character in re.sub("`[^`]*`", "x", formula):
        if depth == 0:
            opens_call = character == "(" and re.search(r"\w$", kept)
            if opens_call or character == "{":
                depth = 1
            kept += character
        elif character in "({":
            depth += 1
        elif character in ")}":
            depth -= 1
            if depth == 0:
                kept += ")"
    return kept


def _names(factor: Factor) -> list[_Name]:
    """The names in a factor. formulaic's own list omits the x of `scale(x)`."""
    if factor.eval_method is Factor.EvalMethod.LOOKUP:
        return [_Name(factor.expr, is_called=False)]
    if factor.eval_method is not Factor.EvalMethod.PYTHON:
        return []
    nodes = list(ast.walk(ast.parse(factor.expr)))
    calls = {node.func: node.args for node in nodes if isinstance(node, ast.Call)}
    names = [_Name(column_name(node.id), node in calls) for node in nodes if isinstance(node, ast.Name)]
    for function, arguments in calls.items():
        if isinstance(function, ast.Name) and function.id == "Q":  # Q("a b") reads the column of that name
            names.append(_Name(ast.literal_eval(arguments[0]), is_called=False))
    return names

"""Lowering `MLP` and `Field`: the matrix of inputs that each reads, and the function that it applies to them.

A term's `encoding` holds what it learned from the first network, such as means and spreads, so that another network
is read in the same way. Inputs are *words* if they are many and mostly zeros.
"""

import inspect
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy import sparse

from pgmdep.compiler.formula.columns import complete_rows, formula_columns
from pgmdep.compiler.lowering import Lowering, Piece
from pgmdep.compiler.scope import Scope
from pgmdep.ground.field import NeuralField
from pgmdep.kernels.neural.functions import Custom, Perceptron
from pgmdep.model.terms import MLP, Field
from pgmdep.support import limits
from pgmdep.support.arrays import symmetric_pattern
from pgmdep.support.errors import DataError, ModelError
from pgmdep.support.types import Floats, Matrix

_MIN_WORD_COLUMNS = 50
_MAX_WORD_DENSITY = 0.25  # the share of entries that are not zero
# By default, both the dropout and the l2 penalty of all responses together.
_STRENGTH_FOR_WORDS = 0.5
_STRENGTH_OTHERWISE = 0.1


class LowerMLP(Lowering[MLP], term=MLP):
    """Inputs that are mostly zeros, such as words, get unit rows and the strong dropout that suits them."""

    def lower(self) -> Piece:
        name = self.name
        term = self.term
        scope = self.scope
        encoding = self.encoding
        # Smoothing runs over every node that has inputs. Scales, too, must not depend on which are responses.
        if term.smooth or not encoding:
            has_inputs = complete_rows(_formula(term.inputs, scope), scope)
            scope = replace(scope, with_field=scope.with_field | has_inputs)
        matrix = _inputs(name, term.inputs, scope, encoding)
        are_words = encoding.setdefault("words", _look_like_words(matrix))
        if are_words:
            matrix = sparse.csr_array(matrix)
        normalize = term.normalize
        if normalize == "auto":
            normalize = "l2" if are_words else "standard"
        matrix = _normalized(matrix, normalize, encoding)

        strength = _STRENGTH_FOR_WORDS if are_words else _STRENGTH_OTHERWISE
        dropout = strength if term.dropout is None else term.dropout
        l2 = term.l2
        if l2 is None:
            l2 = strength / encoding.setdefault("rows", int(scope.modelled.sum()))
        outputs = len(scope.classes) if scope.coding == "classes" else 1
        sizes = (matrix.shape[1], *term.hidden, outputs)
        kernel = Perceptron(sizes, dropout, term.steps if term.smooth else 0)
        smoother = (_smoothing_matrix(scope, term.relation), term.smooth) if term.smooth else None
        nodes = np.flatnonzero(scope.with_field)
        neural = NeuralField(name, kernel, matrix, nodes, len(scope.classes), l2, smoother)
        note = f"{matrix.shape[1]:,} inputs, normalize={normalize!r}, dropout {dropout:g}, l2 {l2:.2g}"
        return Piece(neural_field=neural, note=note)


class LowerField(Lowering[Field], term=Field):
    """The inputs reach the user's function as they are, but dense if it cannot take a sparse matrix."""

    def lower(self) -> Piece:
        term = self.term
        scope = self.scope
        matrix = _inputs(self.name, term.inputs, scope, self.encoding)
        kernel = Custom(term.apply, partial(_initial, term.init))
        if sparse.issparse(matrix) and not kernel.takes_sparse(matrix):
            matrix = _dense(self.name, matrix)
        nodes = np.flatnonzero(scope.with_field)
        return Piece(neural_field=NeuralField(self.name, kernel, matrix, nodes, len(scope.classes), term.l2))


def _look_like_words(matrix: Matrix) -> bool:
    rows, columns = matrix.shape
    filled = np.count_nonzero(matrix) if isinstance(matrix, np.ndarray) else matrix.nnz
    return bool(columns >= _MIN_WORD_COLUMNS and filled < _MAX_WORD_DENSITY * rows * columns)


def _smoothing_matrix(scope: Scope, relation: str | None) -> sparse.csr_array:
    """`D^-1/2 (A + I) D^-1/2` among the nodes with a field, for the adjacency A and the row sums D of A + I."""
    size = len(scope.net)
    ends = scope.net.relation(relation).undirected().ends
    joined = symmetric_pattern(size, ends) + sparse.eye_array(size)
    joined = joined.tocsr()[scope.with_field][:, scope.with_field]
    scale = sparse.diags_array(joined.sum(axis=1) ** -0.5)
    return (scale @ joined @ scale).tocsr()


def _dense(name: str, matrix: sparse.csr_array) -> Floats:
    size = np.dtype(np.float32).itemsize * matrix.shape[0] * matrix.shape[1]
    if size > limits.ARRAY_BYTES:
        raise ModelError(
            f"The function of {name!r} cannot take a sparse matrix, and its inputs need {limits.gigabytes(size)} "
            f"as a dense one, over the limit of {limits.gigabytes(limits.ARRAY_BYTES)}. Use pg.MLP, or write its "
            "first layer as x @ weights."
        )
    return matrix.astype(np.float32).toarray()


def _initial(init: Any, key: jax.Array, inputs: Any) -> Any:
    """The first weights, from an `init` that is the weights, `init(key)` or `init(key, inputs)`."""
    # A pytree of weights may be callable too.
    is_function = callable(init) and jax.tree_util.all_leaves([init])
    if not is_function:
        return init
    parameters = inspect.signature(init).parameters.values()
    required = [each for each in parameters if each.default is each.empty and each.kind != each.VAR_KEYWORD]
    return init(key, inputs) if len(required) > 1 else init(key)


def _formula(inputs: str | Sequence[str], scope: Scope) -> str:
    """Inputs as a formula with no intercept. A string is a name if the network has it, and else a formula."""
    if isinstance(inputs, str):
        if inputs not in scope.net.parts.nodes and inputs not in scope.net.parts.arrays:
            return f"0 + {inputs}"
        inputs = [inputs]
    return " + ".join(["0", *(f"`{name}`" for name in inputs)])


def _inputs(name: str, inputs: str | Sequence[str], scope: Scope, encoding: dict[str, Any]) -> Matrix:
    """A row for each node with a field."""
    names, columns = formula_columns(_formula(inputs, scope), scope, encoding)
    if not names:
        raise ModelError(f"{name!r} has no inputs. Name columns, or an entry of the network's `arrays`.")
    if len(names) != encoding.setdefault("width", len(names)):
        raise DataError(f"{name!r} was fitted on {encoding['width']:,} inputs, but here has {len(names):,}.")
    if not any(map(sparse.issparse, columns)):
        return np.array(columns).T[scope.with_field]
    parts = [column if sparse.issparse(column) else sparse.csr_array(column[:, None]) for column in columns]
    matrix = parts[0] if len(parts) == 1 else sparse.hstack(parts, format="csr")
    return matrix[scope.with_field]


def _normalized(matrix: Matrix, how: str | None, encoding: dict[str, Any]) -> Matrix:
    """With rows of unit `"l1"` or `"l2"` norm, with `"standard"` columns, or for `None` as it is."""
    if how == "l1":
        return _dividing_by(abs(matrix).sum(axis=1)) @ matrix
    if how == "l2":
        return _dividing_by(np.sqrt((matrix * matrix).sum(axis=1))) @ matrix
    if how == "standard":  # a sparse matrix is scaled but not centred, so that it stays sparse
        if not sparse.issparse(matrix):
            matrix = matrix - encoding.setdefault("mean", matrix.mean(axis=0))
        spread = encoding.setdefault("spread", np.sqrt((matrix * matrix).mean(axis=0)))
        return matrix @ _dividing_by(spread)
    return matrix


def _dividing_by(scales: Floats) -> sparse.dia_array:
    """A diagonal matrix of reciprocals. A row or column of zeros, whose scale is 0, is left alone."""
    return sparse.diags_array(1 / np.where(scales > 0, scales, 1))

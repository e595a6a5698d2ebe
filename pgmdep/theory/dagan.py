"""Dagan et al.'s quantities, for spins with conditional log-odds `2 (h_i + beta sum_j A_ij y_j)`.

A rate bounds a squared error up to a constant that the paper does not state, which is exponential in the
largest field and beta. It assumes `||A||_inf = 1`. Rates compare designs; they are never error bars.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from pgmdep.support import limits
from pgmdep.support.errors import ModelError
from pgmdep.theory.checks import check_delta, check_positive


class Norms(NamedTuple):
    frobenius: float
    spectral: float
    infinity: float


class Instance(NamedTuple):
    """A matrix, and two values of (theta, beta) for the field `h = theta` that no estimator can tell apart."""

    matrix: Any
    first: tuple[float, float]
    second: tuple[float, float]


def _square(matrix: Any) -> Any:
    matrix = sparse.csr_array(matrix, dtype=float) if sparse.issparse(matrix) else np.asarray(matrix, float)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ModelError(f"The interaction matrix must be square, but its shape is {matrix.shape}.")
    return matrix


def matrix_norms(matrix: Any) -> Norms:
    """Of a symmetric matrix, sparse or dense. The spectral norm of a large one is good to about 0.1%."""
    from scipy.sparse.linalg import eigsh

    matrix = _square(matrix)
    size, frobenius = matrix.shape[0], float(np.sqrt((matrix * matrix).sum()))
    if size < 3 or not frobenius:
        spectral = np.abs(np.linalg.eigvalsh(matrix @ np.eye(size))).max() if frobenius else 0.0
    else:
        start = 1 + np.random.default_rng(0).random(size)
        spectral = abs(
            eigsh(matrix, 1, v0=start, tol=1e-10 if size < 5000 else 1e-3, return_eigenvectors=False)[0]
        )
    return Norms(frobenius, float(spectral), float(abs(matrix).sum(axis=1).max()))


def kappa(covariates: Any) -> float:
    """The least eigenvalue of X'X / n."""
    matrix = (
        covariates
        if sparse.issparse(covariates)
        else np.asarray(covariates, float).reshape(len(covariates), -1)
    )
    if matrix.shape[1] > matrix.shape[0]:
        return 0.0
    gram = matrix.T @ matrix / matrix.shape[0]
    return float(max(np.linalg.eigvalsh(gram.toarray() if sparse.issparse(gram) else gram)[0], 0))


def psi(h: Any, beta: float, h_true: Any, beta_true: float, matrix: Any) -> float:
    """Equation 14: how well one sample can tell (h, beta) from the truth. At equal betas, `||h - h_true||^2`."""
    matrix = _square(matrix)
    h, h_true = (np.broadcast_to(np.asarray(field, float), matrix.shape[0]) for field in (h, h_true))
    gap, step = h - h_true, beta - beta_true
    if step:
        gap = gap + step * (matrix @ np.tanh(h_true - beta_true / step * gap))
    return float(step**2 * (matrix * matrix).sum() + gap @ gap)


def linear_constants(covariates: Any, theta: Any, beta: float, matrix: Any) -> tuple[float, float]:
    """C1 and C2 for the class `h = X theta`: the factors in the rates for the field and for beta.

    They are the suprema of Equation 16, which equal those of Equation 15 unless the parameters' bounds are
    tight. psi grows as the square of a step, so only a step's direction matters; that is searched from
    several starts, and a search can only understate a supremum.
    """
    from scipy.optimize import minimize

    matrix, covariates = _square(matrix), np.asarray(covariates, float).reshape(len(covariates), -1)
    if kappa(covariates) <= 0 or len(covariates) != matrix.shape[0]:
        raise ModelError(
            f"The covariates, shape {covariates.shape}, need a row per node and independent columns."
        )
    size, truth, floor = len(covariates), covariates @ np.atleast_1d(theta), (matrix * matrix).sum()
    check_positive(**{"The matrix's norm": floor})
    basis = np.linalg.qr(covariates)[0] * np.sqrt(size)

    def objective(u: np.ndarray, on_field: bool) -> tuple[float, np.ndarray]:
        """log psi per unit of squared error, for a step of 1 in beta and `basis @ u` in the field."""
        mean = np.tanh(truth - beta * (basis @ u))
        gap = basis @ u + matrix @ mean
        value, length = floor + gap @ gap, u @ u + 1e-300
        slope = 2 * basis.T @ (gap - beta * (1 - mean**2) * (matrix @ gap)) / value
        return np.log(value) - on_field * np.log(length), slope - on_field * 2 * u / length

    collinear = [basis.T @ (matrix @ np.sign(s)) / size for s in (truth + 1e-9, np.ones(size))]
    starts = [scale * u + 1e-3 for u in collinear for scale in (-1, -0.3, 1)]
    starts += list(np.random.default_rng(0).normal(size=(6, basis.shape[1])) / np.sqrt(basis.shape[1]))
    c1, c2 = (
        np.exp(-min(minimize(objective, u, (flag,), jac=True).fun for u in starts)) for flag in (True, False)
    )
    return float(max(c1, 1 / size)), float(c2)


def linear_rate(n: int, features: int, frobenius: float, *, delta: float = 0.05, kappa: float = 1) -> float:
    """Theorem 1, for `||theta error||^2 + (beta error)^2`."""
    check_positive(n=n, frobenius=frobenius, kappa=kappa)
    check_delta(delta)
    return float((features * np.log(n) - np.log(delta)) / (kappa * frobenius**2))


def sparse_rate(
    n: int, features: int, l1_norm: float, frobenius: float, *, delta: float = 0.05, kappa: float = 1
) -> float:
    """Theorem 2, for the same where `||theta||_1 <= l1_norm`. `kappa` is the restricted eigenvalue."""
    check_positive(n=n, features=features, l1_norm=l1_norm, frobenius=frobenius, kappa=kappa)
    check_delta(delta)
    return float(
        (np.cbrt(float(n) ** 2 * l1_norm * np.log(features)) - np.log(delta)) / (kappa * frobenius**2)
    )


def random_features_rate(
    n: int, features: int, frobenius: float, spectral: float, *, delta: float = 0.05
) -> float:
    """Theorem 4, for `||theta error||^2` with standard normal covariates, without its sub-polynomial factor."""
    check_positive(n=n, frobenius=frobenius, spectral=spectral)
    check_delta(delta)
    size = features - np.log(delta)
    return float(size / n * (1 + size * (spectral / frobenius) ** 2))


def neural_rate(
    n: int, width: int, input_norm: float, complexity: float, frobenius: float, *, delta: float = 0.05
) -> float:
    """Theorem 5, for the field's mean squared error plus beta's. `input_norm` is the root mean `||x_i||^2`."""
    check_positive(n=n, width=width, input_norm=input_norm, complexity=complexity, frobenius=frobenius)
    check_delta(delta)
    return float(
        (np.cbrt((n * input_norm * complexity) ** 2 * np.log(width)) + np.log(n / delta)) / frobenius**2
    )


def spectral_complexity(layers: Sequence[Any], references: Sequence[Any] | None = None) -> float:
    """Bartlett, Foster and Telgarsky's R, for 1-Lipschitz activations such as ReLU.

    `layers` is an `MLP`'s entry in `params`, or matrices of shape (inputs, outputs).
    """
    weights = [np.asarray(layer["weight"] if isinstance(layer, dict) else layer, float) for layer in layers]
    spectral = np.array([np.linalg.norm(weight, 2) for weight in weights])
    moves = [
        np.linalg.norm(w - m, axis=0).sum()
        for w, m in zip(weights, references or [0] * len(weights), strict=True)
    ]
    return float(spectral.prod() * ((moves / spectral) ** (2 / 3)).sum() ** 1.5) if spectral.all() else 0.0


def lower_bound_instance(n: int, blocks: int, *, distance: float = 1) -> Instance:
    """Theorem 3's instance: equal complete blocks, so `||A||_F^2 = blocks`, and psi is `distance^2`."""
    from scipy.optimize import brentq

    check_positive(n=n, blocks=blocks)
    if n % blocks or n * (n // blocks) > limits.CLIQUES:
        raise ModelError(
            f"blocks must divide n, with n^2 / blocks at most {limits.CLIQUES:,}; found {n} and {blocks}."
        )
    level, step = brentq(lambda a: np.tanh(1 + a / 2) - a, 0, 1, xtol=1e-15), distance / np.sqrt(blocks)
    matrix = sparse.kron(sparse.eye_array(blocks), np.full((n // blocks,) * 2, blocks / n), format="csr")
    return Instance(matrix, (1.0, 0.5), (float(1 + step * level), float(0.5 - step)))


def curie_weiss_rate(n: int, share: float, *, delta: float = 0.05) -> float:
    """Corollary 1, for `|theta error|`, not squared, where a `share` of a covariate is +1 and the rest -1.

    The covariate's distance from a constant is `sqrt(4 n share (1 - share))`. The paper's last step doubles
    that, which its constant absorbs.
    """
    check_positive(n=n)
    check_delta(delta)
    if not 0 <= share <= 1:
        raise ModelError(f"share must lie between 0 and 1, not {share!r}.")
    return float(np.sqrt(np.log(n / delta) / (4 * n * share * (1 - share)))) if 0 < share < 1 else np.inf

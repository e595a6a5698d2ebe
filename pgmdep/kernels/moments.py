"""The log pseudo-likelihood of a design with its first two derivatives, accumulated block by block."""

from typing import NamedTuple

import numpy as np

from pgmdep.kernels.design import Design
from pgmdep.support.parallel import each


class Moments(NamedTuple):
    """An objective's value, its gradient, and minus its Hessian."""

    value: float
    gradient: np.ndarray
    curvature: np.ndarray


def penalized(objective: Moments, theta: np.ndarray, ridge: np.ndarray) -> Moments:
    """Less `sum(ridge * theta**2) / 2`."""
    value, gradient, curvature = objective
    return Moments(value - ridge @ theta**2 / 2, gradient - ridge * theta, curvature + np.diag(ridge))


def probabilities(logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """From logits (K - 1, rows): class probabilities (K, rows), and minus the log of the first."""
    top = logits.max(axis=0, initial=0)
    odds = np.empty((len(logits) + 1, logits.shape[1]))
    np.negative(top, out=odds[0])
    np.subtract(logits, top, out=odds[1:])
    total = np.exp(odds, out=odds).sum(axis=0)
    odds /= total
    return odds, top + np.log(total)


def moments(design: Design, theta: np.ndarray) -> Moments:
    """One pass over the rows."""
    size, by_class = len(theta), design.by_class
    pairs = [(k, m) for k in range(len(by_class)) for m in range(k + 1)]

    def block(rows: slice) -> tuple[float, np.ndarray, list[np.ndarray]]:
        part = design.select(rows)
        logits, counts = part.logits(theta), 1.0 if part.counts is None else part.counts
        chances, normalizer = probabilities(logits)
        chances, observed = chances[1:], part.labels == np.arange(1, design.classes)[:, None]
        matrix = design.matrix(rows)
        columns = [matrix[:, used] for used, _, _ in by_class]
        grams = []
        for k, m in pairs:  # each weight has a known sign, so the product can be a symmetric one
            weight = counts * chances[k] * (1 - chances[k] if k == m else chances[m])
            scaled = columns[k] * (np.sqrt(weight) if k == m else -weight)[:, None]
            grams.append(np.dot(scaled.T, scaled if k == m else columns[m]))  # unlike @, dot frees the GIL
        value = (((logits * observed).sum(axis=0) - normalizer) * counts).sum()
        return value, part.pull_back((observed - chances) * counts, size), grams

    value, gradient, totals = 0.0, np.zeros(size), [0.0] * len(pairs)
    for part_value, part_gradient, grams in each(block, design.parts()):
        value, gradient = value + part_value, gradient + part_gradient
        totals = [total + gram for total, gram in zip(totals, grams)]  # type: ignore[misc]
    lower = np.zeros((size, size))
    for (k, m), gram in zip(pairs, totals):
        (_, left, left_gain), (_, right, right_gain) = by_class[k], by_class[m]
        lower[left[:, None], right] += gram * np.outer(left_gain, right_gain) / (2 if k == m else 1)
    return Moments(float(value), gradient, lower + lower.T)


def score(design: Design, theta: np.ndarray) -> np.ndarray:
    """The gradient alone."""
    observed = design.labels == np.arange(1, design.classes)[:, None]
    return design.pull_back(
        (observed - probabilities(design.logits(theta))[0][1:]) * design.weights, len(theta)
    )

"""Choosing the strength of the clique terms on validation labels.

A flexible field fits its own training labels too well, which leaves the couplings less to explain than they
have on new nodes. With few training nodes there may be no edge among them at all.
"""

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.kernels.belief_propagation import beliefs, is_pairwise
from pgmdep.kernels.energy import build_energy

_EVIDENCE = 4.0  # the gain in the validation log-probability that it takes to leave the trained values
_FEW_CLIQUES = 30


def tune_cliques(
    ground: Ground, labels: Labels, scored: np.ndarray, truth: np.ndarray, theta: np.ndarray, trained_on: int
) -> np.ndarray:
    """Search along the trained clique coefficients for the best predictions of the `scored` variables.

    `labels` frees every variable whose label the fit did not see, and `truth` has the scored ones' classes.
    `trained_on` counts the cliques behind `theta`; a value from very few has no claim to be kept.
    """
    layout, energy = ground.layout, build_energy(ground, labels)
    tuned = np.intersect1d(ground.clique_coefficients, layout.free)
    direction = theta[tuned] if len(tuned) > 1 else np.ones(len(tuned))
    if not direction.any() or not is_pairwise(energy):
        return theta
    direction = direction / np.abs(direction * layout.effects[tuned]).max()  # one unit of log-odds per clique
    rows, losses = np.flatnonzero(scored[labels.free]), {}

    def at(length: float) -> np.ndarray:
        moved = theta.copy()
        moved[tuned] = np.clip(length * direction, layout.lower[tuned], layout.upper[tuned])
        return moved

    def loss(length: float) -> float:
        if length not in losses:
            losses[length] = -np.log(beliefs(energy, at(length))[0][rows, truth] + 1e-6).sum()
        return losses[length]

    start = best = float(theta[tuned] @ direction / (direction @ direction))
    for stride in (0.8, 0.4, 0.2):
        for sign in (1, -1):
            while abs(best) < 20 and loss(round(best + sign * stride, 6)) < loss(best):
                best = round(best + sign * stride, 6)
    return at(best) if loss(best) < loss(start) - _EVIDENCE * (trained_on >= _FEW_CLIQUES) else theta

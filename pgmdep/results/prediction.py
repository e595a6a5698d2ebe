"""Class probabilities under a fitted model."""

import numpy as np
import pandas as pd

from pgmdep.compiler.lower import Problem
from pgmdep.inference.sampling import draw_labels
from pgmdep.kernels.centering import design_at
from pgmdep.kernels.design import build_design
from pgmdep.kernels.energy import build_energy
from pgmdep.kernels.moments import probabilities

_IMPUTATIONS = 200


def by_class(problem: Problem, nodes: np.ndarray, chances: np.ndarray) -> pd.DataFrame:
    """Probabilities (nodes, K) of the masked nodes, with ids and classes."""
    return pd.DataFrame(
        chances, problem.net.ids[nodes], pd.Index(problem.encoding.classes, name=problem.model.label)
    )


def fitted(problem: Problem, thetas: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """The responses' conditionals, averaged over `thetas` and over the hidden labels."""
    ground, labels, center = problem.ground, problem.labels, thetas.mean(axis=0)
    if labels.hidden is None:
        design = None if ground.centered else build_design(ground, labels)
        total = sum(probabilities((design or design_at(ground, labels, t)).logits(t))[0] for t in thetas)
        return by_class(problem, labels.free, np.transpose(total) / len(thetas))
    # The imputations saw each response's own label. Weighting them by 1 / p(that label) takes it out again.
    states = draw_labels(build_energy(ground, labels.latent, center), center, _IMPUTATIONS, rng)[0]
    total, own = np.zeros((ground.classes, labels.free.sum())), labels.values[labels.free][None]
    for state, theta in zip(states.T, np.resize(thetas, (_IMPUTATIONS, len(center)))):
        chances = probabilities(design_at(ground, labels.completed(state), theta).logits(theta))[0]
        total += chances / np.maximum(np.take_along_axis(chances, own, 0), 1e-100)
    return by_class(problem, labels.free, (total / total.sum(axis=0)).T)

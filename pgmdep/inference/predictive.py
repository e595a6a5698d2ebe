"""One draw of the labels for each of many parameter values."""

import numpy as np

from pgmdep.ground.form import Ground, Labels
from pgmdep.inference.sampling import draw_labels, equilibrate, random_states, start_chains
from pgmdep.kernels.energy import build_energy
from pgmdep.support.parallel import blocks


def predictive_draws(
    ground: Ground, labels: Labels, thetas: np.ndarray, rng: np.random.Generator, checked: bool = True
) -> np.ndarray:
    """Shape (thetas, free variables). Each value has a chain of its own.

    The sampler and its run length are the slowest that the mean and the extreme values call for. A prior's
    values are too far apart for that, so without `checked` each chain takes 200 steps from a random start.
    """
    center = thetas.mean(axis=0)
    energy = build_energy(ground, labels, center)
    if len(thetas) == 1 or not np.ptp(thetas, axis=0).any():
        return draw_labels(energy, center, len(thetas), rng)[0].T
    kind, steps, sampler = "gibbs" if energy.tables or not energy.bonds else "swendsen-wang", 200, None
    if checked:
        cliques = thetas[:, ground.clique_coefficients[:3]]
        probes = [center, *thetas[np.append(cliques.argmin(axis=0), cliques.argmax(axis=0))]]
        found = [
            equilibrate(build_energy(ground, labels, t) if ground.centered else energy, t, rng)
            for t in probes
        ]
        sampler = max(found, key=lambda s: (s.chains.name == "tempering", s.chains.name != "gibbs", s.thin))
        kind, steps = sampler.chains.name, 8 * sampler.thin
    if kind == "tempering":
        energies = (build_energy(ground, labels, t) if ground.centered else energy for t in thetas)
        return np.array([draw_labels(e, t, 1, rng)[0][:, 0] for e, t in zip(energies, thetas)])
    width = 1 if ground.centered else int(np.clip(2 ** (21 - energy.work.bit_length()), 1, 64))
    draws = np.empty((len(thetas), len(energy)), np.int8)
    chains = start_chains(kind, energy, center, random_states(energy, width, rng), rng)
    for part in blocks(len(thetas), width):
        if ground.centered:
            energy = build_energy(ground, labels, thetas[part][0])
            chains = start_chains(kind, energy, center, chains.state, rng)
        if sampler is None:
            chains.state = random_states(energy, width, rng)
        chains.aim(np.resize(thetas[part], (width, len(center))))
        draws[part] = chains.advance(1, steps * (1 if part.start else 4))[0].T[: part.stop - part.start]
    return draws

"""What simulated labels say of the likelihood, at many parameter values at once.

In the natural parameters `eta`, which for most codings are `theta` itself,

    log-likelihood = linear . eta + log Z(eta | known labels) - log Z(eta)

The first log Z is there only where labels are hidden. The gradient of either is the mean of the statistics under
its law, so each has an `Ensemble` of chains.
"""

import jax
import numpy as np

from pgmdep.inference.partition.likelihood import Likelihood
from pgmdep.inference.sampling.ensemble import Ensemble
from pgmdep.kernels.codings.interfaces import NaturalMap, natural_rows
from pgmdep.support import limits
from pgmdep.support.errors import ModelError
from pgmdep.support.types import Floats

_BYTES_PER_PARAMETER = 8 * 6000  # the statistics of some thousands of labellings are held at once


class Simulation:
    """Chains for each law, `width` of them.

    Attributes:
        natural: The likelihood as a function of `eta`.
        parameters: Gives `eta` from `theta`.
        signs: With which each ensemble's log Z enters.
    """

    def __init__(self, likelihood: Likelihood, width: int, rng: np.random.Generator) -> None:
        self.natural, self.parameters = likelihood.natural
        self.width = width
        _check_size(self.natural.layout.size)
        joint, latent = self.natural.at_zero
        self.linear = joint.statistics(joint.labels.start(1))[0, :-1]
        self.ensembles = [Ensemble(joint, width, rng)]
        self.signs = [-1.0]
        if latent is not None:
            self.linear -= latent.statistics(latent.labels.start(1))[0, :-1]
            self.ensembles.append(Ensemble(latent, width, rng))
            self.signs.append(1.0)

    @property
    def method(self) -> str:
        """How the model's labels were drawn."""
        sampler = self.ensembles[0].sampler
        steps = "1 step" if sampler.thin == 1 else f"{sampler.thin} steps"
        return f"{steps} of {sampler.kind} apart"

    @property
    def effort(self) -> int:
        """About the sweeps in one interval of every law's chains."""
        return sum(each.sampler.cost * each.sampler.thin for each in self.ensembles)

    def etas(self, thetas: Floats) -> Floats:
        """A row for each."""
        return natural_rows(self.parameters, thetas)

    def tune(self, thetas: Floats) -> None:
        """Find the cheapest chains that mix at these rows, of which there are half as many as chains."""
        for ensemble in self.ensembles:
            ensemble.restart()
        self.check(thetas)

    def check(self, thetas: Floats) -> None:
        """The same, but keep the chains as they are if they pass."""
        for ensemble in self.ensembles:
            ensemble.check(self.etas(thetas))

    def scores(self, thetas: Floats, intervals: int) -> Floats:
        """Each law's share of an unbiased gradient in `theta`: shape (laws, rows, chains per row, coefficients)."""
        by_chain = np.repeat(self.etas(thetas), self.width // len(thetas), axis=0)
        shares = [
            sign * ensemble.statistics(by_chain, intervals)
            for sign, ensemble in zip(self.signs, self.ensembles)
        ]
        shares[0] += self.linear
        in_eta = np.reshape(shares, (len(shares), len(thetas), -1, len(self.linear)))
        return np.asarray(_pull_back(self.parameters, thetas, in_eta))


def _check_size(count: int) -> None:
    """Only the centred coding, with a natural parameter for each variable, can have too many."""
    size = _BYTES_PER_PARAMETER * count
    if size > limits.ARRAY_BYTES:
        raise ModelError(
            f"Simulating this likelihood under the centred coding needs {limits.gigabytes(size)}, over the limit of "
            f"{limits.gigabytes(limits.ARRAY_BYTES)}. Use likelihood='calibrated', or coding='spin'."
        )


@jax.jit
def _pull_back(parameters: NaturalMap, thetas: jax.Array, gradients: jax.Array) -> jax.Array:
    """Gradients (laws, rows, chains, eta) as gradients in each row's `theta`."""

    def one(theta: jax.Array, gradient: jax.Array) -> jax.Array:
        return jax.grad(lambda at: parameters(at) @ gradient)(theta)

    by_chain = jax.vmap(one, (None, 0))
    by_row = jax.vmap(by_chain)
    return jax.vmap(by_row, (None, 0))(thetas, gradients)

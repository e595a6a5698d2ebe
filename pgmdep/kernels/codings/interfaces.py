"""The two things that inference asks of a model, whatever its coding.

Under most codings the log-probability is linear in `theta`, so one design and one energy serve for every `theta`.
Under others each holds only at the `theta` that it was made for. Code that asks anew for each serves both.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple, Protocol

import jax
import numpy as np

from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.kernels.conditional.building import build_design
from pgmdep.kernels.conditional.density import DeviceConditionals
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Floats


class NaturalMap(Protocol):
    """A pytree that gives the natural parameters `eta` from `theta`."""

    def __call__(self, theta: jax.Array) -> jax.Array: ...


def natural_rows(parameters: NaturalMap, thetas: Floats) -> Floats:
    """`eta` for each row of `thetas`."""
    return np.asarray(_map_rows(parameters, thetas))


@jax.jit
def _map_rows(parameters: NaturalMap, thetas: jax.Array) -> jax.Array:
    return jax.lax.map(parameters.__call__, thetas)


class NaturalForm(NamedTuple):
    """A ground form that is log-linear in its coefficients `eta`, and is the model where `eta = parameters(theta)`."""

    ground: Ground
    parameters: NaturalMap


class Conditionals(ABC):
    """The law of each response, given all other labels.

    Attributes:
        is_concave: Whether the log pseudo-likelihood is concave, so that any peak is the highest.
    """

    is_concave: ClassVar[bool]

    def __init__(self, ground: Ground, labels: Labels) -> None:
        self.ground = ground
        self.labels = labels

    @abstractmethod
    def design(self, theta: Floats) -> Design:
        """A design with the right logits at `theta`, and their right derivatives there."""

    def linear_part(self) -> Design:
        """The design without whatever the coding adds to it, whose one peak is a start for a search."""
        return build_design(self.ground, self.labels)

    @abstractmethod
    def on_device(self, *, merge: bool, known: Design | None = None) -> DeviceConditionals:
        """The logits as a JAX function of `theta`.

        Args:
            merge: Whether equal rows may become one weighted row.
            known: What `design` gave earlier, perhaps merged, which may spare building it again.
        """


class Joint(ABC):
    """The law of all modelled variables together, given the other labels.

    Attributes:
        overhead: About the nanoseconds that each further `theta` costs in `energy`.
    """

    overhead: ClassVar[float]

    def __init__(self, ground: Ground, labels: Labels) -> None:
        self.ground = ground
        self.labels = labels

    @abstractmethod
    def energy(self, theta: Floats) -> Energy:
        """An energy that is right at `theta`. Its cliques are the same at every `theta`."""

    @abstractmethod
    def natural_form(self) -> NaturalForm:
        """The model as a curve through a log-linear family, whose one energy serves every `theta`."""

    @abstractmethod
    def batch_size(self, wanted: int) -> int:
        """How many values of `theta`, up to those wanted, one energy can serve side by side."""

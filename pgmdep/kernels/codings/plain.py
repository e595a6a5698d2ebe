"""The spin, binary and K-class codings. They differ only in the ground form's arrays, and are linear in `theta`."""

from functools import cached_property
from typing import NamedTuple

import jax

from pgmdep.kernels.codings.interfaces import Conditionals, Joint, NaturalForm
from pgmdep.kernels.conditional.density import DeviceConditionals
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.joint.conditioning import build_energy
from pgmdep.kernels.joint.energy import Energy
from pgmdep.support.types import Floats


class PlainConditionals(Conditionals):
    """One design, built when it is first needed."""

    is_concave = True

    @cached_property
    def _design(self) -> Design:
        return self.linear_part()

    def design(self, theta: Floats) -> Design:
        return self._design

    def on_device(self, *, merge: bool, known: Design | None = None) -> DeviceConditionals:
        design = self._design if known is None else known
        return DeviceConditionals.of(design.merged() if merge else design)


class _Identity(NamedTuple):
    def __call__(self, theta: jax.Array) -> jax.Array:
        return theta


class PlainJoint(Joint):
    """One energy, built when it is first needed."""

    overhead = 0.0

    @cached_property
    def _energy(self) -> Energy:
        return build_energy(self.ground, self.labels)

    def energy(self, theta: Floats) -> Energy:
        return self._energy

    def natural_form(self) -> NaturalForm:
        return NaturalForm(self.ground, _Identity())

    def batch_size(self, wanted: int) -> int:
        return wanted

"""What the centred coding takes off each logit, as a JAX function of `theta`.

That is the mean of what the variable's cliques add to its logit, if the other labels were independent with the
chances mu that the field alone gives them. The cliques' mean energy under those chances is linear in each mu_i, and
its slope there is just this mean. So one gradient gives it for all variables.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from pgmdep.ground.cliques import Group
from pgmdep.ground.form import Ground
from pgmdep.ground.labels import Labels
from pgmdep.ground.layout import Block
from pgmdep.kernels.codings.interfaces import NaturalForm
from pgmdep.kernels.conditional.building import build_design
from pgmdep.kernels.conditional.density import DeviceDesign
from pgmdep.kernels.device import place
from pgmdep.support.arrays import bucket, pad
from pgmdep.support.types import AnyArray, Mask


class _Cliques(NamedTuple):
    """A group, padded with cliques of scale 0. `coefficients` are positions in `theta`, shape (levels, width)."""

    members: AnyArray
    features: AnyArray
    coefficients: AnyArray
    level: AnyArray
    kind: AnyArray
    scale: AnyArray

    @classmethod
    def of(cls, group: Group) -> "_Cliques":
        count = bucket(len(group))
        return cls(
            members=pad(group.members, count, axis=1),
            features=pad(group.features, bucket(len(group.features), 1)),
            coefficients=np.arange(group.span.start, group.span.stop).reshape(-1, group.width),
            level=pad(group.levels, count),
            kind=pad(group.kinds, count),
            scale=pad(group.scales, count),
        )

    def mean_energy(self, theta: jax.Array, chances: jax.Array) -> jax.Array:
        by_level = jnp.einsum("k...f,lf->lk...", self.features, theta[self.coefficients], precision="highest")
        table = by_level[self.level, self.kind]
        for members in self.members[::-1]:
            high = chances[members].reshape(-1, *(1,) * (table.ndim - 2))
            table = table[..., 0] * (1 - high) + table[..., 1] * high
        return (table * self.scale).sum()


class Shift(NamedTuple):
    """A pytree of the field of every variable, the cliques, and the variable of each row of a design."""

    field: DeviceDesign
    groups: tuple[_Cliques, ...]
    variables: AnyArray

    @classmethod
    def of(cls, ground: Ground, responses: Mask) -> "Shift":
        count = len(ground.variables)
        everyone = Labels(np.zeros(count, np.int8), np.ones(count, bool))
        field = DeviceDesign.of(build_design(replace(ground, groups=()), everyone), bucket(count))
        groups = tuple(_Cliques.of(group) for group in ground.joining)
        variables = np.flatnonzero(responses)
        return cls(field, groups, pad(variables, bucket(len(variables))))

    def __call__(self, theta: jax.Array) -> jax.Array:
        """What to add to the logits, shape (1, rows)."""

        def mean_energy(chances: jax.Array) -> jax.Array:
            return sum((group.mean_energy(theta, chances) for group in self.groups), jnp.zeros(()))

        chances = jax.nn.sigmoid(self.field.logits(theta)[0])
        return -jax.grad(mean_energy)(chances)[None, self.variables]


class _WithShifts(NamedTuple):
    """`theta`, followed by the shift of each variable and of the padding."""

    shift: Shift

    def __call__(self, theta: jax.Array) -> jax.Array:
        return jnp.append(theta, self.shift(theta))


def shifted_form(ground: Ground, modelled: Mask) -> NaturalForm:
    """The plain ground form in which each modelled variable's shift is one more coefficient of the field."""
    shift = Shift.of(ground, modelled)
    count = len(shift.variables)
    variables = np.flatnonzero(modelled)
    cells = variables, np.arange(len(variables))
    indicators = sparse.csr_array((np.ones(len(variables)), cells), (len(modelled), count))
    field = ground.field
    layout = ground.layout
    columns = indicators if field.sparse is None else sparse.hstack([field.sparse, indicators], format="csr")
    index = np.vstack([field.index, layout.size + np.arange(count)[:, None]])
    block = Block("shift", layout.size, {"variable": tuple(range(count))}, partial(np.ones, count))
    longer = replace(
        layout,
        blocks=(*layout.blocks, block),
        fixed=np.pad(layout.fixed, (0, count)),  # no estimator moves them by themselves
        lower=np.pad(layout.lower, (0, count), constant_values=-np.inf),
        upper=np.pad(layout.upper, (0, count), constant_values=np.inf),
        means=np.pad(layout.means, [(0, 0), (0, count)]),
    )
    plain = replace(ground, field=replace(field, sparse=columns, index=index), layout=longer, coding="plain")
    return NaturalForm(plain, _WithShifts(place(shift)))

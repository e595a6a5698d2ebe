"""The centred coding (Caragea and Kaiser, 2009), for two classes coded 0 and 1.

Let f be the field's logits, and mu = expit(f) the chances that the field alone would give. Each variable's logit
loses the mean that its cliques would add to it if the other labels were independent with those chances:

    logit_i = f_i + (C_i(y) - M_i(mu)) . theta

Here C are the change statistics, and M their means. For a coupling, M_i = sum_j w_ij mu_j. The field thus sets each
node's typical level whatever the coupling, at the price that the logits are not linear in `theta`.

At any one `theta` this is an ordinary model with another field, so the plain kernels do all the work on its
`tangent`. Only a density for JAX to differentiate needs the shift as a function of `theta`.

`differences` and `potentials` give a clique's gain, in features or at `theta`, as some members go from class 0 to 1.
They have a row for each *context*: the clique's kind with the classes of its other members.
"""

import itertools
from dataclasses import replace

import numpy as np
from scipy import sparse, special

from pgmdep.ground.cliques import Group
from pgmdep.ground.field import LinearField
from pgmdep.ground.form import Ground
from pgmdep.kernels.codings.centered_shift import Shift, shifted_form
from pgmdep.kernels.codings.interfaces import Conditionals, Joint, NaturalForm
from pgmdep.kernels.conditional.building import build_design
from pgmdep.kernels.conditional.density import DeviceConditionals
from pgmdep.kernels.conditional.design import Design
from pgmdep.kernels.joint.conditioning import build_energy
from pgmdep.kernels.joint.energy import Energy
from pgmdep.kernels.tables import differences, potentials
from pgmdep.support.types import Floats, Ints


class CenteredConditionals(Conditionals):
    """The plain design of the tangent."""

    is_concave = False

    def design(self, theta: Floats) -> Design:
        return build_design(tangent(self.ground, theta), self.labels)

    def on_device(self, *, merge: bool, known: Design | None = None) -> DeviceConditionals:
        # Rows that are equal in the design still differ in their shifts, so none can be merged.
        shift = Shift.of(self.ground, self.labels.responses)
        return DeviceConditionals.of(self.linear_part(), shift)


class CenteredJoint(Joint):
    """The plain energy of the tangent."""

    overhead = 2e7

    def energy(self, theta: Floats) -> Energy:
        return build_energy(tangent(self.ground, theta), self.labels)

    def natural_form(self) -> NaturalForm:
        return shifted_form(self.ground, self.labels.modelled)

    def batch_size(self, wanted: int) -> int:
        return 1


def tangent(ground: Ground, theta: Floats) -> Ground:
    """The plain ground form whose logits, and their derivatives, are the centred model's at `theta`.

    -M joins the cliques as one-variable terms. Since M moves with the field, each covariate x also loses
    W diag(mu (1 - mu)) x, where W_ij is the derivative of M_i . theta in mu_j. The offset makes up for that loss.
    """
    field = ground.field
    count = len(ground.variables)
    coefficients = theta[field.index[:, 0]]
    dense = np.array(field.columns).reshape(len(field.columns), count).T - field.centers
    linear = dense @ coefficients[: len(field.columns)]
    if field.sparse is not None:
        linear += field.sparse @ coefficients[len(field.columns) :]
    offset = 0.0 if field.offset is None else field.offset[0]
    chances = special.expit(linear + offset)
    slopes = _slopes(ground.joining, theta, chances)
    moved = LinearField(
        columns=tuple((dense - slopes @ dense).T),
        centers=np.zeros(len(field.columns)),
        sparse=None if field.sparse is None else field.sparse - slopes.tocsr() @ field.sparse,
        index=field.index,
        offset=(offset + slopes @ linear)[None],
        low=field.low,
    )
    means = [single for group in ground.joining for single in _less_means(group, chances)]
    return replace(ground, field=moved, groups=(*ground.groups, *means), coding="plain")


def _less_means(group: Group, chances: Floats) -> list[Group]:
    """-M for each of a group's features, as cliques of one variable."""
    positions = range(group.size)
    means = np.vstack(
        [_mean(group, differences(group, (p,))[:, 0], group.kinds, chances, (p,)) for p in positions]
    )
    level = None if group.level is None else np.tile(group.level, group.size)
    singles = replace(group, members=group.members.reshape(1, -1), kind=None, level=level, simple=False)
    # In each table, class 1 has one unit of one feature.
    tables = np.eye(group.width)[:, None, None, :] * np.array([[0], [1]])
    return [replace(singles, features=table, scale=-mean) for table, mean in zip(tables, means.T)]


def _slopes(groups: list[Group], theta: Floats, chances: Floats) -> sparse.coo_array:
    """W diag(mu (1 - mu)): how the mean that each logit loses moves with each other variable's field."""
    values = []
    ends = []
    for group in groups:
        for a, b in itertools.combinations(range(group.size), 2):
            interactions = potentials(group, theta, (a, b))[:, 0]
            values += [_mean(group, interactions, group.entries, chances, (a, b))[:, 0]] * 2
            ends += [group.members[[a, b]], group.members[[b, a]]]
    rows, columns = np.hstack(ends)
    variances = chances * (1 - chances)
    slopes = np.concatenate(values) * variances[columns]
    return sparse.coo_array((slopes, (rows, columns)), (len(chances), len(chances)))


def _mean(group: Group, table: Floats, entries: Ints, chances: Floats, positions: tuple[int, ...]) -> Floats:
    """Each clique's row of a table by context, averaged over the classes of its members outside `positions`.

    `table` has shape (contexts, columns), `entries` is each clique's kind, and the result is (cliques, columns).
    """
    others = [members for position, members in enumerate(group.members) if position not in positions]
    values = table.reshape(-1, *(2,) * len(others), table.shape[-1])
    if len(values) > 1:
        values = values[entries]
    for members in others:
        high = chances[members].reshape(-1, *(1,) * (values.ndim - 2))
        values = values[:, 0] + (values[:, 1] - values[:, 0]) * high
    return values * group.scales[:, None]

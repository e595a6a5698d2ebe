"""Lowering `Smooth`: a column for each cosine wave on a box about the nodes.

The waves are the eigenfunctions of the Laplacian with no slope at the box's faces, without the constant. Each has a
mean square of 1 over the box. They are in closed form, so a saved fit means the same on every machine.

The fit knows nothing of a place outside the box. There the field is

    rho * fitted field at the nearest point of the box + sqrt(1 - rho^2) * a new field

where rho is the correlation over that distance. The new field has the same waves, with coefficients of its own.
"""

import heapq
import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
import numpyro.distributions as dist

from pgmdep.compiler.lowering import Lowering, Piece, Pool
from pgmdep.compiler.problem import Problem
from pgmdep.compiler.scope import Scope, numbers
from pgmdep.compiler.terms import pooling
from pgmdep.model.hierarchies import Waves, wave_sds
from pgmdep.model.hyperpriors import Hyperprior
from pgmdep.model.models import coding_of
from pgmdep.model.pooled import Smooth
from pgmdep.network.network import Network
from pgmdep.support import limits
from pgmdep.support.errors import DataError, ModelError, listing
from pgmdep.support.types import Floats, Ints, Mask

_WAVES = {1: 20, 2: 64, 3: 100}  # by the number of columns
_MARGIN = 0.1  # of a column's range, on each side, so that the field can have a slope at the outermost nodes
# A length times the highest frequency, at which the waves that are left out have about 8% of the variance.
_RESOLVED = 3.0
# Between the ends of the default prior's central 95%, which few waves would close up.
_LEAST_LENGTH_RATIO = 4.0
_CENTRAL_95 = 2 * 1.96  # sds
_TIE_DIGITS = 9  # frequencies that agree so far are tied, however the columns' units round them


class _Basis(NamedTuple):
    """A box from `low` to `high`, and the half-periods of each wave along its sides, shape (waves, columns)."""

    low: Floats
    high: Floats
    orders: Ints

    @property
    def frequencies(self) -> Floats:
        return np.pi * np.linalg.norm(self.orders / (self.high - self.low), axis=1)

    @property
    def variances(self) -> Floats:
        """Of each wave, over the box without its margins."""
        inner = 1 / (1 + 2 * _MARGIN)
        orders = self.orders
        means = np.sqrt(2) * np.cos(np.pi * orders / 2) * np.sinc(inner * orders / 2)
        squares = 1 + np.cos(np.pi * orders) * np.sinc(inner * orders)
        is_flat = orders == 0
        return np.where(is_flat, 1, squares).prod(axis=1) - np.where(is_flat, 1, means).prod(axis=1) ** 2

    def at(self, places: Floats) -> Floats:
        """Shape (waves, places), from (places, columns)."""
        angles = np.pi * (places - self.low) / (self.high - self.low)
        values = np.ones((len(self.orders), len(places)))
        for wave, orders in zip(values, self.orders):
            for axis in np.flatnonzero(orders):
                wave *= np.sqrt(2) * np.cos(orders[axis] * angles[:, axis])
        return values

    def default_length(self) -> tuple[float, float]:
        """The median and the log's sd of a prior from the finest length that is resolved to the box's longest side."""
        shortest = _RESOLVED / self.frequencies.max()
        longest = max((self.high - self.low).max(), _LEAST_LENGTH_RATIO * shortest)
        return math.sqrt(shortest * longest), math.log(longest / shortest) / _CENTRAL_95


def _lowest_orders(sides: Floats, count: int) -> Ints:
    """The waves of the lowest frequencies, in rising order, without the constant."""
    steps = (sides.max() / sides).tolist()
    constant = (0,) * len(steps)
    queue = [(0.0, constant)]
    seen = {constant}
    found: list[tuple[int, ...]] = []
    while len(found) <= count:
        _, orders = heapq.heappop(queue)
        found.append(orders)
        for axis in range(len(steps)):
            higher = (*orders[:axis], orders[axis] + 1, *orders[axis + 1 :])
            if higher not in seen:
                seen.add(higher)
                frequency = math.hypot(*(order * step for order, step in zip(higher, steps)))
                heapq.heappush(queue, (round(frequency, _TIE_DIGITS), higher))
    return np.array(found[1:])


def _correlation(distances: Floats, length: float) -> Floats:
    """Matern 5/2."""
    scaled = np.sqrt(5) * distances / length
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


class LowerSmooth(Lowering[Smooth], term=Smooth):
    """Coefficients (waves, classes). Where a place is outside the fitted box, those of the new field follow."""

    def lower(self) -> Piece:
        scope = self.scope
        for name, column in zip(self.term.columns, self.places.T):
            scope.check_nodes(name, column, scope.with_field)
        basis = self._basis
        values = self.columns(scope.with_field)
        axes = {"wave": tuple(range(1, len(values) + 1))} | pooling.class_axis(scope)
        effects = np.full(len(values) * (len(scope.classes) - 1), scope.gain)
        pool = Pool(self._prior(basis, values[: len(basis.orders)]), effects=effects, is_basis=True)
        return Piece(axes, tuple(values), log_odds=scope.gain, note=self._note(basis), pool=pool)

    @cached_property
    def places(self) -> Floats:
        """Shape (nodes, columns)."""
        return np.column_stack([numbers(name, self.scope.covariate(name)) for name in self.term.columns])

    @property
    def has_place(self) -> Mask:
        return np.isfinite(self.places).all(axis=1)

    @cached_property
    def _basis(self) -> _Basis:
        """A fit's box holds every node that has a place, so that its unlabelled nodes are inside."""
        count = self.term.waves or _WAVES[len(self.term.columns)]
        self._check_size(count)
        if "basis" not in self.encoding:
            located = self.places[self.has_place]
            ranges = np.ptp(located, axis=0)
            if not ranges.all():
                constant = self.term.columns[ranges.argmin()]
                raise DataError(f"Column {constant!r} is constant, so {self.name!r} cannot vary with it.")
            low = located.min(axis=0) - _MARGIN * ranges
            high = located.max(axis=0) + _MARGIN * ranges
            basis = _Basis(low, high, _lowest_orders(ranges, count))
            self.encoding["basis"] = [part.tolist() for part in basis]
            self.encoding["means"] = basis.at(located).mean(axis=1).tolist()
        return _Basis(*map(np.array, self.encoding["basis"]))

    def _check_size(self, count: int) -> None:
        size = 8 * count * len(self.places)
        if size > limits.ARRAY_BYTES:
            raise ModelError(
                f"The {count:,} waves of {self.name!r} need {limits.gigabytes(size)}. Lower waves=."
            )

    def columns(self, needed: Mask) -> Floats:
        """Shape (coefficients, nodes), right at the `needed` nodes and finite at the others.

        The waves' means are taken off, so that the intercept keeps its meaning.
        """
        basis = self._basis
        places = np.where(needed[:, None], self.places, basis.low)
        nearest = np.clip(places, basis.low, basis.high)
        means = np.array(self.encoding["means"])[:, None]
        if np.array_equal(nearest, places):
            return basis.at(places) - means
        known = (self.term.prior or {}).get("length")
        length = float(known) if isinstance(known, int | float) else basis.default_length()[0]
        kept = _correlation(np.linalg.norm(places - nearest, axis=1), length)
        renewed = np.sqrt(np.maximum(1 - kept**2, 0))
        # The waves' crests meet at each mirror image of a face, so their sum is scaled to one variance everywhere.
        waves = basis.at(places)
        sds = wave_sds(basis.frequencies, basis.variances, places.shape[1], length)
        evened = waves / np.linalg.norm(sds * waves, axis=0)
        return np.vstack([kept * basis.at(nearest) - means, renewed * evened])

    def _prior(self, basis: _Basis, values: Floats) -> Waves:
        scope = self.scope
        sd = pooling.sd_hyperprior(self.name, self.term.prior, pooling.FIELD_SD, np.array([scope.gain]))
        median, spread = basis.default_length()
        default = dist.LogNormal(math.log(median), spread)
        length = Hyperprior.of(self.name, "length", self.term.prior, default, np.array([median]))
        squares = np.einsum("wn,wn,n->w", values, values, scope.responses)
        return Waves(
            name=self.name,
            shape=(len(values), 1, len(scope.classes) - 1),
            hyperpriors=(sd, length),
            information=pooling.field_information(scope, squares),
            frequencies=tuple(basis.frequencies.tolist()),
            shares=tuple(basis.variances.tolist()),
            dimensions=len(self.term.columns),
        )

    def _note(self, basis: _Basis) -> str:
        note = f"{len(basis.orders)} waves, for lengths from {_RESOLVED / basis.frequencies.max():.3g} up"
        ignored = [name for name, orders in zip(self.term.columns, basis.orders.T) if not orders.any()]
        if ignored:
            return f"{note}; NONE VARIES with {listing(ignored)}, whose range is too short in these units"
        return note


def waves_at_nodes(fitted: Problem, name: str, net: Network) -> tuple[Floats, Mask]:
    """A fitted term's columns on a network that need have nothing else, and the nodes that have a place."""
    no_one = np.zeros(len(fitted.outcomes.variables(net)), bool)
    whole = Scope.whole(net, fitted.outcomes, coding_of(fitted.model), no_one, no_one, no_one)
    lowering = LowerSmooth.bind(name, fitted.model, whole, fitted.encoding[name])
    return lowering.columns(lowering.has_place), lowering.has_place

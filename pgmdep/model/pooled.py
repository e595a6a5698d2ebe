"""Fields whose many coefficients share a fitted spread: effects of groups, and smooth surfaces."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar

from pgmdep.model.bars import check_no_bars
from pgmdep.model.hyperpriors import check_hyperpriors
from pgmdep.model.terms import Term
from pgmdep.support import limits
from pgmdep.support.errors import ModelError, check_count

_MOST_DIMENSIONS = 3  # in more, a hundred waves resolve next to nothing


@dataclass(frozen=True, eq=False, repr=False)
class _PooledField(Term):
    """Its prior decides every coefficient, so none can be fixed or bounded."""

    fixed: ClassVar[None] = None
    bounds: ClassVar[None] = None


@dataclass(frozen=True, eq=False, repr=False)
class Random(_PooledField):
    """An effect on the field for each level of a column, drawn from one normal law. It needs `pg.nuts`.

        effect[level] ~ Normal(0, sd)

    A term `site` has the rows `site[...]` and `site_sd`. A level that the fit did not see gets a new draw.

    Args:
        group: A node column, or a list of them whose combinations are the levels.
        formula: What varies by level, as in `Linear`: `"0 + x"` for a slope, or `"1 + x"` for an intercept and an
            independent slope. Each of its columns has an sd.
        prior: `{"sd": ...}`: a NumPyro distribution on the scale of the effects, or a known number. By default
            the sd of the effect on the log-odds is HalfNormal(1.5).
        label: The label that the term is for, where the model has several.

    Raises:
        ModelError: If `group` names no column, `formula` is not a right-hand side, or `prior` is not such a dict.

    Examples:
        >>> site = pg.Random("site")
        >>> slope = pg.Random("site", "0 + age", prior={"sd": 0.1})
    """

    group: str | Sequence[str]
    formula: str = "1"
    _: KW_ONLY
    prior: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.group, str | list | tuple) or not _are_names(self.columns):
            raise ModelError(
                f"Random takes a column's name, or a list of different ones, not {self.group!r}."
            )
        if not isinstance(self.formula, str) or "~" in self.formula:
            raise ModelError(
                f"Random takes a formula's right-hand side, such as '0 + x', not {self.formula!r}."
            )
        check_no_bars(self.formula)
        check_hyperpriors("Random", self.prior, ("sd",))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of `group`."""
        return (self.group,) if isinstance(self.group, str) else tuple(self.group)


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Smooth(_PooledField):
    """A field that varies smoothly with one to three columns: a Matern 5/2 Gaussian process. It needs `pg.nuts`.

    A term `trend` has the rows `trend_sd`, about the field's standard deviation, and `trend_length`, the distance at
    which its correlation falls to about a half. Its coefficients are the amplitudes of cosine waves, which
    `summary()` leaves out. `Posterior.smooth` gives the field itself, whose mean over the fitted nodes is 0.

    Args:
        *columns: Numeric node columns in one unit, since distance is Euclidean.
        waves: How many waves. By default 20, 64 or 100, for one, two or three columns. More resolve finer detail.
        prior: `{"sd": ..., "length": ...}`: NumPyro distributions on the scales of the field and of the columns, or
            known numbers. By default the sd in log-odds is HalfNormal(1.5), and the length is log-normal, between
            the finest that the waves resolve and the extent of the nodes.
        label: The label that the term is for, where the model has several.

    Raises:
        ModelError: If there are not one to three different columns, `waves` is not a whole number from 2 up, or
            `prior` is not such a dict.

    Examples:
        >>> trend = pg.Smooth("lon", "lat")
    """

    columns: tuple[str, ...]
    _: KW_ONLY
    waves: int | None = None
    prior: Any = field(default=None, repr=False)

    def __init__(
        self, *columns: str, waves: int | None = None, prior: Any = None, label: str | None = None
    ) -> None:
        if not _are_names(columns) or len(columns) > _MOST_DIMENSIONS:
            raise ModelError(
                f"Smooth takes one to three different columns, as in pg.Smooth('lon', 'lat'), not {columns!r}."
            )
        if waves is not None:
            check_count("waves", waves, 2, limits.COEFFICIENTS)
        check_hyperpriors("Smooth", prior, ("sd", "length"))
        vars(self).update(columns=columns, waves=waves, prior=prior, label=label)  # the class is frozen

    def __repr__(self) -> str:
        return super().__repr__().replace(repr(self.columns), ", ".join(map(repr, self.columns)), 1)


def _are_names(columns: tuple[Any, ...]) -> bool:
    return all(isinstance(name, str) for name in columns) and 0 < len(columns) == len(set(columns))

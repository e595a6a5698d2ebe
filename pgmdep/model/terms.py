"""The terms of a model: descriptions, without data, of the summands of its log-probability.

A field (`Linear`, `Offset`, `MLP`, `Field`) depends on one node's label. The other terms join the labels of
neighbours (`Coupling`, `Compatibility`) or of small sets of nodes (`template`). A response is an observed label
that a fit explains.
"""

import math
import numbers
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields
from typing import Any

from pgmdep.model.bars import check_no_bars
from pgmdep.model.families import CliqueFamily
from pgmdep.model.hyperpriors import check_hyperpriors
from pgmdep.support.errors import ModelError, check_choice, check_count


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """One summand of a model's log-probability.

    Args:
        label: The label that the term is for, where the model has several.
    """

    label: str | None = field(default=None, kw_only=True)

    def __repr__(self) -> str:
        positional = []
        keywords = []
        for option in fields(self):
            value = getattr(self, option.name)
            if not option.repr or (type(value) is type(option.default) and value == option.default):
                continue
            if option.kw_only:
                keywords.append(f"{option.name}={value!r}")
            else:
                positional.append(_shown(value))
        return f"{type(self).__name__}({', '.join(positional + keywords)})"


def _shown(value: Any) -> str:
    """Python's default `repr` holds an address, which would make a fit print differently in each process."""
    return f"{type(value).__name__}()" if type(value).__repr__ is object.__repr__ else repr(value)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Parametric(Term):
    """A term with coefficients. Each option holds for the whole term, or is a dict by coefficient.

    Args:
        prior: A NumPyro distribution in the user's units, or a function that draws the whole term's
            value with `numpyro.sample`. Only the Bayesian verbs read it.
        bounds: `(low, high)`, where `None` leaves a side open.
        fixed: A known value, which is not estimated.
    """

    prior: Any = field(default=None, repr=False)
    bounds: Any = None
    fixed: Any = None


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Parametric):
    """A field that is linear in a Wilkinson formula, with an intercept unless it starts with `0 +`.

    The formula may name an entry of the network's `arrays`, and call `degree()`, `in_degree()`,
    `out_degree()`, `mutual_degree()` and `neighbor_mean(x)`, each with an optional relation.
    A formula runs as Python, so trust it as you would code.

    Args:
        formula: The right-hand side alone, such as `"age + C(region)"`.
        l1: `mple` subtracts `l1 |w|` per response, for each coefficient but the intercept, in the
            covariates' own units. `"auto"` chooses it on validation labels.
        l2: Likewise, `l2 w^2 / 2`.
        prior: A NumPyro distribution, a function that draws the coefficients, or a `Horseshoe`.
        bounds: `(low, high)`, where `None` leaves a side open.
        fixed: A known value, which is not estimated. Like `prior` and `bounds`, it may be a dict by coefficient.
        label: The label that the term is for, where the model has several.

    Raises:
        ModelError: If the formula is not text or has a `~` or a `(1 | group)`, or a penalty is not a finite number
            from 0 up.

    Examples:
        >>> field = pg.Linear("age + degree()", bounds={"age": (0, None)})
    """

    formula: str
    _: KW_ONLY
    l1: float | str = 0
    l2: float = 0

    def __post_init__(self) -> None:
        _check_range("l1", 0 if self.l1 == "auto" else self.l1)
        _check_range("l2", self.l2)
        if not isinstance(self.formula, str) or "~" in self.formula:
            raise ModelError(
                f"Linear takes a formula's right-hand side, such as 'a + b', not {self.formula!r}."
            )
        check_no_bars(self.formula)


@dataclass(frozen=True, eq=False, repr=False)
class Offset(Term):
    """A known field, on the scale of `Linear`.

    Args:
        column: A node column, or for K classes one per class after the first.
        label: The label that the term is for, where the model has several.
    """

    column: str | Sequence[str]


@dataclass(frozen=True, eq=False, repr=False)
class MLP(Term):
    """A neural field: ReLU layers on some columns, a formula, or an entry of the network's `arrays`.

    Defaults depend on whether the inputs are like words: 50 or more columns that are mostly zero.

    Args:
        inputs: A list of columns, a formula's right-hand side, or the name of an array.
        hidden: The width of each hidden layer.
        dropout: On hidden units and sparse inputs. By default 0.5 for words, else 0.1.
        l2: `l2 w^2 / 2` per response, on the weights. By default it falls with the number of responses.
        normalize: `"standard"` scales columns, `"l1"` and `"l2"` rows, and `None` nothing. `"auto"` is
            `"l2"` for words, else `"standard"`.
        smooth: The share of each node's output that comes from its neighbours' outputs (Gasteiger,
            Bojchevski and Guennemann's APPNP).
        steps: The rounds of smoothing.
        relation: The relation to smooth over, where the network has several.
        label: The label that the term is for, where the model has several.

    Raises:
        ModelError: If a width or `steps` is not a positive whole number, `dropout` or `smooth` is not from 0
            to below 1, `l2` is negative, or `normalize` is unknown.

    Examples:
        >>> field = pg.MLP(["age", "income"], hidden=(64, 32))
    """

    inputs: str | Sequence[str]
    _: KW_ONLY
    hidden: Sequence[int] = (32,)
    dropout: float | None = None
    l2: float | None = None
    normalize: str | None = "auto"
    smooth: float = 0
    steps: int = 5
    relation: str | None = None

    def __post_init__(self) -> None:
        widths = tuple(self.hidden) if isinstance(self.hidden, Sequence) else (self.hidden,)
        object.__setattr__(self, "hidden", widths)  # the class is frozen
        for width in self.hidden:
            check_count("A hidden layer's width", width)
        check_count("steps", self.steps)
        check_choice("normalize", self.normalize, ("auto", "standard", "l1", "l2", None))
        _check_range("dropout", self.dropout or 0, 1)
        _check_range("smooth", self.smooth or 0, 1)
        _check_range("l2", self.l2 or 0)


@dataclass(frozen=True, eq=False, repr=False)
class Field(Term):
    """Any JAX function of a parameter pytree as the field, such as a Flax or an Equinox module.

    Args:
        apply: `apply(params, x)` maps a matrix with a row per node to that node's field: a column per class
            after the first, or the logits of all classes. Each row must be treated on its own.
        init: The first parameters, or a function `init(key)` or `init(key, x)` that makes them.
        inputs: As in `MLP`, but not rescaled.
        l2: `l2 w^2 / 2` per response, on every parameter.
        label: The label that the term is for, where the model has several.

    Raises:
        ModelError: If `l2` is not a finite number from 0 up.

    Examples:
        >>> field = pg.Field(lambda w, x: jnp.tanh(x @ w), jnp.zeros((2, 1)), ["age", "income"])
    """

    apply: Callable[..., Any] = field(repr=False)
    init: Any = field(repr=False)
    inputs: str | Sequence[str]
    _: KW_ONLY
    l2: float = 0

    def __post_init__(self) -> None:
        _check_range("l2", self.l2)


def _check_range(name: str, value: Any, limit: float = math.inf) -> None:
    if not isinstance(value, numbers.Real) or not 0 <= float(value) < limit:
        raise ModelError(f"{name} must be a number from 0 to below {limit}, not {value!r}.")


@dataclass(frozen=True, eq=False, repr=False)
class Pairwise(Parametric):
    """A term on the edges of a relation. `Coupling` describes its options."""

    relation: str | None = None
    _: KW_ONLY
    weight: str | None = "weight"
    normalize: str | None = None
    by: str | None = None
    pool: bool = False
    mutual: bool = False

    def __post_init__(self) -> None:
        check_choice("normalize", self.normalize, (None, "max", "symmetric"))
        check_choice("pool", self.pool, (False, True))
        if self.pool and self.by is None:
            raise ModelError("pool=True needs by=, the column whose levels it pools.")
        if self.pool:
            check_hyperpriors(f"{type(self).__name__}(pool=True)", self.prior, ("mean", "sd", "between"))


class Coupling(Pairwise):
    """One strength on `w_ij y_i y_j` (Ising) or `w_ij [y_i = y_j]` (other models), each edge once.

    It also takes the `prior`, `bounds` and `fixed` of `Parametric`.

    Args:
        relation: Which relation, where the network has several.
        weight: The edge column that scales each edge. The default is used if it exists; `None` gives
            every edge weight 1.
        normalize: `"max"` divides the weights by the largest absolute row sum, and `"symmetric"` each
            by the geometric mean of its ends' sums.
        by: An edge or node column, each of whose levels gets coefficients of its own. Edges that join
            different levels of a node column share one more level, `"between"`, which comes last.
        pool: Draw the levels' strengths from one normal law, which needs `pg.nuts`. A term `beta` gains the rows
            `beta_mean` and `beta_sd`, and `prior` becomes a dict with the keys `"mean"` and `"sd"`: distributions,
            or known numbers. As log odds ratios they are by default Normal(0, 2.5) and HalfNormal(1). `"between"`
            is not pooled, and it alone can be fixed or bounded, or have a prior under its own key.
        mutual: On a directed network, count every mutual pair once in place of every arc.

    Raises:
        ModelError: If `normalize` is unknown, or `pool` has no `by` or a `prior` that is not such a dict.

    Examples:
        >>> beta = pg.Coupling("friends", by="school", bounds=(0, None))
    """


class Compatibility(Pairwise):
    """A symmetric table of potentials `w_ij C[y_i, y_j]`, whose first row and column are 0.

    Its coefficients are the rest of the upper triangle, row by row. It takes the options of `Coupling`.
    """


@dataclass(frozen=True, eq=False, repr=False)
class Template(Parametric):
    """A feature on a family of cliques: what `template` makes of a method, with the same options."""

    function: Callable[..., Any] = field(repr=False)
    cliques: CliqueFamily
    _: KW_ONLY
    ordered: bool = False


def template(
    cliques: CliqueFamily, *, ordered: bool = False, prior: Any = None, bounds: Any = None, fixed: Any = None
) -> Callable[[Callable[..., Any]], Template]:
    """Declare a method `(self, y, x)` as a feature of every clique of a family, with one tied weight.

    The method is written for one clique, in `jax.numpy`. `y` holds the members' labels in the model's
    coding, `x[name]` a node column for the members, and `x.edge(name)` an edge column. It returns a
    number, or a vector with a weight per entry.

    Args:
        cliques: The family, such as `pg.Triangles()`.
        ordered: Count every ordering of the members. Without it, a feature that depends on an arbitrary
            order is refused.
        prior: A NumPyro distribution, a function that draws the coefficients, or a `Horseshoe`.
        bounds: `(low, high)`, where `None` leaves a side open.
        fixed: A known value, which is not estimated. Like `prior` and `bounds`, it may be a dict by coefficient.

    Returns:
        A decorator that turns the method into a term.

    Raises:
        ModelError: If `cliques` is not an instance of a clique family.

    Examples:
        >>> class Closure(pg.Ising):
        ...     coding = "binary"
        ...
        ...     @pg.template(pg.Triangles())
        ...     def triangle(self, y, x):
        ...         return y.prod()
        >>> model = Closure("smokes ~ age")
    """
    if not isinstance(cliques, CliqueFamily):
        raise ModelError(f"template needs a clique family, as in @pg.template(pg.Edges()), not {cliques!r}.")

    def declare(function: Callable[..., Any]) -> Template:
        return Template(function, cliques, ordered=ordered, prior=prior, bounds=bounds, fixed=fixed)

    return declare

"""What a kind of term must supply to be compiled: a `Lowering`, which turns it into a `Piece` of arrays."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from pgmdep.compiler.scope import Scope
from pgmdep.ground.cliques import Group
from pgmdep.ground.field import NeuralField
from pgmdep.model.hierarchies import Hierarchy
from pgmdep.model.models import MarkovNetwork
from pgmdep.model.terms import Term
from pgmdep.support.errors import ModelError, listing
from pgmdep.support.types import Floats, Ints, Mask, Matrix


class Pool(NamedTuple):
    """The prior that a pooled term brings. On another network, such a term may have new rows at its end.

    Attributes:
        rows: The entries of the term's first axis that the prior covers, by default the first that it has room for.
        effects: The change in log-odds for one unit of each coefficient, where a column's spread would not tell.
        is_basis: Whether the coefficients mean nothing one by one, so that tables leave them out.
    """

    prior: Hierarchy
    rows: Ints | None = None
    effects: Floats | None = None
    is_basis: bool = False


@dataclass(frozen=True, eq=False)
class Piece:
    """One term on one network, in the nodes and classes of its own label.

    Attributes:
        axes: The labels along each axis of the term's value, by the axis's name, such as
            `{"side": ("low", "high")}`. It is `{}` for one coefficient, and `None` for a term without any.
        columns: Covariates over all nodes in the network's order, as vectors of floats or sparse matrices. Each has
            a coefficient for every class after the first, so with over two classes the last axis lists those.
        groups: Cliques, whose `start` counts from the term's first coefficient. Only a `CliqueLowering` has them,
            and it has no columns. Those with no modelled label, or with an ignored one, are dropped later.
        offset: Known logits, shape (classes - 1, nodes).
        neural_field: A field with weights of its own. Its `variables` are nodes here.
        intercept: Whether the first column is an intercept.
        log_odds: The factor that turns a coefficient into a log odds ratio, for `summary(scale="log_odds")`.
        penalty: l1 and l2, per response. An l1 of NaN is to be chosen on validation.
        edge_columns: The relation and the name of each edge column that was read, such as `((None, "tie"),)`
            for the only relation. `save` keeps these, and the node columns read through `Scope.covariate`.
        note: A fact about the lowering that a result should state.
        pool: For the package's own pooled terms.
    """

    axes: Mapping[str, tuple[Any, ...]] | None = None
    columns: tuple[Matrix, ...] = ()
    groups: tuple[Group, ...] = ()
    offset: Floats | None = None
    neural_field: NeuralField | None = None
    intercept: bool = False
    log_odds: float = 1.0
    penalty: tuple[float, float] = (0.0, 0.0)
    edge_columns: tuple[tuple[str | None, str], ...] = ()
    note: str = ""
    pool: Pool | None = None


class Lowering[Kind: Term](ABC):
    """How a term of the field is lowered. `class LowerOffset(Lowering, term=Offset)` registers one.

    Attributes:
        name: The term's name in its model.
        scope: The network, as the term sees it.
        encoding: What the term learned from the first network. Store numbers, text or lists of them with
            `setdefault`, and another network is then treated alike.
    """

    registry: ClassVar[dict[type[Term], type["Lowering"]]] = {}

    def __init_subclass__(cls, term: type[Term] | None = None) -> None:
        super().__init_subclass__()
        if term is not None:
            Lowering.registry[term] = cls

    def __init__(self, name: str, term: Kind, scope: Scope, encoding: Mapping[str, Any]) -> None:
        self.name = name
        self.term = term
        self.scope = scope
        self.encoding = dict(encoding)

    @classmethod
    def bind(cls, name: str, model: MarkovNetwork, whole: Scope, encoding: Mapping[str, Any]) -> Self:
        """The lowering of the model's term `name`, in the scope of that term's label. The compiler calls this.

        Raises:
            ModelError: If the model has several labels, and the term names none of them.
        """
        term: Any = model.terms[name]
        labels = list(whole.outcomes.classes)
        label = labels[0] if term.label is None and len(labels) == 1 else term.label
        if label not in labels:
            raise ModelError(f"Term {name!r} needs label= to be one of {listing(labels)}, not {label!r}.")
        return cls(name, term, whole.of(label), encoding)

    @abstractmethod
    def lower(self) -> Piece:
        """The term as arrays. It is called on the fitted network, and again on any other."""


class CliqueLowering[Kind: Term](Lowering[Kind]):
    """How a term that joins labels is lowered. Only such a term's piece may have `groups`.

    Where labels are missing, the compiler first asks which of them the term ties to a response. The defaults of
    `ties` and `readings` are right for any term. Override them where lowering is slow.
    """

    def ties(self) -> list[Ints] | None:
        """The variables (size, count) of every clique that may count, or `None` to take them from `lower`."""
        return None

    def readings(self, candidates: Mask) -> list[Ints] | None:
        """A closer look at the cliques of the masked variables, or `None` if `ties` has said all.

        It has `NO_VARIABLE` for each member that the clique's features ignore.
        """
        return None

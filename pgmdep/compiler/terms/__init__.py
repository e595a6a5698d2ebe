"""How each kind of term is lowered. Importing its module registers it."""

from pgmdep.compiler.lowering import Lowering
from pgmdep.compiler.terms import linear, neural, offset, pairwise, random, smooth, template  # noqa: F401
from pgmdep.model.terms import Term
from pgmdep.support.errors import ModelError


def lowering_of(name: str, term: Term) -> type[Lowering]:
    """The lowering that is registered for the term's class, or for the nearest of its bases."""
    for kind in type(term).__mro__:
        if kind in Lowering.registry:
            return Lowering.registry[kind]
    raise ModelError(
        f"The compiler does not know the kind of the term {name!r}. Register a lowering for it, with "
        f"`class Lower(pg.extend.Lowering, term={type(term).__name__})`."
    )

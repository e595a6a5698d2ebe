"""Size limits, checked before the memory is allocated. docs/limits.md explains each."""

from pgmdep.support.errors import ModelError

CLASSES = 100
CLIQUES = 200_000_000
"""Members of all the cliques of one family: its count times its size."""
CONFIGURATIONS = 2**20
"""Label configurations of one clique."""
ORDERINGS = 5_040
"""Orderings of one clique under `ordered=True`."""
TABLE_BYTES = 2**31
"""One term's table of feature values."""
ARRAY_BYTES = 2**33
"""The dense design matrix, or the draws that one call returns."""
ELIMINATION_BYTES = 2**31
"""The working memory of variable elimination."""
ELIMINATION_COST = 1e11
"""Operations, of about a nanosecond, in one exact partition function."""
POSTERIOR_CHAINS = 1_000
"""Each has a state of its own on the device, and takes its turn in Python."""
EXCHANGE_DIMENSIONS = 50
COEFFICIENTS = 5_000
"""Coefficients of a fit that needs their covariance matrix."""
EXPANDED_BYTES = 2**32
"""What one compressed file holds."""
EXPANSION = 200
"""How many times larger a compressed file may become, once past `ANY_EXPANSION_BYTES`. Tables grow far less."""
ANY_EXPANSION_BYTES = 2**28
"""Room for a matrix of 10,000 nodes as text, whose zeros compress a thousandfold."""


def gigabytes(size: float) -> str:
    """A number of bytes, for a message."""
    return f"{size / 1e9:,.1f} GB" if size < 1e15 else f"{size / 1e9:.1e} GB"


def check_draws(count: int, each: int, what: str = "draws") -> None:
    """Refuse `count` draws or chains of `each` bytes."""
    size = int(count) * int(each)
    if size > ARRAY_BYTES:
        raise ModelError(
            f"{count:,} {what} need {gigabytes(size)}, over the limit of {gigabytes(ARRAY_BYTES)}. "
            f"Ask for fewer {what}."
        )

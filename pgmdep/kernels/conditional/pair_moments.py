"""Expectations over the two labels of a pair of responses i and j, with all other labels as they are.

With a the class of i and b that of j, the pair's law is

    P(a, b) ~ exp(l_i(a) + l_j(b) + v(a, b) - v(y_i, b) - v(a, y_j))

where l are the conditional logits at the observed labels y, and v is the pair's interaction: its features F times
their coefficients, and 0 if either class is 0. A *slot* is one of those features.

r_i is response i's vector of residuals, `[a = k] - P(k | b)`. u_i is the change in its score that comes from its
change statistics, which move when j's label does: `F(a, b) - F(a, y_j)`, less its mean given b. The variance of the
score needs the expected products of these.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from pgmdep.support.types import Classes, Floats, Ints, Mask

_LARGEST_EXPONENT = 230  # a product of three such exponentials is finite


class PairMoments(NamedTuple):
    """Pairs run along the last axis of each.

    Attributes:
        residuals: E[r_i r_j'], shape (K - 1, K - 1, pairs).
        first, second: E[r_i u_j'] and E[r_j u_i'], shape (K - 1, slots, pairs).
        moved: Two factors (terms, slots, pairs), whose outer products over slots sum to E[u_i u_j'].
    """

    residuals: Floats
    first: Floats
    second: Floats
    moved: tuple[Floats, Floats]


_Counts = Ints | Mask | float
Expectation = Callable[[Ints, Ints, Floats, Floats, _Counts], PairMoments]
"""Takes the rows i and j, F (K - 1, K - 1, slots, pairs), v (K - 1, K - 1, pairs), and a weight for each pair."""


def expectation(logits: Floats, labels: Classes) -> Expectation:
    """For a design whose rows have these logits (K - 1, rows) and labels."""
    return two_class_moments(logits, labels) if len(logits) == 1 else general_moments(logits, labels)


def general_moments(logits: Floats, labels: Classes) -> Expectation:
    """The moments for any number of classes, as sums over the K^2 labels of each pair.

    In the subscripts, a and c are classes of i, b and d are classes of j, q is a slot and e is a pair.
    """
    logits = np.pad(logits, [(1, 0), (0, 0)])

    def moments(i: Ints, j: Ints, features: Floats, energy: Floats, counts: _Counts) -> PairMoments:
        features = np.pad(features, [(1, 0), (1, 0), (0, 0), (0, 0)])
        energy = np.pad(energy, [(1, 0), (1, 0), (0, 0)])
        observed_i = labels[i][None, None]
        observed_j = labels[j][None, None]
        energy = (
            energy - np.take_along_axis(energy, observed_i, 0) - np.take_along_axis(energy, observed_j, 1)
        )
        energy += logits[:, None, i] + logits[None, :, j]
        joint = special.softmax(energy, (0, 1))
        joint *= counts
        given_b = special.softmax(energy, 0)
        given_a = special.softmax(energy, 1)

        u_i = features - np.take_along_axis(features, observed_j[None], 1)
        u_i -= np.einsum("abe,abqe->bqe", given_b, u_i)
        u_j = features - np.take_along_axis(features, observed_i[None], 0)
        u_j -= np.einsum("abe,abqe->aqe", given_a, u_j)[:, None]

        # E[r_i r_j'] = E[P(c | b) P(d | a)] - P(c, d)
        through = np.einsum("abe,ade->bde", joint, given_a[:, 1:])
        residuals = np.einsum("cbe,bde->cde", given_b[1:], through) - joint[1:, 1:]
        # u_j has mean zero given a, so E[r_i u_j'] = -E[P(c | b) u_j'], and likewise the other way round.
        first = -np.einsum("cbe,bqe->cqe", given_b[1:], np.einsum("abe,abqe->bqe", joint, u_j))
        second = -np.einsum("ade,aqe->dqe", given_a[:, 1:], np.einsum("abe,abqe->aqe", joint, u_i))
        by_term = (-1, *u_i.shape[2:])
        moved = (joint[:, :, None] * u_i).reshape(by_term), u_j.reshape(by_term)
        return PairMoments(residuals, first, second, moved)

    return moments


def two_class_moments(logits: Floats, labels: Classes) -> Expectation:
    """The same in closed form, from the odds that each label flips from its observed class.

    A label's sign is +1 if it would flip to class 1, and -1 if to class 0. Let e_i be whether i flips, less the
    chance of that given j. Then `r_i = sign_i e_i`, and `u_i = sign_j F r_i` if j flips and 0 otherwise. So each
    moment is a sum of `P e_i e_j` over some of the four outcomes.
    """
    direction = 1 - 2 * labels
    # One look-up then gives the odds and the sign.
    signed_odds = direction * _bounded_exp(direction * logits[0])

    def moments(i: Ints, j: Ints, features: Floats, energy: Floats, counts: _Counts) -> PairMoments:
        odds_i = signed_odds.take(i)
        odds_j = signed_odds.take(j)
        sign_i = np.copysign(1, odds_i)
        sign_j = np.copysign(1, odds_j)
        odds_i *= sign_i
        odds_j *= sign_j
        sign = sign_i * sign_j

        # The odds of a flip after the other label has flipped, and the weighted chance that neither flips.
        boost = _bounded_exp(sign * energy[0, 0])
        after_i = odds_i * boost
        after_j = odds_j * boost
        stay = counts / (1 + odds_i + odds_j + after_i * odds_j)

        # Odds become chances. Each product below has one factor of i, so those carry `stay`.
        flip_i = stay * odds_i / (1 + odds_i)
        flip_j = odds_j / (1 + odds_j)
        after_i *= stay / (1 + after_i)
        after_j /= 1 + after_j

        # The sums of P e_i e_j over the outcomes in which both flip, i flips, j flips, and over all four.
        both = after_i * after_j / boost
        i_flips = both - flip_i * after_j
        j_flips = both - after_i * flip_j
        overall = flip_i * flip_j + i_flips + j_flips - both

        feature = features[0, 0]
        return PairMoments(
            residuals=(sign * overall)[None, None],
            first=(feature * (sign_j * i_flips))[None],
            second=(feature * (sign_i * j_flips))[None],
            moved=((feature * both)[None], feature[None]),
        )

    return moments


def _bounded_exp(exponents: Floats) -> Floats:
    return np.exp(np.clip(exponents, -_LARGEST_EXPONENT, _LARGEST_EXPONENT))

"""Uniform numbers from SplitMix64 (Steele, Lea and Flood, 2014), used as a counter-based generator.

Output i of the stream with key k is `mix(k + i * gamma)`, so any output can be computed without the others.
It is several times cheaper than JAX's default, and random numbers are most of the cost of a Gibbs sweep
and of dropout. It needs 64-bit integers.
"""

import math
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.random import define_prng_impl

from pgmdep.support.types import AnyArray

# SplitMix64's constants. They and the shifts of 30, 27 and 31 define the generator.
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
_SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)
# With the half that is added, this fills a float32's 24 bits exactly, so nothing rounds to 0 or 1.
_KEPT_BITS = 23


def uniform(keys: jax.Array, counter: AnyArray) -> jax.Array:
    """The output at a position of each key's stream, as a float32 strictly between 0 and 1."""
    # SplitMix64's last shift is left out, since it does not change the top 31 bits.
    top = (_multiplied(keys, counter) >> (64 - _KEPT_BITS)).astype(jnp.int32)
    return (top.astype(jnp.float32) + 0.5) * np.float32(2**-_KEPT_BITS)


def _multiplied(keys: jax.Array, counter: AnyArray) -> jax.Array:
    bits = keys + counter.astype(jnp.uint64) * _GAMMA
    bits = (bits ^ bits >> 30) * _FIRST_MULTIPLIER
    return (bits ^ bits >> 27) * _SECOND_MULTIPLIER


def _outputs(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """The first outputs of a stream, whose key JAX holds as two halves."""
    counter = np.arange(1, 1 + math.prod(shape)).reshape(shape)
    bits = _multiplied(jax.lax.bitcast_convert_type(key, jnp.uint64), jnp.asarray(counter))
    return bits ^ bits >> 31


def _split(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    return jax.lax.bitcast_convert_type(_outputs(key, shape), jnp.uint32)


def _random_bits(key: jax.Array, width: int, shape: tuple[int, ...]) -> jax.Array:
    return (_outputs(key, shape) >> (64 - width)).astype(f"uint{width}")


def _unused(*arguments: object) -> NoReturn:
    raise NotImplementedError


_FOR_JAX: Any = define_prng_impl(
    key_shape=(2,),
    seed=_unused,
    split=_split,
    random_bits=_random_bits,
    fold_in=_unused,
    name="splitmix64",
    tag="sm",
)


def splitmix_key(halves: AnyArray) -> jax.Array:
    """A key for `jax.random` from two uint32. NUTS compiles in half the time with it that it takes with the default."""
    return jax.random.wrap_key_data(jnp.asarray(halves), impl=_FOR_JAX)

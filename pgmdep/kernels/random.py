"""Uniform numbers from SplitMix64 (Steele, Lea and Flood, 2014), used as a counter-based generator.

It is several times cheaper than JAX's default, and random numbers are most of the cost of a Gibbs sweep
and of dropout. It needs 64-bit integers.
"""

import jax.numpy as jnp
import numpy as np

from pgmdep.support.arrays import Array


def uniform(keys: Array, counter: Array) -> Array:
    """The output at a position of each key's stream, as a float32 strictly between 0 and 1."""
    bits = keys + counter.astype(jnp.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ bits >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> 27) * np.uint64(0x94D049BB133111EB)  # its last shift leaves the top 31 bits alone
    return ((bits >> 41).astype(jnp.int32).astype(jnp.float32) + 0.5) * np.float32(2**-23)

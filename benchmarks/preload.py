"""Imported before any timing, so that no first call pays for an import. `scale` times those."""

import optax  # noqa: F401
import xarray  # noqa: F401

import pgmdep

for name in pgmdep.__all__:
    getattr(pgmdep, name)

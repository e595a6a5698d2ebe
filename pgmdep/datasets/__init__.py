"""Published data sets, downloaded once and checked by their SHA-256."""

from pgmdep.datasets.loaders import NAMES, load

__all__ = ["NAMES", "load"]

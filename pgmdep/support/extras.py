"""Optional dependencies, which maps and spatial weights need."""

import importlib
from types import ModuleType

from pgmdep.support.errors import DataError


def require_spatial(module: str) -> ModuleType:
    """Import a module that only the extra `spatial` installs, or raise a `DataError` that names the extra."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(
            f"Spatial data need {module}. Install it, or pgmdep with the extra [spatial]."
        ) from error

"""Optional dependencies."""

import importlib
from typing import Any

from pgmdep.support.errors import DataError


def require(module: str, extra: str) -> Any:
    """Import a module that only an extra installs."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DataError(
            f"This file needs {module}. Install it, or pgmdep with the extra [{extra}]."
        ) from error

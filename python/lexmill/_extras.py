"""Optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Imports a module, or says which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs {module}, which lexmill's '{extra}' extra installs: "
            f"pip install 'lexmill[{extra}]'",
            name=error.name,
        ) from error

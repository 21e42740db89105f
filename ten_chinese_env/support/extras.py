"""Optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    """Import a module that comes with an extra, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"this needs the {extra!r} extra ({error}); "
            f'in a clone of the project, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error

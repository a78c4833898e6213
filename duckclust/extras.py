"""Imports the optional dependencies, or says how to install them."""

import importlib
from types import ModuleType

from duckclust.errors import DuckclustError


class MissingExtra(DuckclustError, ImportError):
    pass


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError:
        raise MissingExtra(f'this needs {module}. In the duckclust folder, run: pip install ".[{extra}]"') from None

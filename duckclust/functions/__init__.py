"""One declaration for each SQL function: the module `kmeans` declares `KMEANS`, and is found here."""

import importlib
import pkgutil

from duckclust.bridge.declaration import Function

_MODULES = {found.name: importlib.import_module(f"{__name__}.{found.name}") for found in pkgutil.iter_modules(__path__)}

FUNCTIONS: tuple[Function, ...] = tuple(
    getattr(module, name.upper())
    for name, module in _MODULES.items()
    if isinstance(getattr(module, name.upper(), None), Function)
)

"""One declaration for each SQL function: the module `kmeans` declares `KMEANS`, and is found here."""

import importlib
import pkgutil

from duckclust.spec import Function

_MODULES = [importlib.import_module(found.name) for found in pkgutil.walk_packages(__path__, f"{__name__}.")]
_DECLARED = [getattr(module, module.__name__.rpartition(".")[2].upper(), None) for module in _MODULES]

FUNCTIONS = tuple(sorted((found for found in _DECLARED if isinstance(found, Function)), key=lambda found: found.name))

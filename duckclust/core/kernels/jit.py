"""The decorators that compile kernels, lazily and with a cache that cannot go stale."""

import contextlib
import functools
import gc
import hashlib
import pickle
import pkgutil
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.compiler_lock import global_compiler_lock

from duckclust.core import forks

F = TypeVar("F", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[3]
_IMPORT = re.compile(r"^from (duckclust\.(?:core|transport\.native)[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

forks.wait_for(global_compiler_lock)


class _Cache(FunctionCache):
    """A damaged file or a full disk costs a compilation, and nothing more."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # Unpickling a damaged file can raise anything.
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(sig, data)


def kernel(function: F) -> F:
    """Compile a serial function that releases the GIL. Parallelism comes from `threads.run`."""
    return _cached(function, nogil=True)


def kernel_with_gil(function: F) -> F:
    """Compile a function of a few microseconds. It keeps the GIL, since winning it back would take longer."""
    return _cached(function, nogil=False)


def inline(function: F) -> F:
    """Compile a helper into the kernels that call it. It may not allocate, or be called from Python."""
    compiled = numba.njit(forceinline=True, _nrt=False, no_cpython_wrapper=True, **_OPTIONS)(function)
    return cast(F, _without_literals(compiled))


class Callback:
    """A C function of machine words that returns one, or 0 if it raises. Asking for its address compiles it."""

    def __init__(self, function: Callable[..., int]) -> None:
        self._function = _stamped(function)
        self._compiled: Any = None

    @property
    def address(self) -> int:
        if self._compiled is None:
            with _compiling():
                self._compiled = self._compiled or self._compile()
        return int(self._compiled.address)

    def _compile(self) -> Any:
        words = (numba.intp,) * self._function.__code__.co_argcount
        compiled = CFunc(self._function, (words, numba.intp), {}, {"error_model": "numpy"})
        _use_cache(compiled, self._function)
        compiled.compile()
        return compiled


def _cached(function: F, nogil: bool) -> F:
    place = f"{function.__module__}:{function.__qualname__}"
    compiled = _without_literals(numba.njit(nogil=nogil, **_OPTIONS)(_stamped(function)))
    compiled.compile = _compiling()(compiled.compile)
    _use_cache(compiled, function)
    compiled.__reduce_ex__ = lambda _: (pkgutil.resolve_name, (place,))  # A copy on a worker would miss the cache.
    return cast(F, compiled)


def _without_literals(compiled: Any) -> Any:
    """numba would compile it again for each constant that a kernel passes, and LLVM folds those anyway."""
    template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: template(tuple(map(numba.types.unliteral, args)), named)
    return compiled


@contextlib.contextmanager
def _compiling() -> Iterator[None]:
    """Garbage is collected after a compilation. Looking for it throughout takes a tenth of the time."""
    with global_compiler_lock:
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            if was_enabled:
                gc.enable()


def _stamped(function: F) -> F:
    """numba checks only the function's own file, but names cache files after the function. With the digest in that
    name, a change to anything that it imports misses the cache."""
    function.__qualname__ += "_" + _digest(function.__module__)
    return function


def _use_cache(compiled: Any, function: Callable[..., Any]) -> None:
    with contextlib.suppress(RuntimeError):  # No folder is writable.
        compiled._cache = _Cache(function)


@functools.cache
def _digest(module: str) -> str:
    """A hash of the module and of every module of compiled code that it reaches through imports."""
    reached, pending = set(), {module}
    while pending:
        reached |= pending
        pending = {name for known in pending for name in _imports(known)} - reached
    text = "".join(_source(name) for name in sorted(reached)) + str(numba.config.BOUNDSCHECK)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


@functools.cache
def _imports(module: str) -> set[str]:
    found = set()
    for origin, names in _IMPORT.findall(_source(module)):
        found |= {origin, *(f"{origin}.{name}" for name in re.findall(r"\w+", names))}
    return found


@functools.cache
def _source(module: str) -> str:
    place = _ROOT.joinpath(*module.split("."))
    path = place / "__init__.py" if place.is_dir() else place.with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""

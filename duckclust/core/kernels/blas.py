"""Keeps BLAS and LAPACK on one thread, since the way they share out work changes their rounding."""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from threadpoolctl import ThreadpoolController

from duckclust.core import forks

_lock = threading.Lock()
_before: list[int] = []  # Each library's threads, as the program had them.
_users = 0


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """The setting belongs to the process, so the first to enter makes it and the last to leave undoes it."""
    global _users
    with _lock:
        if not _users:
            _before[:] = [library.get_num_threads() for library in _libraries()]
            for library in _libraries():
                _set_threads(library, 1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _restore()


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    """From threadpoolctl 3.8 on, `set_num_threads` heeds only the first thread to call it, and fits start on any."""
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _restore() -> None:
    global _users
    for library, count in zip(_libraries() if _before else [], _before, strict=True):
        if library.get_num_threads() == 1:  # Or the program has set it since.
            _set_threads(library, count)
    _before.clear()
    _users = 0


forks.wait_for(_lock)
forks.in_child(_restore)

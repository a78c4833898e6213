"""Keeps BLAS and LAPACK on one thread, since the way they share out work changes their rounding."""

import contextlib
import functools
import threading
from collections.abc import Iterator

from threadpoolctl import LibController, ThreadpoolController

_lock = threading.Lock()
_restore: list[tuple[LibController, int]] = []
_users = 0


@functools.cache
def _libraries() -> list[LibController]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


@contextlib.contextmanager
def serial() -> Iterator[None]:
    """The setting belongs to the process, so the first to enter makes it and the last to leave undoes it."""
    global _users
    with _lock:
        if not _users:
            _restore[:] = [(library, library.get_num_threads()) for library in _libraries()]
            for library, _ in _restore:
                library.set_num_threads(1)
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                for library, threads in _restore:
                    library.set_num_threads(threads)

"""One thread pool for all kernels, and the context that says how a fit may use it.

numba's own `parallel=True` aborts when two threads call at once and does not survive a fork.
"""

import contextlib
import contextvars
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from duckclust.core.arrays import Flags

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 256  # They start on demand, so this is a ceiling only.


class Cancelled(Exception):
    """The query that asked for this work has been stopped."""


@dataclass(eq=False)
class Work:
    """One fit's thread allowance, its stop switch, and how far it has got (0 to 1, where known)."""

    threads: int = 1
    stop: Flags = field(default_factory=lambda: np.zeros(1, np.bool_))  # An array, so that kernels can watch it.
    progress: float | None = None
    stage: tuple[int, int] = (0, 1)  # Which of how many equal stages, such as groups, is under way.


_work: contextvars.ContextVar[Work] = contextvars.ContextVar("work")
_pool = ThreadPoolExecutor(_MOST_THREADS, "duckclust")


def _replace_pool() -> None:
    """A forked child inherits the pool's bookkeeping but none of its threads."""
    global _pool
    _pool = ThreadPoolExecutor(_MOST_THREADS, "duckclust")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_replace_pool)


@contextlib.contextmanager
def working(work: Work) -> Iterator[None]:
    token = _work.set(work)
    try:
        yield
    finally:
        _work.reset(token)


def current() -> Work:
    return _work.get(None) or Work()


def checkpoint(progress: float | None = None) -> None:
    """Stop here if the query was cancelled. Call it at least every second or so of work."""
    work = current()
    if work.stop[0]:
        raise Cancelled("interrupted.")
    if progress is not None:
        work.progress = (work.stage[0] + progress) / work.stage[1]


def background(function: Callable[..., R], *args: Any) -> Future[R]:
    try:
        return _pool.submit(contextvars.copy_context().run, function, *args)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    # Pools close when the main thread ends, but other threads and exit handlers may still query.
    done: Future[R] = Future()
    done.set_result(function(*args))
    return done


def share(consume: Callable[[Iterator[T]], R], items: list[T]) -> list[R]:
    """Call `consume` once on each thread, with iterators that deal out the items between them."""
    tickets = itertools.count()
    failed: list[bool] = []

    def dealt() -> Iterator[T]:
        while not failed and (ticket := next(tickets)) < len(items):
            checkpoint()
            yield items[ticket]

    def take_part() -> R:
        try:
            return consume(dealt())
        except BaseException:
            failed.append(True)
            raise

    helpers = [background(take_part) for _ in range(min(current().threads, len(items)) - 1)]
    try:
        own = take_part()
    finally:
        if helpers:
            wait(helpers)
    return [own, *(helper.result() for helper in helpers)]


def run(function: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """`map` on the threads, with the results in order."""
    results: list[Any] = list(items)
    if len(results) == 1:
        checkpoint()
        return [function(results[0])]

    def consume(places: Iterator[int]) -> None:
        for place in places:
            results[place] = function(results[place])

    share(consume, list(range(len(results))))
    return results


def ranges(function: Callable[[int, int], R], n: int, size: int) -> list[R]:
    """`function(start, stop)` over 0..n in pieces that do not depend on the thread count."""
    return run(lambda start: function(start, min(start + size, n)), range(0, n, size))

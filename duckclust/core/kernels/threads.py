"""One thread pool for all kernels, and the context that says how a fit may use it.

numba's own `parallel=True` aborts when two threads call at once and does not survive a fork.
"""

import contextlib
import contextvars
import functools
import itertools
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from duckclust.core import forks
from duckclust.core.arrays import Flags

T = TypeVar("T")
R = TypeVar("R")


class Cancelled(Exception):
    """The query that asked for this work has been stopped."""


@dataclass(eq=False)
class Work:
    """One fit's thread allowance, its stop switch, and how far it has got (0 to 1, where known)."""

    threads: int = 1
    stop: Flags = field(default_factory=lambda: np.zeros(1, np.bool_))  # An array, so that kernels can watch it.
    progress: float | None = None
    stage: tuple[int, int] = (0, 1)  # Which of how many equal stages, such as groups, is under way.


class _Pool:
    """Daemon threads that start on demand. Python would wait at exit for the standard pool's, however long a fit."""

    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.idle = threading.Semaphore(0)
        self.busy: set[int] = set()  # The threads that have a task.

    def submit(self, task: Callable[[], None]) -> None:
        if not self.idle.acquire(blocking=False):
            threading.Thread(target=self._serve, name="duckclust", daemon=True).start()
        self.tasks.put(task)

    def _serve(self) -> None:
        while True:
            task = self.tasks.get()
            self.busy.add(threading.get_ident())
            task()
            del task  # It would keep its rows until the next one.
            self.busy.discard(threading.get_ident())
            self.idle.release()


_work: contextvars.ContextVar[Work] = contextvars.ContextVar("work")
_pool = _Pool()
forks.in_child(_pool.__init__)  # type: ignore[misc]  # It inherits the pool's bookkeeping but none of its threads.


@contextlib.contextmanager
def working(work: Work) -> Iterator[None]:
    token = _work.set(work)
    try:
        yield
    finally:
        _work.reset(token)


def is_busy() -> bool:
    return bool(_pool.busy)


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
    future: Future[R] = Future()
    task = functools.partial(contextvars.copy_context().run, functools.partial(_settle, [future], function, args))
    try:
        _pool.submit(task)
    except RuntimeError:  # No thread can start, as in an exit handler from Python 3.12 on.
        task()
    return future


def _settle(box: list[Future[R]], function: Callable[..., R], args: tuple[Any, ...]) -> None:
    """The future is in a box, since an error whose frames held it would form a cycle."""
    try:
        box[0].set_result(function(*args))
    except BaseException as error:
        box.pop().set_exception(error)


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

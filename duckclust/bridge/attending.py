"""Looks after a fit while it runs: stops it on Ctrl-C, and shows how far it has got."""

import signal
import sys
import threading
import time
import weakref
from collections.abc import Callable
from concurrent.futures import wait
from types import FrameType
from typing import Any

from duckclust.core.kernels import threads
from duckclust.core.kernels.threads import Work

_TICK = 0.1
_BAR = 30

_foreground: weakref.WeakSet[Work] = weakref.WeakSet()  # The fits that the main thread is waiting for.


class _Relay:
    """Wraps the program's handler of Ctrl-C. If that raises, DuckDB gives up the query but cannot stop its fit."""

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        try:
            self.handler(number, frame)
        except BaseException:
            for work in list(_foreground):
                work.stop[0] = True
            raise


def listen() -> bool:
    """Relay Ctrl-C until the query ends. Returns whether this is the main thread, which alone receives it."""
    if threading.current_thread() is not threading.main_thread():
        return False
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _Relay):
        signal.signal(signal.SIGINT, _Relay(handler))
    return True


def enrol(work: Work) -> None:
    _foreground.add(work)


def dismiss(work: Work) -> None:
    """The query is over: stop what is left of its work, and give the program its own handler back."""
    work.stop[0] = True
    _foreground.discard(work)
    handler = signal.getsignal(signal.SIGINT)
    if isinstance(handler, _Relay) and not _foreground and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler.handler)


def attend(fit: Callable[[], None], work: Work, title: str, bar_after: float | None) -> None:
    """Run a fit on another thread, since a thread inside a kernel can neither take a signal nor draw."""
    start, drawn = time.monotonic(), ""
    with threads.working(work):
        future = threads.background(fit)
    try:
        while wait([future], _TICK).not_done:
            elapsed = time.monotonic() - start
            if bar_after is not None and elapsed >= bar_after and _is_watched():
                drawn = f"{title} {_bar(work.progress, elapsed)} {elapsed:.0f} s"
                print(f"\r{drawn}", end="", file=sys.stderr, flush=True)
    finally:
        if drawn:
            print(f"\r{' ' * len(drawn)}\r", end="", file=sys.stderr, flush=True)
    future.result()


def _is_watched() -> bool:
    """Whether errors go to a terminal or a notebook, not to a pipe or a file."""
    return type(sys.stderr).__module__.startswith(("ipykernel", "marimo")) or bool(sys.stderr and sys.stderr.isatty())


def _bar(progress: float | None, elapsed: float) -> str:
    """A share done or, where the end cannot be known, a mark that keeps moving."""
    if progress is None:
        return f"[{' ' * (int(elapsed / _TICK) % (_BAR - 2)) + '===':<{_BAR}}]     "
    return f"[{'=' * int(progress * _BAR):<{_BAR}}] {progress:4.0%}"

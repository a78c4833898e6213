"""Waits for a fit, and stops it on Ctrl-C."""

import signal
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import wait
from types import FrameType
from typing import Any

from duckclust.core.kernels import threads
from duckclust.core.kernels.threads import Work

_TICK = 0.1

_foreground: set[Work] = set()  # The fits that the main thread is waiting for.
_interrupts = 0  # How many times Ctrl-C has ended what the main thread was doing.


class _Relay:
    """Wraps the program's handler of Ctrl-C. If that raises, DuckDB gives up the query but cannot stop its fit."""

    def __init__(self, handler: Callable[[int, FrameType | None], Any]) -> None:
        self.handler = handler

    def __call__(self, number: int, frame: FrameType | None) -> None:
        global _interrupts
        try:
            self.handler(number, frame)
        except BaseException:
            _interrupts += 1
            for work in _foreground.copy():
                work.stop[0] = True
            _foreground.clear()
            _stop_listening()
            raise


def listen() -> int:
    """Say who asks for a query. For the main thread, relay Ctrl-C until it ends.

    Another thread is known by its id, and the main one by a ticket of zero or less.
    """
    if not _on_main_thread():
        return threading.get_native_id()
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _Relay):
        signal.signal(signal.SIGINT, _Relay(handler))
    return -_interrupts


def enrol(work: Work, asker: int) -> None:
    if asker > 0:
        return
    _foreground.add(work)
    if asker != -_interrupts:  # DuckDB's threads carry on with a query that the main thread has given up.
        dismiss(work)


def dismiss(work: Work) -> None:
    """The query is over: stop what is left of its work, and give the program its own handler back."""
    work.stop[0] = True
    _foreground.discard(work)
    if not _foreground and _on_main_thread():
        _stop_listening()


def _stop_listening() -> None:
    handler = signal.getsignal(signal.SIGINT)
    if isinstance(handler, _Relay):
        signal.signal(signal.SIGINT, handler.handler)


def _on_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident  # `current_thread` would list DuckDB's for good.


def attend(fit: Callable[[], None], work: Work, tick: Callable[[], None]) -> None:
    """Run a fit on another thread, since one inside a kernel cannot take a signal. An error from `tick` stops it."""
    try:
        with threads.working(work):
            future = threads.background(_outcome, fit)
        while wait([future], _TICK).not_done:
            if work.stop[0]:  # The query need not wait for the next checkpoint, which a compilation can delay.
                raise threads.Cancelled("interrupted.")
            tick()
    except KeyboardInterrupt:
        work.stop[0] = True
        raise threads.Cancelled("interrupted.") from None
    except Exception:
        work.stop[0] = True
        raise
    if errors := future.result():
        raise errors.pop()


def _outcome(fit: Callable[[], None]) -> list[Exception]:
    """The error, if any. One that a frame or a future held would form a cycle, and keep the rows until a collection."""
    try:
        fit()
    except Exception as error:
        traceback.clear_frames(error.__traceback__)
        return [error]
    return []

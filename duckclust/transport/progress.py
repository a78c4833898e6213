"""The progress bar of a long fit."""

import functools
import sys
import threading
import time
from typing import Any

_WITH_SHARE = "{desc} [{bar:30}] {percentage:3.0f}%{postfix}"
_WITHOUT = "{desc} [working]{postfix}"  # Where the end cannot be known.


class Bar:
    """It appears on stderr after `after` seconds (never, for None), and is rubbed out at the end."""

    def __init__(self, title: str, after: float | None) -> None:
        self.title, self.after, self.start = title, after, time.monotonic()
        self._drawn: Any = None

    def __enter__(self) -> "Bar":
        return self

    def __exit__(self, *error: object) -> None:
        if self._drawn is not None:
            self._drawn.close()

    def show(self, share: float | None) -> None:
        elapsed = time.monotonic() - self.start
        if self.after is None or elapsed < self.after or not is_watched():
            return
        form, seconds = _WITHOUT if share is None else _WITH_SHARE, f"{elapsed:.0f} s"
        if self._drawn is None:
            options = {"total": 1, "leave": False, "file": sys.stderr, "ascii": " =", "ncols": 79, "nrows": 24}
            self._drawn = _tqdm()(desc=self.title, initial=share or 0, bar_format=form, postfix=seconds, **options)
        else:
            self._drawn.n, self._drawn.bar_format = share or 0, form
            self._drawn.set_postfix_str(seconds)


def is_watched() -> bool:
    """Whether errors go to a terminal or a notebook, not to a pipe or a file."""
    return type(sys.stderr).__module__.startswith(("ipykernel", "marimo")) or bool(sys.stderr and sys.stderr.isatty())


@functools.cache
def _tqdm() -> Any:
    from tqdm import tqdm

    class Guest(tqdm):
        """It starts no thread, and takes no lock between processes, which would fix how the program starts them."""

        monitor_interval = 0

    Guest.set_lock(threading.RLock())
    return Guest

"""What runs when another client of DuckDB, such as its shell, loads the extension file."""

import ctypes
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable

from duckclust import connection
from duckclust.errors import DuckclustError
from duckclust.transport.native.link import API_VERSION, Access

_Handler = ctypes.CFUNCTYPE(None, ctypes.c_int)


def enter(info: int, address: int, relays_ctrl_c: bool) -> None:
    """The arguments are those of the extension's entry point."""
    access = Access.from_address(address)
    table = access.get_api(info, API_VERSION.encode())
    if not table:
        raise DuckclustError(f"this DuckDB does not have version {API_VERSION} of the C API.")
    if not sys.orig_argv:  # Python was started for us.
        _be_a_guest()
    connection.load_extension(lambda function: table[function.slot], access.get_database(info)[0])
    if relays_ctrl_c and signal.getsignal(signal.SIGINT) is None:  # The handler is the client's.
        _relay_ctrl_c()


def _be_a_guest() -> None:
    warnings.formatwarning = lambda message, *_, **__: f"duckclust: {message}\n"
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # Importing `signal` took it over.
        signal.signal(signal.SIGINT, signal.SIG_DFL)


def _relay_ctrl_c() -> None:
    """DuckDB tells no function that its query was interrupted, so the signal goes to us first."""
    get_handler = ctypes.PYFUNCTYPE(_Handler, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    clients, (heard, tell) = get_handler(signal.SIGINT), os.pipe()
    os.set_blocking(tell, False)
    signal.set_wakeup_fd(tell)  # Python runs its own handlers only on a thread that is now the client's.
    signal.signal(signal.SIGINT, lambda number, frame: None)
    threading.Thread(target=_pass_on, args=(heard, clients), name="duckclust", daemon=True).start()


def _pass_on(heard: int, clients: Callable[[int], None]) -> None:
    while os.read(heard, 1):
        clients(signal.SIGINT)
        connection.stop_fits()

"""The compiled functions that DuckDB calls. They hand a vector to a compiled shortcut if there is one, else to Python.

They enter Python themselves, and not through ctypes. So an exception cannot go unnoticed, not even Ctrl-C before a
handler's first line, and DuckDB can still destroy a plan once the interpreter has gone.
"""

import ctypes
from typing import Any

import numpy as np

from duckclust.core.kernels.jit import Callback, inline
from duckclust.transport.native import api
from duckclust.transport.native.memory import call, callback, record, struct

_Shortcut = ctypes.CFUNCTYPE(*[ctypes.c_ssize_t] * 4)


class Handler(record("function", "failure", "release", "copy")):  # type: ignore[misc]
    """A SQL function's extra info: a Python callable, the message if it raises, and two of the callbacks below."""


class Cell(record("owner", "shortcut", "data", "context")):  # type: ignore[misc]
    """What DuckDB keeps for us until it calls `release`: for a call in a plan, or for one thread's share of it.

    The `owner` is a Python object, which keeps the shortcut's `data` alive.
    """

    owner: int

    @property
    def held(self) -> Any:
        return ctypes.cast(self.owner, ctypes.py_object).value if self.owner else None

    def hold(self, value: Any) -> None:
        _incref(id(value))
        previous, self.owner = self.owner, id(value)
        _decref(previous)

    def take(self, shortcut: Callback, data: ctypes.Structure, chunk: int, out: int) -> bool:
        """Send this vector and the later ones by a shortcut. Returns whether it took this one."""
        self.shortcut, self.data = shortcut.address, ctypes.addressof(data)
        return bool(_Shortcut(self.shortcut)(self.data, chunk, out))


def _python(symbol: str, takes: int, returns: Any = ctypes.c_ssize_t) -> api.Foreign:
    function = api.Foreign(symbol, takes, returns)
    function.bind(ctypes.cast(ctypes.pythonapi[symbol], ctypes.c_void_p).value or 0)
    return function


_is_alive = _python("Py_IsInitialized", 0, ctypes.c_int)
_take_gil, _give_gil = _python("PyGILState_Ensure", 0, ctypes.c_int), _python("PyGILState_Release", 1)
_incref, _decref = _python("Py_IncRef", 1), _python("Py_DecRef", 1)
_new_tuple, _set_item = _python("PyTuple_New", 1), _python("PyTuple_SetItem", 3)
_integer, _apply = _python("PyLong_FromVoidPtr", 1), _python("PyObject_CallObject", 2)
_clear_error = _python("PyErr_Clear", 0)

_HANDLER, _CELL = np.dtype(Handler), np.dtype(Cell)
_CELL_BYTES = ctypes.sizeof(Cell)


@callback
def execute(info: int, chunk: int, out: int) -> int:
    """For each vector."""
    state = api.scalar_function_get_state(info)
    if state:
        cell = struct(state, _CELL)
        if cell.shortcut and call(cell.shortcut, cell.data, chunk, out):
            return 0
    handler = struct(api.scalar_function_get_extra_info(info), _HANDLER)
    if not _call_python(handler.function, (info, chunk, out)):
        api.scalar_function_set_error(info, handler.failure)
    return 0


@callback
def bind(info: int) -> int:
    """For a call in a plan. DuckDB releases the cell when it destroys the plan."""
    handler = struct(api.scalar_function_bind_get_extra_info(info), _HANDLER)
    api.scalar_function_set_bind_data(info, _new_cell(), handler.release)
    api.scalar_function_set_bind_data_copy(info, handler.copy)
    return 0


@callback
def copy(cell: int) -> int:
    """Plans are copied before they run, while their cells are empty."""
    return _new_cell()


@callback
def init(info: int) -> int:
    """For one thread's share of a call."""
    handler = struct(api.scalar_function_init_get_extra_info(info), _HANDLER)
    cell = _new_cell()
    api.scalar_function_init_get_client_context(info, cell + _CONTEXT)
    api.scalar_function_init_set_state(info, cell, handler.release)
    return 0


@callback
def release(address: int) -> int:
    cell = struct(address, _CELL)
    if cell.owner and _is_alive():
        gil = _take_gil()
        _decref(cell.owner)
        _give_gil(gil)
    api.destroy_client_context(address + _CONTEXT)
    api.free(address)
    return 0


_CONTEXT = Cell.context.offset


@inline
def _new_cell() -> int:
    address = api.malloc(_CELL_BYTES)
    cell = struct(address, _CELL)
    cell.owner = cell.shortcut = cell.data = cell.context = 0
    return address


@inline
def _call_python(function: int, words: tuple[int, int, int]) -> bool:
    """Whether it returned."""
    if not _is_alive():
        return False
    gil = _take_gil()
    arguments = _new_tuple(3)
    for i in range(3):
        _set_item(arguments, i, _integer(words[i]))
    result = _apply(function, arguments)
    _clear_error()
    _decref(result)
    _decref(arguments)
    _give_gil(gil)
    return result != 0

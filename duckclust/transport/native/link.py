"""Makes duckclust a linked extension of the Python client: every database opened from now on loads it.

This runs at `import duckclust`, so it imports nothing heavy.
"""

import ctypes
import os
import sys
import warnings
from collections.abc import Callable
from ctypes import CFUNCTYPE, POINTER, c_bool, c_char_p, c_int32, c_uint32, c_void_p
from typing import Any, TypeVar

T = TypeVar("T")

API_VERSION = "v1.5.6"
HOST_VARIABLE = "DUCKCLUST_HOST"

Loader = Callable[[Callable[[Any], int], int], None]  # Takes the way to find a function of the API, and a database.

_MARK = "_duckclust_callbacks"


class Access(ctypes.Structure):
    """`duckdb_extension_access`."""

    _fields_ = (
        ("set_error", CFUNCTYPE(None, c_void_p, c_char_p)),
        ("get_database", CFUNCTYPE(POINTER(c_void_p), c_void_p)),
        ("get_api", CFUNCTYPE(POINTER(c_void_p), c_void_p, c_char_p)),
    )


_Entry = CFUNCTYPE(c_bool, c_void_p, POINTER(Access))


class _Descriptor(ctypes.Structure):
    """Layout 1 of `duckdb_extension_descriptor`."""

    _fields_ = (
        ("version", c_uint32),
        ("set_error", c_void_p),
        ("internal", c_void_p),
        ("name", c_char_p),
        ("extension_version", c_char_p),
        ("api_version", c_char_p),
        ("entry_cpp", c_void_p),
        ("entry_capi_v1", _Entry),
        ("entry_capi_v2", c_void_p),
    )


def link(load: Loader) -> None:
    """DuckDB 1.5 cannot link extensions. A second one of this name would make every `connect` fail."""
    client = sys.modules["_duckdb"]
    if "python" in (os.environ.get(HOST_VARIABLE), sys._xoptions.get(HOST_VARIABLE)) or hasattr(client, _MARK):
        return
    library = ctypes.CDLL(client.__file__)
    if not hasattr(library, "duckdb_register_static_extension"):
        return
    entry = _Entry(lambda info, access: _enter(load, library, info, access[0]))
    describe = CFUNCTYPE(c_int32, POINTER(_Descriptor))(lambda descriptor: _describe(descriptor[0], entry))
    setattr(client, _MARK, immortal((entry, describe)))
    library.duckdb_register_static_extension(describe)


def immortal(value: T) -> T:
    """For what DuckDB points to. A database can outlive every module, as the interpreter exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _describe(descriptor: _Descriptor, entry: Any) -> int:
    descriptor.version, descriptor.entry_capi_v1 = 1, entry
    descriptor.name, descriptor.api_version = b"duckclust", immortal(API_VERSION.encode())
    return 0


def _enter(load: Loader, library: ctypes.CDLL, info: int, access: Access) -> bool:
    """A fault of ours must not keep the program from its database, where `register` can still use the other host."""
    try:
        load(lambda function: ctypes.cast(library[function.symbol], c_void_p).value or 0, access.get_database(info)[0])
    except Exception as error:
        warnings.warn(f"duckclust could not load as a DuckDB extension: {error!r}", stacklevel=1)
    except BaseException:
        access.set_error(info, b"interrupted by KeyboardInterrupt")
        return False
    return True

"""Registers the functions of `udfs` in a database, as it opens. No connection to it is kept."""

import ctypes
from ctypes import byref, c_void_p

from duckclust.errors import DuckclustError
from duckclust.transport import planner, settings, udfs
from duckclust.transport.native import api, callbacks, converter, handlers
from duckclust.transport.native.link import immortal

HOST = planner.Host(settings=settings.VARIABLES, needs_windows=False)

_INTERRUPTED = immortal(ctypes.create_string_buffer(b"interrupted by KeyboardInterrupt or another signal."))

_made: dict[tuple[str, str], int] = {}  # By name and type. Every database gets a copy of the same ones.
_preparing = False


def install(database: int) -> None:
    """One thread at a time may call this."""
    functions = _functions()
    connection = c_void_p()
    if api.connect(database, byref(connection)):
        raise DuckclustError("DuckDB refused a connection.")
    try:
        for name, function in functions.items():
            if api.register_scalar_function(connection, function):
                raise DuckclustError(f"DuckDB refused the function {name}.")
    finally:
        api.disconnect(byref(connection))


def _functions() -> dict[str, int]:
    global _preparing
    if _preparing:  # This is the converter's own database.
        return {}
    wanted = list(udfs.listed(HOST))
    if missing := [udf for udf in wanted if (udf.name, udf.returns) not in _made]:
        _preparing = True
        try:
            types = converter.result_types([udf.returns for udf in missing])
        finally:
            _preparing = False
        _made.update({(udf.name, udf.returns): _create(udf, own) for udf, own in zip(missing, types, strict=True)})
    return {udf.name: _made[udf.name, udf.returns] for udf in wanted}


def _create(udf: udfs.Udf, returns: converter.ResultType) -> int:
    handler = immortal(handlers.BY_ROLE[udf.part](udf, returns))
    ends = callbacks.release.address, callbacks.copy.address
    extra = immortal(callbacks.Handler(id(handler), ctypes.addressof(_INTERRUPTED), *ends))
    function = api.create_scalar_function()
    api.scalar_function_set_name(function, udf.name.encode())
    api.scalar_function_set_varargs(function, api.create_logical_type(api.ANY_TYPE))
    api.scalar_function_set_return_type(function, returns.logical)
    api.scalar_function_set_special_handling(function)
    api.scalar_function_set_extra_info(function, ctypes.addressof(extra), None)
    api.scalar_function_set_function(function, callbacks.execute.address)
    if udf.volatile:
        api.scalar_function_set_volatile(function)
    if handler.outlives_threads:
        api.scalar_function_set_bind(function, callbacks.bind.address)
    if handler.has_state:
        api.scalar_function_set_init(function, callbacks.init.address)
    return function

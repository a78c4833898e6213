"""The functions of DuckDB's C API that the host uses. Python and compiled code call them by the same names.

Every argument is one machine word: a pointer, a count or a constant.
"""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_ssize_t, c_void_p
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.extending import typeof_impl

from duckclust.errors import DuckclustError

VECTOR_SIZE = 2048

# Of `duckdb_type`.
INTEGER, BIGINT, FLOAT, DOUBLE, HUGEINT, VARCHAR, DECIMAL, ENUM, ANY_TYPE = 4, 5, 10, 11, 16, 17, 19, 23, 34
SIZES = {  # The bytes that a value takes in a vector.
    **dict.fromkeys([1, 2, 6], 1),  # BOOLEAN and the tiny integers.
    **dict.fromkeys([3, 7], 2),
    **dict.fromkeys([INTEGER, 8, FLOAT, 13], 4),  # UINTEGER and DATE.
    **dict.fromkeys([BIGINT, 9, DOUBLE, 12, 14, 20, 21, 22, 31], 8),  # UBIGINT, TIME and the timestamps.
    **dict.fromkeys([HUGEINT, VARCHAR, 27, 32], 16),  # The huge integers and UUID.
}


class Foreign:
    """A C function that compiled code calls by a name, so that the code can be cached from one process to the next."""

    def __init__(self, symbol: str, takes: int, returns: Any = c_ssize_t, waits: bool = False) -> None:
        """One that `waits` lets go of the GIL."""
        self.symbol, self.takes, self.returns, self.waits = symbol, takes, returns, waits
        self.address = 0
        self._call: Any = None

    def bind(self, address: int) -> None:
        prototype = ctypes.CFUNCTYPE if self.waits else ctypes.PYFUNCTYPE
        self._call = prototype(self.returns, *[c_void_p] * self.takes)(address)
        llvm.add_symbol(f"duckclust_{self.symbol}", address)
        self.address = address

    def __call__(self, *arguments: Any) -> int:
        return self._call(*arguments)


class Function(Foreign):
    """`slot` is its place in `duckdb_ext_api_v1`, the table that a loaded extension is given."""

    def __init__(self, name: str, slot: int, takes: int, returns: Any = c_ssize_t, waits: bool = False) -> None:
        super().__init__(f"duckdb_{name}", takes, returns, waits)
        self.slot = slot


@typeof_impl.register(Foreign)
def _numba_type(function: Foreign, context: Any) -> Any:
    result = types.intc if function.returns is c_int else types.intp
    return types.ExternalFunction(f"duckclust_{function.symbol}", result(*[types.intp] * function.takes))


def bind(address_of: Callable[[Function], int]) -> None:
    """Settle which DuckDB library the functions are from. A process can have only one."""
    if malloc.address not in (0, address_of(malloc)):
        raise DuckclustError("this process has already loaded duckclust into another copy of DuckDB.")
    if not FUNCTIONS[-1].address:
        for function in FUNCTIONS:
            function.bind(address_of(function))


# Databases
open_ext = Function("open_ext", slot=1, takes=4, returns=c_int, waits=True)
connect = Function("connect", slot=3, takes=2, returns=c_int, waits=True)
disconnect = Function("disconnect", slot=6, takes=1, waits=True)
query = Function("query", slot=13, takes=3, returns=c_int, waits=True)
destroy_result = Function("destroy_result", slot=14, takes=1)
result_error = Function("result_error", slot=21, takes=1)
column_logical_type = Function("column_logical_type", slot=18, takes=2)
malloc = Function("malloc", slot=24, takes=1)
free = Function("free", slot=25, takes=1)

# Settings
create_config = Function("create_config", slot=8, takes=1, returns=c_int)
set_config = Function("set_config", slot=11, takes=3, returns=c_int)
destroy_config = Function("destroy_config", slot=12, takes=1)
client_context_get_config_option = Function("client_context_get_config_option", slot=431, takes=3)
destroy_client_context = Function("destroy_client_context", slot=501, takes=1)
get_varchar = Function("get_varchar", slot=142, takes=1)
destroy_value = Function("destroy_value", slot=92, takes=1)

# Types
create_logical_type = Function("create_logical_type", slot=156, takes=1)
destroy_logical_type = Function("destroy_logical_type", slot=184, takes=1)
get_type_id = Function("get_type_id", slot=166, takes=1, returns=c_int)
decimal_internal_type = Function("decimal_internal_type", slot=169, takes=1, returns=c_int)
enum_internal_type = Function("enum_internal_type", slot=170, takes=1, returns=c_int)

# Scalar functions
create_scalar_function = Function("create_scalar_function", slot=209, takes=0)
register_scalar_function = Function("register_scalar_function", slot=219, takes=2, returns=c_int, waits=True)
scalar_function_set_name = Function("scalar_function_set_name", slot=211, takes=2)
scalar_function_set_varargs = Function("scalar_function_set_varargs", slot=212, takes=2)
scalar_function_set_return_type = Function("scalar_function_set_return_type", slot=216, takes=2)
scalar_function_set_special_handling = Function("scalar_function_set_special_handling", slot=213, takes=1)
scalar_function_set_volatile = Function("scalar_function_set_volatile", slot=214, takes=1)
scalar_function_set_function = Function("scalar_function_set_function", slot=218, takes=2)
scalar_function_set_extra_info = Function("scalar_function_set_extra_info", slot=217, takes=3)
scalar_function_get_extra_info = Function("scalar_function_get_extra_info", slot=220, takes=1)
scalar_function_set_error = Function("scalar_function_set_error", slot=221, takes=2)
scalar_function_set_bind = Function("scalar_function_set_bind", slot=511, takes=2)
scalar_function_set_bind_data = Function("scalar_function_set_bind_data", slot=514, takes=3)
scalar_function_set_bind_data_copy = Function("scalar_function_set_bind_data_copy", slot=519, takes=2)
scalar_function_get_bind_data = Function("scalar_function_get_bind_data", slot=515, takes=1)
scalar_function_bind_get_extra_info = Function("scalar_function_bind_get_extra_info", slot=516, takes=1)
scalar_function_init_get_extra_info = Function("scalar_function_init_get_extra_info", slot=526, takes=1)
scalar_function_set_init = Function("scalar_function_set_init", slot=521, takes=2)
scalar_function_init_set_state = Function("scalar_function_init_set_state", slot=523, takes=3)
scalar_function_init_get_client_context = Function("scalar_function_init_get_client_context", slot=524, takes=2)
scalar_function_get_state = Function("scalar_function_get_state", slot=520, takes=1)

# Chunks and vectors
create_data_chunk = Function("create_data_chunk", slot=186, takes=2)
destroy_data_chunk = Function("destroy_data_chunk", slot=187, takes=1)
data_chunk_reset = Function("data_chunk_reset", slot=188, takes=1)
data_chunk_get_column_count = Function("data_chunk_get_column_count", slot=189, takes=1)
data_chunk_get_vector = Function("data_chunk_get_vector", slot=190, takes=2)
data_chunk_get_size = Function("data_chunk_get_size", slot=191, takes=1)
data_chunk_set_size = Function("data_chunk_set_size", slot=192, takes=2)
vector_get_column_type = Function("vector_get_column_type", slot=193, takes=1)
vector_get_data = Function("vector_get_data", slot=194, takes=1)
vector_get_validity = Function("vector_get_validity", slot=195, takes=1)
vector_ensure_validity_writable = Function("vector_ensure_validity_writable", slot=196, takes=1)
vector_reference_vector = Function("vector_reference_vector", slot=540, takes=2)
vector_assign_string_element_len = Function("vector_assign_string_element_len", slot=198, takes=4)
validity_set_row_invalid = Function("validity_set_row_invalid", slot=207, takes=2)
struct_vector_get_child = Function("struct_vector_get_child", slot=203, takes=2)
list_vector_get_child = Function("list_vector_get_child", slot=199, takes=1)
list_vector_reserve = Function("list_vector_reserve", slot=202, takes=2, returns=c_int)
list_vector_set_size = Function("list_vector_set_size", slot=201, takes=2, returns=c_int)
slice_vector = Function("slice_vector", slot=538, takes=3)
create_selection_vector = Function("create_selection_vector", slot=541, takes=1)
destroy_selection_vector = Function("destroy_selection_vector", slot=542, takes=1)
selection_vector_get_data_ptr = Function("selection_vector_get_data_ptr", slot=543, takes=1)

# Arrow
connection_get_arrow_options = Function("connection_get_arrow_options", slot=504, takes=2)
to_arrow_schema = Function("to_arrow_schema", slot=411, takes=5)
data_chunk_to_arrow = Function("data_chunk_to_arrow", slot=412, takes=3)
schema_from_arrow = Function("schema_from_arrow", slot=413, takes=3)
data_chunk_from_arrow = Function("data_chunk_from_arrow", slot=414, takes=4)
error_data_message = Function("error_data_message", slot=471, takes=1)
destroy_error_data = Function("destroy_error_data", slot=469, takes=1)

FUNCTIONS = [value for value in list(globals().values()) if isinstance(value, Function)]

"""DuckDB's own conversions between vectors and Arrow.

They need a connection, and one to a user's database would hold its file's lock for ever. So they get one to an empty
database in memory, which runs no query after it has named the functions' types.
"""

import ctypes
import functools
from ctypes import byref, c_void_p
from typing import Any

import pyarrow as pa

from duckclust.design import arrow
from duckclust.errors import DuckclustError
from duckclust.transport.native import api
from duckclust.transport.native.memory import ARRAY_BYTES

_Array = ctypes.c_char * ARRAY_BYTES
_Schema = ctypes.c_char * 72
_Result = ctypes.c_char * 48
_SETTINGS = {b"threads": b"1", b"arrow_large_buffer_size": b"true", b"autoload_known_extensions": b"false"}


class Chunk:
    """A data chunk of our own."""

    def __init__(self, address: int) -> None:
        self.address = address
        self._destroy = functools.partial(api.destroy_data_chunk, byref(c_void_p(address)))

    def __del__(self) -> None:
        self._destroy()

    @classmethod
    def like(cls, vectors: list[int]) -> "Chunk":
        with _Types(vectors) as types:
            return cls(api.create_data_chunk(types, len(types)))

    @property
    def vector(self) -> int:
        return api.data_chunk_get_vector(self.address, 0)


class ResultType:
    """The type of a function's result, as DuckDB and Arrow know it."""

    def __init__(self, logical: int) -> None:
        self.logical = logical
        schema, self._converted = _Schema(), c_void_p()
        _check(api.to_arrow_schema(options(), byref(c_void_p(logical)), _names(1), 1, schema))
        _check(api.schema_from_arrow(_connection(), schema, byref(self._converted)))
        self.arrow = pa.Schema._import_from_c(ctypes.addressof(schema))[0].type

    def chunk(self, values: pa.Array | pa.ChunkedArray) -> Chunk:
        """Numbers are not copied: the chunk, and any vector that refers to it, keeps them alive."""
        exported, chunk = _Array(), c_void_p()
        column = arrow.typed(arrow.whole(values), self.arrow)
        pa.StructArray.from_arrays([column], [""])._export_to_c(ctypes.addressof(exported))
        _check(api.data_chunk_from_arrow(_connection(), exported, self._converted, byref(chunk)))
        return Chunk(chunk.value or 0)

    def write(self, values: pa.Array | pa.ChunkedArray, out: int) -> None:
        chunk = self.chunk(values)
        api.vector_reference_vector(out, chunk.vector)


def result_types(names: list[str]) -> list[ResultType]:
    """From their names in SQL."""
    result, query = _Result(), f"SELECT {', '.join(f'NULL::{name}' for name in names)}"
    try:
        if api.query(_connection(), query.encode(), result):
            raise DuckclustError(ctypes.string_at(api.result_error(result)).decode())
        return [ResultType(api.column_logical_type(result, i)) for i in range(len(names))]
    finally:
        api.destroy_result(result)


def vectors(chunk: int) -> list[int]:
    return [api.data_chunk_get_vector(chunk, i) for i in range(api.data_chunk_get_column_count(chunk))]


def arrow_type(chunk: int) -> pa.StructType:
    """A field for each column. Timestamps have the process's time zone."""
    schema = _Schema()
    with _Types(vectors(chunk)) as types:
        _check(api.to_arrow_schema(options(), types, _names(len(types)), len(types), schema))
    return pa.DataType._import_from_c(ctypes.addressof(schema))


def columns(chunk: int) -> list[pa.Array]:
    """A copy."""
    rows = _rows(chunk, arrow_type(chunk))
    return [rows.field(i) for i in range(rows.type.num_fields)]


def column(chunk: int, i: int, kind: pa.DataType, n: int) -> pa.Array:
    """A copy of the first n rows of one, which has this Arrow type."""
    vector = api.data_chunk_get_vector(chunk, i)
    alone = Chunk.like([vector])
    api.vector_reference_vector(alone.vector, vector)
    api.data_chunk_set_size(alone.address, n)
    return _rows(alone.address, pa.struct({"": kind})).field(0)


def stored_type(vector: int) -> int:
    """Its `duckdb_type` or, for a decimal or an enum, that of the integers that it is stored as."""
    with _Types([vector]) as [logical]:
        kind = api.get_type_id(logical)
        inner = {api.DECIMAL: api.decimal_internal_type, api.ENUM: api.enum_internal_type}.get(kind)
        return inner(logical) if inner else kind


class Selection:
    """Converts some fields of a struct, and leaves the others unread."""

    def __init__(self, vector: int, kind: pa.StructType, names: list[str]) -> None:
        self.places = [kind.get_field_index(name) for name in names]
        self.kind = pa.struct(kind.field(name) for name in names)
        self.chunk = Chunk.like([api.struct_vector_get_child(vector, place) for place in self.places])

    def __call__(self, vector: int, n: int) -> pa.StructArray:
        for own, place in zip(vectors(self.chunk.address), self.places, strict=True):
            api.vector_reference_vector(own, api.struct_vector_get_child(vector, place))
        api.data_chunk_set_size(self.chunk.address, n)
        try:
            return _rows(self.chunk.address, self.kind)
        finally:
            api.data_chunk_reset(self.chunk.address)  # It must not keep the database's buffers.


def _rows(chunk: int, kind: pa.StructType) -> pa.StructArray:
    exported = _Array()
    _check(api.data_chunk_to_arrow(options(), chunk, exported))
    return pa.Array._import_from_c(ctypes.addressof(exported), kind)


@functools.cache
def options() -> int:
    found = c_void_p()
    api.connection_get_arrow_options(_connection(), byref(found))
    return found.value or 0


@functools.cache
def _connection() -> int:
    config, database, connection = c_void_p(), c_void_p(), c_void_p()
    api.create_config(byref(config))
    for name, value in _SETTINGS.items():
        api.set_config(config, name, value)
    failed = api.open_ext(None, byref(database), config, None) or api.connect(database, byref(connection))
    api.destroy_config(byref(config))
    # Some types, such as a geometry with its coordinate system, are looked up in the catalog.
    if failed or api.query(connection, b"BEGIN", None):
        raise DuckclustError("DuckDB could not open a database in memory.")
    return connection.value or 0


class _Types:
    """The logical types of some vectors, as a C array."""

    def __init__(self, vectors: list[int]) -> None:
        self.types = (c_void_p * len(vectors))(*map(api.vector_get_column_type, vectors))

    def __enter__(self) -> Any:
        return self.types

    def __exit__(self, *error: object) -> None:
        for i in range(len(self.types)):
            api.destroy_logical_type(byref(self.types, i * ctypes.sizeof(c_void_p)))


@functools.cache
def _names(n: int) -> Any:
    return (ctypes.c_char_p * n)(*(str(i).encode() for i in range(n)))


def _check(error: int) -> None:
    if error:
        message = ctypes.string_at(api.error_data_message(error)).decode()
        api.destroy_error_data(byref(c_void_p(error)))
        raise DuckclustError(f"DuckDB could not convert a column: {message}")

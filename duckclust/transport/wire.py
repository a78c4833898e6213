"""The fixed types in which finished results travel back to DuckDB, whatever a call's arguments are.

A key has the type of its source column, which is not known when a function is registered. So it travels as a whole
number or as text, and the query casts it back.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from duckclust.design import arrow
from duckclust.spec.columns import Column
from duckclust.spec.outputs import Output
from duckclust.sqltext import identifier
from duckclust.transport.macros import PREFIX

GROUP = "(group)"  # The field that lists a row's values of `per`.


def text_field(column: Column) -> str:
    """A key takes two fields, side by side: DuckDB 1.5 misreads a slice of a nested struct."""
    return f"{column.name} as text"


def table_field(name: str) -> str:
    """A table's fields become columns beside the source's keys, so they need names that no key has."""
    return PREFIX + name


def sql_type(output: Output) -> str:
    fields = {GROUP: "VARCHAR[]"} if output.by_group else {}
    for column in output.columns:
        fields |= {column.name: column.type.sql} | ({text_field(column): "VARCHAR"} if column.type.key else {})
    if output.reads_rows and not output.adds_to_rows:
        fields = {table_field(name): kind for name, kind in fields.items()}
    return f"STRUCT({', '.join(f'{identifier(name)} {kind}' for name, kind in fields.items())})"


def rows(output: Output, results: pa.StructArray) -> pa.StructArray:
    if not any(column.type.key for column in output.columns):
        return results
    return _struct(_fields(output.columns, results.flatten()))


def table(output: Output, results: pa.Table) -> pa.LargeListArray:
    """As one list, for the query to unnest."""
    arrays = [arrow.whole(column) for column in results.columns]
    keys = len(arrays) - len(output.columns)
    fields = {GROUP: _lists(arrays[:keys], len(results))} if output.by_group else {}
    fields |= _fields(output.columns, arrays[keys:])
    packed = _struct({table_field(name): array for name, array in fields.items()})
    return pa.LargeListArray.from_arrays(arrow.from_numpy(np.array([0, len(results)])), packed)


def _fields(columns: Sequence[Column], arrays: list[pa.Array]) -> dict[str, pa.Array]:
    fields = {}
    for column, array in zip(columns, arrays, strict=True):
        if not column.type.key:
            fields[column.name] = array
        elif pa.types.is_signed_integer(array.type):  # Much quicker to cast back than text.
            fields[column.name] = arrow.typed(array, pa.int64())
            fields[text_field(column)] = pa.nulls(len(array), arrow.TEXT)
        else:
            fields[column.name] = pa.nulls(len(array), pa.int64())
            fields[text_field(column)] = arrow.typed(array, arrow.TEXT)
    return fields


def _lists(keys: list[pa.Array], n: int) -> pa.Array:
    if not keys:
        return pa.nulls(n, pa.large_list(arrow.TEXT))
    texts = arrow.joined([arrow.typed(key, arrow.TEXT) for key in keys])
    if len(keys) > 1:
        texts = texts.take(arrow.from_numpy(np.arange(len(texts)).reshape(len(keys), n).T.ravel()))
    return pa.LargeListArray.from_arrays(arrow.from_numpy(np.arange(0, len(texts) + 1, len(keys))), texts)


def _struct(fields: dict[str, pa.Array]) -> pa.StructArray:
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))

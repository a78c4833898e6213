"""The shortcuts that move a vector in and out without Python. Each returns 0 to leave the vector to Python."""

import numpy as np

from duckclust.core.kernels.jit import inline
from duckclust.transport.native import api
from duckclust.transport.native.memory import ARRAY_BYTES, array, callback, copy, record, struct


class Tray(record("first_row", "n", "capacity", "columns", "width", "others", "options", "batches", "room")):  # type: ignore[misc]
    """Where one thread puts the rows of a piece.

    Numbers and dates are laid out alike in DuckDB and Arrow, and are copied to their place. The other columns go
    through the chunk `others` to DuckDB's converter, which writes a batch at `batches` while there is `room`.
    """


class Column(record("field", "size", "values", "nulls", "has_nulls", "other")):  # type: ignore[misc]
    """A field of the sent struct: the `size` of its values and their addresses, or else its place in `others`."""


class Window(record("first_row", "n", "vector")):  # type: ignore[misc]
    """The results of a piece's rows."""


_TRAY, _COLUMN, _WINDOW = np.dtype(Tray), np.dtype(Column), np.dtype(Window)


@callback
def sink(address: int, chunk: int, out: int) -> int:
    """Add the rows to a tray, and number them. A fit leaves every tray with no capacity, so none outlives its job."""
    tray, n = struct(address, _TRAY), api.data_chunk_get_size(chunk)
    if tray.n + n > tray.capacity or not tray.room:
        return 0
    rows = api.data_chunk_get_vector(chunk, 1)
    for column in array(tray.columns, tray.width, _COLUMN):
        vector = api.struct_vector_get_child(rows, column.field)
        if column.size:
            copy(column.values + tray.n * column.size, api.vector_get_data(vector), n * column.size)
            column.has_nulls |= _mark_nulls(api.vector_get_validity(vector), column.nulls + tray.n, n)
        else:
            api.vector_reference_vector(api.data_chunk_get_vector(tray.others, column.other), vector)
    if tray.others:
        api.data_chunk_set_size(tray.others, n)
        failed = api.data_chunk_to_arrow(tray.options, tray.others, tray.batches)
        api.data_chunk_reset(tray.others)  # It must not keep the database's buffers.
        if failed:
            return 0
        tray.batches += ARRAY_BYTES
        tray.room -= 1
    numbers, first = array(api.vector_get_data(out), n, np.int64), tray.first_row + tray.n
    for i in range(n):
        numbers[i] = first + i
    tray.n += n
    return 1


@callback
def fetch(address: int, chunk: int, out: int) -> int:
    """Select the rows' results from a window, by their numbers."""
    window, n = struct(address, _WINDOW), api.data_chunk_get_size(chunk)
    numbers, selection = array(argument(chunk, 0), n, np.int64), api.create_selection_vector(n)
    places = array(api.selection_vector_get_data_ptr(selection), n, np.uint32)
    first, size, inside = window.first_row, window.n, True
    for i in range(n):
        place = numbers[i] - first
        inside &= (place >= 0) & (place < size)
        places[i] = place
    if inside:
        api.vector_reference_vector(out, window.vector)
        api.slice_vector(out, selection, n)
    api.destroy_selection_vector(selection)
    return 1 if inside else 0


@inline
def argument(chunk: int, i: int) -> int:
    """The address of its values."""
    return api.vector_get_data(api.data_chunk_get_vector(chunk, i))


@inline
def is_null(validity: int, i: int) -> bool:
    """`validity` has a bit for each row, or is a null pointer if no row is NULL."""
    return validity != 0 and not array(validity + (i >> 3), 1, np.uint8)[0] >> (i & 7) & 1


@inline
def _mark_nulls(validity: int, address: int, n: int) -> bool:
    """Whether there are any."""
    nulls, found = array(address, n, np.bool_), False
    for start in range(0, n if validity else 0, 64):
        if array(validity + start // 8, 1, np.int64)[0] != -1:
            for i in range(start, min(start + 64, n)):
                nulls[i] = is_null(validity, i)
                found |= nulls[i]
    return found

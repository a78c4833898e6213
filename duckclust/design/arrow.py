"""Single columns between Arrow and NumPy.

These go through buffers because `pa.array` and `to_numpy` import pandas, which doubles start-up.
"""

import functools
import itertools
import re
import uuid
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.arrays import Flags, Floats
from duckclust.errors import DuckclustError

UNSIGNED = pa.decimal256(39, 0)
TEXT = pa.large_string()

_arrow_type = functools.cache(pa.from_numpy_dtype)
_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DECIMALS = pa.decimal32(1), pa.decimal64(1), pa.decimal128(1), pa.decimal256(1)
_NUMBERS = {
    kind.id for kind in (*map(pa.type_for_alias, [*_INTEGERS, "bool", "float16", "float", "double"]), *_DECIMALS)
}
_TEXTS = {kind.id for kind in (pa.string(), pa.large_string(), pa.string_view())}
_LISTS = {kind(pa.null()).id for kind in (pa.list_, pa.large_list, pa.list_view, pa.large_list_view)}
_TICKS_A_DAY = {"s": 86_400.0, "ms": 8.64e7, "us": 8.64e10, "ns": 8.64e13}


def from_numpy(values: np.ndarray, valid: Flags | None = None) -> pa.Array:
    """Numbers, without a copy. The Arrow array keeps `values` alive."""
    mask = None if valid is None or np.count_nonzero(valid) == len(valid) else validity(valid)
    buffers = [mask, pa.py_buffer(np.ascontiguousarray(values))]
    return pa.Array.from_buffers(_arrow_type(values.dtype), len(values), buffers)


def validity(valid: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(valid, bitorder="little"))


def from_flags(flags: Flags | list[bool]) -> pa.Array:
    return from_numpy(np.asarray(flags, np.int8)).cast(pa.bool_())


def from_texts(texts: Iterable[str | None]) -> pa.Array:
    given = list(texts)
    encoded = [text.encode() if text else b"" for text in given]
    offsets = np.fromiter(itertools.accumulate(map(len, encoded), initial=0), np.int64, len(given) + 1)
    mask = validity(np.array([text is not None for text in given], bool)) if None in given else None
    buffers = [mask, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(TEXT, len(given), buffers)


def typed(array: pa.Array, kind: pa.DataType) -> pa.Array:
    """A cast takes as long as a small fit's arithmetic, even when it changes nothing."""
    return array if array.type == kind else array.cast(kind)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def joined(arrays: list[pa.Array]) -> pa.Array:
    """One alone is not copied."""
    return arrays[0] if len(arrays) == 1 else pa.concat_arrays(arrays)


def raw(array: pa.Array) -> np.ndarray:
    """A read-only view of integers or floats. What stands in the place of a NULL is arbitrary."""
    dtype = _dtype(array.type)
    return np.frombuffer(array.buffers()[1] or b"", dtype, len(array), array.offset * dtype.itemsize)


def side_by_side(columns: list[pa.Array], stride: int) -> Floats | None:
    """Columns of doubles as the rows of a matrix, with no copy, if they start `stride` items apart in one buffer."""
    buffers, size, n = [column.buffers()[1] for column in columns], 8 * stride, len(columns)
    first = whole = buffers[0]
    while whole.parent:
        whole = whole.parent
    start, places = first.address - whole.address, [own.address - first.address for own in buffers]
    if places != [*range(0, n * size, size)] or start + n * size > whole.size:
        return None
    if any(column.offset or column.type != pa.float64() for column in columns) or not whole.is_mutable:
        return None
    return np.frombuffer(whole, np.float64, n * stride, start).reshape(n, stride)


def flags(array: pa.Array) -> Flags:
    return raw(array.cast(pa.uint8())).view(np.bool_)


def filled(array: pa.Array, blank: float) -> np.ndarray:
    """Integers or floats with `blank` for NULL."""
    return np.where(flags(array.is_valid()), raw(array), np.array(blank)) if array.null_count else raw(array)


def all_finite(array: pa.Array) -> bool:
    return pa.types.is_floating(array.type) and not array.null_count and bool(np.isfinite(raw(array)).all())


def is_number(kind: pa.DataType) -> bool:
    return kind.id in _NUMBERS


def is_moment(kind: pa.DataType) -> bool:
    return bool(pa.types.is_date32(kind) or pa.types.is_timestamp(kind))


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXTS


def is_category(kind: pa.DataType) -> bool:
    return is_text(kind) or pa.types.is_dictionary(kind) or pa.types.is_null(kind)


def is_vector(kind: pa.DataType) -> bool:
    return kind.id in _LISTS or pa.types.is_fixed_size_list(kind)


def numbers(array: pa.Array) -> np.ndarray:
    """Any number column, or dates in days, with NaN for NULL. Integers stay integers when none is missing."""
    if is_moment(array.type):
        return _days(array)
    if pa.types.is_decimal(array.type):
        array = from_numpy(_decimals(array), flags(array.is_valid()))
    elif pa.types.is_boolean(array.type):
        array = array.cast(pa.uint8())
    elif pa.types.is_null(array.type):
        return np.full(len(array), np.nan)
    return filled(array, np.nan)


def plain(array: pa.Array) -> pa.Array:
    """DuckDB's extension types, and its optional string layouts, as ordinary Arrow types."""
    if is_text(array.type):
        return typed(array, TEXT)
    if not isinstance(array.type, pa.BaseExtensionType):
        return array
    match getattr(array.type, "type_name", array.type.extension_name):
        case "arrow.bool8":
            return array.storage.cast(pa.bool_())
        case "hugeint":
            return array.storage.view(pa.decimal128(38, 0))
        case "uhugeint":
            return _widened(array.storage)
        case "bignum":
            return pa.array([v and _bignum(v) for v in array.storage.to_pylist()], pa.float64())
        case "arrow.uuid":
            return from_texts(v and str(uuid.UUID(bytes=v)) for v in array.storage.to_pylist())
    return plain(array.storage)


def unsigned(array: pa.Array) -> pa.Array:
    """`plain` for a column of UHUGEINT, or of lists of it, which DuckDB sends as signed decimals."""
    if is_vector(array.type):
        offsets = np.append(0, np.cumsum(filled(pc.list_value_length(array), 0), dtype=np.int64))
        return pa.LargeListArray.from_arrays(from_numpy(offsets), unsigned(array.flatten()), mask=array.is_null())
    return _widened(array) if pa.types.is_decimal128(array.type) else plain(array)


def texts(values: pa.Array) -> list[str]:
    return list(typed(values, TEXT).to_pylist())


def encoded(array: pa.Array) -> pa.DictionaryArray:
    return array if pa.types.is_dictionary(array.type) else pc.dictionary_encode(array)


def spread_over(coded: pa.DictionaryArray, values: np.ndarray, blank: float) -> np.ndarray:
    """From a value for each entry of the dictionary, one for each row."""
    return np.append(values, np.array(blank)).take(filled(coded.indices, -1))


def comparable(values: pa.Array) -> pa.Array:
    """Floats as SQL groups them: -0 is 0. NaN and infinity, also of a date, are missing."""
    if is_moment(values.type):
        return from_numpy(_ticks(values), np.isfinite(_days(values))).view(values.type)
    if not pa.types.is_floating(values.type):
        return values
    numbers = filled(values, np.nan)
    return from_numpy(numbers + 0.0, np.isfinite(numbers)).cast(values.type)


def require_key(column: str, kind: pa.DataType) -> None:
    """A key must be able to be sorted, and written as text."""
    if pa.types.is_nested(kind) or pa.types.is_interval(kind) or "binary" in str(kind):
        raise wrong_type(column, kind, "numbers, text, booleans or dates")


def wrong_type(column: str, kind: pa.DataType, needed: str) -> DuckclustError:
    shown = "ENUM" if pa.types.is_dictionary(kind) else re.split(r"[^a-z_]", str(kind))[0]
    return DuckclustError(
        f"column {column!r} has type {'text' if is_text(kind) else shown}, but must hold {needed}. Convert it in a CTE."
    )


def _ticks(array: pa.Array) -> np.ndarray:
    return raw(array.view(pa.int32() if pa.types.is_date32(array.type) else pa.int64()))


def _days(array: pa.Array) -> Floats:
    """Since 1970. DuckDB writes an infinite date as the largest integer."""
    ticks = _ticks(array)
    known = flags(array.is_valid()) & (np.abs(ticks) != np.iinfo(ticks.dtype).max)
    return np.where(known, ticks / _TICKS_A_DAY.get(getattr(array.type, "unit", ""), 1.0), np.nan)


@functools.cache
def _dtype(kind: pa.DataType) -> np.dtype:
    letter = "f" if pa.types.is_floating(kind) else "u" if pa.types.is_unsigned_integer(kind) else "i"
    return np.dtype(f"{letter}{kind.byte_width}")


def _decimals(array: pa.Array) -> Floats:
    """Dividing the stored integer gives the double nearest the decimal; Arrow's cast can be one off."""
    if array.type.byte_width > 16:
        return raw(array.cast(pa.string()).cast(pa.float64()))
    array = array.cast(pa.decimal128(38, array.type.scale)) if array.type.byte_width != 16 else array
    low, high = np.frombuffer(array.buffers()[1], np.int64, 2 * len(array), 16 * array.offset).reshape(-1, 2).T
    return (low + (high.astype(np.float64) + (low < 0)) * 2.0**64) / 10.0**array.type.scale


def _widened(array: pa.Array) -> pa.Array:
    """Integers of 128 bits with no sign, which need a wider decimal than DuckDB gives them."""
    stored = np.frombuffer(array.buffers()[1] or b"", np.uint64, 2 * len(array), 16 * array.offset)
    words = np.zeros((len(array), 4), np.uint64)
    words[:, :2] = stored.reshape(-1, 2)
    return pa.Array.from_buffers(UNSIGNED, len(array), [validity(flags(array.is_valid())), pa.py_buffer(words)])


def _bignum(stored: bytes) -> float:
    """Three bytes of header, then the digits; a negative number has all its bits flipped."""
    digits = int.from_bytes(stored[3:], "big")
    return float(digits if stored[0] & 0x80 else digits - (256 ** (len(stored) - 3) - 1))

"""The shortcut that scores a vector with stored models, and writes the results, without Python."""

import numpy as np

from duckclust.core import stacked
from duckclust.core.arrays import Floats
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import padded
from duckclust.transport.native import api, memo
from duckclust.transport.native.copying import argument, is_null
from duckclust.transport.native.memory import array, callback, record, struct

BLANK, DOUBLE, ORDINAL, LIST = range(4)  # The kinds of result column.
READ_AS_NUMBERS = api.DOUBLE, api.FLOAT, api.BIGINT, api.INTEGER, api.HUGEINT


_FIELDS = (
    "ticket",
    "given",
    "inputs",
    "n_inputs",
    "outputs",
    "n_outputs",
    "x",
    "table",
    "fits",
    "length",
    "unseen",
    "last",
)


class Scorer(record(*_FIELDS, *stacked.Shape._fields)):  # type: ignore[misc]
    """One thread's view of `StackedFits`. `given` says that Python has filled the rows of `x` that memos stand for."""


class Input(record("row", "width", "type", "field", "divisor", "memo")):  # type: ignore[misc]
    """Some rows of `x`: from a field of one of the types `READ_AS_NUMBERS`, or else from a memo."""


_SCORER, _INPUT, _MEMO = np.dtype(Scorer), np.dtype(Input), np.dtype(memo.Memo)
_padded = inline(padded)


@callback
def score(address: int, chunk: int, out: int) -> int:
    own, n = struct(address, _SCORER), api.data_chunk_get_size(chunk)
    if array(argument(chunk, 0), n, np.int64)[0] != own.ticket:
        return 0
    height, length = own.dense + own.categories + 1, _padded(n)
    x = array(own.x, (height, length), np.float64)
    if not _read(own, api.data_chunk_get_vector(chunk, 1), x, n):
        return 0
    shape = stacked.Shape(own.kind, own.dense, own.categories, own.width, own.size)
    table = array(own.table, (own.fits, own.length), np.float64)
    unseen = array(own.unseen, (own.fits, own.dense + own.width), np.bool_)
    results = stacked.score(x, n, shape, table, unseen, array(own.last, own.fits, np.int64))
    for j, kind in enumerate(array(own.outputs, own.n_outputs, np.int64)):
        _write(api.struct_vector_get_child(out, j), kind, results[j:], n)
    return 1


@inline
def _read(own: Scorer, rows: int, x: Floats, n: int) -> bool:
    if own.fits == 1:
        for i in range(n if not own.given else 0):
            x[-1, i] = 0.0
    for part in array(own.inputs, own.n_inputs, _INPUT):
        out = x[part.row : part.row + part.width]
        if not part.memo:
            _read_numbers(api.struct_vector_get_child(rows, part.field), part.type, part.divisor, out[0], n)
        elif own.given:
            memo.learn(struct(part.memo, _MEMO), rows, out, n)
        elif not memo.recall(struct(part.memo, _MEMO), rows, out, n):
            return False
    own.given = False
    return True


@inline
def _read_numbers(vector: int, kind: int, divisor: int, out: Floats, n: int) -> None:
    address, validity = api.vector_get_data(vector), api.vector_get_validity(vector)
    if kind == api.DOUBLE:
        _convert(array(address, n, np.float64), out)
    elif kind == api.FLOAT:
        _convert(array(address, n, np.float32), out)
    elif kind == api.BIGINT:
        _convert(array(address, n, np.int64), out)
    elif kind == api.HUGEINT:
        words = array(address, (n, 2), np.int64)
        for i in range(n):  # As `arrow.numbers` does, to the last bit.
            out[i] = words[i, 0] + (np.float64(words[i, 1]) + (words[i, 0] < 0)) * 2.0**64
    else:
        _convert(array(address, n, np.int32), out)
    for i in range(n if divisor != 1 else 0):  # A decimal.
        out[i] /= divisor
    for i in range(n if validity else 0):
        out[i] = np.nan if is_null(validity, i) else out[i]


@inline
def _convert(values: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(values)):
        out[i] = values[i]


@inline
def _write(vector: int, kind: int, results: Floats, n: int) -> None:
    """From the first row of the results, or for a list from all of them."""
    if kind == LIST:
        _write_lists(vector, results, n)
    elif kind == DOUBLE:
        values = array(api.vector_get_data(vector), n, np.float64)
        _convert(results[0, :n], values)
        _mark_gaps(vector, values)
    elif kind == ORDINAL:
        ordinals = array(api.vector_get_data(vector), n, np.int32)
        for i in range(n):
            ordinals[i] = results[0, i] + 1 if results[0, i] >= 0 else 0
        _mark_gaps(vector, results[0, :n])
    else:
        api.vector_ensure_validity_writable(vector)
        words = array(api.vector_get_validity(vector), (n + 63) // 64, np.int64)
        for i in range(len(words)):
            words[i] = 0


@inline
def _write_lists(vector: int, results: Floats, n: int) -> None:
    size = len(results)
    api.list_vector_reserve(vector, n * size)
    api.list_vector_set_size(vector, n * size)
    child = api.list_vector_get_child(vector)
    entries = array(api.vector_get_data(vector), 2 * n, np.int64)  # An offset and a length for each.
    items = array(api.vector_get_data(child), n * size, np.float64)
    for i in range(n):
        entries[2 * i], entries[2 * i + 1] = i * size, size
    for j in range(size):
        for i in range(n):
            items[i * size + j] = results[j, i]
    _mark_gaps(child, items)


@inline
def _mark_gaps(vector: int, values: Floats) -> None:
    """Whatever is not finite becomes NULL."""
    complete = True
    for i in range(len(values)):
        complete &= np.isfinite(values[i])
    if not complete:
        api.vector_ensure_validity_writable(vector)
        bits = array(api.vector_get_validity(vector), (len(values) + 7) // 8, np.uint8)
        for i in range(len(values)):
            if not np.isfinite(values[i]):
                bits[i >> 3] &= ~(1 << (i & 7))

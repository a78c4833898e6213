"""Remembers what Python made of the values of some columns, by their bytes.

So compiled code can read categories, dates, groups and transformed terms without knowing what any of them means.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline
from duckclust.transport.native import api
from duckclust.transport.native.copying import is_null
from duckclust.transport.native.memory import array, copy, record

SLOT_BITS = 17
LONGEST_KEY = 64  # In words. Rows with longer values are left to Python.

_INLINED = 12  # The bytes of text that `duckdb_string_t` holds in itself, after its length.
_SCRAMBLE = np.uint64(0x9E3779B97F4A7C15)


class Part(record("field", "size", "is_text", "values", "validity")):  # type: ignore[misc]
    """One column of a key: its place in the sent struct, the size of its values, and the present vector's addresses."""


class Memo(record("parts", "n_parts", "slots", "keys", "keys_end", "keys_room", "values", "n", "room")):  # type: ignore[misc]
    """A hash table with linear probing. A slot is 0, or the place among `keys` of: an entry's number, then its key."""


_PART = np.dtype(Part)


@inline
def recall(memo: Memo, rows: int, out: Floats, n: int) -> bool:
    """Fill n columns of `out` from the struct vector `rows`. False if some row is not known."""
    keys, slots, values = _attach(memo, rows, len(out))
    for i in range(n):
        length = _spell(memo, keys, i)
        place = slots[_probe(slots, keys, memo.keys_end + 1, length)] if length else 0
        if not place:
            return False
        for j in range(len(out)):
            out[j, i] = values[keys[place], j]
    return True


@inline
def learn(memo: Memo, rows: int, given: Floats, n: int) -> None:
    """Enter the rows that are new, while there is room."""
    keys, slots, values = _attach(memo, rows, len(given))
    for i in range(n):
        if memo.n == memo.room or memo.keys_end + 2 * (LONGEST_KEY + 1) > memo.keys_room:
            return
        length = _spell(memo, keys, i)
        slot = _probe(slots, keys, memo.keys_end + 1, length)
        if length and not slots[slot]:
            slots[slot], keys[memo.keys_end] = memo.keys_end, memo.n
            for j in range(len(given)):
                values[memo.n, j] = given[j, i]
            memo.n += 1
            memo.keys_end += 1 + length


@inline
def _attach(memo: Memo, rows: int, width: int) -> tuple[Ints, Ints, Floats]:
    """Point the parts at this vector. Returns the keys, the slots and the values."""
    for part in array(memo.parts, memo.n_parts, _PART):
        vector = api.struct_vector_get_child(rows, part.field)
        part.values, part.validity = api.vector_get_data(vector), api.vector_get_validity(vector)
    keys, slots = array(memo.keys, memo.keys_room, np.int64), array(memo.slots, 1 << SLOT_BITS, np.int32)
    return keys, slots, array(memo.values, (memo.room, width), np.float64)


@inline
def _spell(memo: Memo, keys: Ints, i: int) -> int:
    """Write a row's key after the last entry's: for each part its size, or -1 for NULL, and then its bytes.

    Returns the key's length in words, or 0 if it has no part or is too long.
    """
    start = end = memo.keys_end + 1
    for part in array(memo.parts, memo.n_parts, _PART):
        address, size = part.values + i * part.size, -1 if is_null(part.validity, i) else part.size
        if part.is_text and size > 0:
            size = array(address, 1, np.uint32)[0]
            address = address + 4 if size <= _INLINED else array(address + 8, 1, np.int64)[0]
        words = (size + 7) // 8
        if end + 1 + words > start + LONGEST_KEY:
            return 0
        keys[end + words] = 0
        keys[end] = size
        copy(memo.keys + 8 * (end + 1), address, max(size, 0))
        end += 1 + words
    return end - start


@inline
def _probe(slots: Ints, keys: Ints, start: int, length: int) -> int:
    """The slot of the key at `start`, or the free one where it belongs. No key is the start of another."""
    digest = np.uint64(0)
    for j in range(length):
        digest = (digest ^ (digest >> np.uint64(29)) ^ np.uint64(keys[start + j])) * _SCRAMBLE
    slot = np.int64(digest >> np.uint64(64 - SLOT_BITS))
    while slots[slot]:
        matched = 0
        while matched < length and keys[slots[slot] + 1 + matched] == keys[start + matched]:
            matched += 1
        if matched == length:
            break
        slot = (slot + 1) % len(slots)
    return slot  # type: ignore[return-value]

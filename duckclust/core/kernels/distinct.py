"""The canonical form of a table: its distinct rows in ascending order.

An algorithm that starts from this form cannot depend on the order of the rows, and does no work
for duplicates, of which survey tables are full.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import mix
from duckclust.core.kernels.simd import bits, item

_STRIDE = 0x2545F4914F6CDD1D  # Sets the columns' hashes apart. They are summed, so that none waits for the last.


def distinct(x: Floats) -> tuple[Floats, Ints]:
    """The distinct rows, sorted by the first column and then the next, and each row's place in them."""
    first, inverse = collapse(x)
    unique = x if len(first) == len(x) else x.take(first, axis=0)
    order = ascending(unique)
    place = np.empty(len(order), np.int64)
    place[order] = np.arange(len(order))
    return unique.take(order, axis=0), place[inverse]


def collapse(x: Floats) -> tuple[Ints, Ints]:
    """Where each distinct row first occurs, and for every row the number of its distinct row."""
    slots = np.zeros(2 << len(x).bit_length(), np.uint32)
    first, inverse = np.empty(len(x), np.int64), np.empty(len(x), np.int64)
    return first[: _collapse(x, slots, first, inverse)], inverse


def ascending(x: Floats) -> Ints:
    """The order that sorts rows by the first column, then the next."""
    order = np.argsort(x[:, 0])
    _sort_ties(x, order)
    return order


@inline
def _compare(x: Floats, a: int, b: int) -> float:
    """Negative, zero or positive as row a is before, equal to or after row b."""
    for c in range(x.shape[1]):
        if item(x, (a, c)) != item(x, (b, c)):
            return item(x, (a, c)) - item(x, (b, c))
    return 0.0


@kernel
def _collapse(x: Floats, slots: np.ndarray, first: Ints, inverse: Ints) -> int:
    """An open-addressing hash table; a slot holds a distinct row's number plus one."""
    mask, found = len(slots) - 1, 0
    for i in range(len(x)):  # Hashing first lets the probes below overlap their cache misses.
        key = 0
        for c in range(x.shape[1]):
            key += mix(c * _STRIDE, bits(item(x, (i, c)) + 0.0))  # Adding zero turns -0.0 into 0.0.
        inverse[i] = key & mask
    for i in range(len(x)):
        slot = inverse[i]
        while slots[slot] and _compare(x, first[slots[slot] - 1], i) != 0:
            slot = (slot + 1) & mask
        if not slots[slot]:
            first[found] = i
            found += 1
            slots[slot] = found
        inverse[i] = slots[slot] - 1
    return found


@kernel
def _sort_ties(x: Floats, order: Ints) -> None:
    """Finish a sort by the first column: merge sort each run of equal values."""
    spare = np.empty(len(order), np.int64)
    start = 0
    for stop in range(1, len(order) + 1):
        if stop < len(order) and x[order[stop], 0] == x[order[start], 0]:
            continue
        width = 1
        while width < stop - start:
            for left in range(start, stop - width, 2 * width):
                _merge(x, order, spare, left, left + width, min(left + 2 * width, stop))
            width *= 2
        start = stop


@inline
def _merge(x: Floats, order: Ints, spare: Ints, left: int, middle: int, stop: int) -> None:
    for i in range(left, middle):
        spare[i] = order[i]
    a, b = left, middle
    while a < middle:
        if b < stop and _compare(x, order[b], spare[a]) < 0:
            order[a + b - middle] = order[b]
            b += 1
        else:
            order[a + b - middle] = spare[a]
            a += 1

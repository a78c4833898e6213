"""Tables of the rdists between every two rows. Each pair is measured once, and as `distance.rdist` would."""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.distance import rdists8
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, item, padded, store

_STRIP_CELLS, _STRIP_ROWS = 1 << 16, (8, 128)  # A strip stays in the second-level cache.


def offsets(n: int) -> Ints:
    """In the order of SciPy's `pdist`, rows a < b are at `offsets[a] + b`."""
    a = np.arange(n)
    return a * (2 * n - a - 3) // 2 - 1


def condensed(x: Floats, l1: bool) -> Floats:
    """In that order, and with room for one more vector."""
    table = np.empty(len(x) * (len(x) - 1) // 2 + LANES)
    table[-LANES:] = 0.0
    _fill_all(x, l1, table, offsets(len(x)))
    return table


def square(x: Floats, l1: bool) -> Floats:
    """A line for each row, padded as a block is."""
    n = len(x)
    table = np.empty((n, padded(n)))
    _fill_all(x, l1, table.reshape(-1), np.arange(n) * table.shape[1])
    threads.ranges(lambda top, bottom: _mirror(table, top, bottom), n, _STRIP_ROWS[1])
    table[:, n:] = table[:, n - 1 : n]
    return table


def _fill_all(x: Floats, l1: bool, table: Floats, offset: Ints) -> None:
    size, stop = int(np.clip(_STRIP_CELLS // x.shape[1], *_STRIP_ROWS)) // LANES * LANES, threads.current().stop
    threads.ranges(lambda top, bottom: _fill(x, l1, table, offset, top, bottom, stop), len(x), size)
    threads.checkpoint()


@kernel
def _fill(x: Floats, l1: bool, table: Floats, offset: Ints, top: int, bottom: int, stop: Flags) -> None:
    """From these rows to all later ones, eight by eight."""
    n, d = x.shape
    strip, panel, patch = np.zeros((bottom - top + LANES, d)), np.zeros((d, LANES)), np.empty((LANES, LANES))
    for a in range(top, bottom):
        for c in range(d):
            strip[a - top, c] = item(x, (a, c))
    for left in range(top, n, LANES):
        if stop[0]:
            return
        width = min(LANES, n - left)
        _transpose(x, left, width, panel)
        for first in range(top, min(bottom, left + 1), LANES):
            p = first - top  # Spelling out the flag lets each branch compile without it.
            found = rdists8(panel, 0, strip, p, True) if l1 else rdists8(panel, 0, strip, p, False)
            if first < left and width == LANES:
                for r in range(LANES):
                    store(table, item(offset, first + r) + left, found[r])
                continue
            for r in range(LANES):
                store(patch, (r, 0), found[r])
                for b in range(max(first + r + 1, left), left + width):
                    table[offset[first + r] + b] = patch[r, b - left]


@inline
def _transpose(x: Floats, first: int, count: int, panel: Floats) -> None:
    """Copy up to eight rows into the lanes of a panel, which then stays in the first-level cache."""
    for b in range(count):
        for c in range(len(panel)):
            panel[c, b] = item(x, (first + b, c))


@kernel
def _mirror(table: Floats, top: int, bottom: int) -> None:
    """Complete these lines, up to the diagonal."""
    for left in range(0, bottom, LANES):
        for a in range(max(top, left), bottom):
            for b in range(left, min(left + LANES, a + 1)):
                table[np.uint64(a), np.uint64(b)] = item(table, (b, a)) if b < a else 0.0

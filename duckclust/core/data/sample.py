"""A weighted sample of distinct rows that stands in for the table while a method searches.

Rows are picked by a hash of their values, so their order cannot matter. That makes all copies of a
row stand or fall together, so a first pass counts the weight behind each hash. The sample is then a
priority sample (Duffield, Lund and Thorup, 2007) that also favours rows by their reach: by default their
distance from the mean, where small clusters hide (Bachem, Lucic and Krause, 2018). Its weights are
corrected for both.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import collapse, distinct
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.rng import mix
from duckclust.core.kernels.simd import bits, item
from duckclust.core.lazy import lazy
from duckclust.core.stats.moments import Spread

_BUCKETS = 1 << 15
_MIXER = 0x2545F4914F6CDD1D
_ROUNDED_BITS = 30  # Left out of the hash where they can be, so that rounding upstream cannot change the sample.
_MOST_ALIKE = 8  # Different rows that may share a hash.

# How much each row of a block is favoured: about 2 on average, and never near 0.
Reach = Callable[[Block], Floats]


@dataclass(frozen=True)
class Sample:
    """Distinct rows in ascending order. Weights are on a scale of their own."""

    x: Floats
    w: Floats
    complete: bool  # Whether every distinct row is here.

    @lazy
    def block(self) -> Block:
        return Block.of(self.x, self.w)


class _Collision(Exception):
    """Many different rows have one hash."""


class Sampler:
    """Draws from one table, whose weights are counted only once."""

    def __init__(self, rows: Rows, spread: Spread, seed: int) -> None:
        self.rows, self.spread, self.seed = rows, spread, seed
        # Weights become whole numbers small enough that their sums are exact in any order.
        self._lift = 2.0 ** (52 - rows.n.bit_length()) / float(exact.power_above(rows.extent.heaviest))
        self._masses: dict[int, Floats] = {}

    def draw(self, size: int, reach: Reach | None = None) -> Sample:
        """All the distinct rows or, if there are more, about `size` of them."""
        if self.rows.n <= size:
            return Sample(*_merged(self.rows.map(_lifted, self._lift)), complete=True)
        try:
            return self._draw(size, reach, _ROUNDED_BITS)
        except _Collision:  # Outliers have pulled the mean so far that the other rows differ only in late digits.
            return self._draw(size, reach, 0)

    def _draw(self, size: int, reach: Reach | None, dropped_bits: int) -> Sample:
        keys = _Keys(self.spread, self.seed, dropped_bits, reach)
        if dropped_bits not in self._masses:
            self._masses[dropped_bits] = self.rows.reduce(_block_masses, keys, self._lift)
        mass = self._masses[dropped_bits]
        limit = _first_limit(mass, self.rows.n, size)
        while True:
            x, w = _merged(self.rows.map(_admitted, keys, mass, self._lift, limit, size))
            if w.sum() == mass.sum() and len(x) <= size:
                return Sample(x, w, complete=True)
            if len(x) > size:
                break
            limit *= max(1.5, 1.3 * size / (len(x) + 1))
        priority, importance = _priorities(*keys.checked(x), mass)
        cutoff = np.partition(priority, size)[size]
        chosen = priority <= cutoff
        inclusion = np.minimum(1.0, importance * cutoff)
        return Sample(x[chosen], (w / inclusion)[chosen], complete=False)


@dataclass(frozen=True)
class _Keys:
    """Gives each row of a block its hash and its reach."""

    spread: Spread
    seed: int
    dropped_bits: int
    reach: Reach | None

    def __call__(self, block: Block) -> tuple[Ints, Floats]:
        keys, from_mean = _hash(block.padded_x, block.n, self.spread.mean, self.spread.sd, self.seed, self.dropped_bits)
        return keys, self.reach(block) if self.reach else from_mean

    def checked(self, x: Floats) -> tuple[Ints, Floats]:
        """For distinct rows. A collision in one block is one in the table, so row order cannot decide it."""
        keys, reach = self(Block.of(x))
        ordered = np.sort(keys)
        if self.dropped_bits and (ordered[_MOST_ALIKE:] == ordered[:-_MOST_ALIKE]).any():
            raise _Collision
        return keys, reach


def _first_limit(mass: Floats, n: int, size: int) -> float:
    """A priority below which a little over `size` distinct rows should fall. A miss costs one more pass."""
    filled = mass[mass > 0]
    empty = _BUCKETS - len(filled)
    rows = min(n, _BUCKETS * np.log(_BUCKETS / empty)) if empty else n  # Distinct ones, by linear counting.
    if rows <= 1.3 * size:
        return np.inf
    limit = 0.6 * size / rows / filled.mean()  # A row's reach is 2 on average.
    for _ in range(4):
        limit *= 1.25 * size / rows / np.minimum(2 * limit * filled, 1.0).mean()
    return limit


def _merged(pieces: list[tuple[Floats, Floats]]) -> tuple[Floats, Floats]:
    x, inverse = distinct(np.ascontiguousarray(np.concatenate([x for x, _ in pieces])))
    return x, np.bincount(inverse, np.concatenate([w for _, w in pieces]), len(x)).astype(np.float64)


def _lifted(block: Block, lift: float) -> tuple[Floats, Floats]:
    return block.x.T, np.ceil(block.w * lift)


def _block_masses(block: Block, keys: _Keys, lift: float) -> Floats:
    return _masses(keys(block)[0], block.padded_w, lift)


def _admitted(block: Block, keys: _Keys, mass: Floats, lift: float, limit: float, size: int) -> tuple[Floats, Floats]:
    priority, _ = _priorities(*keys(block), mass)
    x, w = _gather(block.padded_x, block.padded_w, np.flatnonzero(priority <= limit), lift)
    first, inverse = collapse(x)
    x = x.take(first, axis=0)
    if len(x) > size:  # Give up before every block has handed over its rows.
        keys.checked(x)
    return x, np.bincount(inverse, w, len(first)).astype(np.float64)


@kernel
def _gather(columns: Floats, weights: Floats, chosen: Ints, lift: float) -> tuple[Floats, Floats]:
    x, w = np.empty((len(chosen), len(columns))), np.empty(len(chosen))
    for i in range(len(chosen)):
        w[i] = np.ceil(weights[chosen[i]] * lift)
        for c in range(len(columns)):
            x[i, c] = item(columns, (c, chosen[i]))
    return x, w


@kernel
def _hash(x: Floats, n: int, center: Floats, sd: Floats, seed: int, dropped_bits: int) -> tuple[Ints, Floats]:
    """Each row's hash, and 1 plus its squared distance from the mean as a share of the average."""
    keys, reach = np.empty(n, np.int64), np.empty(n)
    variance = 1e-300
    for c in range(len(sd)):
        variance += sd[c] * sd[c]
    for i in range(n):
        keys[i], reach[i] = seed, 1.0
    for c in range(len(sd)):
        if sd[c] == 0:
            continue
        middle, share = center[c], 1 / variance
        nudge = sd[c] * np.pi / 1024  # Keeps round values off the edges of the digits that are kept.
        for i in range(n):
            step = item(x, (c, i)) - middle
            keys[i] = (keys[i] ^ (keys[i] >> 29) ^ (bits(step + nudge) >> dropped_bits)) * _MIXER
            reach[i] += step * step * share
    for i in range(n):
        keys[i] = mix(seed, keys[i])
    return keys, reach


@inline
def _bucket(key: int) -> int:
    return key & (_BUCKETS - 1)


@kernel
def _masses(keys: Ints, w: Floats, lift: float) -> Floats:
    mass = np.zeros(_BUCKETS)
    for i in range(len(keys)):
        mass[_bucket(keys[i])] += np.ceil(w[i] * lift)
    return mass


@kernel
def _priorities(keys: Ints, reach: Floats, mass: Floats) -> tuple[Floats, Floats]:
    """A uniform number over each row's importance, and that importance. The lowest are taken."""
    priority, importance = np.empty(len(keys)), np.empty(len(keys))
    for i in range(len(keys)):
        importance[i] = mass[_bucket(keys[i])] * reach[i]
        priority[i] = (((keys[i] >> 16) & (2**48 - 1)) + 0.5) / 2.0**48 / importance[i]
    return priority, importance

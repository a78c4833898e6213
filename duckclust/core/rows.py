"""The rows of one fit, as blocks that algorithms pass over."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, greater, greatest, least, lesser, load, padded
from duckclust.core.parts import LocalParts, Parts

R = TypeVar("R")


def block_rows(d: int) -> int:
    """Enough rows that Python's share of a pass is small; few enough that wide blocks stay small."""
    return max(256, min(1 << 16, (1 << 21) // max(d, 1)))


@dataclass
class Block:
    """Some rows, column by column. Both arrays are padded to whole vectors with a weightless real row."""

    x: Floats  # (features, padded rows)
    w: Floats
    n: int
    tags: dict[str, np.ndarray] = field(default_factory=dict)  # Other values of the n rows, by role.
    memo: dict[object, Any] = field(default_factory=dict)  # May be lost between passes.

    @classmethod
    def of(cls, x: Floats, w: Floats | None = None, **tags: np.ndarray) -> "Block":
        """From a matrix stored row by row."""
        columns = np.empty((x.shape[1], padded(len(x))))
        columns[:, : len(x)] = x.T
        return cls.finished(columns, w, len(x), tags)

    @classmethod
    def finished(cls, columns: Floats, w: Floats | None, n: int, tags: dict[str, np.ndarray]) -> "Block":
        """Fill in the padding of `columns`, whose first n rows are set."""
        columns[:, n:] = columns[:, n - 1 : n]
        return cls(columns, _unit_weights(n) if w is None else _padded_weights(w, n), n, tags)

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + self.w.nbytes * (2 + len(self.tags))  # One more for the memo.

    def over(self, columns: Floats) -> "Block":
        """The same rows with other columns, whose padding is still to be filled."""
        columns[:, self.n :] = columns[:, self.n - 1 : self.n]
        return self.but(columns)

    def but(self, x: Floats | None = None, w: Floats | None = None, **tags: np.ndarray) -> "Block":
        """The same rows with other columns, weights or tags."""
        return Block(self.x if x is None else x, self.w if w is None else w, self.n, self.tags | tags)


@dataclass(frozen=True)
class Extent:
    """The least and greatest value of each column, and the greatest weight."""

    low: Floats
    high: Floats
    heaviest: float

    def __or__(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extent(low, high, max(self.heaviest, other.heaviest))

    @functools.cached_property
    def origin(self) -> Floats:
        """The point of each range that is nearest zero. Subtracting it removes an offset and no digits."""
        return np.minimum(np.maximum(self.low, 0.0), self.high)

    @functools.cached_property
    def reach(self) -> Floats:
        """How far each column goes from `origin`."""
        return np.maximum(self.high - self.origin, self.origin - self.low)


@dataclass(frozen=True)
class Points:
    """All rows at once, row by row, for the methods that cannot stream."""

    x: Floats
    w: Floats
    tags: dict[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    """n rows of d finite features with positive weights. Sums over them never depend on their order."""

    parts: Parts[Block]
    n: int
    d: int
    steps: tuple[Callable[[Block], Block], ...] = ()
    known_extent: Extent | None = None

    @classmethod
    def of(cls, x: Floats, w: Floats | None = None, **tags: np.ndarray) -> "Rows":
        size = block_rows(x.shape[1])
        pieces = [slice(start, start + size) for start in range(0, len(x), size)]
        blocks = (Block.of(x[p], w if w is None else w[p], **{r: t[p] for r, t in tags.items()}) for p in pieces)
        return cls(LocalParts.of(blocks), *x.shape)

    def map(self, function: Callable[..., R], *args: Any) -> list[R]:
        return self.parts.map(functools.partial(_apply, self.steps, function, args))

    def reduce(self, function: Callable[..., R], *args: Any, merge: Callable[[R, R], R] = operator.add) -> R:
        """`function(block, *args)` over all blocks, merged."""
        return self.parts.reduce(functools.partial(_apply, self.steps, function, args), merge)

    def view(self, step: Callable[[Block], Block], d: int | None = None, extent: Extent | None = None) -> "Rows":
        """These rows changed by `step`, which runs again in every pass. `extent` may be loose."""
        return Rows(self.parts, self.n, self.d if d is None else d, (*self.steps, step), extent)

    def stored(self) -> "Rows":
        """A view computed once and for all. The rows it came from are used up."""
        if self.parts.on_disk:  # Writing them again costs more than many passes.
            return self
        parts = self.parts.replace(functools.partial(_apply, self.steps, Block.but, ()))
        return dataclasses.replace(self, parts=parts, steps=())

    def tag(self, role: str) -> "Rows":
        """A numeric tag as the only feature."""
        return self.view(lambda block: block.but(Block.of(block.tags[role][:, None]).x), 1)

    @functools.cached_property
    def extent(self) -> Extent:
        return self.known_extent or self.reduce(_extent, merge=operator.or_)

    def codes(self, role: str) -> Ints:
        """The values that a key tag takes, ascending."""
        return present(np.concatenate(self.map(lambda block: present(block.tags[role]))))

    def split(self, role: str) -> "dict[int, Rows]":
        """A copy of the rows for each value of a key tag."""
        found = self.parts.split(functools.partial(_apply, self.steps, _pieces, (role,)))
        return {code: Rows(parts, sum(parts.map(lambda b: b.n)), self.d) for code, parts in sorted(found.items())}

    def points(self) -> Points:
        blocks = self.map(Block.but)
        x = np.concatenate([b.x[:, : b.n].T for b in blocks], out=np.empty((self.n, self.d)))
        tags = {role: np.concatenate([b.tags[role] for b in blocks]) for role in blocks[0].tags}
        return Points(x, np.concatenate([b.w[: b.n] for b in blocks]), tags)


def present(codes: Ints) -> Ints:
    """`np.unique` for codes, several times faster: by counting where they are small, else by sorting."""
    if codes.max(initial=0) < 8 * len(codes):
        return np.flatnonzero(np.bincount(codes))
    ordered = np.sort(codes)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merges results that are tuples of sums."""
    return tuple(map(operator.add, a, b))


def _padded_weights(w: Floats | float, n: int) -> Floats:
    weights = np.empty(padded(n))
    weights[:n], weights[n:] = w, 0.0
    return weights


@functools.lru_cache(4)
def _unit_weights(n: int) -> Floats:
    """Unweighted blocks share one array, which then stays in the processor's cache."""
    return _padded_weights(1.0, n)


def _apply(steps: tuple[Callable[[Block], Block], ...], function: Callable[..., R], args: Any, block: Block) -> R:
    for step in steps:
        block = step(block)
    return function(block, *args)


def _pieces(block: Block, role: str) -> Iterator[tuple[int, Block]]:
    for code in present(block.tags[role]).tolist():
        own = np.flatnonzero(block.tags[role] == code)
        columns = block.x.take(np.resize(own, padded(len(own))), axis=1)
        yield code, Block.finished(columns, block.w[own], len(own), {r: tag[own] for r, tag in block.tags.items()})


def _extent(block: Block) -> Extent:
    low, high = ranges(block.x)
    return Extent(low, high, block.w.max())


@kernel
def ranges(columns: Floats) -> Floats:
    """The least and the greatest of each column, as two rows."""
    out = np.empty((2, len(columns)))
    for c in range(len(columns)):
        low = high = load(columns, (c, 0))
        for i in range(LANES, columns.shape[1], LANES):
            values = load(columns, (c, i))
            low, high = lesser(low, values), greater(high, values)
        out[0, c], out[1, c] = least(low), greatest(high)
    return out

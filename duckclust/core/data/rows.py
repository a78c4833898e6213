"""The rows of one fit, as blocks that algorithms pass over."""

import dataclasses
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import Block, Layout, block_rows, concatenate
from duckclust.core.data.parts import LocalParts, Parts, Tally
from duckclust.core.data.spill import Kept, SpillFile
from duckclust.core.kernels import threads
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, greater, greatest, least, lesser, load, splat
from duckclust.core.lazy import lazy

R = TypeVar("R")

_SMALL_TABLE = 1 << 17  # Past this, a table for each block would cost more than its rows.
_ROUNDING = 2.0**-50  # Four to eight steps of a double's last digit.
_SINGLE_ROUNDING = 2.0**-21  # The same for a FLOAT.


@dataclass(frozen=True)
class Extent:
    """The least and greatest value of each column, and the greatest weight. A bundle's has a row for each group."""

    low: Floats
    high: Floats
    heaviest: Any

    def __or__(self, other: "Extent") -> "Extent":
        low, high = np.minimum(self.low, other.low), np.maximum(self.high, other.high)
        return Extent(low, high, max(self.heaviest, other.heaviest))

    def beside(self, other: "Extent") -> "Extent":
        """With the other's columns after its own."""
        low, high = np.concatenate([self.low, other.low], axis=-1), np.concatenate([self.high, other.high], axis=-1)
        return Extent(low, high, self.heaviest)

    @lazy
    def origin(self) -> Floats:
        """The point of each range that is nearest zero. Subtracting it removes an offset and no digits."""
        return np.minimum(np.maximum(self.low, 0.0), self.high)

    @lazy
    def reach(self) -> Floats:
        """How far each column goes from `origin`."""
        return np.maximum(self.high - self.origin, self.origin - self.low)

    @lazy
    def constant(self) -> Flags:
        """The columns that vary by no more than rounding, such as (hours * 15.3) / hours."""
        span, size = self.high - self.low, np.abs(self.origin)
        constant = span <= _ROUNDING * size
        if (near := (span <= _SINGLE_ROUNDING * size) & ~constant).any():
            near &= size < 2**20  # Greater ones may be integers.
            ends = np.array([self.low[near], self.high[near]])
            constant[near] = (ends.astype(np.float32) == ends).all(axis=0)
        return constant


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

    def accumulate(
        self, shape: tuple[int, ...], add: Callable[[Any, Block], Any], blank: float = 0, merge: np.ufunc = np.add
    ) -> np.ndarray:
        """A table of integers, or of `blank`, to which `add` adds each block. Blocks take turns at a large one."""
        tally = Tally(shape, blank, merge)
        if math.prod(shape) <= _SMALL_TABLE:
            return self.reduce(_own_table, tally, add, merge=merge)
        return self.parts.accumulate(tally, functools.partial(_apply, self.steps, Block.replace, ()), add)

    def view(self, step: Callable[[Block], Block], d: int | None = None, extent: Extent | None = None) -> "Rows":
        """These rows changed by `step`, which runs again in every pass. `extent` may be loose."""
        return Rows(self.parts, self.n, self.d if d is None else d, (*self.steps, step), extent)

    def stored(self) -> "Rows":
        """A view computed once and for all. The rows it came from are used up."""
        if self.parts.on_disk:  # Writing them again costs more than many passes.
            return self
        parts = self.parts.replace(functools.partial(_apply, self.steps, Block.replace, ()))
        return dataclasses.replace(self, parts=parts, steps=())

    def copied(self) -> "Rows":
        """A view computed once and held in memory. The rows it came from stay in use."""
        return Rows(LocalParts.of(self.map(Block.replace)), self.n, self.d, known_extent=self.known_extent)

    def once(self) -> "Rows":
        """The same, if the rows are in memory anyway. For a view that shares their columns."""
        return self.copied() if self.parts.is_local and not self.parts.on_disk else self

    def kept(self) -> "Rows":
        """A copy within the budget for memory. Rows that are on disk already stay a view."""
        return self if self.parts.on_disk else self._split(lambda block: [(0, block)])[0]

    def merged(self) -> "Rows":
        """The same for a view with far fewer columns, whose blocks can be joined into longer ones."""
        parts = self.parts
        if not isinstance(parts, LocalParts) or parts.on_disk:
            return self
        spill_file, run = SpillFile(parts.budget), max(block_rows(self.d) * len(parts.kept) // self.n, 1)

        def join(start: int, stop: int) -> Kept[Block]:
            blocks = [_apply(self.steps, Block.replace, (), own.get()) for own in parts.kept[start:stop]]
            return spill_file.keep(concatenate(blocks))

        return dataclasses.replace(
            self, parts=LocalParts(threads.ranges(join, len(parts.kept), run), parts.budget), steps=()
        )

    def dense(self, columns: Ints) -> "Rows":
        """Without the categories, be they codes or indicators. `columns` are the places of the others."""
        extent = Extent(self.extent.low[columns], self.extent.high[columns], self.extent.heaviest)
        return self.view(functools.partial(_dense, columns=columns), len(columns), extent)

    def where(self, chosen: Callable[[Block], Flags]) -> "Rows | None":
        """A copy of the chosen rows, or None if there are none."""

        def kept(block: Block) -> list[tuple[int, Block]]:
            rows = np.flatnonzero(chosen(block))
            if len(rows) == block.n:
                return [(0, block.replace())]
            return [(0, block.take(rows))] if len(rows) else []

        return self._split(kept).get(0)

    def tag(self, role: str) -> "Rows":
        """A numeric tag as the only feature."""
        return self.view(lambda block: block.replace(block.tags[role][None]), 1)

    @lazy
    def outcome(self) -> "Rows":
        """The outcome as the only feature."""
        return self.view(_outcome, 1)

    @lazy
    def extent(self) -> Extent:
        return self.known_extent or self.reduce(_extent, merge=operator.or_)

    @lazy
    def layout(self) -> Layout | None:
        return self.reduce(lambda block: block.layout, merge=lambda a, _: a)

    @property
    def room(self) -> float:
        """The bytes left in the budget, for what only saves time. Rows on other machines have none."""
        return self.parts.budget.free if isinstance(self.parts, LocalParts) else 0.0

    def codes(self, role: str) -> Ints:
        """The values that a key tag takes, ascending."""
        return present(np.concatenate(self.reduce(lambda block: [present(block.tags[role])], merge=_join_codes)))

    def split(self, role: str) -> "dict[int, Rows]":
        """A copy of the rows for each value of a key tag."""
        return self._split(functools.partial(_pieces, role=role))

    def _split(self, pieces: Callable[[Block], Iterable[tuple[int, Block]]]) -> "dict[int, Rows]":
        found = self.parts.split(functools.partial(_apply, self.steps, pieces, ()))
        return {code: Rows(parts, sum(parts.map(lambda b: b.n)), self.d) for code, parts in sorted(found.items())}

    def points(self) -> Points:
        blocks = self.map(Block.replace)
        x = np.concatenate([b.x.T for b in blocks], out=np.empty((self.n, self.d)))
        tags = {role: np.concatenate([b.tags[role] for b in blocks]) for role in blocks[0].tags}
        return Points(x, np.concatenate([b.w for b in blocks]), tags)


def present(codes: Ints) -> Ints:
    """`np.unique` for codes, several times faster: by counting where they are small, else by sorting."""
    if codes.max(initial=0) < 8 * len(codes):
        return np.flatnonzero(np.bincount(codes))
    ordered = np.sort(codes)
    return ordered[np.diff(ordered, prepend=-1) > 0]


def add_each(a: tuple[Any, ...], b: tuple[Any, ...]) -> tuple[Any, ...]:
    """Merges results that are tuples of sums."""
    return tuple(map(operator.add, a, b))


def _apply(steps: tuple[Callable[[Block], Block], ...], function: Callable[..., R], args: Any, block: Block) -> R:
    for step in steps:
        block = step(block)
    return function(block, *args)


def _join_codes(a: list[Ints], b: list[Ints]) -> list[Ints]:
    """Repeats are dropped each time the codes have doubled, so that memory follows the codes and not the rows."""
    both = a + b
    return [present(np.concatenate(both))] if sum(map(len, both)) > 2 * len(both[0]) + (1 << 20) else both


def _own_table(block: Block, tally: Tally, add: Callable[[Any, Block], Any]) -> np.ndarray:
    table = tally.new()
    add(table, block)
    return table


def _dense(block: Block, columns: Ints) -> Block:
    return block.replace(block.dense[columns] if block.codes is None else block.dense)


def _outcome(block: Block) -> Block:
    assert block.padded_y is not None
    return block.replace(block.padded_y[None])


def _pieces(block: Block, role: str) -> Iterator[tuple[int, Block]]:
    codes = block.tags[role]
    order = np.argsort(codes, kind="stable")
    for own in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        yield int(codes[own[0]]), block.take(own)


def _extent(block: Block) -> Extent:
    low, high = ranges(block.dense)
    if block.codes is not None and block.layout:
        rows = np.bincount(block.codes.ravel(), minlength=block.layout.width)
        dense, low, high = (low, high), 1.0 * (rows == block.n), 1.0 * (rows > 0)
        low[block.layout.dense], high[block.layout.dense] = dense
    return Extent(low, high, block.padded_w.max())


@kernel
def ranges(columns: Floats) -> Floats:
    """The least and the greatest of each column, as two rows. Gaps are passed over, and only gaps give NaN."""
    out = np.empty((2, len(columns)))
    for c in range(len(columns)):
        low, high = splat(np.inf), splat(-np.inf)
        for i in range(0, columns.shape[1], LANES):
            values = load(columns, (c, i))
            low, high = lesser(values, low), greater(values, high)  # Each gives the second for a NaN.
        lowest, highest = least(low) + 0.0, greatest(high) + 0.0
        out[0, c], out[1, c] = (lowest, highest) if lowest <= highest else (np.nan, np.nan)
    return out

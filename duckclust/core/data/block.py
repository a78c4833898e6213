"""A few thousand rows of a design matrix, stored column by column."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.simd import padded

T = TypeVar("T")

MOST_ROWS = 1 << 16
NO_LEVEL = -1  # The code of a missing category, in the blocks of a function that keeps such rows.


def block_rows(d: int) -> int:
    """Enough rows that Python's share of a pass is small; few enough that wide blocks stay small."""
    return min(MOST_ROWS, max(256, (1 << 21) // max(d, 1)))


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the dense columns and the categories' indicators lie among the columns of a design matrix."""

    width: int
    dense: Ints
    categories: tuple[slice, ...]
    level: float = 1.0  # An indicator's value where it is set. Only k-means' own scaled rows have another.


@dataclass
class Block:
    """`x`, `w` and `y` have one item for each row.

    Kernels take the `padded_` forms, which fill whole vectors by repeating the last row with no weight.
    """

    dense: Floats  # (columns, padded rows): every column but the indicators.
    padded_w: Floats
    n: int
    tags: dict[str, np.ndarray] = field(default_factory=dict)  # Other values of the rows, by role.
    padded_y: Floats | None = None
    codes: np.ndarray | None = None  # (categories, rows): the column of the indicator that is 1.
    layout: Layout | None = None  # Given with `codes`.
    memo: dict[object, Any] = field(default_factory=dict)  # May be lost between passes.

    @classmethod
    def of(cls, x: Floats, w: Floats | None = None, **tags: np.ndarray) -> "Block":
        """From a matrix stored row by row."""
        return cls(pad(x.T), padded_weights(w, len(x)), len(x), tags)

    @property
    def x(self) -> Floats:
        return self.padded_x[:, : self.n]

    @property
    def w(self) -> Floats:
        return self.padded_w[: self.n]

    @property
    def y(self) -> Floats:
        assert self.padded_y is not None
        return self.padded_y[: self.n]

    @property
    def padded_x(self) -> Floats:
        """Every column. Indicators are made anew each time, so a kernel that can use `codes` should."""
        if self.codes is None or self.layout is None:
            return self.dense
        x, rows = np.zeros((self.layout.width, len(self.padded_w))), np.arange(self.n)
        x[self.layout.dense] = self.dense
        for codes, span in zip(self.codes, self.layout.categories, strict=True):
            if span.start == span.stop:  # Every row misses it.
                continue
            x[np.maximum(codes, span.start), rows] = self.layout.level
            x[span, np.flatnonzero(codes == NO_LEVEL)] = np.nan
        return fill_padding(x, self.n)

    @property
    def nbytes(self) -> int:
        others = len(self.tags) + (self.padded_y is not None) + 2  # The weights, and one more for the memo.
        return self.dense.nbytes + self.padded_w.nbytes * others + (0 if self.codes is None else self.codes.nbytes)

    def replace(
        self, x: Floats | None = None, w: Floats | None = None, y: Floats | None = None, **tags: np.ndarray
    ) -> "Block":
        """The same rows with other columns, weights, outcome or tags. Each may come with or without padding."""
        size = len(self.padded_w)
        weights = self.padded_w if w is None else padded_weights(w[: self.n], self.n)
        outcome = self.padded_y if y is None else y if len(y) == size > self.n else pad(y)
        if x is None:
            return Block(self.dense, weights, self.n, self.tags | tags, outcome, self.codes, self.layout)
        ready = x.shape[1] == size and x.flags.c_contiguous and x.dtype == np.float64
        return Block(x if ready else pad(x[:, : self.n]), weights, self.n, self.tags | tags, outcome)

    def remembered(self, owner: object, compute: Callable[["Block"], T]) -> T:
        """`compute(self)`, kept in the memo until another owner of that type asks."""
        last, known = self.memo.get(type(owner), (None, None))
        if last is not owner:
            known = compute(self)
            self.memo[type(owner)] = owner, known
        return cast(T, known)

    def beside(self, column: np.ndarray) -> "Block":
        """The same rows with one more column, last."""
        dense, layout = np.vstack([self.dense, pad(column)]), self.layout
        if layout:
            layout = Layout(layout.width + 1, np.append(layout.dense, layout.width), layout.categories)
        return Block(dense, self.padded_w, self.n, self.tags, self.padded_y, self.codes, layout)

    def take(self, rows: Ints) -> "Block":
        """A copy of some of the rows: at least one."""
        n = len(rows)
        repeated = np.concatenate([rows, np.full(padded(n) - n, rows[-1])])
        return Block(
            self.dense.take(repeated, axis=1),
            padded_weights(self.padded_w.take(rows), n),
            n,
            {role: tag.take(rows) for role, tag in self.tags.items()},
            None if self.padded_y is None else self.padded_y.take(repeated),
            None if self.codes is None else self.codes.take(rows, axis=1),
            self.layout,
        )


def concatenate(blocks: list[Block]) -> Block:
    """Blocks of one design as one."""
    first, n = blocks[0], sum(block.n for block in blocks)
    if len(blocks) == 1:
        return first
    dense = np.empty((len(first.dense), padded(n)))
    np.concatenate([block.dense[:, : block.n] for block in blocks], axis=1, out=dense[:, :n])
    return Block(
        fill_padding(dense, n),
        padded_weights(np.concatenate([block.w for block in blocks]), n),
        n,
        {role: np.concatenate([block.tags[role] for block in blocks]) for role in first.tags},
        None if first.padded_y is None else pad(np.concatenate([block.y for block in blocks])),
        None if first.codes is None else np.concatenate([block.codes for block in blocks], axis=1),
        first.layout,
    )


def pad(values: np.ndarray) -> Floats:
    """A copy with room for whole vectors along the last axis."""
    n = values.shape[-1]
    out = np.empty((*values.shape[:-1], padded(n)))
    out[..., :n] = values
    return fill_padding(out, n)


def fill_padding(values: Floats, n: int) -> Floats:
    """Repeat the last of n rows, so that padding can widen no range and make no NaN."""
    values[..., n:] = values[..., n - 1 : n]
    return values


def padded_weights(w: np.ndarray | None, n: int) -> Floats:
    if w is None:
        return _unit_weights(n)
    weights = np.empty(padded(n))
    weights[:n], weights[n:] = w, 0.0
    return weights


@functools.lru_cache(4)
def _unit_weights(n: int) -> Floats:
    """Unweighted blocks share one array, which then stays in the processor's cache."""
    return padded_weights(np.ones(n), n)

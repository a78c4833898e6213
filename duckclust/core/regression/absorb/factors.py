"""The columns whose levels have fixed effects, and the singletons among those levels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels.jit import kernel
from duckclust.core.lazy import lazy
from duckclust.errors import DuckclustError

MOST_LINKED_ROWS = 100_000_000  # With several factors, each row's levels and weight are held in memory.

_SPARSE = 16  # Codes that are spread more thinly than this are sorted and searched, not put in a table.


@dataclass(frozen=True, eq=False)
class Factor:
    """The levels of a key that these rows have. A level's place counts from 0 among them."""

    tag: str
    codes: Ints  # Ascending.
    n: Ints  # The rows of each.

    @classmethod
    def of(cls, rows: Rows, tag: str) -> "Factor":
        size = rows.reduce(lambda block: int(block.tags[tag].max()), merge=max) + 1
        if size > _SPARSE * rows.n:
            codes = np.concatenate(rows.map(lambda block: block.tags[tag]))
            return cls(tag, *np.unique(codes, return_counts=True))
        n = rows.accumulate((size,), lambda counts, block: _count(counts, block.tags[tag]))
        return cls(tag, np.flatnonzero(n), n[n > 0])

    def __len__(self) -> int:
        return len(self.codes)

    def places(self, block: Block) -> Ints:
        """-1 for a level that it lacks."""
        codes, last = block.tags[self.tag], self.codes[-1]
        if last == len(self) - 1 and codes.max() <= last:
            return codes
        if last < _SPARSE * len(self):
            return self._table.take(codes, mode="clip")
        places = np.searchsorted(self.codes, codes)
        return np.where(self.codes.take(places, mode="clip") == codes, places, -1)

    def is_nested(self, rows: Rows, tag: str) -> bool:
        """Whether all rows of each level share their value of another key."""
        totals = rows.accumulate((len(self),), lambda sums, block: _add(sums, self.places(block), block.tags[tag]))
        mean = totals // self.n
        return all(rows.map(lambda block: np.array_equal(mean.take(self.places(block)), block.tags[tag])))

    @lazy
    def _table(self) -> Ints:
        table = np.full(self.codes[-1] + 2, -1)
        table[self.codes] = np.arange(len(self))
        return table


def check_linked(rows: Rows) -> None:
    if rows.n > MOST_LINKED_ROWS:
        raise DuckclustError(
            f"there are {rows.n:,} rows, and the limit is {MOST_LINKED_ROWS:,} for absorbing several columns, or one "
            "that is not nested in se_cluster. Absorb one, and list the others in x and categorical."
        )


def gather_places(rows: Rows, factors: Sequence[Factor]) -> np.ndarray:
    """Each row's place in each factor: (factors, rows)."""
    check_linked(rows)
    return np.concatenate(rows.map(lambda block: np.array([own.places(block) for own in factors], np.int32)), axis=1)


def without_singletons(rows: Rows, tags: Sequence[str]) -> Rows | None:
    """Drops each row that is alone in a level, until none is (Correia, 2015). None if no row is left.

    Such a row is fitted exactly by its own effect, so it tells nothing about the terms.
    """
    if len(tags) > 1:
        check_linked(rows)
    factors = [Factor.of(rows, tag) for tag in tags]
    if all(factor.n.min() > 1 for factor in factors):
        return rows
    left = [factors[0].n > 1] if len(factors) == 1 else _levels_left(rows, factors)

    def stays(block: Block) -> Flags:
        return np.logical_and.reduce([own[factor.places(block)] for factor, own in zip(factors, left, strict=True)])

    return rows.where(stays)


def _levels_left(rows: Rows, factors: Sequence[Factor]) -> list[Flags]:
    """A row goes just when one of its levels does."""
    starts = np.cumsum([0, *map(len, factors)])
    n = np.concatenate([factor.n for factor in factors])
    _peel(gather_places(rows, factors), starts, n)
    return np.split(n > 0, starts[1:-1])


@kernel
def _peel(places: np.ndarray, starts: Ints, n: Ints) -> None:
    """Lowers the counts `n` in linear time. The sum of a level's row numbers names its last row."""
    row_sums = np.zeros(len(n), np.int64)
    for f in range(len(places)):
        for i in range(places.shape[1]):
            row_sums[starts[f] + places[f, i]] += i
    waiting = [level for level in range(len(n)) if n[level] == 1]
    while waiting:
        single = waiting.pop()
        if n[single] != 1:
            continue
        row = row_sums[single]
        for f in range(len(places)):
            level = starts[f] + places[f, row]
            n[level] -= 1
            row_sums[level] -= row
            if n[level] == 1:
                waiting.append(level)


@kernel
def _count(counts: Ints, codes: Ints) -> None:
    for code in codes:
        counts[code] += 1


@kernel
def _add(sums: Ints, places: Ints, values: Ints) -> None:
    for i in range(len(places)):
        sums[places[i]] += values[i]

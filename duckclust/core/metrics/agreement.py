"""How far two labellings of the same rows agree."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows


@dataclass(frozen=True)
class Agreement:
    adjusted_rand: float
    normalized_mutual_info: float


def agreement(rows: Rows, a: str, b: str, width: int) -> Agreement:
    """For the codes in two tags, those of `b` below `width`. Only cells with rows are held, so ids may be labels."""
    pieces = rows.map(_cells, a, b, width)
    cells, both = _totals(*map(np.concatenate, zip(*pieces, strict=True)))
    first, second = _totals(cells // width, both)[1], _totals(cells % width, both)[1]
    if len(first) == len(second) == len(both):  # The same partition, where both ratios may be 0 / 0.
        return Agreement(1.0, 1.0)
    return Agreement(_adjusted_rand(first, second, both), _normalized_mutual_info(first, second, both))


def _cells(block: Block, a: str, b: str, width: int) -> tuple[Ints, Ints]:
    return _totals(block.tags[a] * width + block.tags[b])


def _totals(codes: Ints, counts: Ints | None = None) -> tuple[Ints, Ints]:
    """The codes that occur, ascending, and the summed counts of each."""
    names = None
    if codes.max() > 8 * len(codes) + 1024:
        names, codes = np.unique(codes, return_inverse=True)
    totals = np.bincount(codes, counts).astype(np.int64)
    used = np.flatnonzero(totals)
    return used if names is None else names, totals[used]


def _adjusted_rand(first: Ints, second: Ints, both: Ints) -> float:
    """Hubert and Arabie (1985), in Python's integers: products of pair counts overflow 64 bits."""
    in_first, in_second, in_both, pairs = map(_pairs, (first, second, both, both.sum(keepdims=True)))
    expected = 2 * in_first * in_second
    return (2 * in_both * pairs - expected) / ((in_first + in_second) * pairs - expected)


def _pairs(sizes: Ints) -> int:
    values, times = _totals(sizes)
    return sum(size * (size - 1) // 2 * n for size, n in zip(values.tolist(), times.tolist(), strict=True))


def _normalized_mutual_info(first: Ints, second: Ints, both: Ints) -> float:
    """Mutual information over the arithmetic mean of the two entropies (Vinh, Epps and Bailey, 2010)."""
    apart = _entropy(first) + _entropy(second)
    return 2 * max(apart - _entropy(both), 0.0) / apart


def _entropy(sizes: Ints) -> float:
    shares = np.sort(sizes) / sizes.sum()
    return float(-(shares * np.log(shares)).sum())

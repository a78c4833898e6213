"""Quadratic forms of a linear map of rows, such as leverages. A category costs a lookup, however many its levels."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block, Layout
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, fma, load, store
from duckclust.core.stats.linear import TILE, Linear, Tiled, codes_of, fill_tile, map_tile

# Up to here, setting the levels apart costs more than it saves: in a quadratic form, and in cross-products.
_FEW_LEVELS, _FEW_CROSSED = 16, 24


@dataclass(frozen=True)
class Quadratic:
    """left . right, plus an entry of `pairs` for every two of the row's levels."""

    left: Linear
    right: Linear | None  # None if it is `left` again.
    pairs: Floats | None = None

    @classmethod
    def of(cls, q: Linear, matrix: Floats | None, layout: Layout | None) -> "Quadratic":
        """q' matrix q for a symmetric matrix, or q'q without one."""
        if layout is None or layout.width - len(layout.dense) <= _FEW_LEVELS:
            return cls(q, None if matrix is None else _turned(q, matrix))
        span, left, rest = levels_apart(q, layout)
        if matrix is None:
            return cls(left, None, rest.T @ rest)
        inside, mixed = _turned(left, span.T @ matrix @ span), 2 * span.T @ matrix @ rest
        right = Linear(q.center, inside.weights + mixed, inside.offset + mixed @ q.center)
        return cls(left, right, rest.T @ matrix @ rest)

    def __call__(self, block: Block) -> Floats:
        left = self.left.tiled(block.layout)
        right = self.right.tiled(block.layout) if self.right else left
        found = _row_products(left, right, self.right is None, block.dense, codes_of(block))[: block.n]
        if self.pairs is not None and block.codes is not None:
            _add_pairs(found, block.codes, self.pairs)
        return found


def is_mostly_levels(layout: Layout, rank: int) -> bool:
    """Whether the cross-products of so many mixed columns are quicker by way of `levels_apart`."""
    return rank > 2 * len(layout.dense) + _FEW_CROSSED


def levels_apart(q: Linear, layout: Layout) -> tuple[Floats, Linear, Floats]:
    """q = span @ dense(row) + rest @ indicators. The span is that of the dense columns' weights, and is orthonormal.

    The columns themselves would be simpler than `dense`, but a form in them would square their condition.
    """
    tiled = q.tiled(layout)
    span = np.linalg.qr(np.column_stack([tiled.offset, tiled.weights]))[0]
    dense = _turned(q, span.T)
    rest = q.weights - span @ dense.weights
    rest[:, layout.dense] = 0.0
    return span, dense, rest


def _turned(q: Linear, matrix: Floats) -> Linear:
    return Linear(q.center, matrix @ q.weights, matrix @ q.offset)


@kernel
def _row_products(left: Tiled, right: Tiled, same: bool, x: Floats, codes: np.ndarray) -> Floats:
    out, tile, first = np.zeros(x.shape[1]), np.zeros((len(x), TILE)), np.empty(TILE)
    second = first if same else np.empty(TILE)
    for start in range(0, len(out), TILE):
        size = fill_tile(tile, left.center, x, start)
        for o in range(len(left.offset)):
            map_tile(first, left, o, tile, codes, start)
            if not same:
                map_tile(second, right, o, tile, codes, start)
            for i in range(0, size, LANES):
                store(out, start + i, fma(load(first, i), load(second, i), load(out, start + i)))
    return out


@kernel
def _add_pairs(out: Floats, codes: np.ndarray, pairs: Floats) -> None:
    for a in range(len(codes)):
        for b in range(len(codes)):
            for i in range(len(out)):
                out[i] += pairs[codes[a, i], codes[b, i]]

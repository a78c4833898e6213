"""Variances that are robust to unequal errors: HC0 to HC3 (MacKinnon and White, 1985), and their degrees of freedom.

`directions` holds contrasts as unit rows over Q, and a row's influence on one is a = w q . direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, pad
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, load, splat, store, total_bits
from duckclust.core.regression.variance.columns import Columns
from duckclust.core.regression.variance.hat import ABSORBED, NO_RESIDUAL, Diagonal, Hat
from duckclust.core.regression.variance.powers import Powers
from duckclust.core.regression.variance.satterthwaite import (
    FEWEST_UNITS,
    SLIGHT_RESIDUAL,
    Moments,
    Plan,
    Robust,
    between,
)

_TILE = 256
_SLOWER_THAN_BLAS = 2  # An exact sum takes four operations for a product, over half of a symmetric matrix.


@dataclass(frozen=True)
class Remaining:
    """The variance of each row's residual: 1 - K_ii, or by the textbook 1 - H_ii. It is zero at a leverage of 1."""

    taken: Diagonal
    leverage: Diagonal
    least: float = NO_RESIDUAL

    @classmethod
    def of(cls, hat: Hat) -> "Remaining":
        return cls(hat.diagonal(hat.core), hat.leverage)

    def __call__(self, block: Block) -> Floats:
        left = 1 - self.taken(block)
        if ABSORBED in block.tags:  # Exact with equal weights. With others, it is still zero just where it should be.
            left *= 1 - block.tags[ABSORBED] / np.maximum(1 - self.leverage(block), NO_RESIDUAL)
        left[left < self.least] = 0.0
        return left


class _Sums(NamedTuple):
    fourth: Ints
    lost: Ints
    heaviest: float  # Of the meat's weights.


def textbook(hat: Hat, directions: Floats, power: int) -> Robust:
    """Squared residuals over (1 - leverage)^power. Its `df` is the effective number of rows, 1 / sum(a^4)."""
    remaining = Remaining(hat.leverage, hat.leverage, least_left(power))

    def measure(left: Callable[[Block], Floats]) -> tuple[Moments, float]:
        return _first_pass(hat, directions, left, power, _ones)

    moments, heaviest = measure(remaining if power else _ones)
    if not power and moments.df.min() < FEWEST_UNITS:  # Only then are leverages worth their cost.
        moments, _ = measure(remaining)
    return Robust(_sandwich(hat, directions, remaining, power, heaviest), moments.df, moments)


def bell_mccaffrey(hat: Hat, directions: Floats) -> Robust:
    remaining, work = Remaining.of(hat), hat.width**2 * (hat.n * _SLOWER_THAN_BLAS + hat.width)
    plan = Plan(len(directions), hat.n, work, 4 * hat.width**2)
    bound_only = hat.fit.absorbed.leverage is not None  # Of the effects' part of K, only the diagonal is known.

    def measure(chosen: Floats, exactly: bool) -> tuple[Moments, float]:
        if not exactly:
            return _first_pass(hat, chosen, remaining, 1, _Bound(hat.diagonal(hat.core_of_square), remaining))
        moments, heaviest = _first_pass(hat, chosen, remaining, 1, lambda block, left: less_own_pair(left))
        return Moments(moments.trace, moments.squares + _pairs(hat, chosen, remaining), moments.lost), heaviest

    moments, heaviest = measure(directions, plan.all_exact and not bound_only)
    df = moments.df if bound_only else plan.df(moments, lambda few: measure(directions[few], True)[0])
    return Robust(_sandwich(hat, directions, remaining, 1, heaviest), df, moments)


def least_left(power: int) -> float:
    """The least 1 - leverage that is not zero. HC0 and HC1 do not divide by it, so they can take a smaller one."""
    return NO_RESIDUAL if power else 1e-13


def over(values: Floats, left: Floats, power: float) -> Floats:
    """values / left^power, and zero for a row that has no residual."""
    if not power:
        return values
    divisor = np.where(left > 0, left, np.inf)
    return values / (divisor if power == 1 else divisor**power)


def _sandwich(hat: Hat, directions: Floats, remaining: Remaining, power: int, heaviest: float) -> Floats:
    def meat(block: Block) -> Floats:
        squares = (block.w * block.y) ** 2
        return over(squares, remaining(block), power) if power else squares

    root = directions @ hat.q.root(hat.rows, meat, heaviest)
    return root @ root.T


def _first_pass(
    hat: Hat,
    directions: Floats,
    remaining: Callable[[Block], Floats],
    power: int,
    factor: Callable[[Block, Floats], Floats],
) -> tuple[Moments, float]:
    """The moments with sum(factor a^4) for their squares, and the greatest weight in the meat."""
    powers = Powers.of(hat, directions)

    def sums(block: Block) -> _Sums:
        left = remaining(block)
        meat = over((block.w * block.y) ** 2, left, power)
        return _Sums(powers.fourth(block, factor(block, left)), powers.second(block, 1.0 * (left == 0)), meat.max())

    found = hat.rows.reduce(sums, merge=_merge)
    lost = powers.value(found.lost)
    return Moments(1 - lost, powers.value(found.fourth), lost), found.heaviest


def _ones(block: Block, left: Floats | None = None) -> Floats:
    return np.ones(block.n)


def _merge(a: _Sums, b: _Sums) -> _Sums:
    return _Sums(a.fourth + b.fourth, a.lost + b.lost, max(a.heaviest, b.heaviest))


@dataclass(frozen=True)
class _Bound:
    """What a row's a^4 is multiplied by to cover its pairs with all others. With equal weights, 1 / (1 - h)."""

    square: Diagonal  # That of K^2.
    remaining: Remaining

    def __call__(self, block: Block, left: Floats) -> Floats:
        if self.square is self.remaining.leverage:
            return over(np.ones(block.n), left, 1)
        taken = self.remaining.taken(block)
        others = np.maximum(self.square(block) - taken**2, 0.0) + (1 - taken - left) * left
        return over(left**2 + others, left, 2)


def less_own_pair(left: Floats) -> Floats:
    """What a row's a^4 is multiplied by, since `between` counts a summed row's pair with itself, (t^2 K_ii)^2."""
    return np.where(left < SLIGHT_RESIDUAL, left > 0, 1 - over(1 - left, left, 1) ** 2)


def _pairs(hat: Hat, directions: Floats, remaining: Remaining) -> Floats:
    directions = Powers.of(hat, directions).directions
    u, a = hat.columns(np.eye(hat.width)), hat.influences(directions)
    anchors = exact.grid(2 * (directions**2).sum(axis=1).max() / SLIGHT_RESIDUAL, hat.n)  # Since w q'q is at most 1.
    limbs, listed = hat.rows.reduce(_block_pairs, u, a, remaining, anchors, merge=_merge_pairs)
    lower = exact.value(limbs, anchors)
    t, z = np.hsplit(listed[ascending(listed)], [len(directions)])
    return between(hat.core if hat.weighted else None, lower + np.tril(lower, -1).mT, t.T[:, :, None] * z)


def _block_pairs(block: Block, u: Columns, a: Columns, remaining: Remaining, anchors: Floats) -> tuple[Ints, Floats]:
    """The limbs of sum(t^2 u u') for each contrast; and, one a row, the t and u of rows too great to be in it."""
    left, sizes = remaining(block), np.array([block.n])
    [columns], t = u(block, sizes), over(a(block, sizes)[0], left[:, None], 0.5)
    apart = (left < SLIGHT_RESIDUAL) & (left > 0)
    listed = np.hstack([t[apart], columns[apart]])
    t[apart] = 0.0
    squares = pad((t * t).T)
    squares[:, block.n :] = 0.0
    return _outer_sums(squares, pad(columns.T), anchors), listed


def _merge_pairs(a: tuple[Ints, Floats], b: tuple[Ints, Floats]) -> tuple[Ints, Floats]:
    return a[0] + b[0], np.vstack([a[1], b[1]])


@kernel
def _outer_sums(weights: Floats, u: Floats, anchors: Floats) -> Ints:
    """For each row of weights, the lower triangle of sum(weight u u')."""
    sums = np.zeros((len(weights), len(u), len(u), 2), np.int64)
    products, coarse, fine = np.empty(_TILE), splat(anchors[0]), splat(anchors[1])
    for start in range(0, u.shape[1], _TILE):
        size = min(_TILE, u.shape[1] - start)
        for a in range(len(u)):
            for b in range(a + 1):
                for i in range(0, size, LANES):
                    store(products, i, load(u, (a, start + i)) * load(u, (b, start + i)))
                for j in range(len(weights)):
                    high = low = splat(0.0)
                    for i in range(0, size, LANES):
                        weight = load(weights, (j, start + i))
                        high, low = add_products(high, low, weight, load(products, i), coarse, fine)
                    sums[j, a, b, 0] += total_bits(high) - size * bits(anchors[0])
                    sums[j, a, b, 1] += total_bits(low) - size * bits(anchors[1])
    return sums

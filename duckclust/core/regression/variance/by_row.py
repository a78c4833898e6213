"""Variances that are robust to unequal errors: HC0 to HC3 (MacKinnon and White, 1985), and their degrees of freedom.

`directions` holds contrasts as unit rows over Q, and a row's influence on one is a = w q . direction.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, pad, padded_weights
from duckclust.core.kernels import exact
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.exact import add_products
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.simd import LANES, bits, load, splat, store, total_bits
from duckclust.core.regression.variance import coded_pairs
from duckclust.core.regression.variance.columns import Columns
from duckclust.core.regression.variance.hat import ABSORBED, NO_RESIDUAL, Diagonal, Hat
from duckclust.core.regression.variance.powers import Powers
from duckclust.core.regression.variance.satterthwaite import (
    AMPLE_DF,
    FEWEST_UNITS,
    SLIGHT_RESIDUAL,
    Moments,
    Plan,
    Robust,
    between,
)

_TILE = 256
_MANY_TERMS = 100  # From here on, the sums for their degrees of freedom cost more than the fit.
_SLACK = 0.1  # What a bound may lose to the dense columns, or to leverage.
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


@dataclass(frozen=True)
class _Meat:
    """Each row's weight in it. The pass that finds the greatest leaves them in the blocks' memos."""

    scaled: Callable[[Block], Block]
    remaining: Callable[[Block], Floats]
    power: int

    def __call__(self, block: Block) -> Floats:
        return block.remembered(self, lambda block: self.parts(block)[-1])

    def parts(self, block: Block) -> tuple[Block, Floats, Floats]:
        """The scaled block, what remains of each residual's variance, and the weights."""
        own = self.scaled(block)
        left = self.remaining(own)
        return own, left, over((own.w * own.y) ** 2, left, self.power)


class _Sums(NamedTuple):
    fourth: Ints
    lost: Ints
    heaviest: float  # Of the meat's weights.
    factor: float  # The greatest.


def textbook(hat: Hat, directions: Floats, power: int, rough: bool) -> Robust:
    """Squared residuals over (1 - leverage)^power. Its `df` is the effective number of rows, 1 / sum(a^4).

    If `rough`, one that is not too few may be a lower bound.
    """
    remaining, powers = Remaining(hat.leverage, hat.leverage, least_left(power)), Powers.of(hat, directions)
    bounds = np.add(*powers.reach()) ** 2
    bounds[(bounds > 1 / FEWEST_UNITS) | (not rough)] = np.nan
    meat = _Meat(hat.scaled, remaining if power else _ones, power)
    moments, heaviest = _first_pass(hat, powers, meat, _ones, bounds)
    if not power and moments.df.min() < FEWEST_UNITS:  # Only then are leverages worth their cost.
        meat = _Meat(hat.scaled, remaining, power)
        moments, _ = _first_pass(hat, powers, meat, _ones, bounds)
    return Robust(_sandwich(hat, directions, meat, heaviest), moments.df, moments)


def bell_mccaffrey(hat: Hat, directions: Floats, df_only: bool = False) -> Robust:
    remaining, work = Remaining.of(hat), hat.width**2 * (hat.n * _SLOWER_THAN_BLAS + hat.width)
    plan = Plan(len(directions), hat.n, work, 4 * hat.width**2)
    bound_only = hat.fit.absorbed.leverage is not None  # Of the effects' part of K, only the diagonal is known.
    meat = _Meat(hat.scaled, remaining, 1)

    def measure(chosen: Floats, exactly: bool) -> tuple[Moments, float]:
        powers = Powers.of(hat, chosen)
        if not exactly:
            factor = _Bound(hat.diagonal(hat.core_of_square), remaining)
            return _first_pass(hat, powers, meat, factor, _bounds_of_levels(hat, powers))
        moments, heaviest = _first_pass(hat, powers, meat, lambda block, left: less_own_pair(left))
        pairs = (coded_pairs.pairs if coded_pairs.suits(hat) else _pairs)(hat, powers.directions, remaining)
        return Moments(moments.trace, moments.squares + pairs, moments.lost), heaviest

    moments, heaviest = measure(directions, plan.all_exact and not bound_only)
    df = moments.df if bound_only else plan.df(moments, lambda few: measure(directions[few], True)[0])
    if df_only:
        return Robust(np.full((len(df), len(df)), np.nan), df, moments)
    return Robust(_sandwich(hat, directions, meat, heaviest), df, moments)


def _bounds_of_levels(hat: Hat, powers: Powers) -> Floats | None:
    """A level's rows have nearly one influence on its term, so the greatest a^2 is a close bound on sum(a^4)."""
    if hat.weighted or len(powers.directions) < _MANY_TERMS:
        return None
    by_levels, by_dense = powers.reach()
    bounds = (by_levels + by_dense) ** 2
    return np.where((by_dense < _SLACK * by_levels) & (bounds * (1 + _SLACK) < 1 / AMPLE_DF), bounds, np.nan)


def least_left(power: int) -> float:
    """The least 1 - leverage that is not zero. HC0 and HC1 do not divide by it, so they can take a smaller one."""
    return NO_RESIDUAL if power else 1e-13


def over(values: Floats, left: Floats, power: float) -> Floats:
    """values / left^power, and zero for a row that has no residual."""
    if not power:
        return values
    divisor = left if left.all() else np.where(left > 0, left, np.inf)
    return values / (divisor if power == 1 else divisor**power)


def _sandwich(hat: Hat, directions: Floats, meat: _Meat, heaviest: float) -> Floats:
    root = directions @ hat.q.root(hat.fit.rows, meat, heaviest)
    return root @ root.T


def _first_pass(
    hat: Hat,
    powers: Powers,
    meat: _Meat,
    factor: Callable[[Block, Floats], Floats],
    bounds: Floats | None = None,
) -> tuple[Moments, float]:
    """The moments with sum(factor a^4) for their squares, and the greatest weight in the meat.

    `bounds` on a^2 stand in for the sums, but where they are NaN.
    """
    squares = np.full(len(powers.directions), np.nan) if bounds is None else bounds
    summed = np.isnan(squares)
    some = powers.only(summed)

    def sums(block: Block) -> _Sums:
        own, left, weights = meat.parts(block)
        block.remembered(meat, lambda _: weights)
        factors = factor(own, left)
        return _Sums(some.fourth(own, factors), powers.second(own, left == 0), weights.max(), factors.max())

    found = hat.fit.rows.reduce(sums, merge=_merge)
    if found.factor > 1 + _SLACK and not summed.all():
        return _first_pass(hat, powers, meat, factor)
    lost, squares = powers.value(found.lost), squares * found.factor
    squares[summed] = powers.value(found.fourth)
    return Moments(1 - lost, squares, lost), found.heaviest


def _ones(block: Block, left: Floats | None = None) -> Floats:
    return padded_weights(None, block.n)[: block.n]


def _merge(a: _Sums, b: _Sums) -> _Sums:
    return _Sums(a.fourth + b.fourth, a.lost + b.lost, max(a.heaviest, b.heaviest), max(a.factor, b.factor))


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

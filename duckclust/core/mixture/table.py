"""The rows of a mixture, in an order that depends on their values alone.

EM makes many passes, so it pays to sort once. Rows are dealt into buckets by a hash of their unit or of their
values, and each bucket is sorted. Plain sums over these batches, added in turn, are then the same to the last bit
for any row order, thread count and memory limit. Batches spill like any rows.
"""

import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, concatenate
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.data.spill import Kept, SpillFile
from duckclust.core.kernels import threads
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.rng import mix
from duckclust.core.kernels.simd import bits, item
from duckclust.core.lazy import lazy
from duckclust.core.mixture.kernels import widened
from duckclust.core.mixture.levels import Coding
from duckclust.core.regression.variance.gather import CLUSTER, map_buckets
from duckclust.errors import NotEstimable

UNIT = "unit"  # The tag that holds the codes of the units, if rows come in any.

_BATCH_CELLS = 1 << 20
_MOST_BATCH_ROWS = 1 << 16
_WAVE = 64  # Batches whose results are held at once.


@dataclass(frozen=True)
class Batch:
    """Whole units, one after another. With no `sizes`, each row is a unit. Doubles are `widened`."""

    x: Floats  # (columns, rows). The first column is 1.
    z: Floats  # (columns, units): the terms of the class equation, if it has more than a constant.
    coded: Floats  # (columns, rows): those of `coding`, if there is one.
    w: Floats  # By unit.
    n: int
    sizes: Ints | None = None
    coding: Coding | None = None

    @property
    def units(self) -> int:
        return self.n if self.sizes is None else len(self.sizes)

    @property
    def nbytes(self) -> int:
        return self.x.nbytes + self.z.nbytes + self.coded.nbytes + 4 * self.w.nbytes

    @lazy
    def row_w(self) -> Floats:
        return self.by_row(self.w)

    def by_unit(self, values: Floats) -> Floats:
        """Sums over each unit's rows, along the last axis."""
        if self.sizes is None:
            return values
        return widened(np.add.reduceat(values[..., : self.n], np.cumsum(self.sizes) - self.sizes, axis=-1))

    def by_row(self, values: Floats) -> Floats:
        """Each unit's value for all its rows."""
        return values if self.sizes is None else widened(np.repeat(values[..., : self.units], self.sizes, axis=-1))


@dataclass(frozen=True)
class Table:
    parts: LocalParts[Batch]
    n: int

    def sum(self, function: Callable[..., tuple[Any, ...]], *args: Any) -> tuple[Any, ...]:
        """The tuples `function(batch, *args)`, added in the batches' order."""
        kept = self.parts.kept
        waves = (kept[start : start + _WAVE] for start in range(0, len(kept), _WAVE))
        results = (threads.run(lambda own: function(own.get(), *args), wave) for wave in waves)
        return functools.reduce(add_each, itertools.chain.from_iterable(results))

    def changed(self, step: Callable[[Batch], Batch]) -> "Table":
        """A copy, within the budget for memory."""
        spill_file = SpillFile(self.parts.budget)
        return Table(LocalParts(self.parts.map(lambda batch: spill_file.keep(step(batch))), spill_file.budget), self.n)

    @property
    def first(self) -> Batch:
        """The only batch of a sample."""
        return self.parts.kept[0].get()

    @lazy
    def _weights(self) -> tuple[int, float, float]:
        return self.sum(lambda batch: (batch.units, batch.w.sum(), batch.w @ batch.w))

    @property
    def units(self) -> int:
        return self._weights[0]

    @property
    def weight(self) -> float:
        """Of the units. That of the rows is their number."""
        return self._weights[1]

    @property
    def design_effect(self) -> float:
        """Kish's (1965): the factor by which unequal weights raise the variance of a mean."""
        units, weight, squares = self._weights
        return units * squares / weight**2

    def sample(self, size: int, offset: float) -> "Table":
        """All the rows as one batch or, past twice `size`, about that many, weighted to stand for all.

        Units are drawn systematically, half by weight and half by weight times the squared distance from the
        mean, where small classes hide. `offset`, from 0 to 1, picks one such sample.
        """
        if self.n <= 2 * size and len(self.parts.kept) == 1:
            return self
        [reach] = self.sum(lambda batch: (_reach(batch).sum(),))
        wanted = size * max(self.units / self.n, min(self.units / size, 0.05))  # Long units get a larger sample.

        def chances(batch: Batch) -> Floats:
            own = wanted * (batch.w / self.weight + _reach(batch) / reach)[: batch.units] / 2
            return np.minimum(own, 1.0) if self.n > 2 * size else np.ones(batch.units)

        before = offset + np.cumsum([0.0, *self.parts.map(lambda batch: chances(batch).sum())])

        def draw(i: int) -> Batch:
            batch = self.parts.kept[i].get()
            return _drawn(batch, chances(batch), before[i] % 1)

        drawn = _joined(threads.run(draw, range(len(self.parts.kept))))
        return Table(LocalParts.of([drawn]), drawn.n)


def arrange(rows: Rows, weight: float, gated: int = 0, in_units: bool = False, coding: Coding | None = None) -> Table:
    """From the rows' total weight, and their columns: the family's, `gated` of the class equation, and the coding's.

    Weights are scaled to a mean of 1, and a unit has the mean of its rows'.
    """
    assert isinstance(rows.parts, LocalParts)
    spill_file, most = SpillFile(rows.parts.budget), min(_BATCH_CELLS // (rows.d + 4), _MOST_BATCH_ROWS)
    dealt = rows if rows.n <= most else rows.view(functools.partial(_keyed, in_units=in_units))

    def keep(bucket: Rows) -> list[Kept[Batch]]:
        blocks = _blocks(bucket, bucket.n if in_units else most)
        return [spill_file.keep(_batch(block, rows.n / weight, gated, in_units, coding)) for block in blocks]

    kept = list(itertools.chain.from_iterable(map_buckets(keep, dealt, most)))
    return Table(LocalParts(kept, spill_file.budget), rows.n)


def quantiles(values: Floats, w: Floats, levels: Floats) -> Floats:
    """Of a sample's column: the least values that have these shares of the weight at or below them."""
    order = np.argsort(values, kind="stable")
    return values[order[np.searchsorted(np.cumsum(w[order]), levels * w.sum() * (1 - 1e-9))]]


def _keyed(block: Block, in_units: bool) -> Block:
    return replace(block, tags={**block.tags, CLUSTER: block.tags[UNIT] if in_units else _hashes(block.dense, block.w)})


@kernel
def _hashes(x: Floats, w: Floats) -> Ints:
    keys = np.empty(len(w), np.int64)
    for i in range(len(w)):
        keys[i] = mix(0, bits(w[i]))
    for c in range(len(x)):
        for i in range(len(w)):
            keys[i] = mix(keys[i], bits(item(x, (c, i)) + 0.0))  # Adding zero turns -0.0 into 0.0.
    for i in range(len(w)):
        keys[i] &= 2**62 - 1
    return keys


def _blocks(bucket: Rows, most: int) -> Iterator[Block]:
    """A bucket with more than `most` rows holds copies of one."""
    if bucket.n <= most:
        yield concatenate(bucket.map(Block.replace))
        return
    row = bucket.reduce(lambda block: block.take(np.zeros(1, np.int64)), merge=lambda a, _: a)
    for start in range(0, bucket.n, most):
        yield row.take(np.zeros(min(most, bucket.n - start), np.int64))


def _batch(block: Block, scale: float, gated: int, in_units: bool, coding: Coding | None) -> Batch:
    keys = [block.tags[UNIT]] if in_units else []
    order = ascending(np.ascontiguousarray(np.vstack([*keys, block.x[1:], block.w]).T))
    columns, w = block.x.take(order, axis=1), block.w[order] * scale
    plain = len(columns) - (coding.width if coding else 0)
    x, z, coded = np.split(columns, [plain - gated, plain])
    if not in_units:
        return Batch(widened(x), widened(z), widened(coded), widened(w), block.n, None, coding)
    _, first, sizes = np.unique(block.tags[UNIT][order], return_index=True, return_counts=True)
    if (np.repeat(z[:, first], sizes, axis=1) != z).any():
        raise NotEstimable(
            "a term of membership varies within a unit, whose rows share one class. Use its first value or its mean."
        )
    unit_w = np.add.reduceat(w, first) / sizes
    return Batch(widened(x), widened(z[:, first]), widened(coded), widened(unit_w), block.n, sizes, coding)


def _reach(batch: Batch) -> Floats:
    return batch.w * batch.by_unit(np.einsum("ci,ci->i", batch.x[1:], batch.x[1:]) + 1e-300)


def _drawn(batch: Batch, chances: Floats, offset: float) -> Batch:
    """Not widened."""
    chosen = (np.diff(np.floor(offset + np.cumsum(chances)), prepend=0.0) > 0) | (chances == 1)
    units = np.flatnonzero(chosen)
    rows = units if batch.sizes is None else np.flatnonzero(np.repeat(chosen, batch.sizes))
    sizes = None if batch.sizes is None else batch.sizes[units]
    w = batch.w[units] / chances[units]
    return Batch(batch.x[:, rows], batch.z[:, units], batch.coded[:, rows], w, len(rows), sizes, batch.coding)


def _joined(pieces: list[Batch]) -> Batch:
    arrays = zip(*((own.x, own.z, own.coded, own.w) for own in pieces), strict=True)
    x, z, coded, w = (widened(np.concatenate(own, axis=-1)) for own in arrays)
    sizes = [own.sizes for own in pieces if own.sizes is not None]
    n, coding = sum(own.n for own in pieces), pieces[0].coding
    joined = Batch(x, z, coded, w, n, np.concatenate(sizes) if sizes else None, coding)
    return replace(joined, w=w * (joined.n / joined.row_w.sum()))

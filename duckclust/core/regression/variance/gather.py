"""Brings each cluster's rows together, in an order that depends on their values alone.

Rows are dealt into buckets by a hash of their cluster, and dealt again until a bucket is small or is one cluster.
The buckets spill like any rows, and only a few are in memory at once.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block, block_rows, concatenate
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Rows
from duckclust.core.data.spill import Kept
from duckclust.core.kernels import threads
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.rng import mix

R = TypeVar("R")

CLUSTER = "cluster"  # The tag that holds the clusters' codes.

_BUCKET = "bucket"
_BUCKET_CELLS = 1 << 21
_MOST_WAYS = 64
_LARGE = 4096  # Past this many rows a cluster is summed as it streams, so its rows need no order.


class Batch(NamedTuple):
    """Clusters of about one size, one after another."""

    codes: Ints
    sizes: Ints
    block: Block

    @property
    def outcomes(self) -> Floats:
        """(clusters, rows, 1), with zeros to fill the smaller clusters."""
        filled = np.arange(self.sizes.max()) < self.sizes[:, None]
        stacked = np.zeros(filled.shape)
        stacked[filled] = self.block.y
        return stacked[:, :, None]


class Large(NamedTuple):
    codes: Ints  # Just one.
    rows: Rows


class Limits(NamedTuple):
    """On a batch. A cluster with more rows is a batch of its own."""

    rows: int
    clusters: int


def each_bucket(
    rows: Rows, dense: int, limits: Limits, function: Callable[[Iterator[Batch | Large]], R]
) -> Iterator[R]:
    """`function` of each bucket's clusters, in a fixed order. The rows have `dense` columns beside their levels."""
    most_rows = _BUCKET_CELLS // (dense + 4)

    def run(bucket: Rows) -> R:
        if bucket.n > most_rows:
            return function(iter([Large(bucket.codes(CLUSTER), bucket)]))
        return function(_batches(concatenate(bucket.map(Block.replace)), bucket.d, limits))

    return map_buckets(run, rows, most_rows)


def map_buckets(function: Callable[[Rows], R], rows: Rows, most_rows: int) -> Iterator[R]:
    """In a fixed order, with only as many buckets in memory as there are threads."""
    waiting = _buckets(rows, most_rows)
    while wave := list(itertools.islice(waiting, threads.current().threads)):
        yield from threads.run(function, wave)


def _buckets(rows: Rows, most_rows: int, depth: int = 0) -> Iterator[Rows]:
    """Whole clusters, in a fixed order. A bucket with more than `most_rows` is one cluster."""
    if rows.n <= most_rows or _is_one_cluster(rows):
        yield rows
        return
    rows, ways = _coalesced(rows) if depth else rows, min(2 * rows.n // most_rows + 1, _MOST_WAYS)
    dealt = rows.view(lambda block: block.replace(**{_BUCKET: _deal(block.tags[CLUSTER], depth, ways)})).split(_BUCKET)
    for way in list(dealt):
        yield from _buckets(dealt.pop(way), most_rows, depth + 1)


class _Run(NamedTuple):
    pieces: list[Kept[Block]]

    def get(self) -> Block:
        return concatenate([piece.get() for piece in self.pieces])


def _coalesced(bucket: Rows) -> Rows:
    """Its pieces read as whole blocks. Each deal would otherwise cut them smaller, down to a few rows."""
    if not isinstance(bucket.parts, LocalParts):
        return bucket
    kept = bucket.parts.kept
    step = max(block_rows(bucket.d) * len(kept) // bucket.n, 1)
    runs: list[Kept[Block]] = [_Run(kept[start : start + step]) for start in range(0, len(kept), step)]
    return dataclasses.replace(bucket, parts=LocalParts(runs, bucket.parts.budget))


def _is_one_cluster(rows: Rows) -> bool:
    return not np.ptp(rows.map(lambda block: (block.tags[CLUSTER].min(), block.tags[CLUSTER].max())))


@kernel
def _deal(codes: Ints, depth: int, ways: int) -> np.ndarray:
    out = np.empty(len(codes), np.int8)
    for i in range(len(codes)):
        out[i] = (mix(mix(0, depth), codes[i]) & 0xFFFFFFFF) * ways >> 32
    return out


def _batches(block: Block, d: int, limits: Limits) -> Iterator[Batch | Large]:
    codes, cluster, sizes = np.unique(block.tags[CLUSTER], return_inverse=True, return_counts=True)
    for g in np.flatnonzero(sizes > _LARGE):
        yield Large(codes[g : g + 1], Rows(LocalParts.of([block.take(np.flatnonzero(cluster == g))]), int(sizes[g]), d))
    small = np.flatnonzero(sizes[cluster] <= _LARGE)
    order = small[_canonical(block, small, (sizes * len(codes) + np.arange(len(codes)))[cluster[small]])]
    by_size = np.argsort(sizes, kind="stable")[: np.count_nonzero(sizes <= _LARGE)]
    codes, sizes = codes[by_size], sizes[by_size]
    starts, first = np.append(0, np.cumsum(sizes)), 0
    while first < len(sizes):
        threads.checkpoint()
        largest = sizes[first] * 3 // 2
        room = max(min(limits.rows // largest, limits.clusters), 1)
        stop = min(np.searchsorted(sizes, largest, "right"), first + room)
        yield Batch(codes[first:stop], sizes[first:stop], block.take(order[starts[first] : starts[stop]]))
        first = stop


def _canonical(block: Block, rows: Ints, keys: Ints) -> Ints:
    """The order of these rows by key, and then by all their values."""
    levels = () if block.codes is None else block.codes[:, rows]
    return ascending(np.column_stack([keys, block.y[rows], block.w[rows], *block.dense[:, rows], *levels]))

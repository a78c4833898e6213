"""Hennig's cluster-wise stability (2007): how well each cluster comes back in bootstrap resamples.

Rows are drawn by their place in sorted order, so their own order cannot matter. A resample holds each
drawn row once, with its weight multiplied by the number of draws. It costs one whole fit.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Points, Rows
from duckclust.core.kernels import threads
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.rng import mix, uniform
from duckclust.errors import NotEstimable

# From rows and a seed, to a function that gives the cluster of each row in a block.
Method: TypeAlias = Callable[[Rows, int], Callable[[Block], Ints]]

_DISSOLVED = 0.5  # Hennig's bound: a cluster whose best match is no better has not come back.


@dataclass(frozen=True)
class Stability:
    """For each cluster, over the resamples that could be fitted and drew a row of it."""

    jaccard: Floats
    dissolved: Floats
    resamples: Ints
    failures: list[str]


def bootstrap(
    points: Points, labels: Ints, k: int, method: Method, resamples: int, seed: int, units: Ints | None = None
) -> Stability:
    """For labels 0 to k - 1. The points' tags are those that the method reads. A unit's rows are drawn together."""
    order = ascending(np.column_stack([points.x, *points.tags.values(), points.w]))
    tags = {role: values[order] for role, values in (points.tags | {"cluster": labels}).items()}
    rows = Rows.of(points.x.take(order, axis=0), points.w[order], place=np.arange(len(order)), **tags)
    owners = None if units is None else np.unique(units[order], return_inverse=True)[1]
    scores, failures = np.full((resamples, k), np.nan), []
    for b in range(resamples):
        threads.checkpoint(b / resamples)
        times = draws(rows.n, seed, b) if owners is None else draws(int(owners.max()) + 1, seed, b)[owners]
        blocks = [block for block in rows.map(_drawn, times) if block]
        resample = Rows(LocalParts.of(blocks), sum(block.n for block in blocks), rows.d)
        try:
            assign = method(resample, (seed + b + 1) % 2**63)
        except NotEstimable as problem:
            failures.append(str(problem))
        else:
            scores[b] = _best_matches(np.sum(resample.map(_overlaps, assign, k), axis=0))
    counted = np.isfinite(scores).sum(axis=0)
    divisor = np.where(counted > 0, counted, np.nan)
    dissolved = (scores <= _DISSOLVED + 1e-12).sum(axis=0)
    return Stability(np.nansum(scores, axis=0) / divisor, dissolved / divisor, counted, failures)


@kernel
def draws(n: int, seed: int, resample: int) -> Ints:
    """How often each of n rows comes up in n draws."""
    times, stream = np.zeros(n, np.int64), mix(mix(2, seed), resample)
    for i in range(n):
        times[int(uniform(stream, i) * n)] += 1
    return times


def _drawn(block: Block, times: Ints) -> Block | None:
    first = block.tags["place"][0]
    times = times[first : first + block.n]
    kept = np.flatnonzero(times > 0)
    if not len(kept):
        return None
    tags = {role: values.take(kept) for role, values in block.tags.items() if role != "place"}
    weight = block.padded_w.take(kept)
    return Block.of(block.padded_x.take(kept, axis=1).T, weight * times.take(kept), weight=weight, **tags)


def _overlaps(block: Block, assign: Callable[[Block], Ints], k: int) -> Floats:
    """The weight that each original cluster shares with each new one. A row drawn twice counts once."""
    cells = block.tags["cluster"] * k + assign(block)
    return np.bincount(cells, block.tags["weight"], k * k).astype(np.float64, copy=False).reshape(k, k)


def _best_matches(shared: Floats) -> Floats:
    """Each original cluster's greatest Jaccard index with a new one; NaN if none of its rows was drawn."""
    own = shared.sum(axis=1, keepdims=True)
    return (shared / np.where(own > 0, (own - shared) + shared.sum(axis=0), np.nan)).max(axis=1)

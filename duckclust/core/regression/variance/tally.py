"""Sums within clusters for CR0 and CR1 (Liang and Zeger, 1986), when one for each cluster and contrast fits in memory.

These need no cluster's rows together, so one pass does it.
"""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.kernels.exact import split
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.prefetch import look_ahead
from duckclust.core.kernels.simd import item
from duckclust.core.regression.variance.by_cluster import Sums
from duckclust.core.regression.variance.gather import CLUSTER
from duckclust.core.regression.variance.hat import Hat

MOST_CELLS = 1 << 21


def sums(hat: Hat, rows: Rows, codes: Ints, directions: Floats) -> Sums:
    """What `Clustered.sums` gives without adjustment."""
    lever, anchors = hat.q.times(directions.T), exact.grid(1.5, hat.n)  # Influences and residuals are at most 1.
    places = None
    if codes[-1] < 4 * hat.n:  # A lookup is several times quicker than a search.
        places = np.zeros(codes[-1] + 1, np.int64)
        places[codes] = np.arange(len(codes))

    def placed(block: Block) -> Block:
        own = np.searchsorted(codes, block.tags[CLUSTER]) if places is None else places.take(block.tags[CLUSTER])
        return block.replace(lever.padded(block), place=own)

    def add(limbs: Ints, block: Block) -> None:
        _add_rows(limbs, block.tags["place"], block.dense, block.w, block.y, anchors)

    totals = exact.value(rows.view(placed).accumulate((len(codes), len(directions), 2, 2), add), anchors)
    influences, own = np.ascontiguousarray(totals[:, :, 0]), totals[:, :, 1]
    moments = np.array([np.einsum("gj->j", own), np.einsum("gj,gj->j", own, own), np.zeros(len(directions))])
    return Sums(len(codes), influences.T @ influences, moments, ((codes, influences),))


@kernel
def _add_rows(limbs: Ints, places: Ints, levers: Floats, w: Floats, residuals: Floats, anchors: Floats) -> None:
    """Add each row's a e and a^2 to its cluster's."""
    for i in range(len(places)):
        look_ahead(limbs, places, i)
        place = np.uint64(places[i])  # An unsigned index skips the test for a negative one.
        for j in range(len(levers)):
            a = item(levers, (j, i)) * w[i]
            for slot, other in enumerate((residuals[i], a)):
                high, low = split(a, other, anchors[0], anchors[1])
                limbs[place, j, slot, 0] += high
                limbs[place, j, slot, 1] += low

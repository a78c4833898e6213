"""The weight behind each label in one block, as limbs that add exactly."""

import functools

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels import exact


def tally(labels: np.ndarray, w: Floats, size: int, anchors: Floats) -> Ints:
    sums = np.zeros((size, 2), np.int64)
    exact.tally(sums, labels.astype(np.int64, copy=False), w, _ones(len(w).bit_length()), anchors)
    return sums


@functools.cache
def _ones(bits: int) -> Floats:
    """Filling a new array would take as long as the tally."""
    return np.ones(1 << bits)

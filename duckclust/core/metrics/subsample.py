"""Random samples for the measures that cost too much on all rows. They leave out no cluster, however small."""

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.distinct import ascending
from duckclust.core.kernels.jit import kernel
from duckclust.core.kernels.rng import uniforms

_FEWEST, _ENOUGH = 2, 50  # A cluster's rows: the fewest for a distance within it, and enough for a mean.


class Subsampler:
    """Draws `size` rows, or all of them if that is None. The columns must tell apart any rows that differ."""

    def __init__(self, size: int | None, seed: int, *columns: np.ndarray) -> None:
        n = len(columns[0])
        self.size = min(size or n, n)
        self._shuffled = np.arange(n)
        if self.size < n:  # Starting from sorted order frees the draw from the rows' own.
            self._shuffled = ascending(np.column_stack(columns))[np.argsort(uniforms(seed, 1, self._shuffled)[0])]

    def simple(self, w: Floats) -> tuple[Ints, Floats]:
        """A simple random sample: its rows and their weights."""
        rows = self._shuffled[: self.size]
        return rows, w[rows]

    def stratified(self, labels: Ints, w: Floats) -> tuple[Ints, Floats] | None:
        """Rows from each cluster, weighted by the inverse of their chance. None if the clusters are too many."""
        if self.size == len(labels):
            return self.simple(w)
        sizes = np.bincount(labels)
        quotas = np.minimum(sizes, np.clip(self.size // (2 * len(sizes)), _FEWEST, _ENOUGH))
        left = self.size - quotas.sum()
        if left < 0:
            return None
        others = np.cumsum(sizes - quotas)  # What is left is dealt in proportion.
        quotas += np.diff(others * left // others[-1], prepend=0)
        rows = _first_of_each(self._shuffled, labels, quotas.copy())
        return rows, w[rows] * sizes[labels[rows]] / quotas[labels[rows]]


@kernel
def _first_of_each(shuffled: Ints, labels: Ints, wanted: Ints) -> Ints:
    rows, found = np.empty(wanted.sum(), np.int64), 0
    for row in shuffled:
        if wanted[labels[row]]:
            wanted[labels[row]] -= 1
            rows[found] = row
            found += 1
            if found == len(rows):
                break
    return rows

"""What the searches for a spanning tree start from, and its components as it grows."""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints

NOBODY = -1


class Reach(NamedTuple):
    """By distinct row: the least rdist that takes in a number of rows, itself and its copies included."""

    rdist: Floats
    within: Ints  # All the other rows up to there, or else none of them, among places that are NOBODY.

    @classmethod
    def plain(cls, rdist: Floats) -> "Reach":
        return cls(rdist, np.empty((len(rdist), 0), np.int64))


class Forest(NamedTuple):
    """By row, in the order of the k-d tree if there is one. The doubles are padded for vector loads."""

    core: Floats
    component: Floats  # Its root row.
    outsider: Ints  # The nearest row of another component, where that is known.
    rdist: Floats  # The rdist to it, or else a lower bound.
    bound: Floats  # By component: the rdist of some edge out of it. Threads race to lower it, and any value will do.

"""Where a rule may cut a number: at round values, spread over its quantiles."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from duckclust.core.arrays import Floats, Ints

Rounding: TypeAlias = Callable[[float, float], float | None]  # A round value above the first, and up to the second.

_MOST_BUCKETS = 2048
_FEW_VALUES = 128  # Up to this many distinct values, a rule may cut between any two.
_TAIL = 0.01 / 2.0 ** np.arange(1, 9)
_SHARES = np.concatenate([np.arange(1, 100) / 100, _TAIL, 1 - _TAIL])
_SECONDS_A_DAY = 86_400
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # Of the years 1 and 9999.


@dataclass(frozen=True)
class Sketch:
    """Counts of values by their leading bits, with as many bits as leave few buckets. It merges in any order."""

    least: Floats  # Of each bucket, ascending.
    counts: Ints
    dropped_bits: int

    @classmethod
    def of(cls, values: Floats) -> "Sketch":
        known = np.sort(values[~np.isnan(values)]) + 0.0  # Adding zero makes -0.0 the same as 0.0.
        return cls._bucketed(known, np.ones(len(known), np.int64), 0)

    def __or__(self, other: "Sketch") -> "Sketch":
        values, counts = np.append(self.least, other.least), np.append(self.counts, other.counts)
        order = np.argsort(values, kind="stable")
        return self._bucketed(values[order], counts[order], max(self.dropped_bits, other.dropped_bits))

    @classmethod
    def _bucketed(cls, ascending: Floats, counts: Ints, dropped_bits: int) -> "Sketch":
        if not len(ascending):
            return cls(ascending, counts, dropped_bits)
        bits = ascending.view(np.uint64)
        changes = bits[1:] ^ bits[:-1]
        if np.count_nonzero(changes) >= _MOST_BUCKETS:
            too_fine = int(np.partition(changes, -_MOST_BUCKETS)[-_MOST_BUCKETS])
            dropped_bits = max(dropped_bits, too_fine.bit_length())
        starts = np.append(0, np.flatnonzero(changes >> np.uint64(dropped_bits)) + 1)
        return cls(ascending[starts], np.add.reduceat(counts, starts), dropped_bits)

    def landmarks(self) -> Floats:
        """The distinct values if they are few, else the percentiles and finer steps in the tails."""
        if len(self.least) <= _FEW_VALUES:
            return self.least
        running = np.cumsum(self.counts)
        return self.least[np.searchsorted(running, _SHARES * running[-1])]


def between(landmarks: Floats, rounding: Rounding) -> Floats:
    """One cut between each landmark and the next."""
    known = np.unique(landmarks[~np.isnan(landmarks)] + 0.0).tolist()
    return np.array([cut for pair in itertools.pairwise(known) if (cut := rounding(*pair)) is not None], np.float64)


def round_number(low: float, high: float) -> float:
    """The one with the fewest digits, and of those the nearest to the middle."""
    if low < 0 <= high:
        return 0.0
    rounded = (float(f"{near:.{digits}e}") for digits in range(15) for near in (low / 2 + high / 2, high))
    return next((cut for cut in rounded if low < cut <= high), high)


def round_moment(low: float, high: float) -> float | None:
    """In days since 1970: the start of a year if there is one, else of a month, and so on down to a second."""
    last = moment(min(max(high, _FIRST_DAY), _LAST_DAY))
    starts = (last.astype(f"datetime64[{unit}]").astype("datetime64[s]") for unit in "YMDhms")
    days = (int(start.astype(np.int64)) / _SECONDS_A_DAY for start in starts)
    return next((cut for cut in days if low < cut <= high), None)


def moment(days: float) -> np.datetime64:
    """To the nearest second."""
    return np.datetime64(round(days * _SECONDS_A_DAY), "s")

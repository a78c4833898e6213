"""A condition on one feature is the bins that it lets through: a range of a number, or a few levels."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.describe.binning import MISSING

MOST_LISTED = 5  # Levels in one condition.


@dataclass(frozen=True)
class Choices:
    allowed: Flags  # (conditions, bins)
    length: Ints  # The bounds, levels and tests for NULL that each has to name.


def promising(gain: Floats, is_number: bool) -> Choices:
    """For each shape of condition, the one whose bins have the greatest sum of `gain`. The first lets all through."""
    known, length = _ranges(gain[1:]) if is_number else _level_sets(gain[1:])
    whole = np.ones((3, len(gain)), np.bool_)  # Any row, IS NOT NULL, and IS NULL.
    whole[1, MISSING] = whole[2, 1:] = False
    allowed, lengths = [whole, np.column_stack([np.zeros(len(known), np.bool_), known])], [np.array([0, 1, 1]), length]
    if gain[MISSING] > 0:
        allowed.append(np.column_stack([np.ones(len(known), np.bool_), known]))
        lengths.append(length + 1)
    return Choices(np.concatenate(allowed), np.concatenate(lengths))


def _ranges(gain: Floats) -> tuple[Flags, Ints]:
    """With a lower bound, an upper one, and both: the maximum subarray, by running sums."""
    running, bins = np.concatenate([[0.0], np.cumsum(gain)]), np.arange(len(gain))
    stop = 1 + np.argmax(running[1:] - np.minimum.accumulate(running[:-1]))
    starts = np.array([np.argmin(running[:-1]), 0, np.argmin(running[:stop])])
    stops = np.array([len(gain), 1 + np.argmax(running[1:]), stop])
    return (starts[:, None] <= bins) & (bins < stops[:, None]), np.array([1, 1, 2])


def _level_sets(gain: Floats) -> tuple[Flags, Ints]:
    """The best level, the best two, and so on; then all but the worst, all but the worst two, and so on."""
    rank = np.argsort(np.argsort(-gain, kind="stable"), kind="stable")
    listed = np.arange(1, min(MOST_LISTED, len(gain) - 1) + 1)
    return rank < np.concatenate([listed, len(gain) - listed])[:, None], np.concatenate([listed, listed])

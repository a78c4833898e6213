"""The queue that picks the next merge or split, and the rule for ties.

Costs that agree to about ten digits are tied, so that a change of units or of the weights' scale,
which moves only the last digits, leaves the tree alone. The lowest slot wins a tie.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import bits, item

ABSENT = 2**62  # The key of a slot that is not in the queue.
MARGIN = 1 + 1e-7  # On a bound for a search: it covers ties, and the rounding of centres.
_DROPPED_BITS = 20


@inline
def level(cost: float) -> int:
    """A key that rises with a cost of zero or more, and is the same for tied costs."""
    return (bits(cost) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS


def levels(costs: Floats) -> Ints:
    """`level` for an array."""
    return (costs.view(np.int64) + (1 << (_DROPPED_BITS - 1))) >> _DROPPED_BITS


def tournament(slots: int) -> Ints:
    """An empty queue: a binary tree over the slots, where a node holds the least key below it and its slot."""
    return np.full((2 << (slots - 1).bit_length(), 2), ABSENT)


@inline
def enter(ranking: Ints, slot: int, key: int) -> None:
    node = len(ranking) // 2 + slot
    while node:
        ranking[node, 0], ranking[node, 1] = key, slot
        node >>= 1
        winner = 2 * node + (item(ranking, (2 * node + 1, 0)) < item(ranking, (2 * node, 0)))
        key, slot = item(ranking, (winner, 0)), item(ranking, (winner, 1))
        if key == item(ranking, (node, 0)) and slot == item(ranking, (node, 1)):
            break


@inline
def first(ranking: Ints) -> int:
    return ranking[1, 1]


class Candidates(NamedTuple):
    """Each cluster's cheapest merge when it last looked (after Müllner's generic algorithm, 2011).

    Of any two clusters, the one that looked later has a cost no higher than theirs. So the first in
    the queue has the cheapest merge of all, unless its partner has changed and it must look again.
    That holds for every linkage, also those whose heights can fall.
    """

    ranking: Ints
    partner: Ints
    cost: Floats
    looked: Ints  # How many merges had been made by then.
    changed: Ints  # The same, for when the cluster last grew or went.

    @classmethod
    def among(cls, slots: int) -> "Candidates":
        partner, looked, changed = np.zeros((3, slots), np.int64)
        return cls(tournament(slots), partner, np.zeros(slots), looked, changed)


@inline
def propose(queue: Candidates, slot: int, partner: int, cost: float, merges: int) -> None:
    queue.partner[slot], queue.cost[slot], queue.looked[slot] = partner, cost, merges
    enter(queue.ranking, slot, level(cost))


@inline
def is_stale(queue: Candidates, slot: int) -> bool:
    return queue.changed[queue.partner[slot]] > queue.looked[slot]


@inline
def accept(queue: Candidates, slot: int, pairs: Ints, costs: Floats, step: int) -> tuple[int, int]:
    """Record a slot's merge. Returns the lower slot, which holds the union and must look again, and the other."""
    kept, gone = min(slot, queue.partner[slot]), max(slot, queue.partner[slot])
    pairs[step, 0], pairs[step, 1], costs[step] = kept, gone, queue.cost[slot]
    queue.changed[kept] = queue.changed[gone] = step + 1
    enter(queue.ranking, gone, ABSENT)
    return kept, gone

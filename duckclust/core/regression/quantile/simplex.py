"""The exact minimum of the check loss, by a simplex method whose steps pass many vertices at once.

Each step takes the steepest edge and follows it to its lowest point, a weighted quantile of where it meets the rows
(Barrodale and Roberts, 1973; Koenker and d'Orey, 1987).

Of several minima it finds that with the lowest mean fitted value, and then the lowest slopes in their order. That
depends on the loss alone, and with no regressors it is the usual inverse of the distribution function.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.kernels import threads
from duckclust.core.kernels.double_double import two_sum
from duckclust.core.kernels.jit import inline, kernel
from duckclust.core.kernels.simd import LANES, at_most, fma, item, load, lowest, splat, store
from duckclust.core.regression.quantile.basis import exchange, invert, through, times
from duckclust.core.regression.quantile.program import Plane, Program, combine
from duckclust.errors import NotEstimable

ILL_POSED = "the regressors are too nearly collinear for an exact fit."

_FLAT = 2.0**-42  # A slope this small beside its terms is a zero.
_LEVEL = 2.0**-30  # The same, for the choice among minima.
_MOST_ROUNDS = 1_000  # A solve takes about five.
_FAR = 2.0**20

_NO_ROW = -1


class Solution(NamedTuple):
    plane: Plane
    beyond: Plane | None = None  # If the loss falls without end from there: a plane far along the way.


class _State(NamedTuple):
    members: Ints  # The row in each slot. At the start there is none, and a slot holds one coefficient still.
    rows: Floats  # Their working columns.
    targets: Floats  # Their outcomes and jitters.
    edges: Floats
    residual: Floats
    jittered: Floats
    rounding: Floats
    side: Floats  # 1 above the plane, -1 below it, and 0 for members and padding.
    pull: Floats  # sum(w psi x) over all but the members, and the sum of its terms' sizes.


def solve(program: Program, quantile: float, start: Plane, root: Floats, outside: Floats | None = None) -> Solution:
    """`root.T @ root` is X'WX, with `root` upper triangular. `outside` is the pull of rows that the program lacks."""
    p = len(root)
    members, rows, targets = np.full(p, _NO_ROW), np.eye(p), np.column_stack(start[:2])[:p]
    blank, ray = np.concatenate([rows, root]), np.zeros(p + 1)
    for _ in range(_MOST_ROUNDS):  # Each starts afresh from the members, so that rounding cannot build up.
        order = np.argsort(members, kind="stable")
        members, rows, targets, edges = members[order], rows[order], targets[order], blank.copy()
        invert(rows, edges)
        plane = Plane(*through(rows, edges, targets))
        if ray.any():
            return Solution(plane, plane._replace(coef=plane.coef + _FAR * ray / np.abs(ray).max()))
        pull = np.zeros((2, p + 1)) if outside is None else outside.copy()
        state = _State(members, rows, targets, edges, *program.residuals(plane), np.zeros(len(program.y)), pull)
        _take_sides(program, state, quantile)
        steps = _descend(program, state, quantile, ray, threads.current().stop)
        threads.checkpoint()
        if not steps:
            return Solution(plane)
    raise NotEstimable(ILL_POSED)


@inline
def _psi(side: float, quantile: float) -> float:
    """The slope of the check loss."""
    return quantile if side > 0 else quantile - 1 if side < 0 else 0.0


@inline
def _add_row(program: Program, i: int, factor: float, out: Floats) -> None:
    for c in range(len(program.x)):
        out[program.places[c]] += factor * program.x[c, i]
    for c in range(len(program.levels)):
        out[program.levels[c, i]] += factor


@kernel
def _take_sides(program: Program, state: _State, quantile: float) -> None:
    n, side, pull, dense = program.levels.shape[1], state.side, state.pull, len(program.x)
    for i in range(n):
        side[i] = 1.0 if (state.residual[i] or state.jittered[i]) > 0 else -1.0
    for i in state.members:
        if i != _NO_ROW:
            side[i] = 0.0
    lost = np.zeros(pull.shape[1])
    for i in range(n):
        force = program.w[i] * _psi(side[i], quantile)
        for c in range(dense + len(program.levels)):
            j = np.uint64(item(program.places, c) if c < dense else item(program.levels, (c - dense, i)))
            term = force * item(program.x, (c, i)) if c < dense else force
            pull[0, j], error = two_sum(pull[0, j], term)
            lost[j] += error
            pull[1, j] += abs(term)
    for k in range(len(lost)):
        pull[0, k] += lost[k]


@kernel
def _descend(program: Program, state: _State, quantile: float, ray: Floats, stop: Flags) -> int:
    """Take some steps, and count them. An edge with no lowest point is left in `ray`."""
    p, size = len(state.members), len(program.y)
    edge, row, lifts, prices = np.zeros(p + 1), np.empty(p + 1), np.empty(p), np.empty((3, p))
    lift, met, meetings = np.empty(size), np.empty(size, np.int64), np.empty((size, 2))
    pace = np.inf  # How far the last step went, beside its slope. It tells which rows the next one can reach.
    for steps in range(4 * p + 32):
        slot, sign, fall, length = _steepest(program, state, quantile, prices)
        if slot < 0 or stop[0]:
            return steps
        for j in range(p):
            edge[j] = sign * state.edges[j, slot]
        combine(program.x, program.places, program.levels, edge, size < 0, lift)
        reach = 3 * pace * fall / length if fall > 0 and pace < np.inf else np.inf
        for widening in (8.0, np.inf, 1.0):
            count, enough = _within(program.w, state, lift, reach, met, meetings)
            if enough > fall or reach == np.inf:
                break
            reach = widening * reach if reach > 0 else np.inf
        if not enough > fall:
            for j in range(p):
                ray[j] = edge[j]
            return steps + 1
        entering, step = _move(program, state, quantile, lift, met, meetings, count, fall)
        pace = max(step * length / fall, pace / 2 if pace < np.inf else 0.0)
        _replace(program, state, quantile, slot, -sign, entering, row)
        times(row, state.edges, lifts)
        exchange(state.edges, slot, lifts)
    return steps + 1


@inline
def _steepest(program: Program, state: _State, quantile: float, prices: Floats) -> tuple[int, float, float, float]:
    """The slot to free (negative at the minimum), the plane's way there, the loss's fall and the squared length."""
    p, edges = len(state.members), state.edges
    for k in range(p):
        prices[0, k] = prices[1, k] = prices[2, k] = 0.0
    for j in range(p):
        pull, size = state.pull[0, j], _FLAT * state.pull[1, j]
        for k in range(p):
            prices[0, k] += pull * edges[j, k]
            prices[1, k] += size * abs(edges[j, k])
            prices[2, k] += edges[p + j, k] ** 2
    best, found = -1.0, (-1, 0.0, 0.0, 0.0)
    for k in range(p):
        weight, flat = 0.0 if state.members[k] == _NO_ROW else program.w[state.members[k]], prices[1, k]
        for sign in (1.0, -1.0):
            fall = sign * (prices[0, k] + weight * _psi(-sign, quantile))
            if fall > 4 * flat and fall * fall / prices[2, k] > best:
                best, found = fall * fall / prices[2, k], (k, sign, fall - flat, prices[2, k])
            elif best < 0 and fall >= -flat and sign * _preference(edges, k) < 0:
                best, found = 0.0, (k, sign, flat, prices[2, k])
    return found


@inline
def _preference(edges: Floats, k: int) -> float:
    """What an edge adds to the mean fitted value or, if nothing, to the first slope that it changes."""
    p = edges.shape[1]
    length = largest = 0.0
    for j in range(p):
        length, largest = max(length, abs(edges[p + j, k])), max(largest, abs(edges[j, k]))
    if abs(edges[p, k]) > _LEVEL * length:
        return edges[p, k]
    for j in range(1, p):
        if abs(edges[j, k]) > _LEVEL * largest:
            return edges[j, k]
    return 0.0


@inline
def _within(w: Floats, state: _State, lift: Floats, reach: float, met: Ints, meetings: Floats) -> tuple[int, float]:
    """List the rows that the plane meets within a step of `reach`, with where, and what each adds to the slope."""
    count, enough = 0, 0.0
    for start in range(0, len(lift), LANES):
        side = load(state.side, start)
        closing = side * load(lift, start)
        gap = side * load(state.residual, start) - load(state.rounding, start)
        mask = at_most(gap, splat(reach) * closing) & ~at_most(closing, splat(0.0))
        while mask:
            i = start + lowest(mask)
            mask &= mask - 1
            met[count] = i
            meetings[count, 0] = item(state.residual, i) / item(lift, i)
            meetings[count, 1] = item(w, i) * abs(item(lift, i))
            enough += meetings[count, 1] if meetings[count, 0] <= reach else 0.0
            count += 1
    return count, enough


@inline
def _move(
    program: Program, state: _State, quantile: float, lift: Floats, met: Ints, meetings: Floats, count: int, fall: float
) -> tuple[int, float]:
    """Go to the edge's lowest point. Of the rows on the plane there, the jitter picks the one that enters."""
    chosen = _select(met, meetings, count, fall)
    entering, step, tied = met[chosen], max(meetings[chosen, 0], 0.0), 0
    _subtract(state.residual, step, lift)
    for m in range(count):
        i = met[m]
        if i == entering or abs(state.residual[i]) <= state.rounding[i]:
            state.residual[i] = 0.0
            met[tied], meetings[tied, 0], meetings[tied, 1] = i, state.jittered[i] / lift[i], meetings[m, 1]
            tied += 1
        elif state.residual[i] * state.side[i] < 0:
            fall -= meetings[m, 1]
            _turn(program, state, quantile, i, -state.side[i])
    chosen = _select(met, meetings, tied, fall)
    for m in range(chosen):
        _turn(program, state, quantile, met[m], -state.side[met[m]])
    _subtract(state.jittered, meetings[chosen, 0], lift)
    return met[chosen], step


@inline
def _subtract(values: Floats, step: float, lift: Floats) -> None:
    for i in range(0, len(lift), LANES):
        store(values, i, fma(splat(-step), load(lift, i), load(values, i)))


@inline
def _turn(program: Program, state: _State, quantile: float, i: int, side: float) -> None:
    _add_row(program, i, program.w[i] * (_psi(side, quantile) - _psi(state.side[i], quantile)), state.pull[0])
    state.side[i] = side


@inline
def _replace(program: Program, state: _State, quantile: float, slot: int, side: float, i: int, row: Floats) -> None:
    """The slot's member leaves for this side of the plane, and row i enters. Its columns are left in `row`."""
    if state.members[slot] != _NO_ROW:
        _turn(program, state, quantile, state.members[slot], side)
    _turn(program, state, quantile, i, 0.0)
    for j in range(len(row)):
        row[j] = 0.0
    _add_row(program, i, 1.0, row)
    for j in range(len(state.members)):
        state.rows[slot, j] = row[j]
    state.members[slot], state.targets[slot, 0], state.targets[slot, 1] = i, program.y[i], program.jitter[i]


@inline
def _select(met: Ints, meetings: Floats, count: int, fall: float) -> int:
    """Hoare's selection, by weight: the place of the meeting that uses up `fall`, with the earlier ones before it."""
    low, high = 0, count - 1
    while low < high:
        pivot, left, right = meetings[(low + high) // 2, 0], low - 1, high + 1
        while True:
            left, right = left + 1, right - 1
            while meetings[left, 0] < pivot:
                left += 1
            while meetings[right, 0] > pivot:
                right -= 1
            if left >= right:
                break
            met[left], met[right] = met[right], met[left]
            for c in range(2):
                meetings[left, c], meetings[right, c] = meetings[right, c], meetings[left, c]
        passed = 0.0
        for m in range(low, right + 1):
            passed += meetings[m, 1]
        if passed > fall:
            high = right
        else:
            low, fall = right + 1, fall - passed
    return low

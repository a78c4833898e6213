"""What `shocks` must know of the clusters: totals over them all, and more of those whose shocks count most.

Cluster g's errors are taken to be noise plus v_g Q_g c, as if its coefficients were its own along a pattern c. With
s_g = Q_g' W_g Q_g c, its shock pushes a contrast's estimate by v_g direction . s_g. Other letters are as in
`satterthwaite`.
"""

from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints

_MOST_LEADING, _FEWEST_LEADING = 48, 4
_CELLS = 1 << 21
_MOST_COPIED = 1 << 18
_VACANT = -1.0  # Stands for the squared push in a place that no cluster has taken yet.


class Leading(NamedTuple):
    """The clusters that push each contrast most. Arrays start with (contrasts, clusters)."""

    push: Floats
    own: Floats  # a'a
    tt: Floats  # t't
    score: Floats  # c . Q'We
    noise: Floats  # The variance of c . Q'W times independent errors.
    z: Floats
    s: Floats


class Clusters(NamedTuple):
    """Stacks of (clusters, rows, columns)."""

    u: Floats
    a: Floats
    t: Floats
    e: Floats
    own: Floats  # a'a, as (clusters, contrasts).


class Exposure:
    """It takes clusters a batch at a time, and looks closely only at those that displace a leading one."""

    def __init__(self, patterns: Floats, contrasts: int, width: int) -> None:
        self.patterns = patterns  # A unit row over Q for each contrast, or one for all.
        self.totals = np.zeros((3, contrasts))  # The sums of own, push^2 and push^4.
        self.residual_squares = 0.0
        room = min(max(_CELLS // (contrasts * width), _FEWEST_LEADING), _MOST_LEADING)  # A wide fit has less.
        self._squares = np.full((contrasts, room), _VACANT)
        vectors = (np.empty((contrasts, room, size)) for size in (width, patterns.shape[1]))
        self._leading = Leading(*np.empty((5, contrasts, room)), *vectors)

    @classmethod
    def of(cls, patterns: Floats, u: Floats, a: Floats, t: Floats, e: Floats) -> "Exposure":
        """From the stacks of all clusters."""
        found, rank = cls(patterns, a.shape[2], u.shape[2]), patterns.shape[1]
        shapes, weighted = u[:, :, :rank] @ patterns.T, u[:, :, -rank:] @ patterns.T
        found.add(Clusters(u, a, t, e, column_products(a, a)), shapes, weighted)
        return found

    def leading(self, contrast: int) -> Leading:
        taken = self._squares[contrast] != _VACANT
        return Leading(*(field[contrast, taken] for field in self._leading))

    def add(self, clusters: Clusters, shapes: Floats, weighted: Floats) -> None:
        """With the stacks of Q c and W Q c."""
        u, a, t, e, own = clusters
        push = column_products(shapes, a).T.copy()
        squares = push * push
        self.totals += [np.einsum("gj->j", own), squares.sum(axis=1), np.vecdot(squares, squares)]
        self.residual_squares += float((e * e).sum())
        j, places, g = self._admit(squares)
        t, weighted, q = t[g, :, j], np.broadcast_to(weighted, a.shape)[g, :, j], u[:, :, : self.patterns.shape[1]]
        entering = Leading(
            push=push[j, g],
            own=own[g, j],
            tt=np.vecdot(t, t),
            score=np.vecdot(weighted, e[g, :, 0]),
            noise=np.vecdot(weighted, weighted),
            z=_each_times(t, u, g),
            s=_each_times(weighted, q, g),
        )
        for field, values in zip(self._leading, entering, strict=True):
            field[j, places] = values

    def merge(self, other: "Exposure") -> "Exposure":
        """Itself, with the other's clusters too."""
        self.totals += other.totals
        self.residual_squares += other.residual_squares
        j, places, g = self._admit(other._squares)
        for field, values in zip(self._leading, other._leading, strict=True):
            field[j, places] = values[j, g]
        return self

    def _admit(self, squares: Floats) -> tuple[Ints, Ints, Ints]:
        """For each newcomer that now leads: the contrast, the place that it takes, and its column of `squares`."""
        both, room = np.hstack([self._squares, squares]), self._squares.shape[1]
        leads = np.zeros(both.shape, np.bool_)
        leads[np.arange(len(both))[:, None], np.argpartition(-both, room - 1, axis=1)[:, :room]] = True
        (j, places), g = np.nonzero(~leads[:, :room]), np.nonzero(leads[:, room:])[1]
        self._squares[j, places] = squares[j, g]
        return j, places, g


def column_products(a: Floats, b: Floats) -> Floats:
    """Of two stacks, as (clusters, columns)."""
    found: Floats = np.einsum("gij,gij->gj", a, b)
    return found


def _each_times(rows: Floats, stack: Floats, clusters: Ints) -> Floats:
    """Each row times its own cluster's matrix. Large matrices are not copied for each."""
    if len(rows) * stack[0].size <= _MOST_COPIED:
        return (rows[:, None] @ stack[clusters])[:, 0]
    found = np.empty((len(rows), stack.shape[2]))
    for cluster in np.unique(clusters):
        found[clusters == cluster] = rows[clusters == cluster] @ stack[cluster]
    return found

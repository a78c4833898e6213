"""What `shocks` must know of the clusters: totals over them all, and more of those whose shocks count most.

Cluster g's errors are taken to be noise plus v_g Q_g c, as if its coefficients were its own along a pattern c. With
s_g = Q_g' W_g Q_g c, its shock pushes a contrast's estimate by v_g direction . s_g. Other letters are as in
`satterthwaite`.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Floats, Ints

_MOST_LEADING, _FEWEST_LEADING = 48, 4
_CELLS = 1 << 21


class Leading(NamedTuple):
    """The clusters that push each contrast most. Arrays start with (contrasts, clusters)."""

    push: Floats
    own: Floats  # a'a
    tt: Floats  # t't
    score: Floats  # c . Q'We
    noise: Floats  # The variance of c . Q'W times independent errors.
    z: Floats
    s: Floats


@dataclass(frozen=True)
class Exposure:
    patterns: Floats  # A unit row over Q for each contrast, or one for all.
    leading: Leading
    totals: Floats  # By contrast: the sums of own, push^2 and push^4.
    residual_squares: float

    @classmethod
    def of(cls, patterns: Floats, u: Floats, a: Floats, t: Floats, e: Floats) -> "Exposure":
        """From stacks of (clusters, rows, columns)."""
        q, wq = u[:, :, : patterns.shape[1]], u[:, :, -patterns.shape[1] :]
        shapes = np.tensordot(q, patterns, (2, 1))  # One product, where `@` would make one for each cluster.
        push, own = (np.einsum("gij,gij->gj", other, a).T.copy() for other in (shapes, a))
        squares = push * push
        totals = np.array([own.sum(axis=1), squares.sum(axis=1), (squares * squares).sum(axis=1)])
        chosen = _greatest(squares, u.shape[2])
        contrast = np.arange(len(chosen))[:, None]
        t, z, s = t[chosen, :, contrast], [], []
        weighted = np.empty_like(t)
        for j, (some, pattern) in enumerate(zip(chosen, np.resize(patterns, (len(t), q.shape[2])), strict=True)):
            weighted[j] = wq[some] @ pattern
            z.append(t[j, :, None] @ u[some])
            s.append(weighted[j, :, None] @ q[some])
        leading = Leading(
            push[contrast, chosen],
            own[contrast, chosen],
            np.vecdot(t, t),
            np.vecdot(weighted, e[chosen, :, 0]),
            np.vecdot(weighted, weighted),
            np.array(z)[:, :, 0],
            np.array(s)[:, :, 0],
        )
        return cls(patterns, leading, totals, float((e * e).sum()))

    def __add__(self, other: "Exposure") -> "Exposure":
        both = Leading(*map(np.hstack, zip(self.leading, other.leading, strict=True)))
        chosen = _greatest(both.push**2, both.z.shape[2])
        leading = Leading(*(own[np.arange(len(chosen))[:, None], chosen] for own in both))
        return Exposure(
            self.patterns, leading, self.totals + other.totals, self.residual_squares + other.residual_squares
        )


def _greatest(squares: Floats, width: int) -> Ints:
    """Each contrast's leading clusters. A wide fit has room for fewer."""
    room = min(max(_CELLS // (len(squares) * width), _FEWEST_LEADING), _MOST_LEADING, squares.shape[1])
    return np.argpartition(-squares, room - 1, axis=1)[:, :room]

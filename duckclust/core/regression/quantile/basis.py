"""A vertex of the program: a plane through as many rows as it has coefficients.

Column k of the inverse of those rows is an edge: the change of coefficients that lifts the plane by 1 at row k and
keeps it on the others.
"""

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.kernels.double_double import less_product
from duckclust.core.kernels.jit import inline, kernel

_CANCELLED = 2.0**-44  # A difference this small beside its terms is a zero.
_ROUNDING = 2.0**-48


@inline
def times(row: Floats, matrix: Floats, out: Floats) -> None:
    """`row @ matrix`, over the matrix's first rows. Indicators make most of `row` zero."""
    for k in range(len(out)):
        out[k] = 0.0
    for j in range(len(out)):
        value = row[j]
        if value != 0:
            for k in range(len(out)):
                out[k] += value * matrix[j, k]


@inline
def exchange(edges: Floats, slot: int, lifts: Floats) -> None:
    """Put a row in a slot, given how far each edge lifts the plane at that row. It is a step of Gauss and Jordan."""
    for j in range(len(edges)):
        factor = edges[j, slot] / lifts[slot]
        if factor != 0:
            for k in range(len(lifts)):
                left = edges[j, k] - factor * lifts[k]
                edges[j, k] = left if abs(left) > _CANCELLED * abs(edges[j, k]) else 0.0
            edges[j, slot] = factor


@kernel
def invert(rows: Floats, edges: Floats) -> None:
    """Multiply `edges`, which start with an identity matrix, by the inverse of `rows`."""
    lifts = np.empty(len(rows))
    for slot in range(len(rows)):
        times(rows[slot], edges, lifts)
        best = slot
        for k in range(slot, len(rows)):
            if abs(lifts[k]) > abs(lifts[best]):
                best = k
        lifts[slot], lifts[best] = lifts[best], lifts[slot]
        for j in range(len(edges)):
            edges[j, slot], edges[j, best] = edges[j, best], edges[j, slot]
        exchange(edges, slot, lifts)


@kernel
def through(rows: Floats, edges: Floats, targets: Floats) -> Floats:
    """The fields of the `Plane` through these outcomes and jitters, by refinement in doubled precision.

    Its rounding is Skeel's (1979) bound, |inverse| |rows| |coef|.
    """
    p = len(rows)
    plane, left = np.zeros((3, p + 1)), np.empty(p)
    for part in range(2):
        for _ in range(3):
            for k in range(p):
                rest = targets[k, part], 0.0
                for j in range(p):
                    rest = less_product(rest, (rows[k, j], 0.0), (plane[part, j], 0.0))
                left[k] = rest[0]
            for j in range(p):
                for k in range(p):
                    plane[part, j] += edges[j, k] * left[k]
    for k in range(p):
        size = 0.0
        for j in range(p):
            size += abs(rows[k, j] * plane[0, j])
        for j in range(p):
            plane[2, j] += _ROUNDING * abs(edges[j, k]) * size
    return plane

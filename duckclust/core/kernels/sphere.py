"""Great-circle distances on the Earth.

Places become points of the unit sphere in space, which has no date line and no poles. The straight chord between two
grows with their arc, so a search for neighbours needs nothing new. The arc is 2 asin(chord / 2): the haversine formula.
"""

import math

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.kernels.jit import inline
from duckclust.core.kernels.simd import Vec, fma, if_less, lesser, splat, sqrt

RADIUS = 6_371_008.8  # The Earth's mean radius, in metres.
LATITUDES = -90.0, 90.0
LONGITUDES = -180.0, 360.0  # Both conventions.

# asin(h) / h as a series in h^2, highest power first. Up to h = 1/2, these terms leave less than the last digit.
_SERIES = tuple(math.comb(2 * n, n) / (4**n * (2 * n + 1)) for n in reversed(range(24)))
_STEPS = np.arange(-64, 65)  # Doubles around a first guess, which is off by a few.


def is_place(latitude: Floats, longitude: Floats) -> Flags:
    return (np.abs(latitude) <= LATITUDES[1]) & (LONGITUDES[0] <= longitude) & (longitude <= LONGITUDES[1])


def points(latitude: Floats, longitude: Floats) -> Floats:
    """(3, n), with NaN for no place. A pole is one point at every longitude, and 180 east is 180 west."""
    width = np.sin(np.radians(90 - np.abs(latitude)))
    angle = np.radians(np.where(longitude >= 180, longitude - 360, longitude))
    found = np.array([width * np.cos(angle), width * np.sin(angle), np.sin(np.radians(latitude))])
    found[:, ~is_place(latitude, longitude)] = np.nan
    return found


def places(x: Floats) -> Floats:
    """The latitude and longitude above each point, row by row. It may lie inside the sphere, as a mean does."""
    return np.degrees(np.column_stack([np.arctan2(x[:, 2], np.hypot(x[:, 0], x[:, 1])), np.arctan2(x[:, 1], x[:, 0])]))


def metres(squared_chords: Floats) -> Floats:
    return 2 * RADIUS * np.arcsin(np.minimum(np.sqrt(squared_chords) / 2, 1.0))


def squared_chord(distance: float) -> float:
    """The greatest that is within this many metres, so that it agrees with `metres` to the last digit."""
    if distance >= math.pi * RADIUS:
        return math.inf
    guess = (2 * math.sin(distance / (2 * RADIUS))) ** 2
    nearby = np.maximum(guess + _STEPS * np.spacing(guess), 0.0)
    return float(nearby[metres(nearby) <= distance].max())


@inline
def arcs(squared_chords: Vec) -> Vec:
    """`metres` for vectors. Past h = 1/2, asin(h) is pi/2 - 2 asin(sqrt((1 - h) / 2))."""
    half, one = splat(0.5), splat(1.0)
    h = lesser(sqrt(squared_chords) * half, one)
    reduced = if_less(half, h, sqrt((one - h) * half), h)
    square, series = reduced * reduced, splat(0.0)
    for coefficient in _SERIES:
        series = fma(series, square, splat(coefficient))
    angle = reduced * series
    return if_less(half, h, splat(math.pi / 2) - angle - angle, angle) * splat(2 * RADIUS)

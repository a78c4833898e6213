"""What the haversine distance needs of a design: a latitude and then a longitude, in degrees."""

import re

from duckclust.core.data.rows import Extent
from duckclust.core.kernels import sphere
from duckclust.design.design import Design
from duckclust.errors import DuckclustError, listing

_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])", re.IGNORECASE)
_LONGITUDE = re.compile(r"(?<![a-z])(lon|lng|long|longitude)(?![a-z])", re.IGNORECASE)
_ORDER = "metric 'haversine' takes two numbers, the latitude and then the longitude, in degrees"


def require(design: Design, extent: Extent, scale: str | None) -> None:
    if scale not in (None, "none"):
        raise DuckclustError(f"metric 'haversine' measures metres, so scale cannot be {scale!r}. Leave it out.")
    names = design.names
    if design.width != 2 or design.indicator.any() or (_LONGITUDE.search(names[0]) and _LATITUDE.search(names[1])):
        raise DuckclustError(f"{_ORDER}, but the features are {listing(term.label for term in design.terms)}.")
    for name, low, high, ends in zip(
        names, extent.low, extent.high, (sphere.LATITUDES, sphere.LONGITUDES), strict=True
    ):
        if low < ends[0] or high > ends[1]:
            raise DuckclustError(
                f"{_ORDER}, but {name!r} has {low if low < ends[0] else high:g}, outside {ends[0]:g} to {ends[1]:g}."
            )

"""Gives each cluster its colour and marker."""

from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple, TypeAlias

from matplotlib.colors import to_rgb

from duckclust.palette import COLORS

Colors: TypeAlias = Mapping[Any, str] | None

MARKERS = "o", "^", "s", "D", "v", "P"
INK, MUTED, NOISE, GRID = "#22272E", "#636B75", "#969DA6", "#E8EAED"


class Cluster(NamedTuple):
    value: Any
    n: int
    color: str
    marker: str

    @property
    def name(self) -> str:
        return str(self.value).lower() if isinstance(self.value, bool) else str(self.value)


def plain(value: Any) -> Any:
    """A label as an int where it is one, since pandas holds whole numbers with gaps as floats."""
    return int(value) if isinstance(value, float | Decimal) and float(value).is_integer() else value


def clusters(values: Sequence[Any], sizes: Iterable[int], levels: Sequence[Any], colors: Colors) -> list[Cluster]:
    """A whole number's look is its own, whatever else is drawn. Other labels go by their place in `levels`."""
    numbered = all(isinstance(value, int) for value in values)
    place = {level: i for i, level in enumerate(levels)}
    found = []
    for value, n in zip(values, sizes, strict=True):
        turn, slot = divmod(value - 1 if numbered and not isinstance(value, bool) else place[value], len(COLORS))
        color = (colors or {}).get(value, COLORS[slot])
        found.append(Cluster(value, int(n), color, MARKERS[turn % len(MARKERS)]))
    return found


def palette(labels: Iterable[Any]) -> dict[Any, str]:
    """A colour for each label, in the order given. Pass it as `colors` to hold them fixed across plots."""
    return {label: COLORS[i % len(COLORS)] for i, label in enumerate(dict.fromkeys(labels))}


def ink_on(color: Any) -> str:
    """The colour for text on this background."""
    red, green, blue = to_rgb(color)
    return "white" if 0.299 * red + 0.587 * green + 0.114 * blue < 0.52 else INK

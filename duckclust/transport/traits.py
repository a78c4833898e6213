"""What DuckDB knows of the sent columns, and Arrow's types do not say: their collations, and which are unsigned.

DuckDB works them out once, while it plans. They reach the sink as a small number, which costs nothing for each row.
"""

import itertools

from duckclust.design.keys import Collation
from duckclust.engine.ingest import Traits
from duckclust.transport.macros import PREFIX

# Where an é is first found in this text shows the collation. Two of the accents are separate characters.
_PROBE = "EeE\u0301e\u0301\u00c9\u00e9"
_COLLATIONS: dict[str, tuple[Collation, ...]] = {
    "1": ("nocase", "noaccent"),
    "2": ("noaccent",),
    "3": ("nocase", "nfc"),
    "4": ("nfc",),
    "7": ("nocase",),
}

_numbers: dict[tuple[tuple[int, Traits], ...], int] = {(): 0}
_next = itertools.count(1)


def sql(columns: str) -> str:
    """The call of `number` for the columns that a COLUMNS expression picks."""
    places = f"concat(UNPACK(instr('{_PROBE}', cast_to_type('\u00e9', {columns}::VARCHAR))))"
    return f"{PREFIX}traits({places}, list_value(UNPACK(typeof({columns}))))"


def number(places: str, types: list[str]) -> int:
    found = (Traits(_COLLATIONS.get(place, ()), kind == "UHUGEINT") for place, kind in zip(places, types, strict=True))
    unusual = tuple((i, own) for i, own in enumerate(found) if own != Traits())
    if unusual not in _numbers:
        _numbers.setdefault(unusual, next(_next))
    return _numbers[unusual]


def by_position(known: int) -> dict[int, Traits]:
    return next(dict(unusual) for unusual, own in _numbers.copy().items() if own == known)

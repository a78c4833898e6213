"""What DuckDB knows of the sent columns, and Arrow's types do not say: collations, unsigned integers, zoned times.

DuckDB works them out once, while it plans. They reach the sink as a small number, which costs nothing for each row.
Each probe takes time to bind, so keys have their own, and the features share one.
"""

import itertools
import re

from duckclust.design import formula
from duckclust.design.keys import Collation
from duckclust.engine.ingest import Traits
from duckclust.sqltext import fold, identifier
from duckclust.transport.macros import PREFIX

# Where an é is first found among these shows how case, accents and decomposed letters compare.
_SPELLINGS = "EeE\u0301e\u0301\u00c9\u00e9"
_COLLATIONS: dict[int | None, tuple[Collation, ...]] = {
    1: ("nocase", "noaccent"),
    2: ("noaccent",),
    3: ("nocase", "nfc"),
    4: ("nfc",),
    7: ("nocase",),
}
_KEY = "key "  # Before its name, in that of its probe.
_FIELD = re.compile(r'[( ](?:"((?:[^"]|"")*)"|(\w+)) (UHUGEINT|TIME WITH TIME ZONE)(?=[,)\[])')

_numbers = {Traits(): 0}
_next = itertools.count(1)


def sql(used: str, keys: list[str], features: list[str]) -> str:
    """The call of `number`, for the struct of sent columns, the keys among them, and the features as they are named."""
    texts = [f"{identifier(name)}::VARCHAR" for name in features]
    if any(map(formula.is_compound, features)):  # Only the struct knows which columns they read.
        texts = [f"UNPACK(COLUMNS({used}.*)::VARCHAR)"]
    probes = {"types": f"typeof({used})", "shared": _probe(f"coalesce({', '.join(texts)})") if texts else "NULL"}
    probes |= {_KEY + fold(key).decode(): _probe(f"{identifier(key)}::VARCHAR") for key in keys}
    return f"{PREFIX}traits(struct_pack({', '.join(f'{identifier(name)} := {own}' for name, own in probes.items())}))"


def number(types: str, shared: int | None, **keys: int) -> int:
    """From the probes of `sql`."""
    collations = {name.removeprefix(_KEY): _COLLATIONS.get(place, ()) for name, place in keys.items()}
    suspected = _COLLATIONS.get(shared, ())
    known = tuple(collations.items()) if suspected or any(collations.values()) else ()
    found = Traits(known, suspected, _fields(types, "UHUGEINT"), _fields(types, "TIME WITH TIME ZONE"))
    if found not in _numbers:
        _numbers.setdefault(found, next(_next))
    return _numbers[found]


def numbered(known: int) -> Traits:
    return next(found for found, own in _numbers.copy().items() if own == known)


def _fields(types: str, kind: str) -> frozenset[str]:
    return frozenset(plain or quoted.replace('""', '"') for quoted, plain, own in _FIELD.findall(types) if own == kind)


def _probe(text: str) -> str:
    """It has only the type of the text, so DuckDB folds it to a constant."""
    return f"instr('{_SPELLINGS}', cast_to_type('\u00e9', {text}))"

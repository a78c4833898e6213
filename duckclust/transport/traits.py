"""What DuckDB knows of the sent columns, and Arrow's types do not say: collations, unsigned integers, zoned times.

DuckDB works them out once, while it plans. They reach the sink as a small number, which costs nothing for each row.
Each probe takes time to bind, so keys have their own, and the features share one.
"""

import itertools
import re

from duckclust.design import formula
from duckclust.design.keys import Collation
from duckclust.engine.ingest import Traits
from duckclust.sqltext import identifier, literal
from duckclust.transport.macros import PREFIX

_SPELLINGS = "Ee\u00c9\u00e9"  # Where an é is first found in this shows how case and accents compare.
_COLLATIONS: dict[int, tuple[Collation, ...]] = {1: ("nocase", "noaccent"), 2: ("noaccent",), 3: ("nocase",), 4: ()}
_FIELD = re.compile(r'[( ](?:"((?:[^"]|"")*)"|(\w+)) (UHUGEINT|TIME WITH TIME ZONE)(?=[,)\[])')

_numbers = {Traits(): 0}
_next = itertools.count(1)


def sql(used: str, keys: list[str], features: list[str]) -> str:
    """The call of `number`, for the struct of sent columns, the keys among them, and the features as they are named."""
    texts = [f"{identifier(name)}::VARCHAR" for name in features]
    if any(map(formula.is_compound, features)):  # Only the struct knows which columns they read.
        texts = [f"UNPACK(COLUMNS({used}.*)::VARCHAR)"]
    shared = f"instr('{_SPELLINGS}', cast_to_type('\u00e9', coalesce({', '.join(texts)})))" if texts else "NULL"
    typed = {key: f"cast_to_type('\u00e9', {identifier(key)}::VARCHAR)" for key in keys}
    own = [
        probe for key, e in typed.items() for probe in (literal(key), f"instr('{_SPELLINGS}', {e})", f"{e} = 'e\u0301'")
    ]
    probes = ", ".join(f"p{i} := {probe}" for i, probe in enumerate([f"typeof({used})", shared, *own]))
    return f"{PREFIX}traits(struct_pack({probes}))"


def number(types: str, shared: int | None, *keys: object) -> int:
    """`keys` has three items for each: its name, the place of its é, and whether that equals the decomposed one."""
    collations = {
        str(name): _collation(place, bool(decomposed))
        for name, place, decomposed in zip(keys[::3], keys[1::3], keys[2::3], strict=True)
    }
    suspected = _collation(shared, False)
    known = tuple(collations.items()) if suspected or any(collations.values()) else ()
    found = Traits(known, suspected, _fields(types, "UHUGEINT"), _fields(types, "TIME WITH TIME ZONE"))
    if found not in _numbers:
        _numbers.setdefault(found, next(_next))
    return _numbers[found]


def numbered(known: int) -> Traits:
    return next(found for found, own in _numbers.copy().items() if own == known)


def _fields(types: str, kind: str) -> frozenset[str]:
    return frozenset(plain or quoted.replace('""', '"') for quoted, plain, own in _FIELD.findall(types) if own == kind)


def _collation(place: object, decomposed: bool) -> tuple[Collation, ...]:
    own = _COLLATIONS.get(place, ())  # type: ignore[call-overload]
    return (*own, "nfc") if decomposed and "noaccent" not in own else own

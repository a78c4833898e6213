"""What DuckDB knows of the sent columns, and Arrow's types do not say: collations, unsigned integers, zoned times.

DuckDB works them out once, while it plans. They reach the sink as a small number, which costs nothing for each row.
Each probe takes time to bind, so keys have their own, and the features share one.
"""

import itertools
import re
from typing import Any

from duckclust.design import formula
from duckclust.design.keys import Collation
from duckclust.engine.ingest import Traits
from duckclust.sqltext import identifier, literal

_SPELLINGS = "Ee\u00c9\u00e9"  # Where an é is first found in this shows how case and accents compare.
_COLLATIONS: dict[int, tuple[Collation, ...]] = {1: ("nocase", "noaccent"), 2: ("noaccent",), 3: ("nocase",), 4: ()}
_FIELD = re.compile(r'[( ](?:"((?:[^"]|"")*)"|(\w+)) (UHUGEINT|TIME WITH TIME ZONE)(?=[,)\[])')

_numbers = {Traits(): 0}
_next = itertools.count(1)


def sql(used: str, keys: list[str], features: list[str]) -> str:
    """The arguments of `number`, as a struct. `used` is that of the sent columns, which have these keys."""
    texts = [f"{identifier(name)}::VARCHAR" for name in features]
    if any(map(formula.is_compound, features)):  # Only the struct knows which columns they read.
        texts = [f"UNPACK(COLUMNS({used}.*)::VARCHAR)"]
    probes = [f"typeof({used})", *(_probes(f"coalesce({', '.join(texts)})") if texts else ("NULL", "NULL"))]
    for key in keys:
        probes += literal(key), *_probes(f"{identifier(key)}::VARCHAR")
    return f"struct_pack({', '.join(f'p{i} := {probe}' for i, probe in enumerate(probes))})"


def number(types: str, place: int | None, decomposed: bool | None, *keys: Any) -> int:
    """After the features' two probes, each key has its name and its own two."""
    collations = {name: _collation(*own) for name, *own in zip(keys[::3], keys[1::3], keys[2::3], strict=True)}
    suspected = _collation(place, decomposed)
    known = tuple(collations.items()) if suspected or any(collations.values()) else ()
    found = Traits(known, suspected, _fields(types, "UHUGEINT"), _fields(types, "TIME WITH TIME ZONE"))
    if found not in _numbers:
        _numbers.setdefault(found, next(_next))
    return _numbers[found]


def numbered(known: int) -> Traits:
    return next(found for found, own in _numbers.copy().items() if own == known)


def _fields(types: str, kind: str) -> frozenset[str]:
    return frozenset(plain or quoted.replace('""', '"') for quoted, plain, own in _FIELD.findall(types) if own == kind)


def _probes(text: str) -> tuple[str, str]:
    """For an é with this text's type: its place among the spellings, and whether it equals the decomposed one."""
    own = f"cast_to_type('\u00e9', {text})"
    return f"instr('{_SPELLINGS}', {own})", f"{own} = 'e\u0301'"


def _collation(place: int | None, decomposed: bool | None) -> tuple[Collation, ...]:
    own = _COLLATIONS.get(place or 0, ())
    return (*own, "nfc") if decomposed and "noaccent" not in own else own

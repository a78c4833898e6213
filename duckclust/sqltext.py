"""Names and values as SQL text. Nothing else quotes."""

import re
from typing import Any

NUMERIC = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|BIGNUM|FLOAT|DOUBLE|DECIMAL\(.*\)|BOOLEAN")  # Types.

_PART = r'"(?:[^"]|"")+"|[^"./\\]+'


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(value: Any) -> str:
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(literal, value))}]"
    if isinstance(value, dict):
        return f"{{{', '.join(f'{literal(key)}: {literal(item)}' for key, item in value.items())}}}"
    if isinstance(value, float):
        return f"'{value!r}'::DOUBLE"
    return "NULL" if value is None else str(value).lower()


def relation(source: str) -> str:
    """A table's name, with its schema and database if given. Anything else is one name."""
    if not re.fullmatch(rf"({_PART})(\.({_PART})){{0,2}}", source):
        return identifier(source)
    return ".".join(part if part[0] == '"' else identifier(part) for part in re.findall(_PART, source))


def default(value: Any) -> str:
    """A parameter's default, as a user would write it."""
    return repr(value) if isinstance(value, float) else literal(value)


def is_quantity(kind: str) -> bool:
    """Whether a type holds numbers other than booleans."""
    return bool(NUMERIC.fullmatch(kind)) and kind != "BOOLEAN"


def fold(name: str) -> bytes:
    """A name as DuckDB compares it: without regard to the case of ASCII letters."""
    return name.encode().lower()

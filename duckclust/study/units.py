"""Finds a column that looks like the id of a person or household with several rows."""

import re

from duckclust.sqltext import identifier
from duckclust.study.queries import Queries

_WHO = "person|pers|worker|employee|staff|individual|indiv|respondent|household|family|subject|panel|case"
_ID = re.compile(
    rf"(?i)id|nr|idcode|serial|cpsidp?|({_WHO})|({_WHO}|emp|resp|hh|fam|p|h|u)[_ .-]?(id|no|nr|num|number|code|key)"
)
_FEWEST_IDS = 20
_ROWS_AN_ID = 1.05, 150  # At the least and the most.
_MOST_WAVES = 200
_ROWS_TRIED = 4000
_FEWEST_CLASHES = 20  # That chance would give, for their absence to mean something.


def repeated_id(q: Queries) -> str | None:
    """It has an id's name, or another column, such as the year, tells apart all the rows that share a value."""
    design = q.design
    plain = [name for name, kind in q.types.items() if not re.search(r"\]$|^(STRUCT|MAP|UNION)", kind)]
    [rough] = q.fetch(f"SELECT {', '.join(f'approx_count_distinct({identifier(name)})' for name in plain)} FROM source")
    [(rows,)] = q.fetch("SELECT count(*) FROM source")
    waves = [name for name, values in zip(plain, rough, strict=True) if 1 < values <= _MOST_WAVES]
    measures = {design.wage, design.weights, *(own.name for own in q.study.variables.values() if own.is_measure)}
    many = [name for name, values in zip(plain, rough, strict=True) if 2 * values > rows / _ROWS_AN_ID[1]]
    for name in sorted((name for name in many if name not in measures), key=lambda name: not _ID.fullmatch(name)):
        if _repeats(q, name) and (_ID.fullmatch(name) or _has_waves(q, name, waves, rows)):
            return name
    return None


def _repeats(q: Queries, name: str) -> bool:
    [(rows, ids, fractions)] = q.fetch(f"""
        SELECT count(*), count(DISTINCT id), count(*) FILTER (TRY_CAST(id AS DOUBLE) % 1 <> 0)
        FROM (SELECT {identifier(name)}::VARCHAR AS id FROM source) WHERE id <> ''""")  # fmt: skip
    return ids >= _FEWEST_IDS and not fractions and _ROWS_AN_ID[0] <= rows / ids <= _ROWS_AN_ID[1]


def _has_waves(q: Queries, name: str, waves: list[str], rows: int) -> bool:
    """Among rows that share an id, it counts those that share a wave too, against the count that chance gives."""
    column = identifier(name)
    others = [identifier(wave) for wave in waves if wave != name]
    if not others:
        return False
    some = f"FROM source WHERE {column}::VARCHAR <> '' AND hash({column}::VARCHAR) % {rows // _ROWS_TRIED + 1} = 0"
    counts = (f"[count(DISTINCT ({column}, {wave})), exp(-entropy({wave}) * ln(2))]::DOUBLE[]" for wave in others)
    [(n, ids, *found)] = q.fetch(f"SELECT count(*), count(DISTINCT {column}), {', '.join(counts)} {some}")
    for pairs, chance in found if ids else ():
        # With m rows an id and 1 / chance equally likely waves, an id has (1 - (1 - chance)^m) / chance of them.
        clashes = n - ids * (1 - (1 - chance) ** (n / ids)) / chance
        if clashes >= _FEWEST_CLASHES and n - pairs <= clashes / 20:
            return True
    return False

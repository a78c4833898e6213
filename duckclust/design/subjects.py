"""The shortest SQL for a column that compares as the values that were read from it, and is NULL where they are missing.

`Term.sql` must hold for any table. These are for people to read, and are checked against this source's own rows.
"""

import operator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.data.parts import Parts
from duckclust.design import arrow, text_numbers
from duckclust.design.reading import Shard
from duckclust.design.terms import Numeric, Term, Vector
from duckclust.sqltext import identifier

_EXACT_SCALE = 6  # A decimal with more places may have more digits than a double.
_PLAIN_NUMBER = r"^-?([0-9]+[.]?[0-9]*|[.][0-9]+)$"


def of(term: Term, shards: Parts[Shard], kind: pa.DataType) -> list[str]:
    """One for a number or a category, and one for each item of a vector."""
    column = identifier(term.columns[0])
    if isinstance(term, Numeric) and term.decimal_mark:
        return [_text_number(term, term.decimal_mark, shards)]
    if isinstance(term, Vector):
        values = term.sql()
        is_finite = f"len(list_filter(CAST({column} AS DOUBLE[]), lambda x: isfinite(x))) = {term.length}"
    else:
        rounds = pa.types.is_float32(kind) or (pa.types.is_decimal(kind) and kind.scale > _EXACT_SCALE)
        values, is_finite = term.sql() if rounds and not term.coded else [column], f"isfinite({column})"
    if shards.reduce(lambda shard: _has_non_finite(term, shard), operator.or_):  # In SQL, NaN is above any number.
        return [f"CASE WHEN {is_finite} THEN {value} END" for value in values]
    return values


def _has_non_finite(term: Term, shard: Shard) -> bool:
    array = shard.columns[term.columns[0]]
    if not (pa.types.is_floating(array.type) or arrow.is_moment(array.type) or arrow.is_vector(array.type)):
        return False
    usable = term.read(shard)[1]
    return usable is not None and bool(np.count_nonzero(~usable) > array.null_count)


def _text_number(term: Numeric, mark: str, shards: Parts[Shard]) -> str:
    """Dropping all but the digits, the mark and the minus will do for most columns."""
    column, others = identifier(term.column), f"[^0-9{mark}-]"

    def agrees(shard: Shard) -> bool:
        texts = arrow.encoded(shard.columns[term.column]).dictionary
        bare = pc.replace_substring(pc.replace_substring_regex(texts, others, ""), mark, ".")
        is_number = pc.match_substring_regex(bare, _PLAIN_NUMBER)
        values = np.full(len(texts), np.nan)
        values[arrow.flags(is_number)] = arrow.raw(bare.filter(is_number).cast(pa.float64()))
        return np.array_equal(values, text_numbers.read(texts, mark), equal_nan=True)

    if not shards.reduce(agrees, operator.and_):
        return text_numbers.sql(column, mark)
    digits = f"regexp_replace({column}, '{others}', '', 'g')"
    return f"TRY_CAST({digits} AS DOUBLE)" if mark == "." else f"TRY_CAST(replace({digits}, ',', '.') AS DOUBLE)"

"""Settles what each column means, from all of its values: its type, its spelling and its levels."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.data.parts import Parts
from duckclust.core.data.rows import present
from duckclust.design import arrow, subjects, text_numbers
from duckclust.design.design import Design
from duckclust.design.formula import Factor, Formula, Product
from duckclust.design.keys import Collation, Domain, Grouping, Key
from duckclust.design.reading import Shard
from duckclust.design.terms import Categorical, Interaction, Numeric, Term, Transformed, Vector
from duckclust.errors import DuckclustError, listing, suggest

MOST_LEVELS = 1_000
MOST_GROUPS = 1_000_000
_PLAINLY_COUNTER = 20  # Fewer consecutive integers than this may be data.


@dataclass(frozen=True)
class Source:
    """The used columns of a source, by their own names."""

    shards: Parts[Shard]
    types: Mapping[str, pa.DataType]
    collations: Mapping[str, tuple[Collation, ...]] = field(default_factory=dict)
    suspected: tuple[Collation, ...] = ()  # A collation that the other columns may have.
    spellings: dict[str, text_numbers.Spelling] = field(default_factory=dict)  # Those that were asked for so far.

    def domain(self, column: str) -> Domain:
        return Domain.of(self.types[column], self.collations.get(column, ()))


def design(source: Source, formula: Formula, keeps_gaps: bool = False) -> Design:
    features = formula.features if formula.candidates is None else _default_features(source, formula)
    factors = {factor: _factor(source, factor, formula) for product in features for factor in product}
    for column in formula.reference.keys() - {term.label for term in factors.values() if term.coded}:
        raise DuckclustError(f"reference names {column!r}, which is not a category. List it in categorical too.")
    keys = {column: key(source, column) for column in dict.fromkeys(formula.keys.values())}
    found = Design(
        [factors[own[0]] if len(own) == 1 else Interaction(tuple(map(factors.__getitem__, own))) for own in features],
        outcome=_number(source, formula.outcome) if formula.outcome else None,
        weights=_weights(source, formula.weights) if formula.weights else None,
        groups=grouping(source, formula.groups),
        numbers={tag: _number(source, factor) for tag, factor in formula.numbers.items()},
        keys={tag: keys[column] for tag, column in formula.keys.items()},
        optional=frozenset(formula.optional),
        keeps_gaps=keeps_gaps,
    )
    return _for_rules(source, found) if formula.for_rules else found


def _for_rules(source: Source, found: Design) -> Design:
    """A rule is in the columns' own units, and may select any row."""
    plain: list[Term] = [term.of if isinstance(term, Transformed) else term for term in found.terms]
    terms = list(dict.fromkeys(plain))
    written = {term.label: subjects.of(term, source.shards, source.types[term.columns[0]]) for term in terms}
    return replace(found, terms=terms, subjects=written, optional=found.optional.union(found.keys))


def numeric(source: Source, column: str) -> Numeric:
    kind = source.types[column]
    if arrow.is_text(kind):
        return Numeric(column, decimal_mark=spelling(source, column).decimal_mark(column))  # type: ignore[arg-type]
    if not (arrow.is_number(kind) or arrow.is_moment(kind) or pa.types.is_null(kind)):
        raise arrow.wrong_type(column, kind, "numbers")
    holds = "date" if pa.types.is_date(kind) else Domain.of(kind).values
    return Numeric(column, "number" if holds in ("text", "time") else holds)


def vector(source: Source, column: str, length: int | None = None) -> Vector:
    kind = source.types[column]
    if not arrow.is_vector(kind) or not (arrow.is_number(kind.value_type) or "bool8" in str(kind.value_type)):
        raise arrow.wrong_type(column, kind, "lists of numbers")
    lengths = source.shards.reduce(lambda shard: _lengths(shard.columns[column]), operator.or_)
    if len(lengths | {length or max(lengths, default=1)}) > 1 or lengths == {0}:
        needed = f"{length} items, as for the model" if length else "one length above 0"
        raise DuckclustError(f"the lists in {column!r} must have {needed}, but have {listing(sorted(lengths))}.")
    return Vector(column, length or max(lengths, default=1))


def key(source: Source, column: str, most: int | None = None) -> Key:
    """An ENUM's values are in their own order, and any other column's in sort order."""
    kind, domain = source.types[column], source.domain(column)
    arrow.require_key(column, kind)

    def few(values: pa.Array) -> pa.Array:
        if most and len(values) > most:
            raise DuckclustError(
                f"column {column!r} has more than {most:,} levels, the limit for a category. "
                "Leave it out, or merge its rare levels."
            )
        return values

    if pa.types.is_null(kind):
        return Key(column, domain, arrow.from_texts([]))
    if pa.types.is_dictionary(kind):
        used = source.shards.map(lambda shard: _used_values(shard.columns[column]))
        places = np.unique(np.concatenate([places for places, _ in used]))
        return Key(column, Domain("text"), few(used[0][1].take(arrow.from_numpy(places))))
    if pa.types.is_signed_integer(kind):
        parts = source.shards.map(lambda shard: few(_distinct_integers(shard.columns[column])))
        return Key(column, domain, few(_distinct_integers(pa.concat_arrays(parts))))
    found = source.shards.map(lambda shard: few(arrow.encoded(shard.columns[column]).dictionary))
    values = few(pc.unique(arrow.comparable(pa.concat_arrays(found))).drop_null())
    return Key.of(column, domain, values.take(pc.sort_indices(values)))


def grouping(source: Source, columns: list[str], limited: bool = True) -> Grouping:
    groups = Grouping()
    for column in columns:
        groups = _refined(source, groups, key(source, column))
        if limited and groups.size > MOST_GROUPS:
            raise DuckclustError(
                f"per gives {groups.size:,} groups with column {column!r}, and the limit is {MOST_GROUPS:,}."
            )
    return groups


def spelling(source: Source, column: str) -> text_numbers.Spelling:
    def look(shard: Shard) -> text_numbers.Spelling:
        array = shard.columns[column]
        return text_numbers.inspect(array.dictionary if pa.types.is_dictionary(array.type) else array)

    if column not in source.spellings:
        source.spellings[column] = source.shards.reduce(look, operator.or_)
    return source.spellings[column]


def _refined(source: Source, groups: Grouping, further: Key) -> Grouping:
    if not groups.keys:
        return Grouping([further])
    found = source.shards.map(lambda shard: present(groups.pair(shard.columns, further) + 1))
    pairs = present(np.concatenate(found)) - 1
    return Grouping([*groups.keys, further], [*groups.pairs, pairs[pairs >= 0]])


def _default_features(source: Source, formula: Formula) -> list[Product]:
    known = [name for name in formula.candidates or () if name in source.types]
    chosen = [name for name in known if name in formula.categorical or _is_numeric(source, name)]
    if not chosen:
        raise DuckclustError("features is left out, and the source has no numeric column to use. Name the features.")
    for name in chosen:
        if _is_counter(source, name):
            raise DuckclustError(
                f"features is left out, and column {name!r} only counts the rows. "
                "Name the features, or drop that column."
            )
    return [(Factor(name),) for name in chosen]


def _factor(source: Source, factor: Factor, formula: Formula) -> Numeric | Transformed | Vector | Categorical:
    column, kind = factor.column, source.types[factor.column]
    if not factor.is_plain:
        return _number(source, factor)
    if column not in formula.categorical:
        if arrow.is_vector(kind):
            return vector(source, column)
        if _is_numeric(source, column) or arrow.is_moment(kind) or pa.types.is_null(kind):
            if arrow.is_text(kind) and formula.takes_categories:
                spelling(source, column).require_quantities(column)
            return numeric(source, column)
        if not arrow.is_category(kind):
            raise arrow.wrong_type(column, kind, "numbers, booleans, dates, text or lists of numbers")
    found = key(source, column, MOST_LEVELS)
    if source.suspected and column not in source.collations and found.domain.values == "text":
        _refuse_twins(found, Domain("text", source.suspected))
    return _categorical(found, formula.reference.get(column))


def _refuse_twins(found: Key, domain: Domain) -> None:
    if len(set(map(domain.value, found.texts))) < len(found):
        raise DuckclustError(
            f"column {found.column!r} has levels that are one if it has the collation {'.'.join(domain.collation)}, "
            "as one of the columns does. List it in categorical, and its own collation is used."
        )


def _categorical(found: Key, reference: str | None) -> Categorical:
    levels = list(found.texts)
    if reference is not None and levels:
        if found.find(reference) < 0:
            hint = suggest(reference, levels) or f" Its levels are {listing(levels)}."
            raise DuckclustError(f"reference names the level {reference!r}, which {found.column!r} lacks.{hint}")
        levels.insert(0, levels.pop(found.find(reference)))
    return Categorical(found.column, tuple(levels), found.domain)


def _number(source: Source, factor: Factor) -> Numeric | Transformed:
    base = numeric(source, factor.column)
    return base if factor.is_plain else Transformed(base, factor.log, factor.power)


def _weights(source: Source, column: str) -> Numeric:
    if arrow.is_moment(source.types[column]):
        raise arrow.wrong_type(column, source.types[column], "numbers")
    return numeric(source, column)


def _is_numeric(source: Source, column: str) -> bool:
    kind = source.types[column]
    return arrow.is_number(kind) or (arrow.is_text(kind) and not spelling(source, column).is_category)


def _is_counter(source: Source, column: str) -> bool:
    """Whether the values are consecutive integers, each once."""
    if not arrow.is_number(source.types[column]):
        return False
    runs = source.shards.map(lambda shard: _integers(arrow.numbers(shard.columns[column])))
    if not all(runs):
        return False
    sizes, lows, highs = zip(*runs, strict=True)
    n, low = sum(sizes), min(lows)
    if n < _PLAINLY_COUNTER or max(highs) - low + 1 != n:
        return False
    squares = source.shards.reduce(
        lambda shard: np.sum((arrow.numbers(shard.columns[column]) - float(low)) ** 2), operator.add
    )
    return bool(abs(squares - (n - 1) * n * (2 * n - 1) // 6) <= 1e-13 * squares)


def _lengths(lists: pa.Array) -> set[int]:
    return set(pc.unique(pc.list_value_length(lists)).drop_null().to_pylist())


def _distinct_integers(array: pa.Array) -> pa.Array:
    """Ascending. Sorting them is several times faster than hashing."""
    ordered = np.sort(arrow.raw(array.drop_null()))
    return arrow.from_numpy(np.append(ordered[:1], ordered[1:][ordered[1:] != ordered[:-1]]))


def _used_values(enum: pa.DictionaryArray) -> tuple[np.ndarray, pa.Array]:
    return arrow.raw(pc.unique(enum.indices).drop_null()).copy(), enum.dictionary


def _integers(values: np.ndarray) -> tuple[int, ...]:
    """The count, least and greatest, or nothing if some values are not integers."""
    if values.dtype.kind == "f" and any((part % 1 != 0).any() for part in (values[:16], values)):
        return ()
    return len(values), int(values.min()), int(values.max())

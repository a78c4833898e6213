"""Looks over a source's columns to settle their layout: types, spellings and levels."""

import operator
import re
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from duckclust.core.data.parts import Parts
from duckclust.design import arrow, text_numbers
from duckclust.design.design import Layout, Shard
from duckclust.design.terms import Field, Levels, Number, Vector, comparable, encoded, wrong_type
from duckclust.errors import DuckclustError, listing
from duckclust.spec.function import Call
from duckclust.spec.params import Role
from duckclust.sqltext import fold

MOST_LEVELS = 1_000
MOST_GROUPS = 1_000_000
_TEXT_FILE = re.compile(r"\.(csv|tsv)(\.gz|\.zst)?$", re.IGNORECASE)
_PLAINLY_COUNTER = 20  # Fewer consecutive integers than this may be data.


class Survey:
    def __init__(self, shards: Parts[Shard], types: Mapping[str, pa.DataType], source: str) -> None:
        self.shards, self.types = shards, types
        self._from_text_file = bool(_TEXT_FILE.search(source))
        self._spelled = {fold(name): name for name in types}

    def layout(self, call: Call) -> Layout:
        single = {Role.OUTCOME: self.number, Role.WEIGHTS: self.number, Role.NUMBER: self.number}
        fields = {
            param: (role, single.get(role, self.key)(self.resolve(names[0])))
            for param, (role, names) in call.columns.items()
            if role is not Role.FEATURES
        }
        by_role = dict(fields.values())
        layout = Layout(
            self._features(call),
            outcome=by_role.get(Role.OUTCOME),  # type: ignore[arg-type]
            weights=by_role.get(Role.WEIGHTS),  # type: ignore[arg-type]
            group=by_role.get(Role.GROUP),  # type: ignore[arg-type]
            tags={param: found for param, (role, found) in fields.items() if role in (Role.NUMBER, Role.KEY)},
            keys={param: found for param, (_, found) in fields.items() if isinstance(found, Levels)},
        )
        if len(layout.names) > call.function.most_features:
            raise DuckclustError(
                f"there are {len(layout.names):,} features, counting each level of a category, and the limit is "
                f"{call.function.most_features:,}. Use fewer columns, or merge rare levels."
            )
        if layout.group and layout.groups > MOST_GROUPS:
            raise DuckclustError(
                f"column {layout.group.column!r} has {layout.groups:,} groups, and the limit is {MOST_GROUPS:,}."
            )
        return layout

    def resolve(self, name: str) -> str:
        """The source's own spelling of a column's name."""
        return self._spelled[fold(name)]

    def number(self, column: str) -> Number:
        kind = self.types[column]
        if arrow.is_text(kind):
            return Number(column, self._spelling(column).decimal_mark(column))
        if not (arrow.is_number(kind) or pa.types.is_null(kind)):
            raise wrong_type(column, kind, "numbers")
        return Number(column, boolean=pa.types.is_boolean(kind))

    def vector(self, column: str, length: int | None = None) -> Vector:
        kind = self.types[column]
        if not arrow.is_vector(kind) or not (arrow.is_number(kind.value_type) or "bool8" in str(kind.value_type)):
            raise wrong_type(column, kind, "lists of numbers")
        lengths = self.shards.reduce(lambda shard: _lengths(shard.columns[column]), operator.or_)
        if len(lengths | {length or max(lengths, default=1)}) > 1 or lengths == {0}:
            needed = f"{length} items, as for the model" if length else "one length above 0"
            raise DuckclustError(f"the lists in {column!r} must have {needed}, but have {listing(sorted(lengths))}.")
        return Vector(column, length or max(lengths, default=1))

    def key(self, column: str) -> Levels:
        """Any column that can be sorted and written as text. Among numbers, `NA` is missing."""
        kind = self.types[column]
        if pa.types.is_nested(kind) or pa.types.is_interval(kind) or "binary" in str(kind):
            raise wrong_type(column, kind, "numbers, text, booleans or dates")
        levels = self._levels(column)
        if arrow.is_text(kind) and (seen := text_numbers.survey(levels.values)).numbers and not seen.words:
            return Levels(
                column, levels.values.filter(pc.invert(pc.match_substring_regex(levels.values, text_numbers.MISSING)))
            )
        return levels

    def _features(self, call: Call) -> list[Field]:
        if not call.default_features:
            return [self._feature(self.resolve(name)) for name in call.feature_names]
        chosen = [name for name in self.types if call.is_default_feature(name) and self._is_numeric(name)]
        if not chosen:
            raise DuckclustError(
                "features is left out, and the source has no numeric column to use. Name the features."
            )
        for name in filter(self._is_counter, chosen):
            raise DuckclustError(
                f"features is left out, and column {name!r} only counts the rows. "
                "Name the features, or drop that column."
            )
        return [self.number(name) for name in chosen]

    def _feature(self, column: str) -> Field:
        kind = self.types[column]
        if arrow.is_vector(kind):
            return self.vector(column)
        if self._is_numeric(column) or pa.types.is_null(kind):
            return self.number(column)
        if not arrow.is_category(kind):
            raise wrong_type(column, kind, "numbers, booleans, text or lists of numbers")
        return self._levels(column, MOST_LEVELS)

    def _is_numeric(self, column: str) -> bool:
        kind = self.types[column]
        return arrow.is_number(kind) or (arrow.is_text(kind) and not self._spelling(column).is_category)

    def _spelling(self, column: str) -> text_numbers.Spelling:
        def look(shard: Shard) -> text_numbers.Spelling:
            array = shard.columns[column]
            return text_numbers.survey(array.dictionary if pa.types.is_dictionary(array.type) else array)

        return self.shards.reduce(look, operator.or_)

    def _levels(self, column: str, most: int | None = None) -> Levels:
        """An ENUM's values in their own order; any other column's in sort order."""

        def checked(values: pa.Array) -> pa.Array:
            if most and len(values) > most:
                raise DuckclustError(
                    f"column {column!r} has more than {most:,} levels, the limit for a category. "
                    "Leave it out, or merge its rare levels."
                )
            return values

        if pa.types.is_null(self.types[column]):
            return Levels(column, arrow.from_texts([]))
        if pa.types.is_dictionary(self.types[column]):
            used = self.shards.map(lambda shard: _used_values(shard.columns[column]))
            places = np.unique(np.concatenate([places for places, _ in used]))
            return Levels(column, checked(used[0][1].take(arrow.from_numpy(places))))
        found = self.shards.map(lambda shard: checked(encoded(shard.columns[column]).dictionary))
        values = checked(pc.unique(comparable(pa.concat_arrays(found))).drop_null())
        if self._from_text_file and arrow.is_text(values.type):  # Such a file has no other way to say NULL.
            blanks = arrow.from_texts(text_numbers.missing_levels(values.to_pylist())).cast(values.type)
            values = values.filter(pc.invert(pc.is_in(values, blanks)))
            text_numbers.refuse_near_twins(column, values.to_pylist(), ", or load the file into a table to keep both")
        return Levels(column, values.take(pc.sort_indices(values)))

    def _is_counter(self, column: str) -> bool:
        """Whether the values are consecutive integers, each once."""
        if not arrow.is_number(self.types[column]):
            return False
        runs = self.shards.map(lambda shard: _integers(arrow.numbers(shard.columns[column])))
        if not all(runs):
            return False
        n, low, high = sum(run[0] for run in runs), min(run[1] for run in runs), max(run[2] for run in runs)
        if n < _PLAINLY_COUNTER or high - low + 1 != n:
            return False
        squares = self.shards.reduce(
            lambda shard: np.sum((arrow.numbers(shard.columns[column]) - float(low)) ** 2), operator.add
        )
        return bool(abs(squares - (n - 1) * n * (2 * n - 1) // 6) <= 1e-13 * squares)


def _lengths(lists: pa.Array) -> set[int]:
    return set(pc.unique(pc.list_value_length(lists)).drop_null().to_pylist())


def _used_values(enum: pa.DictionaryArray) -> tuple[np.ndarray, pa.Array]:
    return arrow.raw(pc.unique(enum.indices).drop_null()).copy(), enum.dictionary


def _integers(values: np.ndarray) -> tuple[int, ...]:
    """The count, least and greatest, or nothing if some values are not integers."""
    if values.dtype.kind == "f" and any((part % 1 != 0).any() for part in (values[:16], values)):
        return ()
    return len(values), int(values.min()), int(values.max())

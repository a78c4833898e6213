"""Sums over a model's columns as SQL, with one lookup for each category."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.design.design import Design
from duckclust.design.terms import Categorical

_MOST_IN_CASE = 16  # A category with more levels is looked up by a join, since CASE tries them one by one.


@dataclass
class Lookup:
    """The numbers that one model has for each level of a category that it saw."""

    table: str
    category: Categorical
    seen: Flags
    columns: list[Floats] = field(default_factory=list)

    @property
    def is_joined(self) -> bool:
        return self.category.width > _MOST_IN_CASE

    @property
    def levels(self) -> list[str]:
        return [level for level, seen in zip(self.category.levels_sql, self.seen, strict=True) if seen]

    @property
    def known(self) -> str:
        if self.is_joined:
            return f"{self.table}.{self.table}_level IS NOT NULL"
        return f"{self.category.subject_sql} IN ({', '.join(self.levels) or 'NULL'})"

    def value(self, by_level: Floats) -> str:
        if self.is_joined:
            self.columns.append(by_level[self.seen])
            return f"{self.table}.{self.table}_{len(self.columns)}"
        cases = (f"WHEN {level} THEN {double(v)}" for level, v in zip(self.levels, by_level[self.seen], strict=True))
        return f"CASE {self.category.subject_sql} {' '.join(cases)} END"


class Expressions:
    def __init__(self, design: Design, unseen: Flags) -> None:
        self.design, self.unseen = design, unseen
        self.lookups = [
            Lookup(f"duckclust_{i + 1}", category, ~unseen[span])
            for i, (category, span) in enumerate(design.categories)
        ]
        self.values = [value for term in design.terms if not term.coded for value in term.sql()]
        self._dense = list(zip(design.layout.dense.tolist(), self.values, strict=True))

    def sum(self, dense: Callable[[int, str], str | None], levels: Callable[[slice], Floats], *start: str) -> str:
        """`dense` gives a column's part from its place and its SQL. `levels` gives a category's, for each level."""
        parts = [*start, *filter(None, (dense(j, value) for j, value in self._dense))]
        spans = self.design.layout.categories
        parts += [lookup.value(levels(span)) for lookup, span in zip(self.lookups, spans, strict=True)]
        return chain(parts, "+")

    def scorable(self) -> list[str]:
        """Conditions that hold if the row misses nothing, and has only levels that the fit saw."""
        usable = [condition for term in self.design.terms if not term.coded for condition in term.usable_sql()]
        seen = [f"{value} = 0" for j, value in self._dense if self.unseen[j]]
        return list(dict.fromkeys([*usable, *seen, *(lookup.known for lookup in self.lookups)]))


def chain(items: list[str], operator: str) -> str:
    """Long chains are nested, since engines limit the depth of an expression."""
    while len(items) > 64:
        items = [chain(items[i : i + 64], operator) for i in range(0, len(items), 64)]
    return f"({f' {operator} '.join(items)})"


def least_of(items: list[str]) -> str:
    return f"LEAST({', '.join(items)})" if len(items) > 1 else items[0]


def less(value: str, constant: float) -> str:
    return f"({value} - {number(constant)})" if constant else f"({value})"


def number(value: float) -> str:
    """With an exponent, so that most engines read a double and not a decimal."""
    return np.format_float_scientific(value, trim="0")


def double(value: float) -> str:
    """For a number that no double beside it converts."""
    return f"CAST({number(value)} AS DOUBLE)"

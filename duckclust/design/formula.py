"""What a call asks of its source, before any row is seen: the grammar of terms, and the columns' roles.

A term is `col`, `ln(col)`, either to a small whole power or, among regressors, `a:b` and `a*b` of those
(Wilkinson and Rogers, 1973). It is never run as SQL, and a column with exactly that name wins.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from duckclust.errors import DuckclustError
from duckclust.sqltext import fold

MOST_POWER = 9
MOST_CROSSED = 8  # `a*b*...` gives 2^n - 1 terms.

_LOG = re.compile(r"ln\s*\((.+)\)", re.IGNORECASE | re.DOTALL)
_POWER = re.compile(rf"(.+)\^\s*([1-{MOST_POWER}])", re.DOTALL)
_OPERATOR = re.compile(r"[(^:*]")


class Factor(NamedTuple):
    column: str
    log: bool = False
    power: int = 1

    @property
    def is_plain(self) -> bool:
        return not self.log and self.power == 1


Product: TypeAlias = tuple[Factor, ...]


class Columns:
    """A source's column names, which match without regard to case."""

    def __init__(self, names: Iterable[str]) -> None:
        self.names = list(names)
        self._spelled = {fold(name): name for name in self.names}

    def __contains__(self, name: str) -> bool:
        return fold(name) in self._spelled

    def spelled(self, name: str) -> str:
        """As the source has it. A name that it lacks stays as it is, for the caller to report."""
        return self._spelled.get(fold(name), name)


@dataclass
class Formula:
    """Columns are in the source's own spelling."""

    features: list[Product] = field(default_factory=list)
    candidates: list[str] | None = None  # With the features left out: the columns that are features if numeric.
    outcome: Factor | None = None
    weights: str | None = None
    groups: list[str] = field(default_factory=list)
    numbers: dict[str, Factor] = field(default_factory=dict)  # By tag.
    optional: set[str] = field(default_factory=set)  # The numbers that a row may miss and still take part.
    keys: dict[str, str] = field(default_factory=dict)  # By tag.
    categorical: list[str] = field(default_factory=list)
    reference: dict[str, str] = field(default_factory=dict)
    takes_categories: bool = True  # Whether a feature could be one without being in `categorical`.
    named: dict[str, str] = field(default_factory=dict)  # For every column above: the parameter that names it.
    for_rules: bool = False  # As `Function.writes_rules`.

    def in_roles(self) -> set[str | None]:
        """The columns that cannot also be features by default."""
        numbers = [factor for tag, factor in self.numbers.items() if tag not in self.optional]
        factors = [factor.column for factor in (self.outcome, *numbers) if factor]
        return {self.weights, *factors, *self.groups, *self.keys.values()}

    def check(self) -> None:
        """Refuse what no source could make right."""
        factors = [factor for term in self.features for factor in term]
        used = {factor.column for factor in factors}
        for factor in [self.outcome, *(own for tag, own in self.numbers.items() if tag not in self.optional)]:
            if factor and factor.column in used:
                raise DuckclustError(f"{factor.column!r} is the outcome, so it cannot also be in x or a feature.")
        plain = {factor.column for factor in factors if factor.is_plain} | set(self.candidates or ())
        for column in {*self.categorical, *self.reference} - plain - set(self.groups) - set(self.keys.values()):
            param = "categorical" if column in self.categorical else "reference"
            raise DuckclustError(f"{param} names {column!r}, which is not a term of its own or in an interaction.")


def is_compound(text: str) -> bool:
    """Whether the text could be more than a column's name."""
    return bool(_OPERATOR.search(text))


def mentions(text: str, column: str) -> bool:
    """Whether a term may read the column, whatever the other columns are."""
    return fold(column) in fold(text) if is_compound(text) else fold(column) == fold(text)


def factor(text: str, columns: Columns) -> Factor:
    if text in columns or not is_compound(text):
        return Factor(columns.spelled(text))
    if raised := _POWER.fullmatch(text.strip()):
        base = _trimmed(raised[1], columns)
        if base.power == 1:
            return base._replace(power=int(raised[2]))
    elif logged := _LOG.fullmatch(text.strip()):
        inner = _trimmed(logged[1], columns)
        if inner.is_plain:
            return inner._replace(log=True)
    return Factor(text)


def products(text: str, columns: Columns) -> list[Product]:
    """The terms of a regressor, lowest order first. As in R, `:` binds more tightly than `*`."""
    crossed: list[list[Factor]] = []
    for operator, found in _factors(text, columns):
        if operator == "*":
            crossed.append([])
        crossed[-1].append(found)
    if len(crossed) > MOST_CROSSED:
        raise DuckclustError(f"{text!r} crosses {len(crossed)} terms, and the limit is {MOST_CROSSED}.")
    subsets = (itertools.combinations(crossed, size) for size in range(1, len(crossed) + 1))
    return [tuple(dict.fromkeys(itertools.chain(*subset))) for subset in itertools.chain(*subsets)]


def without_repeats(terms: Iterable[Product]) -> list[Product]:
    """`a:b` and `b:a` are one term."""
    first: dict[frozenset[Factor], Product] = {}
    for term in terms:
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _trimmed(text: str, columns: Columns) -> Factor:
    return factor(text if text in columns else text.strip(), columns)


def _factors(text: str, columns: Columns) -> Iterator[tuple[str, Factor]]:
    """Each factor with the operator before it. A name may hold an operator, so the longest known one wins."""
    if text in columns or not is_compound(text):
        yield "*", factor(text, columns)
        return
    pieces, start = ["*", *re.split(r"([:*])", text)], 1
    while start < len(pieces):
        runs = {stop: _trimmed("".join(pieces[start:stop]), columns) for stop in range(len(pieces), start, -2)}
        stop = next((stop for stop, found in runs.items() if found.column in columns), start + 1)
        yield pieces[start - 1], runs[stop]
        start = stop + 1

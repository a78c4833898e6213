"""What the study knows about each column that it uses."""

import re
from dataclasses import dataclass
from typing import Any

import duckdb

from duckclust.sqltext import identifier, is_quantity

YEAR = 365.25  # A date is a number of days, and its effect is shown for a year.
NARROW = 12  # The most levels of a category that enters products with other terms.

_CODED = re.compile(
    r"""(?ix) (^|[^a-z]) (code|cd|id|type|class|cat|category|occ|occup|occupation|ind|indus|industry|sector|region
    |state|statefips?|county|country|province|race|ethnicity|marital|marst|dept|department|job|naics|nace|isco|isic|soc)
    \d*$"""
)
_MOST_CODES = 600


@dataclass(frozen=True)
class Variable:
    name: str
    holds: str  # "number", "date", "flag", "category" or "vector".
    distinct: int
    low: Any = None
    high: Any = None
    median: Any = None
    whole: bool = False

    @property
    def is_measure(self) -> bool:
        return self.holds in ("number", "date") and not self.looks_coded

    @property
    def is_category(self) -> bool:
        return self.holds == "category" or self.looks_coded

    @property
    def is_indicator(self) -> bool:
        """A flag that is written as 0 and 1."""
        return self.holds == "number" and (self.low, self.high, self.distinct) == (0, 1, 2)

    @property
    def is_narrow(self) -> bool:
        return self.distinct <= NARROW if self.is_category else self.holds != "vector"

    @property
    def looks_coded(self) -> bool:
        """Small whole numbers under a name such as `occ_code`."""
        named = _CODED.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", self.name))
        return self.whole and bool(named) and 2 < self.distinct <= _MOST_CODES and self.low >= 0 and self.high < 10**6

    @property
    def has_long_tail(self) -> bool:
        """As firm size has, whose effect is then usually a curve in its log."""
        return self.holds == "number" and self.low > 0 and self.high - self.median > 5 * (self.median - self.low)

    @property
    def width(self) -> int:
        """Its columns in a regression."""
        return self.distinct - 1 if self.is_category else 1


def kind_of(column_type: str) -> str:
    if is_quantity(column_type):
        return "number"
    if column_type.endswith("]"):
        return "vector"
    return "flag" if column_type == "BOOLEAN" else "date" if re.match("DATE|TIMESTAMP", column_type) else "category"


def describe(con: duckdb.DuckDBPyConnection, table: str, name: str, holds: str) -> Variable:
    value = identifier(name) + ("::DOUBLE" if holds == "number" else "")
    facts = {
        "number": "min(value), max(value), quantile_disc(value, 0.5), bool_and(value = round(value))",
        "date": "min(value)::DATE, max(value)::DATE",
    }
    query = f"SELECT count(DISTINCT value), {facts.get(holds, '')} FROM (SELECT {value} AS value FROM {table})"
    return Variable(name, holds, *con.execute(query).fetchall()[0])

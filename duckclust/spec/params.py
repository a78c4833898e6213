"""Parameters, with constraints as data: each one writes its own check, message, docs and test."""

import dataclasses
import math
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Protocol

from duckclust.errors import DuckclustError, listing, suggest
from duckclust.spec.roles import Role
from duckclust.sqltext import fold


class Constraint(Protocol):
    @property
    def allowed(self) -> str:
        """What is allowed, to follow "must be"."""

    @property
    def wrong(self) -> list[Any]:
        """Values that must be refused."""

    def accept(self, value: Any) -> Any:
        """The value in its plain Python form, or None to refuse it."""


@dataclass(frozen=True)
class Integer:
    least: int
    most: int = 2**31 - 1

    @property
    def allowed(self) -> str:
        return f"a whole number from {self.least:,} to {self.most:,}"

    @property
    def wrong(self) -> list[Any]:
        return [self.least - 1, self.most + 1, self.least + 0.5, "many", True]

    def accept(self, value: Any) -> int | None:
        return int(value) if _is_number(value) and value == int(value) and self.least <= value <= self.most else None


@dataclass(frozen=True)
class Real:
    least: float
    most: float = math.inf
    inclusive: bool = False  # Whether `least` itself is allowed. `most` never is.

    @property
    def allowed(self) -> str:
        upper = f" and below {self.most:g}" if self.most < math.inf else ""
        return f"a number {'of at least' if self.inclusive else 'above'} {self.least:g}{upper}"

    @property
    def wrong(self) -> list[Any]:
        return [self.least - self.inclusive, self.most, math.nan, "small"]

    def accept(self, value: Any) -> float | None:
        fits = _is_number(value) and (self.least < value < self.most or (self.inclusive and value == self.least))
        return float(value) if fits else None


@dataclass(frozen=True)
class Reals:
    """A single number stands for a list of one."""

    each: Real
    most: int

    @property
    def allowed(self) -> str:
        return f"{self.each.allowed}, or a list of up to {self.most:,} different ones"

    @property
    def wrong(self) -> list[Any]:
        inside = self.each.least + min(self.each.most - self.each.least, 1) / 2
        return [*self.each.wrong, [], [inside, inside], [inside, None], [inside, self.each.least - 1]]

    def accept(self, value: Any) -> list[float] | None:
        given = value if isinstance(value, list | tuple) else [value]
        numbers = [number for number in map(self.each.accept, given) if number is not None]
        return numbers if 0 < len(set(numbers)) == len(given) <= self.most else None


@dataclass(frozen=True)
class Choice:
    options: tuple[str, ...]

    @property
    def allowed(self) -> str:
        return f"one of {listing(self.options)}"

    @property
    def wrong(self) -> list[Any]:
        return [self.options[0] + "x", 1]

    def accept(self, value: Any) -> str | None:
        return value.lower() if isinstance(value, str) and value.lower() in self.options else None


class Flag:
    allowed = "true or false"

    @property
    def wrong(self) -> list[Any]:
        return ["maybe", 2]

    def accept(self, value: Any) -> bool | None:
        return value if isinstance(value, bool) else None


@dataclass(frozen=True)
class Name:
    allowed: str = "a name"

    @property
    def wrong(self) -> list[Any]:
        return ["", 1, ["a"]]

    def accept(self, value: Any) -> str | None:
        return value if isinstance(value, str) and value and "\0" not in value else None


@dataclass(frozen=True)
class Names:
    """A single name stands for a list of one."""

    allowed: str = "a list of different column names"

    @property
    def wrong(self) -> list[Any]:
        return [[], [1], ["a", "A"], ["a", None], 1]

    def accept(self, value: Any) -> list[str] | None:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not names or not all(map(Name().accept, names)):
            return None
        return list(names) if len(set(map(fold, names))) == len(names) else None


class Texts:
    allowed = "text, or a list of texts"

    @property
    def wrong(self) -> list[Any]:
        return [1, [1]]

    def accept(self, value: Any) -> list[str | None] | None:
        texts = value if isinstance(value, list) else [value]
        return texts if all(isinstance(text, str | None) for text in texts) else None


class Levels:
    allowed = "a level for each of some columns, as in {'sex': 'male'}"

    @property
    def wrong(self) -> list[Any]:
        return ["male", ["sex"], {"sex": None}, {"sex": ["male"]}]

    def accept(self, value: Any) -> dict[str, str] | None:
        if not isinstance(value, dict) or not Names().accept(list(value)):
            return None
        levels = {column: Value().accept(level) for column, level in value.items()}
        return None if None in levels.values() else levels  # type: ignore[return-value]


@dataclass(frozen=True)
class Value:
    """One of a column's values, of any plain type. It travels as text."""

    allowed: str = "a value"

    @property
    def wrong(self) -> list[Any]:
        return [["a"]]

    def accept(self, value: Any) -> str | None:
        if isinstance(value, bool):
            return str(value).lower()
        return str(value) if isinstance(value, str | date) or _is_number(value) else None


@dataclass(frozen=True, eq=False)
class Param:
    name: str
    constraint: Constraint
    doc: str
    default: Any = None
    required: bool = False
    role: Role | None = None

    def check(self, value: Any) -> Any:
        """NULL stands for the default."""
        if value is None:
            if self.required:
                raise DuckclustError(f"{self.name} is required, and must be {self.constraint.allowed}.")
            return self.default
        accepted = self.constraint.accept(value)
        if accepted is None:
            hint = suggest(value, getattr(self.constraint, "options", ())) if isinstance(value, str) else ""
            shown = str(value) if isinstance(value, Decimal) else repr(value)
            raise DuckclustError(f"{self.name} must be {self.constraint.allowed}, but is {shown}.{hint}")
        return accepted

    def replace(self, **changes: Any) -> "Param":
        return dataclasses.replace(self, **changes)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool) and math.isfinite(value)

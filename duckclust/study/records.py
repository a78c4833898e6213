"""What a study is asked to do, and what it found."""

import enum
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import duckdb

from duckclust.study.variables import Variable

Row: TypeAlias = dict[str, Any]

SAMPLE_FEATURES = ["education", "experience", "tenure", "sex", "regular"]
LEVEL = 0.05  # Of every test.


@dataclass(frozen=True)
class StudyDesign:
    wage: str
    features: list[str]
    weights: str | None = None
    k: int | None = 3  # None: the k with the best silhouette.
    gap: str | None = None
    levels: bool = False  # Regress the wage itself, not its log.
    seed: int = 0
    categories: tuple[str, ...] = ()  # Columns to read as categories, whatever they hold.
    regressors: tuple[str, ...] = ()  # Terms. Left out: the features.
    absorb: tuple[str, ...] = ()
    unit: str | None = None  # The person or household.
    logged: bool = False  # The wage is a log already.
    keep: tuple[tuple[str | None, float], ...] = ()  # Real values that look like codes. None is every column.


@dataclass(frozen=True)
class Names:
    """The study's own columns, named so as to clash with none of the source's."""

    prefix: str  # Of the working columns.
    outcome: str
    cluster: str
    axis: str  # The prefix of `axes`.
    axes: list[str]

    def own(self, name: str) -> str:
        """A working column. It needs no quotes."""
        return f"{self.prefix}_{name}"


class Slopes(enum.Enum):
    """What became of the question whether the clusters' slopes differ."""

    SEGMENTS = enum.auto()
    ALIKE = enum.auto()
    CURVE = enum.auto()
    SCALE = enum.auto()  # They differ in logs and not in levels, or the reverse.
    NO_GAIN = enum.auto()  # The joint test rejects, but nothing predicts better than one straight equation.
    NOT_COMPARABLE = enum.auto()
    TOO_FEW = enum.auto()
    REPEATED_UNITS = enum.auto()


class Separation(enum.Enum):
    APART = enum.auto()
    LIKE_A_CLOUD = enum.auto()
    TOUCHING = enum.auto()
    BY_CATEGORY = enum.auto()
    UNTESTED = enum.auto()


class Regimes(enum.Enum):
    FOUND = enum.auto()
    ONE_CLASS = enum.auto()
    ALIKE = enum.auto()  # The classes differ in no more than level and spread.
    SLIVER = enum.auto()  # A class is tiny, or is a heap of equal wages.
    TOO_FEW = enum.auto()
    HEAPED = enum.auto()
    ABSORBED = enum.auto()
    REPEATED_UNITS = enum.auto()


@dataclass
class Conclusions:
    slopes: Slopes = Slopes.REPEATED_UNITS
    separation: Separation = Separation.UNTESTED
    regimes: Regimes = Regimes.REPEATED_UNITS
    needs_scale: bool = False  # The segments are found on the study's scale, and not on the other.
    regressors: list[str] = field(default_factory=list)  # Those that capture the curve.
    categories: list[str] = field(default_factory=list)  # The numbers among them to read as categories.

    @property
    def verdicts(self) -> dict[str, bool | None]:
        unanswered = Slopes.NOT_COMPARABLE, Slopes.TOO_FEW, Slopes.REPEATED_UNITS
        unsought = Regimes.TOO_FEW, Regimes.HEAPED, Regimes.ABSORBED, Regimes.REPEATED_UNITS
        return {
            "segments_differ": None if self.slopes in unanswered else self.slopes is Slopes.SEGMENTS,
            "well_separated": None if self.separation is Separation.UNTESTED else self.separation is Separation.APART,
            "hidden_regimes": None if self.regimes in unsought else self.regimes is Regimes.FOUND,
        }


@dataclass(frozen=True)
class Section:
    """A table of text, ready to print."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    prose: tuple[int, ...] = ()  # The columns, after the first, that hold words and not figures.


@dataclass
class Study:
    """The connection holds `source`, `segments` (the rows used, with axes and cluster), and a table for each result."""

    con: duckdb.DuckDBPyConnection
    title: str
    design: StudyDesign
    names: Names
    variables: dict[str, Variable] = field(default_factory=dict)  # The wage, the features and the regressors' columns.
    repeated: str | None = None  # A column that looks like a person's id, when no unit is named.
    results: dict[str, list[Row]] = field(default_factory=dict)  # By the name of its table.
    sql: list[str] = field(default_factory=list)
    conclusions: Conclusions = field(default_factory=Conclusions)
    answer: str = ""
    evidence: list[str] = field(default_factory=list)
    cautions: list[str] = field(default_factory=list)  # About the data.
    sections: list[Section] = field(default_factory=list)

    @property
    def sizes(self) -> dict[int, int]:
        """Each cluster's number of rows."""
        return {row["cluster"]: row["n"] for row in self.results["profile"]}

    @property
    def is_exact(self) -> bool:
        """Whether the pooled equation leaves only rounding to test."""
        return (self.results["fits"][-1]["r_squared"] or 0) > 1 - 1e-12

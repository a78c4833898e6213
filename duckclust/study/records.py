"""What a study is asked to do, and what it found."""

from dataclasses import dataclass, field
from typing import Any, TypeAlias

import duckdb

Row: TypeAlias = dict[str, Any]

SAMPLE_FEATURES = ["education", "experience", "tenure", "sex", "regular"]


@dataclass(frozen=True)
class StudyDesign:
    wage: str
    features: list[str]
    weights: str | None = None
    k: int | None = 3  # None: the k with the best silhouette.
    gap: str | None = None
    levels: bool = False  # Regress the wage itself, not its log.
    seed: int = 0
    categories: tuple[str, ...] = ()  # Features to read as categories, whatever they hold.

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.wage, *self.features, self.weights, self.gap])))


@dataclass(frozen=True)
class Names:
    """The study's own columns, named so as to clash with none of the source's."""

    row: str
    outcome: str
    cluster: str
    axis: str  # The prefix of `axes`.
    axes: list[str]


@dataclass(frozen=True)
class Section:
    """A table of text, ready to print."""

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""


@dataclass
class Study:
    """The connection holds `source`, `segments` (the rows used, with axes and cluster), and a table for each result."""

    con: duckdb.DuckDBPyConnection
    title: str
    design: StudyDesign
    names: Names
    results: dict[str, list[Row]] = field(default_factory=dict)  # By the name of its table.
    sql: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    sentences: list[str] = field(default_factory=list)

"""What a pay gap report is asked to do, and what it found."""

from dataclasses import dataclass, field

from duckclust.study.records import Row


@dataclass(frozen=True)
class ReportDesign:
    """Columns are in the source's spelling."""

    pay: str
    split: str
    baseline: str
    adjust: tuple[str, ...] = ()  # Terms.
    per: tuple[str, ...] = ()  # The columns that make a category of workers.
    variable: str | None = None  # Bonuses and the like.
    weights: str | None = None
    categories: tuple[str, ...] = ()  # Columns to read as categories, whatever they hold.
    threshold: float = 0.05
    min_n: int = 5
    people: str | None = None  # The column that names a person, if those who are paid far less are to be listed.


@dataclass(frozen=True)
class Gaps:
    """Rows of `pay_gap`, with levels as text. Those of categories also have `category`, the values of `per`."""

    overall: list[Row]
    by_category: list[Row]


@dataclass(frozen=True)
class People:
    judged: int
    below: list[Row]  # person, pay, predicted_pay, shortfall
    not_judged: list[Row]  # person, reason


@dataclass
class Report:
    title: str
    design: ReportDesign
    counts: Row
    pay: Gaps
    quartiles: list[Row]
    variable: Gaps | None = None  # Among those who receive it.
    receiving: list[Row] = field(default_factory=list)  # level, share
    people: People | None = None

"""The report's tables, once for print and for a workbook: values, and how each column shows them."""

import enum
from dataclasses import dataclass
from typing import Any

from duckclust.files.writing import Sheet
from duckclust.paygap import findings
from duckclust.paygap.people import TAIL
from duckclust.paygap.records import Gaps, People, Report, ReportDesign
from duckclust.study.numbers import MISSING, in_words, p_value, sentence
from duckclust.study.records import Row, Section

MOST_PRINTED = 200  # People in a list. A workbook has them all.


class Kind(enum.Enum):
    """With its format in a spreadsheet."""

    TEXT = "General"
    NOTE = "@"
    COUNT = "#,##0"
    AMOUNT = "#,##0.00"
    SHARE = "0.0%"
    P = "0.000"


@dataclass(frozen=True)
class Table:
    name: str  # Of its sheet.
    title: str
    columns: list[tuple[str, Kind]]
    rows: list[list[Any]]
    note: str = ""
    lists_people: bool = False

    @property
    def sheet(self) -> Sheet:
        header = [name for name, _ in self.columns]
        texts = (
            [value for value in column if isinstance(value, str)] for column in zip(header, *self.rows, strict=True)
        )
        widths = [min(max(12, 2 + max(map(len, own))), 80) for own in texts]
        return Sheet(header, self.rows, [kind.value for _, kind in self.columns], widths)

    @property
    def section(self) -> Section:
        """Notes become numbered footnotes, and a column of none is left out."""
        rows = self.rows[:MOST_PRINTED] if self.lists_people else self.rows
        footnotes: dict[str, int] = {}
        kept = [j for j, (_, kind) in enumerate(self.columns) if kind is not Kind.NOTE or any(row[j] for row in rows)]
        cells = [[_text(row[j], self.columns[j][1], footnotes) for j in kept] for row in rows]
        cut = f"These are the first {len(rows):,}; --out writes all {len(self.rows):,}." if rows != self.rows else ""
        notes = [self.note, cut, *(f"[{i}] {sentence(note)}" for note, i in footnotes.items())]
        prose = tuple(place for place, j in enumerate(kept) if self.columns[j][1] is Kind.TEXT)
        return Section(self.title, [self.columns[j][0] for j in kept], cells, " ".join(filter(None, notes)), prose)


def build(report: Report) -> list[Table]:
    design = report.design
    overall, *categories = _gaps(design, report.pay, "pay", design.pay, bool(design.adjust))
    tables = [overall, _quartiles(report), *categories]
    if report.variable:
        tables += [
            _receiving(report),
            *_gaps(design, report.variable, "variable pay", f"{design.variable} among recipients"),
        ]
    if report.people:
        tables += _people(design, report.people)
    return [*tables, _rows(report)]


def _text(value: Any, kind: Kind, footnotes: dict[str, int]) -> str:
    if kind is Kind.NOTE:
        return f"[{footnotes.setdefault(value, len(footnotes) + 1)}]" if value else ""
    if kind is Kind.P:
        return p_value(value)
    forms = {Kind.TEXT: "", Kind.COUNT: ",", Kind.AMOUNT: ",.2f", Kind.SHARE: "z.1%"}
    return MISSING if value is None else format(value, forms[kind])


def _gaps(design: ReportDesign, gaps: Gaps, name: str, amount: str, is_adjusted: bool = False) -> list[Table]:
    figures = {
        "level": (design.split, Kind.TEXT),
        "n": ("people", Kind.COUNT),
        "n_baseline": (findings.who(design, design.baseline), Kind.COUNT),
        "mean_gap": ("mean gap", Kind.SHARE),
        "median_gap": ("median gap", Kind.SHARE),
        "exceeds_threshold": (f"{findings.threshold(design)} or more", Kind.TEXT),
    }
    note = ""
    if is_adjusted:
        figures |= {"adjusted_gap": ("adjusted", Kind.SHARE), "conf_low": ("from", Kind.SHARE)}
        figures |= {"conf_high": ("to", Kind.SHARE), "p_value": ("p", Kind.P), "n_adjusted": ("in fit", Kind.COUNT)}
        note = f"The adjusted gap, with its 95% interval, holds equal {in_words(list(design.adjust))}."
    figures["note"] = ("note", Kind.NOTE)

    def values(row: Row) -> list[Any]:
        words = {"exceeds_threshold": {True: "yes", False: "no"}.get(row["exceeds_threshold"])}
        has_note = is_adjusted or None in (row["mean_gap"], row["median_gap"])  # Else it is on the adjusted gap.
        return [(row | words | ({} if has_note else {"note": None}))[figure] for figure in figures]

    columns, title = list(figures.values()), f"Gaps in {amount}"
    tables = [Table(name, title, columns, list(map(values, gaps.overall)), note)]
    if gaps.by_category:
        keys = [(column, Kind.TEXT) for column in design.per]
        rows = [[*row["category"], *values(row)] for row in gaps.by_category]
        title = f"Gaps in {amount} by {in_words(list(design.per))}"
        tables.append(Table(f"{name} by category", title, keys + columns, rows, note))
    return tables


def _quartiles(report: Report) -> Table:
    columns = [("band", Kind.TEXT), (report.design.split, Kind.TEXT), ("people", Kind.COUNT), ("share", Kind.SHARE)]
    rows = [[band(row["quartile"]), row["level"], row["n"], row["share"], row["note"]] for row in report.quartiles]
    note = "Four equal bands by pay. People who tie on a boundary are shared out in proportion."
    return Table("quartiles", "Quartile bands", [*columns, ("note", Kind.NOTE)], rows, note)


def band(quartile: int) -> str:
    return ("lowest", "lower middle", "upper middle", "highest")[quartile - 1]


def _receiving(report: Report) -> Table:
    design = report.design
    withheld = f"withheld: it rests on under {design.min_n:,} people"
    rows = [[row["level"], row["share"], withheld if row["share"] is None else None] for row in report.receiving]
    columns = [(design.split, Kind.TEXT), ("share", Kind.SHARE), ("note", Kind.NOTE)]
    return Table("receiving", f"Who receives {design.variable}", columns, rows, "By headcount. A blank counts as none.")


def _people(design: ReportDesign, people: People) -> list[Table]:
    person = (design.people or "", Kind.TEXT)
    columns = [person, (design.pay, Kind.AMOUNT), ("predicted", Kind.AMOUNT), ("shortfall", Kind.SHARE)]
    note = (
        f"Each is predicted from all the others, by {in_words(list(design.adjust))} and not by {design.split}. "
        f"These are below the 95% prediction interval, and {findings.threshold(design)} or more short. "
        f"Chance alone puts about {TAIL:.1%} of people below it."
    )
    below, others = ([list(row.values()) for row in rows] for rows in (people.below, people.not_judged))
    tables = [
        Table("people", "People paid well below their predicted pay", columns, below, note, lists_people=True),
        Table("not judged", "People who could not be judged", [person, ("why", Kind.TEXT)], others, lists_people=True),
    ]
    return [table for table in tables if table.rows]


def _rows(report: Report) -> Table:
    design = report.design
    names = {
        "rows": "in the table",
        "no_pay": f"left out: no {design.pay}",
        "no_level": f"left out: no {design.split}",
        "no_weight": f"left out: no {design.weights} above zero",
        "used": "used",
        "no_category": "used, but in no category",
    }
    rows = [[words, report.counts[name]] for name, words in names.items() if report.counts[name]]
    return Table("rows", "Rows", [("", Kind.TEXT), ("rows", Kind.COUNT)], rows)

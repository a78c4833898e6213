"""The report's results in sentences."""

from duckclust.errors import count
from duckclust.paygap.analysis import FAR
from duckclust.paygap.records import Report, ReportDesign
from duckclust.paygap.withholding import is_shown
from duckclust.study.numbers import in_words, p_phrase, per_cent
from duckclust.study.records import Row

_MOST_NAMED = 5


def title(report: Report) -> str:
    return f"Pay gaps in {report.title}" + (" (confidential)" if report.people else "")


def method(report: Report) -> str:
    design = report.design
    return (
        f"This compares {design.pay} by {design.split} for {report.counts['used']:,} people"
        + (f", weighted by {design.weights}" if design.weights else "")
        + f". A gap is a share of the pay for {who(design, design.baseline)}, positive where others are paid less. "
        + f"Figures on under {design.min_n:,} people are withheld."
        + (" The report also names people and their pay. Do not publish it." if report.people else "")
    )


def who(design: ReportDesign, level: str) -> str:
    """A code such as F or 2 needs its column."""
    is_word = len(level) > 2 and level[0].isalpha() and level not in ("true", "false")
    return level if is_word else f"{design.split}={level}"


def threshold(design: ReportDesign) -> str:
    return f"{100 * design.threshold:.10g}%"


def answer(report: Report) -> str:
    design = report.design
    shown = [row for row in report.pay.overall if None not in (row["mean_gap"], row["median_gap"])]
    said = [
        f"Mean pay for {who(design, row['level'])} is {_apart(row['mean_gap'])} "
        f"that for {who(design, design.baseline)}, and median pay {_apart(row['median_gap'])} it."
        for row in shown
    ]
    return " ".join(said) or "No pair of mean and median gaps can be shown. The notes say why."


def evidence(report: Report) -> list[str]:
    design, shown = report.design, list(filter(is_shown, report.pay.overall))
    said = [_adjusted(design, row) for row in shown if design.adjust]
    said += [_categories(report, row["level"]) for row in shown if design.per]
    if people := report.people:
        said.append(
            f"Of {people.judged:,} people who could be judged, {len(people.below):,} are paid well below their "
            f"predicted pay. Another {len(people.not_judged):,} could not be judged."
        )
    return [*said, "These are statistics. They do not show whether a gap is justified, or whether the law is met."]


def cautions(report: Report) -> list[str]:
    design, counts = report.design, report.counts
    said = {
        "unpaid": f"{design.pay} is zero or less in {count(counts['unpaid'], 'row')}. Such pay counts in the means, "
        "medians and bands. If that stands for missing pay, name the value with --missing.",
        "far": f"{design.pay} is over {FAR} times the median, or under 1/{FAR} of it, "
        f"in {count(counts['far'], 'row')}. Check for codes and for pay in another unit, which move the means.",
    }
    return [sentence for name, sentence in said.items() if counts[name]]


def _apart(gap: float) -> str:
    return f"{per_cent(gap)} {'below' if gap > 0 else 'above'}" if gap else "equal to"


def _adjusted(design: ReportDesign, row: Row) -> str:
    level, held = who(design, row["level"]), f"With {in_words(list(design.adjust))} held equal"
    if row["adjusted_gap"] is None:
        return f"{held}, no gap can be given for {level}. Its note says why."
    said = f"{held}, the gap left for {level} is {row['adjusted_gap']:z.1%}"
    if row["p_value"] is None:
        return f"{said}."
    chance = " That may be chance." if row["conf_low"] < 0 < row["conf_high"] else ""
    return (
        f"{said} (95% interval {row['conf_low']:z.1%} to {row['conf_high']:z.1%}, {p_phrase(row['p_value'])}).{chance}"
    )


def _categories(report: Report, level: str) -> str:
    design, rows = report.design, [row for row in report.pay.by_category if row["level"] == level]
    shown = [row for row in rows if row["mean_gap"] is not None]
    if not shown:
        return f"No category has a gap that can be shown for {who(design, level)}."
    flagged = sorted((row for row in shown if row["exceeds_threshold"]), key=lambda row: -abs(row["mean_gap"]))
    names = [f"{' / '.join(row['category'])} ({row['mean_gap']:.1%})" for row in flagged[:_MOST_NAMED]]
    names += [f"{len(flagged) - _MOST_NAMED:,} more"] if len(flagged) > _MOST_NAMED else []
    return (
        f"The mean gap for {who(design, level)} is {threshold(design)} or more, either way, in {len(flagged):,} of "
        f"{len(shown):,} categories{f': {in_words(names)}' if names else ''}."
        + (f" No figure is shown for {len(rows) - len(shown):,} more." if len(rows) > len(shown) else "")
    )

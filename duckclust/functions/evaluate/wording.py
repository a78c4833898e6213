"""Writes a cluster's traits as words, and its rule as SQL."""

import math
from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.describe import cuts
from duckclust.core.describe.binning import MISSING
from duckclust.core.describe.traits import Trait
from duckclust.design.design import Design
from duckclust.sqltext import literal

_LONGEST_LEVEL = 40  # Characters, in a description.
_EXACT_DIGITS = 15
_MOMENTS = "date", "timestamp", "timestamptz"


@dataclass(frozen=True)
class Feature:
    name: str
    subject: str  # In SQL.
    holds: str  # As `Numeric.holds`.
    levels: tuple[str, ...] | None = None

    @property
    def rounding(self) -> cuts.Rounding:
        return cuts.round_moment if self.holds in _MOMENTS else cuts.round_number


def features(design: Design) -> list[Feature]:
    """In the order of the bins: numbers, then categories."""
    numbers = [
        Feature(name, subject, getattr(term, "holds", "number"))
        for term in design.terms
        if not term.coded
        for name, subject in zip(term.names, design.subjects[term.label], strict=True)
    ]
    categories = [term for term, _ in design.categories]
    return numbers + [Feature(own.label, design.subjects[own.label][0], "level", own.levels) for own in categories]


def phrase(feature: Feature, trait: Trait) -> str:
    name, more = feature.name, trait.own > trait.others
    shares = f"({_percent(trait.own)} vs {_percent(trait.others)})"
    if trait.kind == "missing":
        return f"{name} {'missing' if more else 'less often missing'} {shares}"
    if feature.levels is not None:
        levels = " or ".join(_shortened(feature.levels[level]) for level in trait.levels)
        return f"{name} is {levels} {shares}" if more else f"{name} is less often {levels} {shares}"
    if feature.holds == "boolean":
        return f"{name} {shares}" if more else f"not {name} ({_percent(1 - trait.own)} vs {_percent(1 - trait.others)})"
    gap, is_moment = abs(trait.own - trait.others), feature.holds in _MOMENTS
    lower, higher = (f"{name} earlier", f"{name} later") if is_moment else (f"low {name}", f"high {name}")
    side = f"mid-range {name}" if trait.kind == "middle" or not gap else higher if more else lower
    own, others = ((_moment if is_moment else _amount)(mean, gap) for mean in (trait.own, trait.others))
    return f"{side} (mean {own} vs {others})"


def condition(feature: Feature, allowed: Flags, edges: Floats | None) -> str:
    """`edges` are a number's cuts."""
    subject, known = feature.subject, allowed[1:]
    if known.all() or not known.any():
        return f"{subject} IS {'NULL' if allowed[MISSING] else 'NOT NULL'}"
    test = _among(feature, known) if edges is None else _within(feature, known, edges)
    return f"({test} OR {subject} IS NULL)" if allowed[MISSING] else test


def _among(feature: Feature, allowed: Flags) -> str:
    """Levels are quoted whatever their type, and SQL reads them in the column's."""
    assert feature.levels is not None
    names_allowed = 2 * np.count_nonzero(allowed) <= len(allowed)
    listed = [literal(feature.levels[level]) for level in np.flatnonzero(allowed == names_allowed)]
    if len(listed) == 1:
        return f"{feature.subject} {'=' if names_allowed else '<>'} {listed[0]}"
    return f"{feature.subject} {'IN' if names_allowed else 'NOT IN'} ({', '.join(listed)})"


def _within(feature: Feature, allowed: Flags, edges: Floats) -> str:
    if feature.holds == "boolean":
        return feature.subject if allowed[-1] else f"NOT {feature.subject}"
    first, last = np.flatnonzero(allowed)[[0, -1]]
    bounds = []
    if first > 0:
        bounds.append(f"{feature.subject} >= {_cut(float(edges[first - 1]), feature.holds)}")
    if last < len(edges):
        bounds.append(f"{feature.subject} < {_cut(float(edges[last]), feature.holds)}")
    return " AND ".join(bounds)


def _cut(value: float, holds: str) -> str:
    """With an exponent, SQL compares in doubles. That matters only where a decimal would have more digits."""
    if holds in _MOMENTS:
        day, time = str(cuts.moment(value)).split("T")
        text = {"date": day, "timestamp": f"{day} {time}", "timestamptz": f"{day} {time}+00"}[holds]
        return f"{holds.upper()} {literal(text)}"
    plain = np.format_float_positional(value, trim="-")
    return plain if len(plain) <= _EXACT_DIGITS and abs(value) < 1e9 else np.format_float_scientific(value, trim="-")


def _amount(value: float, gap: float) -> str:
    """Three digits, or as many as tell it from a value that is `gap` away."""
    if not value:
        return "0"
    size = math.floor(math.log10(abs(value)))
    digits = min(max(3, size + 1 - math.floor(math.log10(gap))), _EXACT_DIGITS) if 0 < gap < math.inf else 3
    if not -5 < size < _EXACT_DIGITS:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(digits - size - 1, 0)}f}"


def _moment(days: float, gap: float) -> str:
    return str(cuts.moment(days).astype("datetime64[D]" if gap >= 1 else "datetime64[s]")).replace("T", " ")


def _percent(share: float) -> str:
    """Only all rows make 100%, and only none 0%."""
    return "<1%" if 0 < share < 0.005 else ">99%" if 0.995 <= share < 1 - 1e-12 else f"{round(share, 9):.0%}"


def _shortened(level: str) -> str:
    text = " ".join(level.split()) or repr(level)
    return text if len(text) <= _LONGEST_LEVEL else text[: _LONGEST_LEVEL - 3] + "..."

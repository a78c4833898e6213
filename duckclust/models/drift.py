"""How other rows differ from a model's training rows. docs/models.md gives the rules.

A change is drift if it is both large, by an effect size, and beyond chance. Either alone would flag
every large file or every small one.
"""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

from duckclust.design.summary import Summary, TermSummary, factors
from duckclust.design.terms import Base, Transformed
from duckclust.errors import count
from duckclust.models.base import Model

LEAST_EFFECT = 0.2  # A small effect, for Cohen's d and h alike (Cohen, 1988).
LEAST_Z = 4.0  # A model of hundreds of levels makes hundreds of comparisons.
MOST_LISTED = 50  # Unseen levels of one column, or groups. The rarer ones share a row.

_OTHER_UNITS = 2.0  # The factor from which a mean and a deviation that move together suggest other units.
_OTHER_SPREAD, _SPREAD_ROWS = 10.0, 100  # Heavy tails move a deviation by less, given this many rows.
_USUAL = 0.0, 1.0  # A rare flag or a rare payment can have just one of these values by chance.
_ROUNDING = 1e-12
_UNRECORDED = "the model does not record this of its training rows; fit it again to compare"


class Compared(NamedTuple):
    """A model, and the source's rows of its group."""

    model: Model
    rows: Summary
    unseen: dict[str, dict[str, int]]  # By category: the rows of each level that the model did not see.


class Survey(NamedTuple):
    models: list[Model]
    n: int
    compared: list[Compared]
    strangers: dict[tuple[str, ...], int]  # The rows of each group that has no model.
    absent: list[Model]  # Those whose group has no row.
    ungrouped: int  # The rows with a NULL in a column of `per`.


class Change(NamedTuple):
    """NaN and None stand for what cannot be told."""

    kind: Literal["cluster", "feature", "unseen", "missing"]
    name: str
    before: float
    after: float
    shift: float
    note: str | None
    is_drift: bool | None
    n: int  # The source's rows that `after` is a share or a mean of.


class _Share(NamedTuple):
    rows: int
    of: int

    @property
    def value(self) -> float:
        return self.rows / self.of if self.of else math.nan


class _Moments(NamedTuple):
    n: int
    mean: float
    sd: float


def changes(survey: Survey) -> Iterator[tuple[str | None, Change]]:
    """Each with the group that it is about, if any."""
    for own in survey.compared:
        group, terms = _group_name(own.model), factors(own.model.features)
        found = [*_clusters(own), *(c for part in (_feature, _unseen, _gaps) for t in terms for c in part(own, t))]
        yield from ((group or None, change) for change in found)
    yield from ((None, change) for change in _groups(survey))


def _clusters(own: Compared) -> Iterator[Change]:
    before, after = own.model.training.clusters if own.model.training else (), own.rows.clusters
    for i, rows in enumerate(after):
        old = _Share(before[i], sum(before)) if before else None
        yield _share("cluster", str(i + 1), old, _Share(rows, sum(after)), "no row could be given a cluster")


def _feature(own: Compared, term: Base) -> Iterator[Change]:
    old, new = _recorded(own.model, term), own.rows.terms[term.label]
    if term.coded:
        for j, (name, unseen) in enumerate(zip(term.names, own.model.unseen_levels(term), strict=True)):
            if not unseen:
                share = _Share(old.levels[j], old.n) if old else None
                yield _share("feature", name, share, _Share(new.levels[j], new.n))
        return
    for j, name in enumerate(term.names):
        after = _Moments(new.n, new.mean[j], new.sd[j])
        if old and new.n:
            yield _mean(term, name, _Moments(old.n, old.mean[j], old.sd[j]), after)
        else:
            note = _UNRECORDED + own.model.hint(name) if new.n else "no row has a value"
            yield Change("feature", name, old.mean[j] if old else math.nan, after.mean, math.nan, note, None, new.n)


def _unseen(own: Compared, term: Base) -> Iterator[Change]:
    """No chance excuses these, since the rows go unscored. But the fit may itself have skipped such rows."""
    levels, old = own.unseen.get(term.label), _recorded(own.model, term)
    if not levels:
        return
    skipped = 0.0
    if old and own.model.training:
        seen = sum(n for n, unseen in zip(old.levels, own.model.unseen_levels(term), strict=True) if not unseen)
        skipped = (old.n - seen) / own.model.training.n
    named = {f"{term.label}={level}": n for level, n in levels.items()}
    yield from _listed(named, term.label, "level", own.rows.n, sum(levels.values()) / own.rows.n > skipped)


def _gaps(own: Compared, term: Base) -> Iterator[Change]:
    old, training = _recorded(own.model, term), own.model.training
    before = _Share(training.n - old.n, training.n) if old and training else None
    after = _Share(own.rows.n - own.rows.terms[term.label].n, own.rows.n)
    if after.rows or (before and before.rows):
        yield _share("missing", term.label, before, after)


def _groups(survey: Survey) -> Iterator[Change]:
    columns = [own.column for own in survey.models[0].per]
    named = {_named(columns, values): n for values, n in survey.strangers.items()}
    yield from _listed(named, ", ".join(columns), "group", survey.n, True)
    if survey.ungrouped:
        share, note = survey.ungrouped / survey.n, f"no group, and so no score, for {count(survey.ungrouped, 'row')}"
        yield Change("missing", ", ".join(columns), 0.0, share, share, note, True, survey.n)
    trained = sum(model.training.n for model in survey.models if model.training)
    for model in sorted(survey.absent, key=_group_name):
        before = _Share(model.training.n, trained) if model.training else None
        change = _share("missing", _group_name(model), before, _Share(0, survey.n))
        yield change._replace(note="the source has no row of this group")


def _listed(rows: dict[str, int], column: str, noun: str, total: int, is_drift: bool) -> Iterator[Change]:
    """Unseen levels or groups, the commonest first."""
    ranked = sorted(rows.items(), key=lambda item: -item[1])
    listed = [(name, n, f"this {noun}") for name, n in ranked[:MOST_LISTED]]
    if rest := ranked[MOST_LISTED:]:
        listed.append((column, sum(n for _, n in rest), count(len(rest), f"more {noun}")))
    for name, n, what in listed:
        note = f"no score for {count(n, 'row')}: the fit did not see {what}"
        yield Change("unseen", name, 0.0, n / total, n / total, note, is_drift, total)


def _share(
    kind: Literal["cluster", "feature", "missing"],
    name: str,
    before: _Share | None,
    after: _Share,
    if_none: str = "no row has a value",
) -> Change:
    old, new = before.value if before else math.nan, after.value
    if not before or not after.of:
        return Change(kind, name, old, new, math.nan, _UNRECORDED if after.of else if_none, None, after.of)
    effect = 2 * (math.asin(math.sqrt(new)) - math.asin(math.sqrt(old)))  # Cohen's h.
    pooled = (before.rows + after.rows) / (before.of + after.of)
    z = abs(new - old) / math.sqrt(max(pooled * (1 - pooled), _ROUNDING) * (1 / before.of + 1 / after.of))
    # Each normal approximation fails for rare levels, but one upwards and the other downwards.
    is_drift = abs(effect) >= LEAST_EFFECT and min(z, _z(effect, before.of, after.of)) >= LEAST_Z
    moved = f"{'up' if new > old else 'down'} from {old:.1%} to {new:.1%} of the rows"
    return Change(kind, name, old, new, new - old, moved if is_drift else None, is_drift, after.of)


def _mean(term: Base, name: str, before: _Moments, after: _Moments) -> Change:
    change, noise = after.mean - before.mean, _ROUNDING * abs(before.mean)
    if before.sd <= noise:
        same = max(abs(change), after.sd) <= noise
        note = None if same else "it was constant in the training rows"
        return Change("feature", name, before.mean, after.mean, 0.0 if same else math.nan, note, not same, after.n)
    shift, spread = change / before.sd, after.sd / before.sd
    factor = _factor(term, before, after)
    moved = _z(shift, before.n, after.n) >= LEAST_Z and (abs(shift) >= LEAST_EFFECT or factor is not None)
    if moved and factor is not None:
        note = f"{term.columns[0]} is {_times(factor)} what it was: check its units"
    elif moved:
        note = f"the mean is {abs(shift):.2f} standard deviations {'higher' if shift > 0 else 'lower'}"
    elif min(before.n, after.n) >= _SPREAD_ROWS and _beyond(spread, _OTHER_SPREAD):
        note = f"the standard deviation is {_times(spread)} what it was"
    elif min(before.n, after.n) >= _SPREAD_ROWS and not after.sd and after.mean not in _USUAL:
        note = f"it is now {after.mean:g} in every row"
    else:
        note = None
    return Change("feature", name, before.mean, after.mean, shift, note, note is not None, after.n)


def _factor(term: Base, before: _Moments, after: _Moments) -> float | None:
    """What the column seems to have been multiplied by, as when monthly pay comes in place of annual pay."""
    if isinstance(term, Transformed):
        factor = math.exp(min(after.mean - before.mean, 700.0)) if term.log and term.power == 1 else 1.0
        return factor if _beyond(factor, _OTHER_UNITS) else None
    if getattr(term, "holds", "number") != "number" or not before.mean:
        return None
    factor, spread = after.mean / before.mean, after.sd / before.sd
    together = _beyond(factor, _OTHER_UNITS) and _beyond(spread, _OTHER_UNITS) and (factor > 1) == (spread > 1)
    return factor if together else None


def _beyond(ratio: float, limit: float) -> bool:
    return ratio >= limit or 0 < ratio <= 1 / limit


def _times(ratio: float) -> str:
    return f"{ratio:,.1f} times" if ratio > 1 else f"1/{1 / ratio:,.1f} of"


def _z(effect: float, n_before: int, n_after: int) -> float:
    return abs(effect) / math.sqrt(1 / n_before + 1 / n_after)


def _recorded(model: Model, term: Base) -> TermSummary | None:
    return model.training.terms.get(term.label) if model.training else None


def _group_name(model: Model) -> str:
    return _named([own.column for own in model.per], tuple(own.value for own in model.per))


def _named(columns: list[str], values: tuple[str, ...]) -> str:
    return ", ".join(f"{column}={value}" for column, value in zip(columns, values, strict=True))

from typing import NamedTuple, cast

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.regression.oaxaca import rif
from duckclust.core.regression.oaxaca.errors import Errors, Means, errors, outcome
from duckclust.core.regression.oaxaca.split import SPLIT, Reference, Sample, Split
from duckclust.core.stats import moments
from duckclust.core.stats.inference import t_tests
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.design.contrasts import Contrasts
from duckclust.errors import DuckclustError, NotEstimable, count, listing, suggest
from duckclust.functions import common
from duckclust.functions.regression import equation, term_notes
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    N_SKIPPED,
    NOTE,
    TEXT,
    Args,
    Column,
    Function,
    Group,
    Name,
    Param,
    Real,
    Role,
    Table,
    Values,
    carried,
)
from duckclust.sqltext import fold

TOTAL = "(total)"
SHARED: tuple[Reference, ...] = ("pooled", "neumark")


class _Part(NamedTuple):
    name: str
    terms: Flags  # With the intercept first.
    reference: str | None = None
    part_of: str | None = None


def _check(args: Args) -> None:
    equation.check(args)
    if fold(args.split) in map(fold, args.x):
        raise DuckclustError(f"split is {args.split!r}, which cannot also be in x.")


def _table(group: Group, args: Args) -> Values:
    try:
        codes = _two_codes(group, args)
    except NotEstimable as problem:
        raise NotEstimable(str(problem), {"component": "gap", "term": TOTAL}) from None
    sample, codes = _sample(group, args, codes)
    levels = [group.design.keys[SPLIT].texts[code] for code in codes]
    contrasts = group.contrasts()
    wanted = contrasts.wanted & ~group.unseen
    parts = _parts(group, contrasts, wanted)
    reference = cast(Reference, args.coefficients if args.coefficients in SHARED else levels.index(args.coefficients))
    split = Split(sample, wanted, np.array([part.terms for part in parts], float), reference)
    split, found, doubt = _at_quantile(split, args) if args.quantile else _at_mean(split, args)
    remarks = np.where(found.shocked, np.array(term_notes.dominated(args), object), np.array(None))
    remarks[np.isnan(found.std_error)] = doubt or f"no valid test: it {term_notes.rests_on_one(args)}"
    known = np.where(split.identified(), 1.0, np.nan)
    estimate, std_error = split.estimate() * known, found.std_error * known
    total = _Part(TOTAL, wanted)
    rows = [total, total, *parts, total, *parts]
    table = {
        "component": np.repeat(np.array(["gap", "explained", "unexplained"], object), [1, *[len(parts) + 1] * 2]),
        "term": np.array([row.name for row in rows], object),
        "estimate": estimate,
        "std_error": std_error,
        "note": _notes(split, levels, estimate, remarks),
        "p_value": t_tests(estimate, std_error, found.df, 0.95).p_value,
        "df": found.df * known,
        "reference": np.array([row.reference for row in rows], object),
        "part_of": np.array([row.part_of for row in rows], object),
    }
    sides = {"group_a": codes[0], "group_b": codes[1], "n_a": sample.sides[0].n, "n_b": sample.sides[1].n}
    return {name: np.delete(values, 2) for name, values in table.items()} | sides  # The intercept explains nothing.


def _two_codes(group: Group, args: Args) -> list[int]:
    values = group.design.keys[SPLIT].texts
    named = {"minus": args.minus, "coefficients": None if args.coefficients in SHARED else args.coefficients}
    for name, value in named.items():
        if value is not None and value not in values:
            choices = [*values, *map(str, SHARED)] if name == "coefficients" else values
            raise DuckclustError(f"{name} is {value!r}, but can be {listing(choices)}.{suggest(value, choices)}")
    codes = group.rows.codes(SPLIT).tolist()
    found = f"has {listing(values[code] for code in codes)} in {count(group.n, 'row')}"
    if len(codes) != 2:
        raise (DuckclustError if len(codes) > 2 else NotEstimable)(
            f"split column {args.split!r} must have 2 values, but {found}."
        )
    for name, value in named.items():
        if value is not None and values.index(value) not in codes:
            raise NotEstimable(f"{name} is {value!r}, but split column {args.split!r} {found}.")
    return list(codes)


def _sample(group: Group, args: Args, codes: list[int]) -> tuple[Sample, list[int]]:
    """With the group to subtract last."""
    sides, values = group.rows.split(SPLIT), group.design.keys[SPLIT].texts
    if args.minus:
        a, b = sorted(codes, key=lambda code: values[code] == args.minus)
    else:
        a, b = sorted(codes, key=lambda code: -moments.spread(sides[code].outcome).mean[0])
    return Sample(group.rows, (sides[a], sides[b]), a), [a, b]


def _parts(group: Group, contrasts: Contrasts, wanted: Flags) -> list[_Part]:
    """The intercept, then each term. A category's sum stands before its levels."""
    places, names = np.arange(-1, len(wanted)), group.design.names
    parts = [_Part(equation.INTERCEPT, places < 0)]
    for term, span in zip(group.design.terms, group.design.spans, strict=True):
        own = span.start + np.flatnonzero(wanted[span])
        category = term.label if group.design.has_level[span].any() else None
        if category and len(own):
            parts.append(_Part(category, np.isin(places, own)))
        parts += [_Part(names[j], places == j, contrasts.reference[j], category) for j in own]
    return parts


def _at_mean(split: Split, args: Args) -> tuple[Split, Errors, str | None]:
    """The split, its errors, and why they are all missing, if they are."""
    means = [Means(split.on_means(side), outcome) for side in range(2)]
    return split, errors(split, means, equation.cluster_tags(args)), None


def _at_quantile(raw: Split, args: Args) -> tuple[Split, Errors, str | None]:
    recentred = rif.Recentred.of(raw, args.quantile)
    split = recentred.split()
    if recentred.testable:
        return split, recentred.errors(split, equation.cluster_tags(args)), None
    doubt = f"no valid test: each group needs {rif.FEWEST_BEYOND} rows on either side of its quantile"
    return split, Errors.unknown(len(split.identified())), doubt


def _notes(split: Split, levels: list[str], estimate: Floats, remarks: np.ndarray) -> np.ndarray:
    """The remarks on the tests, but for the figures that have no estimate."""
    notes = remarks.copy()
    notes[np.isnan(estimate)] = f"not estimated: {_obstacle(split, levels)}"
    if split.transferable:
        explained = notes[: split.unexplained_total]
        explained[np.isnan(estimate[: len(explained)])] = "not estimated: constant, or collinear with earlier terms"
    return notes


def _obstacle(split: Split, levels: list[str]) -> str:
    terms, sizes = 1 + int(split.wanted.sum()), [rows.n for rows in split.sample.sides]
    if not split.separable:
        if sum(sizes) <= terms:
            return f"{count(sum(sizes), 'row')} cannot fit {count(terms + 1, 'term')}"
        return "the regressors tell the two groups apart exactly, so leave one out"
    at_fault = [0, 1] if split.transferable else [int(split.reference)]
    for side in at_fault:
        if sizes[side] < terms:
            return f"{levels[side]!r} has {count(sizes[side], 'row')}, too few for {count(terms, 'term')}"
    if split.transferable:
        return "constant or collinear in a group"
    return f"a term or a level does not vary in {levels[at_fault[0]]!r}, so use other coefficients"


OAXACA = Function(
    "oaxaca",
    "Explain",
    "Oaxaca-Blinder decomposition: splits a gap between two groups into explained and unexplained parts.",
    """This is the two-fold Oaxaca-Blinder decomposition. The gap is `group_a` minus `group_b`: the higher mean
    minus the lower, unless `minus` fixes the direction, as it should when groups of `per` are compared.
    Differences in the regressors are valued at `coefficients`: `pooled` takes them from one regression with the
    group in it, `neumark` from one without, and a value of `split` from that group's own.

    The totals and a category's explained sum do not depend on any reference level. The parts of single levels do,
    and so does each unexplained part, which also depends on where its regressor has its zero.
    What cannot be estimated is NULL, with a note, and the rest is still given. `quantile` splits the gap at that
    quantile, by regressions of its recentred influence function. docs/standard-errors.md describes the tests.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        common.column(SPLIT, "The column whose two values are compared.", Role.KEY, required=True),
        common.PER,
        common.WEIGHTS,
        Param("minus", Name("a value of the split column, as text"), "The group to subtract."),
        *common.CODING,
        Param(
            "coefficients",
            Name("`pooled`, `neumark`, or a value of the split column as text"),
            "The returns at which differences in the regressors are valued.",
            "pooled",
        ),
        equation.SE_CLUSTER,
        Param("quantile", Real(0, 1), "Split the gap at this quantile. Left out: the gap in means."),
    ),
    "SELECT component, term, estimate, std_error, p_value "
    "FROM oaxaca('wages', 'log_wage', ['education', 'experience'], 'sex')",
    {
        "table": Table(
            "The gap, then each part in total and by term.",
            (
                Column("component", TEXT, "`gap`, `explained` or `unexplained`."),
                Column("term", TEXT, f"`{TOTAL}`, a term, or a category's name for the sum of its levels."),
                equation.ESTIMATE,
                equation.STD_ERROR,
                Column("group_a", carried(SPLIT), "The group that is subtracted from."),
                Column("group_b", carried(SPLIT), "The group that is subtracted."),
                Column("n_a", BIGINT, "The rows of `group_a`."),
                Column("n_b", BIGINT, "The rows of `group_b`."),
                NOTE,
                N_SKIPPED,
                Column("p_value", DOUBLE, "Two-sided, against zero."),
                Column("df", DOUBLE, "The test's degrees of freedom."),
                equation.REFERENCE,
                Column("part_of", TEXT, "For a level, the category whose sum includes it."),
            ),
            _table,
        )
    },
    check=_check,
    most_features=MOST_COLUMNS,
    streams=True,
)

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.regression import ols, wald
from duckclust.core.regression.vcov import FEWEST_ROWS, Vcov
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.errors import NotEstimable, count, listing
from duckclust.functions import common
from duckclust.functions.regression import equation
from duckclust.spec import (
    DOUBLE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    Args,
    Column,
    Function,
    Group,
    Outcome,
    Summary,
    Values,
)

JOINT = "(all slopes)"


@dataclass(frozen=True)
class _Fitted:
    names: np.ndarray
    shown: Flags
    rebased: Flags
    estimate: Floats
    errors: Vcov
    support: Ints
    flaws: dict[str, Flags]  # Why terms of this group cannot be compared.
    reference: np.ndarray


def _fit(group: Group, args: Args) -> _Fitted:
    found = equation.estimate(group, ols.fit)
    errors, support = found.vcov(args), found.support(args)
    flaws = {
        "not estimated": ~found.fit.kept,
        "confounded with a dropped term": found.fit.aliased,
        "no standard error": ~(errors.std_error > 0),
        f"rests on under {FEWEST_ROWS} rows": support < FEWEST_ROWS,
    }
    return _Fitted(
        found.names, found.shown, found.rebased, found.fit.coef, errors, support, flaws, found.contrasts.reference
    )


def _combine(outcomes: list[Outcome], args: Args) -> list[Values]:
    fits = [found for _, found in outcomes if isinstance(found, _Fitted)]
    if len(fits) < 2:
        raise NotEstimable(
            f"a comparison needs 2 groups, and {len(fits)} of the {count(len(outcomes), 'group')} can be fitted."
        )
    labels = np.array([group.name for group, found in outcomes if isinstance(found, _Fitted)], object)
    unfit = [group.name for group, found in outcomes if isinstance(found, NotEstimable)]
    names, shown = fits[0].names, np.flatnonzero(fits[0].shown)
    used, notes = _comparable(fits, labels)
    estimates, errors = np.array([fit.estimate for fit in fits]), [fit.errors for fit in fits]
    support = None if args.se == "classical" else np.array([fit.support for fit in fits])
    masks = [np.arange(len(names)) == j for j in shown] + [np.arange(len(names)) > 0]
    tests = [wald.equality(estimates, errors, used & mask, support) for mask in masks]
    p_holm = [*wald.holm(np.array([test.p_value for test in tests[:-1]])), np.nan]
    left_out = [names[j] for j in shown[1:] if not used[:, j].all()]
    joint_note = f"leaves out, in some or all groups: {listing(left_out)}" if left_out else None
    references = dict(zip(names[1:], min(fits, key=lambda fit: fit.rebased.sum()).reference, strict=True))
    table: list[Values] = []
    for name, test, mask, adjusted, note in zip(
        [*names[shown], JOINT], tests, masks, p_holm, [*notes[shown], joint_note], strict=True
    ):
        starved = test.df is None and (used & mask).sum(axis=0).max() > 1
        others = (
            unfit and f"too small to fit: {listing(unfit)}",
            starved and f"too few values of {args.se_cluster}",
            test.corrected and "p is corrected for small samples",
        )
        table.append(
            {
                "term": name,
                "statistic": test.statistic,
                "df": test.df,
                "p_value": test.p_value,
                "p_holm": adjusted,
                "note": equation.join_notes(note, *others),
                "n_skipped": sum(group.n_skipped for group, _ in outcomes),
                "reference": references.get(name),
            }
        )
    return table


def _comparable(fits: list[_Fitted], labels: np.ndarray) -> tuple[Flags, np.ndarray]:
    """Which groups' estimates enter each term's test, and a note on those that do not."""
    rebased = np.array([fit.rebased for fit in fits])
    used = np.tile(fits[0].shown & ~rebased.any(axis=0), (len(fits), 1))
    notes = np.full(used.shape[1], None)
    for j in np.flatnonzero(rebased.any(axis=0)):
        notes[j] = f"not compared: the reference level is absent in {listing(labels[rebased[:, j]])}"
    for cause in fits[0].flaws:
        flawed = used & np.array([fit.flaws[cause] for fit in fits])
        for j in np.flatnonzero(flawed.any(axis=0)):
            notes[j] = equation.join_notes(notes[j], f"left out of {listing(labels[flawed[:, j]])}: {cause}")
        used &= ~flawed
    return used, notes


REGRESS_COMPARE = Function(
    "regress_compare",
    "Explain",
    "Tests whether regression coefficients are equal across groups.",
    f"""Each group is fitted as by `regress`, with its own errors. The Wald statistic is referred to
    the chi-squared distribution, unless groups or levels are so small or so many that this would reject
    too often: then `p_value` has the correction of Welch and Johansen, and a note. With `se_cluster`,
    groups may share clusters, and `statistic / df` is
    referred to F, with the number of clusters less one. A group is left out of a term's test, with a
    note, if it cannot estimate the term or, under robust errors, if the term rests on fewer than
    {FEWEST_ROWS} of its rows. Terms of a category whose reference level some group lacks are not compared.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        common.PER.replace(required=True, doc="The groups to compare."),
        common.WEIGHTS,
        equation.SE,
        equation.SE_CLUSTER,
        *common.CODING,
    ),
    "FROM regress_compare('segments', 'log_wage', ['education', 'experience', 'sex'], per := 'cluster')",
    {
        "table": Summary(
            f"A row for each term, and `{JOINT}` for the joint test of all but the intercept.",
            (
                equation.TERM,
                Column("statistic", DOUBLE, "The Wald statistic."),
                Column("df", INTEGER, "The number of equalities tested."),
                Column("p_value", DOUBLE, "Small when the coefficients differ."),
                Column("p_holm", DOUBLE, "Holm's correction over the terms. NULL for the joint test."),
                NOTE,
                N_SKIPPED,
                equation.REFERENCE,
            ),
            _fit,
            _combine,
        )
    },
    check=equation.check,
    most_features=MOST_COLUMNS,
    streams=True,
)

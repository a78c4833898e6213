from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags
from duckclust.core.regression import compare, ols
from duckclust.core.regression.absorb.within import Within
from duckclust.core.regression.compare import Side, Test
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.errors import NotEstimable, count, listing
from duckclust.functions import common
from duckclust.functions.regression import effects, equation, term_notes
from duckclust.spec import (
    BIGINT,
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
    found: equation.Equation[ols.Ols]
    side: Side
    flaws: dict[str, Flags]  # Why terms of this group cannot be compared one by one.


def _fit(group: Group, args: Args) -> _Fitted:
    found = equation.estimate(group, effects.estimator(args))
    varying = np.append(True, ~found.fit.swallowed) if isinstance(found.fit, Within) else True
    side = Side(found.fit, found.shown & varying, args.se, next(iter(equation.cluster_tags(args)), None))
    rebased = found.rebased
    if rebased.any() and side.has_errors:  # An interaction's other factor is then measured at another level too.
        rebased = rebased | side.moved_by(np.append(False, ~found.contrasts.wanted))
    flaws = {
        "the reference level is absent": rebased,
        "not estimated": ~found.fit.kept,
        "confounded with a dropped term": found.fit.aliased,
        "no standard error": side.errorless,
        term_notes.rests_on_one(args): side.alone,
    }
    return _Fitted(found, side, flaws)


def _combine(outcomes: list[Outcome], args: Args) -> list[Values]:
    fits = [found for _, found in outcomes if isinstance(found, _Fitted)]
    if len(fits) < 2:
        raise NotEstimable(
            f"a comparison needs 2 groups, and {len(fits)} of the {count(len(outcomes), 'group')} can be fitted."
        )
    sides = [fit.side for fit in fits]
    n_skipped = outcomes[0][0].source_rows - sum(side.fit.rows.n for side in sides)
    unfit = [group.name for group, found in outcomes if isinstance(found, NotEstimable)]
    shown, (used, left_out) = np.flatnonzero(fits[0].found.shown), _comparable(fits)
    slopes = shown[shown > 0]
    joint = compare.all_slopes(sides) if len(slopes) != 1 else None  # First, since it may be refused.
    tests = compare.each_term(sides, used)
    joint = joint or tests[slopes[0]]
    tests = [*(tests[j] for j in shown), joint]
    notes = [*left_out[shown], _joint_note(joint, (len(fits) - 1) * len(slopes))]
    too_small = unfit and f"too small to fit: {listing(unfit)}"
    nearest = min(fits, key=lambda fit: fit.found.rebased.sum()).found
    references = equation.references(nearest.contrasts)
    p_holm = [*compare.holm(np.array([test.p_value for test in tests[:-1]])), np.nan]
    return [
        {
            "term": term,
            "statistic": test.statistic,
            "df": test.df,
            "p_value": test.p_value,
            "p_holm": adjusted,
            "note": term_notes.join_notes(note, too_small, _test_note(test, args)),
            "n_skipped": n_skipped,
            "reference": reference,
        }
        for term, test, adjusted, note, reference in zip(
            [*nearest.names[shown], JOINT], tests, p_holm, notes, [*references[shown], None], strict=True
        )
    ]


def _comparable(fits: list[_Fitted]) -> tuple[Flags, np.ndarray]:
    """Which groups' estimates enter each term's test, and a note on those that do not."""
    used = np.tile(fits[0].found.shown, (len(fits), 1))
    notes = np.full(used.shape[1], None)
    for cause in fits[0].flaws:
        flawed = used & np.array([fit.flaws[cause] for fit in fits])
        for j in np.flatnonzero(flawed.any(axis=0)):
            names = [fits[g].found.group.name for g in np.flatnonzero(flawed[:, j])]
            notes[j] = term_notes.join_notes(notes[j], f"left out of {listing(names)}: {cause}")
        used &= ~flawed
    return used, notes


def _joint_note(test: Test, possible: int) -> str | None:
    if (test.df or 0) == possible:
        return None
    return f"the groups can test {test.df or 'none'} of the {count(possible, 'difference')} in slopes"


def _test_note(test: Test, args: Args) -> str | None:
    units = f"values of {args.se_cluster}" if args.se_cluster else "rows"
    if test.df and np.isnan(test.p_value):
        return f"too few {units}"
    if test.df and np.isnan(test.statistic):
        return f"too few {units} for a Wald statistic, which p does not need"
    if test.unreliable:
        return f"this test is unreliable with so few {units}, so leave se out"
    if test.shocked:
        return term_notes.dominated(args)
    return "p is corrected for small samples" if test.corrected else None


REGRESS_COMPARE = Function(
    "regress_compare",
    "Explain",
    "Wald tests of whether regression coefficients are equal across groups, as in a Chow test.",
    """Each group is fitted as by `regress`, with its own errors, and groups may share clusters. The joint
    test takes in every difference in slopes that two or more groups can estimate, so it does not depend on the
    reference levels. A group is left out of one term's test, with a note, if it lacks the term or its reference
    level. What rests on one row or one cluster is not tested. By default `p_value` allows for small groups, rare
    levels and few or unequal clusters, so it is not a function of `statistic` alone; docs/standard-errors.md
    gives the method. With a value of `se`, `statistic` is referred to chi-squared or, with `se_cluster`,
    `statistic / df` to F with the number of clusters less one, and a note says where that is unreliable.
    Classical tests of small groups get the correction of Welch and Johansen.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        common.PER.replace(required=True, doc="The groups to compare."),
        common.WEIGHTS,
        equation.SE,
        equation.SE_CLUSTER,
        *common.CODING,
        effects.ABSORB,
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
                Column(N_SKIPPED.name, BIGINT, "Rows of the source that are in no fitted group."),
                equation.REFERENCE,
            ),
            _fit,
            _combine,
        )
    },
    check=equation.check,
    most_features=MOST_COLUMNS,
    select=effects.drop_singletons,
    streams=True,
)

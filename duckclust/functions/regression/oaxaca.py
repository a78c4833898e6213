import numpy as np

from duckclust.core.data.rows import Rows
from duckclust.core.regression import oaxaca
from duckclust.core.stats import moments
from duckclust.core.stats.ldl import MOST_COLUMNS
from duckclust.errors import DuckclustError, NotEstimable, count, listing, suggest
from duckclust.functions import common
from duckclust.functions.regression import equation
from duckclust.spec import (
    BIGINT,
    N_SKIPPED,
    NOTE,
    TEXT,
    Args,
    Column,
    Function,
    Group,
    Name,
    Param,
    Role,
    Table,
    Values,
    carried,
)
from duckclust.sqltext import fold

TOTAL = "(total)"


def _check(args: Args) -> None:
    equation.check(args)
    if fold(args.split) in map(fold, args.x):
        raise DuckclustError(f"split is {args.split!r}, which cannot also be in x.")


def _sides(group: Group, args: Args, needed: int) -> dict[int, Rows]:
    """The two groups, with the one to subtract last."""
    values, codes = group.design.keys[oaxaca.SPLIT].texts, group.rows.codes(oaxaca.SPLIT)
    if args.minus and args.minus not in values:
        raise DuckclustError(f"minus is {args.minus!r}, but split has {listing(values)}.{suggest(args.minus, values)}")
    if len(codes) != 2 or (args.minus and values.index(args.minus) not in codes):
        found = f"has {listing(values[code] for code in codes)} in {count(group.n, 'row')}"
        raise (DuckclustError if len(codes) > 2 else NotEstimable)(
            f"split column {args.split!r} must have 2 values, but {found}."
        )
    sides = group.rows.split(oaxaca.SPLIT)
    for code, rows in sides.items():
        if rows.n <= needed:
            raise NotEstimable(f"{values[code]!r} has {count(rows.n, 'row')}, too few for {count(needed, 'term')}.")
    if args.minus:
        return dict(sorted(sides.items(), key=lambda side: values[side[0]] == args.minus))
    return dict(sorted(sides.items(), key=lambda side: -moments.spread(side[1].outcome).mean[0]))


def _table(group: Group, args: Args) -> Values:
    wanted = group.contrasts().wanted & ~group.unseen
    sides = _sides(group, args, 1 + int(wanted.sum()))
    found = oaxaca.decompose(group.rows, sides, wanted)
    names, (a, b) = group.design.names, sides
    shown = np.r_[True, True, wanted, True, True, wanted]
    table = {
        "component": np.array(["gap"] + ["explained"] * (len(names) + 1) + ["unexplained"] * (len(names) + 2), object),
        "term": np.array([TOTAL, TOTAL, *names, TOTAL, equation.INTERCEPT, *names], object),
        "note": np.where(
            np.isnan(found.estimate), np.array("constant or collinear in a group", object), np.array(None)
        ),
        "estimate": found.estimate,
        "std_error": found.std_error,
    }
    groups = {"group_a": a, "group_b": b, "n_a": sides[a].n, "n_b": sides[b].n}
    return {name: values[shown] for name, values in table.items()} | groups


OAXACA = Function(
    "oaxaca",
    "Explain",
    "Splits the gap in mean outcome between two groups into what the regressors explain and the rest.",
    """This is the two-fold Oaxaca-Blinder decomposition, with reference coefficients from the pooled
    regression that includes the group. The gap is `group_a` minus `group_b`: the higher mean minus
    the lower, unless `minus` fixes the direction, as it should when groups of `per` are compared.
    The unexplained part of single terms depends on where each regressor has its zero or its
    reference level; the totals do not, nor does the sum of a category's explained parts.""",
    (
        common.SOURCE,
        equation.Y,
        equation.X,
        common.column(oaxaca.SPLIT, "The column whose two values are compared.", Role.KEY, required=True),
        common.PER,
        common.WEIGHTS,
        Param("minus", Name("a value of the split column, as text"), "The group to subtract."),
        *common.CODING,
    ),
    "SELECT * EXCLUDE (note) FROM oaxaca('wages', 'log_wage', ['education', 'experience'], 'sex')",
    {
        "table": Table(
            "The gap, then each part in total and by term.",
            (
                Column("component", TEXT, "`gap`, `explained` or `unexplained`."),
                Column("term", TEXT, f"`{TOTAL}` or a term."),
                equation.ESTIMATE,
                equation.STD_ERROR,
                Column("group_a", carried(oaxaca.SPLIT), "The group that is subtracted from."),
                Column("group_b", carried(oaxaca.SPLIT), "The group that is subtracted."),
                Column("n_a", BIGINT, "The rows of `group_a`."),
                Column("n_b", BIGINT, "The rows of `group_b`."),
                NOTE,
                N_SKIPPED,
            ),
            _table,
        )
    },
    check=_check,
    most_features=MOST_COLUMNS,
    streams=True,
)

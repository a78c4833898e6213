import numpy as np

from duckclust.core.stats import inequality, moments
from duckclust.functions import common
from duckclust.spec import DOUBLE, N_SKIPPED, NOTE, Args, Column, Function, Group, N, Role, Table, Values

LABEL = common.column("label", "Split Theil's index by this column.", Role.KEY)


def _table(group: Group, args: Args) -> Values:
    rows = group.rows.outcome
    spread, least = moments.spread(rows), rows.extent.low[0]
    mean = float(spread.mean[0])
    half_difference, (tenth, ninetieth) = inequality.dispersion(rows, spread.weight)
    has_entropy = least >= 0 and mean > 0
    theil, mld = inequality.entropies(rows, mean, spread.weight) if has_entropy else (np.nan, np.nan)
    between = min(inequality.theil_between(rows, LABEL.name, mean), theil) if has_entropy and args.label else np.nan
    return {
        "mean": mean,
        "gini": half_difference / mean if mean > 0 else np.nan,
        "theil": theil,
        "mld": mld if least > 0 else np.nan,
        "p90_p10": ninetieth / tenth if tenth > 0 else np.nan,
        "theil_between": between,
        "theil_within": theil - between,
        "note": _note(args.y, least, mean),
    }


def _note(name: str, least: float, mean: float) -> str | None:
    if mean <= 0:
        return f"no index is defined, since the mean of {name} is not positive"
    if least < 0:
        return f"{name} has negative values, so theil and mld are not defined, and gini can pass 1"
    return f"{name} has zeros, so mld is not defined" if least == 0 else None


INEQUALITY = Function(
    "inequality",
    "Explain",
    "Gini and Theil indices: how unequal an income is, and how much of that lies between groups.",
    """Give it the amounts themselves, not their logarithms. The indices are those of the population that the weights
    stand for, with no small-sample correction. Zeros and negative amounts stay in: an index that they leave undefined
    is NULL, with a note. With `label`, Theil's index is split into two parts that add up to it.""",
    (
        common.SOURCE,
        common.term("y", "The amount.", Role.OUTCOME, required=True),
        LABEL,
        common.PER,
        common.WEIGHTS,
    ),
    "SELECT gini, theil, theil_between, p90_p10 FROM inequality('segments', 'wage', 'cluster')",
    {
        "table": Table(
            "One row.",
            (
                N,
                N_SKIPPED,
                Column("mean", DOUBLE, "The mean amount."),
                Column("gini", DOUBLE, "Half the mean difference between two rows, over the mean."),
                Column("theil", DOUBLE, "The mean of r ln r, where r is an amount over the mean."),
                Column("mld", DOUBLE, "The mean log deviation: the mean of -ln r."),
                Column("p90_p10", DOUBLE, "The 90th percentile over the 10th, if that is positive."),
                Column("theil_between", DOUBLE, "With `label`: `theil` if each row had its label's mean."),
                Column("theil_within", DOUBLE, "With `label`: the rest."),
                NOTE,
            ),
            _table,
        )
    },
    streams=True,
)

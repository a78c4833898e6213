import numpy as np

from duckclust.core.stats import inequality
from duckclust.design.design import Design
from duckclust.functions import common
from duckclust.spec import (
    DOUBLE,
    N_SKIPPED,
    NOTE,
    AnyOrder,
    Args,
    Coded,
    Column,
    Function,
    Group,
    N,
    Role,
    Table,
    Values,
)

LABEL = common.column("label", "Split Theil's index by this column.", Role.KEY)


def _table(group: Group, args: Args) -> Values:
    return _values(inequality.indices(group.rows.outcome, args.label and LABEL.name), args.y)


def _tables(design: Design, args: Args) -> AnyOrder:
    tag = args.label and LABEL.name
    return AnyOrder(lambda _, own: [(np.arange(len(own.n)), _values(inequality.indices_of_each(own, tag), args.y))])


def _values(found: inequality.Indices, name: str) -> Values:
    least, mean = found.least, found.mean
    theil = np.where((least >= 0) & (mean > 0), found.theil, np.nan)
    between = np.minimum(found.between, theil)
    notes = [
        f"no index is defined, since the mean of {name} is not positive",
        f"{name} has negative values, so theil and mld are not defined, and gini can pass 1",
        f"{name} has zeros, so mld is not defined",
        None,
    ]
    return {
        "mean": mean,
        "gini": np.where(mean > 0, found.half_difference / mean, np.nan),
        "theil": theil,
        "mld": np.where(least > 0, found.mld, np.nan),
        "p90_p10": np.where(found.tenth > 0, found.ninetieth / found.tenth, np.nan),
        "theil_between": between,
        "theil_within": theil - between,
        "note": Coded(notes, np.argmax([mean <= 0, least < 0, least == 0, least > 0], axis=0)),
    }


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
            bundled=_tables,
        )
    },
    streams=True,
)

import numpy as np

from duckclust.core.stats import profile
from duckclust.design.terms import Levels
from duckclust.engine.grouping import Group
from duckclust.errors import NotEstimable
from duckclust.functions import common
from duckclust.spec.columns import DOUBLE, TEXT, Column, Values, carried
from duckclust.spec.function import Args, Function, N, Summary, changed
from duckclust.spec.params import Role


def _combine(outcomes: list[tuple[Group, profile.Description | NotEstimable]], args: Args) -> list[Values]:
    described = [(group, found) for group, found in outcomes if not isinstance(found, NotEstimable)]
    if not described:
        raise NotEstimable(f"0 of {sum(group.n_skipped for group, _ in outcomes):,} labelled rows can be used.")
    overall, std_diffs = profile.contrast([found.spread for _, found in described])
    names = [
        pair
        for f in described[0][0].layout.features
        for pair in (
            [(f.column, v) for v in f.texts.to_pylist()] if isinstance(f, Levels) else [(n, None) for n in f.names]
        )
    ]
    features, levels = np.array(names, object).T
    shared = {"feature": features, "level": levels, "overall_mean": overall}
    return [
        shared
        | {"cluster": g.code, "n": g.n, "mean": d.spread.mean, "sd": d.sample_sd, "median": d.median, "std_diff": diff}
        for (g, d), diff in zip(described, std_diffs, strict=True)
    ]


CLUSTER_PROFILE = Function(
    "cluster_profile",
    "Explain",
    "Describes each cluster, feature by feature, against all the rows.",
    "Sort by `abs(std_diff)` to see what sets a cluster apart.",
    (common.SOURCE, common.FEATURES, changed(common.LABEL, role=Role.GROUP), common.WEIGHTS),
    "FROM cluster_profile('segments', ['wage', 'sex'])",
    {
        "table": Summary(
            "A row for each cluster and feature, or level of a category.",
            (
                Column("cluster", carried("label"), "The cluster."),
                Column("feature", TEXT, "The column."),
                Column("level", TEXT, "For a category, the level."),
                Column("n", N.type, "The cluster's rows."),
                Column("mean", DOUBLE, "The mean. For a level, its share."),
                Column("sd", DOUBLE, "The sample standard deviation."),
                Column("median", DOUBLE, "The median."),
                Column("overall_mean", DOUBLE, "The mean over all clusters."),
                Column("std_diff", DOUBLE, "`mean - overall_mean`, in population standard deviations of all rows."),
            ),
            lambda group, args: profile.describe(group.rows, group.layout.indicator),
            _combine,
        )
    },
    streams=True,
)

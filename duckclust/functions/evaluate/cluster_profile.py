from collections.abc import Iterator

import numpy as np

from duckclust.core.stats import profile
from duckclust.design.terms import Term
from duckclust.errors import NotEstimable
from duckclust.functions import common
from duckclust.spec import (
    DOUBLE,
    TEXT,
    Args,
    Column,
    Function,
    Group,
    N,
    Outcome,
    Role,
    Summary,
    Values,
    carried,
)


def _describe(group: Group, args: Args) -> profile.Description:
    design = group.design
    parts = [profile.describe(rows, design.indicator[span]) for span, rows in group.by_feature()]
    return profile.Description(*map(np.concatenate, zip(*parts, strict=True)))


def _combine(outcomes: list[Outcome], args: Args) -> Iterator[Values]:
    described = [(group, found) for group, found in outcomes if not isinstance(found, NotEstimable)]
    if not any(found.n.any() for _, found in described):
        raise NotEstimable(
            f"0 of {sum(group.n + group.n_skipped for group, _ in outcomes):,} labelled rows can be used."
        )
    overall, std_diffs = profile.contrast([found for _, found in described])
    names = [pair for term in described[0][0].design.terms for pair in _features_and_levels(term)]
    features, levels = np.array(names, object).T
    for (group, found), std_diff in zip(described, std_diffs, strict=True):
        yield {
            "cluster": group.code,
            "feature": features,
            "level": levels,
            "n": found.n,
            "mean": found.mean,
            "sd": found.sample_sd,
            "median": found.median,
            "overall_mean": overall,
            "std_diff": std_diff,
            "n_skipped": group.n + group.n_skipped - found.n,
        }


def _features_and_levels(term: Term) -> list[tuple[str, str | None]]:
    return [(term.label, level) for level in term.coded.levels] if term.coded else [(name, None) for name in term.names]


CLUSTER_PROFILE = Function(
    "cluster_profile",
    "Explain",
    "Describes each cluster, feature by feature, against all the rows.",
    "Sort by `abs(std_diff)` to see what sets a cluster apart. Each feature uses all the rows that have it.",
    (common.SOURCE, common.FEATURES, common.LABEL.replace(role=Role.GROUP), common.WEIGHTS, *common.CODING),
    "FROM cluster_profile('segments', ['wage', 'sex'])",
    {
        "table": Summary(
            "A row for each cluster and feature, or level of a category.",
            (
                Column("cluster", carried("label"), "The cluster."),
                Column("feature", TEXT, "The column."),
                Column("level", TEXT, "For a category, the level."),
                Column("n", N.type, "The cluster's rows that have this feature."),
                Column("mean", DOUBLE, "The mean. For a level, its share."),
                Column("sd", DOUBLE, "The sample standard deviation."),
                Column("median", DOUBLE, "The median."),
                Column("overall_mean", DOUBLE, "The mean over all clusters."),
                Column("std_diff", DOUBLE, "`mean - overall_mean`, in population standard deviations of all rows."),
                Column("n_skipped", N.type, "Its rows that miss this feature or a weight, or have a zero weight."),
            ),
            _describe,
            _combine,
        )
    },
    streams=True,
    keeps_gaps=True,
)

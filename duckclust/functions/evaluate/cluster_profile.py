from collections.abc import Iterator

import numpy as np

from duckclust.core.stats import profile
from duckclust.design.design import Design
from duckclust.design.terms import Term
from duckclust.errors import NotEstimable
from duckclust.functions import common
from duckclust.spec import (
    DOUBLE,
    TEXT,
    AnyOrder,
    Args,
    Coded,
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
    return profile.Description(*(np.concatenate(own)[None] for own in zip(*parts, strict=True)))


def _describe_each(design: Design, args: Args) -> AnyOrder:
    return AnyOrder(lambda _, bundle: [(np.arange(len(bundle.n)), profile.describe_each(bundle, design.indicator))])


def _combine(outcomes: list[Outcome], args: Args) -> Iterator[Values]:
    described = [(group, found) for group, found in outcomes if not isinstance(found, NotEstimable)]
    if not any(found.n.any() for _, found in described):
        rows = sum(np.sum(group.n + group.n_skipped) for group, _ in outcomes)
        raise NotEstimable(f"0 of {rows:,} labelled rows can be used.")
    groups, parts = zip(*described, strict=True)
    codes, sizes = np.hstack([own.code for own in groups]), np.hstack([own.n + own.n_skipped for own in groups])
    order, design = np.argsort(codes), groups[0].design
    found = profile.Description(*(np.concatenate(own).take(order, axis=0) for own in zip(*parts, strict=True)))
    overall, std_diff = profile.contrast(found)
    features, levels = zip(*(pair for term in design.terms for pair in _features_and_levels(term)), strict=True)
    columns = np.tile(np.arange(design.width), len(codes))
    yield {
        "cluster": codes[order].repeat(design.width),
        "feature": Coded(features, columns),
        "level": Coded(levels, columns),
        "n": found.n.ravel(),
        "mean": found.mean.ravel(),
        "sd": found.sample_sd.ravel(),
        "median": found.median.ravel(),
        "overall_mean": overall[columns],
        "std_diff": std_diff.ravel(),
        "n_skipped": (sizes[order, None] - found.n).ravel(),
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
            bundled=_describe_each,
        )
    },
    streams=True,
    keeps_gaps=True,
)

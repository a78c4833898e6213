import numpy as np

from duckclust.core.describe import binning, conditions, rules, traits
from duckclust.core.kernels import exact
from duckclust.errors import DuckclustError, NotEstimable, count
from duckclust.functions import common
from duckclust.functions.evaluate import wording
from duckclust.spec import DOUBLE, TEXT, Args, Column, Function, Group, Integer, N, Param, Table, Values, carried

MOST_CLUSTERS = 1_000
_CELLS_AT_ONCE = 1 << 20  # Bins times clusters.


def _table(group: Group, args: Args) -> Values:
    features, label = wording.features(group.design), group.design.keys[common.LABEL.name]
    if len(label) > MOST_CLUSTERS:
        raise DuckclustError(f"{label.column!r} has {len(label):,} clusters, and the limit is {MOST_CLUSTERS:,}.")
    roundings = [feature.rounding for feature in features if feature.levels is None]
    levels = [len(feature.levels) for feature in features if feature.levels is not None]
    data = binning.binned(group.rows_with_gaps, common.LABEL.name, len(label) + 1, roundings, levels)
    codes = np.flatnonzero(data.n[1:])
    if not len(codes):
        raise NotEstimable(f"0 of {count(group.n + group.n_skipped, 'row')} have a value of {label.column!r}.")
    found, descriptions = [rules.Rule(code + 1, args.top) for code in codes.tolist()], []
    step = max(_CELLS_AT_ONCE // sum(data.sizes), 1)
    for some in (found[start : start + step] for start in range(0, len(found), step)):
        tables = rules.weigh(data, some)
        for rule, own in zip(some, tables, strict=True):
            descriptions.append(_description(traits.strongest(data, rule.cluster, own, args.top), features))
        rules.improve(data, some, tables)
    precision, recall = rules.precision_and_recall(data, found)
    limbs = data.limbs[codes + 1]
    return {
        "cluster": codes,
        "n": data.n[codes + 1],
        "share": exact.value(limbs, data.anchors) / exact.value(limbs.sum(axis=0), data.anchors),
        "description": np.array(descriptions, object),
        "rule": np.array([_sql(rule, data, features) for rule in found], object),
        "rule_precision": precision,
        "rule_recall": recall,
        "n_skipped": group.n_skipped + int(data.n[0]),
    }


def _description(found: list[traits.Trait], features: list[wording.Feature]) -> str:
    return ", ".join(wording.phrase(features[trait.feature], trait) for trait in found) or "nothing sets it apart"


def _sql(rule: rules.Rule, data: binning.Binned, features: list[wording.Feature]) -> str:
    tests = (
        wording.condition(features[j], own.allowed, data.cuts[j] if data.is_number(j) else None)
        for j, own in rule.conditions.items()
    )
    return " AND ".join(tests) or "true"


DESCRIBE_CLUSTERS = Function(
    "describe_clusters",
    "Explain",
    "Says in a few words what sets each cluster apart, and gives a SQL rule that picks out its rows.",
    f"""The description sets the cluster against all other rows: `high education (mean 18.0 vs 11.3)`. Features are
    ranked by how much more of the cluster than of the rest lies to one side of some value, in some range or in some
    levels. A difference of under 10 points is left out. It describes, and tests nothing.

    The rule joins conditions on up to `top` features, each with round bounds or up to {conditions.MOST_LISTED} levels.
    It is found by a local search for the best F1, with a small price on its length, so a better one may exist. Its
    precision and recall are those of `WHERE rule` on the source, by weight: a row with a missing value is selected only
    where the rule says `IS NULL`, and a selected row in no cluster counts against it. A term such as `ln(wage)` stands
    for its column.""",
    (
        common.SOURCE,
        common.FEATURES,
        common.LABEL,
        common.WEIGHTS,
        Param("top", Integer(1, 20), "The most features in a description, and in a rule.", 3),
        *common.CODING,
        common.PER,
    ),
    "FROM describe_clusters('segments', ['education', 'experience', 'sex'], top := 2)",
    {
        "table": Table(
            "A row for each cluster.",
            (
                Column("cluster", carried("label"), "The cluster."),
                Column("n", N.type, "Its rows."),
                Column("share", DOUBLE, "Its share of the weight of all clusters."),
                Column("description", TEXT, "What sets it apart, the strongest first, in the columns' own units."),
                Column("rule", TEXT, "A SQL condition on the source's columns."),
                Column("rule_precision", DOUBLE, "Of the rows that the rule selects, the share in the cluster."),
                Column("rule_recall", DOUBLE, "Of the cluster's rows, the share that the rule selects."),
                Column("n_skipped", N.type, "Rows in no cluster, or with a missing or zero weight."),
            ),
            _table,
        )
    },
    streams=True,
    keeps_gaps=True,
    writes_rules=True,
)

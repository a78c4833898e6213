"""Finds the clusters, describes them, and fits an equation in each."""

import dataclasses

from duckclust.errors import DuckclustError
from duckclust.sqltext import identifier
from duckclust.study import terms
from duckclust.study.queries import Queries, call, listed

MOST_K = 8
MOST_SAMPLED = 50_000

_MANY_ROWS, _MANY_CELLS = 100_000, 5_000_000  # Above either, fewer resamples must do.
_LARGE_UNIT = 100
_MOST_GAP_LEVELS = 1400
_INFERENCE = "std_error", "statistic", "p_value", "conf_low", "conf_high", "df"


def find(q: Queries) -> None:
    if not _has_two_axes(q):
        q.study.names = dataclasses.replace(q.names, axes=q.names.axes[:1])
    design, names = q.design, q.names
    q.make("axes", "The axes that best separate three equal bands of the wage.", f"FROM {q.lda('workers')}")
    q.result("loadings", "What the axes are made of.", f"FROM {q.lda('workers', output='loadings')}")
    [(kinds,)] = q.fetch(f"SELECT count(*) FROM (SELECT DISTINCT {listed(names.axes)} FROM axes)")
    if kinds < q.k:
        raise DuckclustError(f"the features tell only {kinds} kinds of worker apart. Add features, or lower --k.")
    if not q.k:
        choices = call("choose_k", "axes", MOST_K, names.axes, scale="none", weights=design.weights, seed=design.seed)
        tried = q.result("choices", "The candidates for k.", f"FROM {choices}")
        q.k = max(tried[1:], key=lambda row: row["silhouette"] or -1)["k"]
    q.make("segments", "k-means on the axes. The wage only numbers the clusters.", f"FROM {q.kmeans('axes')}")


def describe(q: Queries) -> None:
    design, described = q.design, [q.design.wage, *q.predictors]
    options = {"weights": design.weights, "categorical": q.categories(described)}
    profile = call("cluster_profile", "segments", described, q.names.cluster, **options)
    q.result("profile", "Who is in each cluster.", f"FROM {profile}")
    options["categorical"] = q.categories(design.features) + [
        name for name in design.features if q.study.variables[name].is_indicator
    ]
    descriptions = call("describe_clusters", "segments", design.features, q.names.cluster, **options)
    q.result("descriptions", "What sets each apart.", f"FROM {descriptions}")


def regress(q: Queries) -> None:
    cluster, model = q.names.cluster, ("segments", q.names.outcome, q.regressors)
    own, pooled = q.regression("regress", *model, per=cluster), q.regression("regress", *model)
    q.result("by_cluster", "A regression in each cluster.", _honest(q, own, _INFERENCE))
    q.result("pooled", "One regression over all rows.", _honest(q, pooled, _INFERENCE))
    q.result("fits", "How much they explain.", f"""
        SELECT * EXCLUDE (model) FROM (
            FROM {q.regression("regress", *model, per=cluster, output="model")}
            UNION ALL BY NAME FROM {q.regression("regress", *model, output="model")})
        ORDER BY {identifier(cluster)}""")  # fmt: skip
    if not q.study.repeated:
        q.result("tests", "Are the coefficients equal?", f"FROM {q.regression('regress_compare', *model, per=cluster)}")


def sample(q: Queries) -> None:
    """Makes `sample`, for the checks that gain nothing from more rows. Its units are numbered in a random order."""
    design, unit, rank = q.design, q.names.own("unit"), q.names.own("rank")
    by_row = f"row_number() OVER (ORDER BY {listed(q.columns)})"
    by_unit = f"dense_rank() OVER (ORDER BY {identifier(design.unit)})" if design.unit else rank
    drawn = rank if _has_large_units(q) else unit
    share = f" WHERE hash({drawn}, {design.seed}) % {q.n} < {MOST_SAMPLED}" if q.n > MOST_SAMPLED else ""
    q.make("sample", "The rows for the checks, numbered in a random order that does not depend on the file's.", f"""
        SELECT * REPLACE (dense_rank() OVER (ORDER BY hash(hash({unit}), {design.seed}), {unit}) AS {unit})
        FROM (SELECT *, {by_unit} AS {unit}
              FROM (SELECT *, {by_row} AS {rank} FROM segments)){share}""")  # fmt: skip
    [(q.sampled, q.units)] = q.fetch(f"SELECT count(*), coalesce(max({unit}), 0) FROM sample")


def resample(q: Queries) -> None:
    design = q.design
    axes = {"target": design.wage, "bins": 3, "components": len(q.names.axes), "order_by": design.wage}
    cells = q.n * sum(q.study.variables[name].width for name in design.features)
    rows = {
        "resamples": 20 if q.n > _MANY_ROWS or cells > _MANY_CELLS else 50,
        "weights": design.weights,
        "unit": design.unit,
    }
    options = axes | rows | {"seed": design.seed, "categorical": q.categories(design.features)}
    stability = call("stability", "workers", q.k, design.features, **options)
    q.result("stabilities", "The bootstrap, with the bands and axes fitted again each time.", f"FROM {stability}")


def decompose(q: Queries, split: str) -> None:
    """`oaxaca` absorbs nothing, so fixed effects enter as categories."""
    design, cluster = q.design, q.names.cluster
    x = [term for term in q.regressors + terms.plain(design.absorb) if split not in terms.columns_of([term])]
    if not x:
        raise DuckclustError(f"--gap needs a feature other than {split!r}.")
    absorbed = [name for name in design.absorb if name != split]
    for name in absorbed:
        if q.fetch(f"SELECT count(DISTINCT {identifier(name)}) > {_MOST_GAP_LEVELS} FROM workers") == [(True,)]:
            raise DuckclustError(
                f"--gap takes fixed effects of up to {_MOST_GAP_LEVELS:,} levels, and {name!r} has more."
            )
    categories = list(dict.fromkeys(q.categories(terms.columns_of(x)) + absorbed))
    options = {"split": split, "absorb": None, "categorical": categories}
    model = "oaxaca", "segments", q.names.outcome, x
    overall, own = q.regression(*model, **options), q.regression(*model, **options, per=cluster)
    q.result("gap", "The gap over all rows.", _honest(q, overall, ("std_error", "p_value", "df")))
    q.result("gap_by_cluster", "The gap in each cluster, turned to the same direction.", f"""
        SELECT {identifier(cluster)}, component, term, std_error,
               if(group_b = (SELECT any_value(group_b) FROM gap), estimate, -estimate) AS estimate
        FROM ({_honest(q, own, ("std_error",))})""")  # fmt: skip


def _has_large_units(q: Queries) -> bool:
    """People are sampled whole. States would leave too few that way, so each gives some of its rows."""
    unit = q.design.unit
    return bool(unit and q.fetch(f"SELECT count(DISTINCT {identifier(unit)}) FROM workers")[0][0] * _LARGE_UNIT < q.n)


def _honest(q: Queries, result: str, inference: tuple[str, ...]) -> str:
    """Without the figures that assume independent rows, if people seem to repeat."""
    blanks = ", ".join(f"NULL::DOUBLE AS {name}" for name in inference)
    return f"SELECT * REPLACE ({blanks}) FROM {result}" if q.study.repeated else f"FROM {result}"


def _has_two_axes(q: Queries) -> bool:
    """As one group of `per`, rows that cannot give them return NULL, where alone they would be an error."""
    group = q.names.own("row")
    model = q.lda("everyone", per=group, output="model")
    everyone = f"WITH everyone AS (SELECT * REPLACE (0 AS {group}) FROM workers)"
    return q.fetch(f"{everyone} SELECT components FROM {model}") == [(2,)]

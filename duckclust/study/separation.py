"""Do gaps lie between the clusters, or were they cut from one cloud?"""

from typing import Any

from duckclust.sqltext import identifier, literal
from duckclust.study.queries import Queries, call, listed
from duckclust.study.records import Row, Separation, Study

_CLOUDS, _CLOUD_ROWS = 5, 2000
_MARGIN = 0.05  # By which the silhouette must beat that of every cloud.
_VALLEY = 0.5  # The most that the density between two clusters may be, as a share of that at the thinner centre.
_FEW_VALUES = 6  # A number with no more is as good as a category here.
_NEARLY_ALL, _ALL_BUT_STRAYS = 0.95, 0.98


def judge(q: Queries) -> Separation:
    own = call("cluster_quality", "segments", q.names.axes, q.names.cluster, **_options(q), weights=q.design.weights)
    [quality] = q.result("quality", "The silhouette.", f"FROM {own}")
    _clouds(q)
    _valleys(q)
    by_category = _by_category(q)
    clouds = cloud_silhouettes(q.study)
    if quality["silhouette"] is None or not clouds:
        return Separation.UNTESTED
    if quality["silhouette"] <= max(clouds) + _MARGIN:
        return Separation.LIKE_A_CLOUD
    if by_category:
        return Separation.BY_CATEGORY
    return Separation.TOUCHING if touching(q.study) else Separation.APART


def match_levels(q: Queries) -> None:
    """Finds the clusters that are just one level of a category."""
    cluster = identifier(q.names.cluster)
    columns = _discrete(q)
    values = ", ".join(f"{identifier(name)}::VARCHAR" for name in columns)
    q.result("matches", "The clusters that are just one level of a category.", f"""
        WITH cells AS (
                 SELECT cluster, feature, level, count(*) AS n
                 FROM (SELECT {cluster} AS cluster, unnest({literal(columns)}::VARCHAR[]) AS feature,
                              unnest([{values}]::VARCHAR[]) AS level FROM sample)
                 GROUP BY ALL)
        FROM cells
        QUALIFY n >= {_NEARLY_ALL} * greatest(sum(n) OVER (PARTITION BY feature, cluster),
                                              sum(n) OVER (PARTITION BY feature, level))
        ORDER BY ALL""")  # fmt: skip


def defining_features(study: Study) -> set[str]:
    """Those whose levels are the clusters."""
    features = [row["feature"] for row in study.results["matches"]]
    return {name for name in features if features.count(name) == len(study.sizes)}


def cloud_silhouettes(study: Study) -> list[float]:
    return [row["silhouette"] for row in study.results["clouds"] if row["silhouette"] is not None]


def touching(study: Study) -> list[Row]:
    """The pairs of clusters with no clear valley between them. The counts are taken to be Poisson."""
    return [
        pair
        for pair in study.results["valleys"]
        if pair["midway"] > _VALLEY * pair["centre"]
        or (pair["centre"] - pair["midway"]) ** 2 < 4 * (pair["centre"] + pair["midway"])
    ]


def _options(q: Queries) -> dict[str, Any]:
    return {"scale": "none", "sample": 20_000, "seed": q.design.seed}


def _discrete(q: Queries) -> list[str]:
    features = (q.study.variables[name] for name in q.design.features)
    return [own.name for own in features if own.is_category or (own.is_narrow and own.distinct <= _FEW_VALUES)]


def _clouds(q: Queries) -> None:
    """Normal clouds with the covariance of the axes. Turning a cloud changes nothing, so its eigenvalues will do."""
    design, names, draw = q.design, q.names, q.names.own("draw")
    spread = call("pca", "segments", len(names.axes), names.axes, scale="none", weights=design.weights, output="model")
    normals = (
        f"sqrt(eigenvalues[{i}]) * radius * {wave}(angle) AS {identifier(axis)}"
        for i, (axis, wave) in enumerate(zip(names.axes, ("cos", "sin"), strict=False), 1)
    )
    uniform = f"(hash(hash(hash(i), {draw}, {design.seed}, {{}})) % 1000000 + 0.5) / 1000000".format
    quality = call("cluster_quality", "cut", names.axes, names.cluster, **_options(q), per=draw)
    q.result("clouds", "The silhouette of normal samples with the same covariance, by Box and Muller's method.", f"""
        WITH polar AS (
                 SELECT {draw}, sqrt(-2 * ln({uniform(1)})) AS radius,
                        2 * pi() * {uniform(2)} AS angle
                 FROM range({_CLOUDS}) AS draws({draw}), range({min(q.n, _CLOUD_ROWS)}) AS points(i)),
             normal AS (
                 SELECT {draw}, {", ".join(normals)}
                 FROM polar, {spread}),
             cut AS (FROM {q.kmeans("normal", order_by=None, weights=None, per=draw)})
        SELECT n, silhouette FROM {quality} ORDER BY {draw}""")  # fmt: skip


def _valleys(q: Queries) -> None:
    """Skewed or flat-topped clouds beat a normal one too, but only real groups thin out between their centres."""
    names = q.names
    q.result("valleys", "Along the line between two centres: the rows near its middle, and near its thinner end.", f"""
        WITH points AS (SELECT {identifier(names.cluster)} AS cluster, [{listed(names.axes)}] AS point FROM sample),
             centres AS (
                 SELECT cluster, list(mean ORDER BY feature) AS centre
                 FROM {call("cluster_profile", "sample", names.axes, names.cluster)} GROUP BY cluster),
             places AS (
                 SELECT a.cluster AS a, b.cluster AS b,
                        (list_distance(point, a.centre) ** 2 - list_distance(point, b.centre) ** 2)
                        / list_distance(a.centre, b.centre) ** 2 AS place  -- From -1 at a to 1 at b.
                 FROM centres AS a JOIN centres AS b ON a.cluster < b.cluster
                      JOIN points ON points.cluster IN (a.cluster, b.cluster))
        SELECT a, b, count(*) FILTER (abs(place) < 0.25) AS midway,
               least(count(*) FILTER (abs(place + 1) < 0.25), count(*) FILTER (abs(place - 1) < 0.25)) AS centre
        FROM places GROUP BY a, b ORDER BY a, b""")  # fmt: skip


def _by_category(q: Queries) -> bool:
    """Whether the categories alone decide the clusters. The gaps between their levels are no discovery."""
    columns = [name for name in _discrete(q) if q.study.variables[name].is_narrow]
    if not columns:
        return bool(defining_features(q.study))
    n = q.names.own("n")
    [found] = q.result("by_category", "The share of rows whose cluster follows from their categories.", f"""
        WITH cells AS (SELECT {listed([*columns, q.names.cluster])}, count(*) AS {n} FROM sample GROUP BY ALL)
        SELECT {literal(columns)} AS features, (sum(most - 1) / nullif(sum(all_rows - 1), 0))::DOUBLE AS share
        FROM (SELECT max({n}) AS most, sum({n}) AS all_rows FROM cells GROUP BY {listed(columns)})""")  # fmt: skip
    return (found["share"] or 0) >= _ALL_BUT_STRAYS or bool(defining_features(q.study))

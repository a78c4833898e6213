from typing import Any

import numpy as np

from duckclust.core.metrics import choosing, quality
from duckclust.core.metrics.silhouette import MOST_DISTINCT
from duckclust.core.metrics.subsample import Subsampler
from duckclust.errors import count
from duckclust.functions import common
from duckclust.functions.evaluate.cluster_quality import INDICES, INERTIA, SILHOUETTE, SILHOUETTE_N, index_values
from duckclust.spec import (
    BOOLEAN,
    DOUBLE,
    INTEGER,
    N_SKIPPED,
    NOTE,
    Args,
    Column,
    Flag,
    Function,
    Group,
    Integer,
    Param,
    Table,
    Values,
)

MOST_K = 1000


def _table(group: Group, args: Args) -> Values:
    def column(values: Any, blank: Any = np.nan) -> np.ndarray:
        return np.array([*values, *[blank] * (args.max_k - len(values))])

    rows = group.scaling(args.scale).rows(group.rows).stored()
    points, ks = rows.points(), np.arange(1, args.max_k + 1)
    subsampler = Subsampler(args.sample, args.seed, points.x, points.w)
    judged = choosing.judge(rows, points, subsampler, args.max_k, args.seed)
    indices, silhouettes = judged.indices, judged.silhouettes
    values = list(map(index_values, indices))
    table: dict[str, Any] = {name: column([own[name] for own in values]) for name in values[0]}
    table |= dict.fromkeys(("gap", "gap_se", "is_gap_choice"))
    gap = None
    if args.gap:
        some, w = subsampler.stratified(judged.finest, points.w) or subsampler.simple(points.w)
        gap = choosing.gap_statistic(points.x[some], w, args.max_k, args.gap_tables, args.seed)
        table |= {"gap": column(gap.gap), "gap_se": column(gap.se), "is_gap_choice": ks == gap.choice}
    return table | {
        "k": ks,
        "silhouette": column([found.overall for found in silhouettes]),
        "silhouette_n": np.ma.masked_equal(column([0, *(found.n for found in silhouettes[1:])], 0), 0),
        "is_elbow": ks == choosing.elbow(table["inertia"]),
        "note": np.array([_note(k, args.max_k, judged, gap) for k in ks], object),
    }


def _note(k: int, max_k: int, judged: choosing.Judged, gap: choosing.Gap | None) -> str | None:
    last = len(judged.indices)
    if k > last:
        return f"the features have {count(last, 'distinct row')}"
    notes = [quality.why_undefined(k, judged.indices[k - 1], judged.silhouettes[k - 1])]
    if k == max_k == judged.best_by_silhouette and judged.indices[-1].inertia > 0:
        notes.append("the silhouette is highest at max_k, so a larger k may be better")
    if gap and (k > len(gap.gap) or not np.isfinite(gap.gap[k - 1])):
        notes.append("the gap statistic needs more distinct rows than clusters")
    if gap and k == last and not gap.choice:
        notes.append("the gap statistic chose no k up to here")
    return "; ".join(filter(None, notes)) or None


CHOOSE_K = Function(
    "choose_k",
    "Judge",
    "Elbow, silhouette and gap statistic: fits k-means for each k up to `max_k`, to help choose one.",
    """The elbow is the k farthest below the straight line between the ends of the curve of log
    inertia (the least, on a tie). Nearly any table has one, and the silhouette cannot judge k = 1. Only
    the gap statistic (Tibshirani, Walther and Hastie, 2001) can say that there are no clusters: it
    compares the inertia with that of uniform tables filling the box of the principal axes. It takes
    flags and other columns with few values for clusters, which in that sense they are.

    The silhouette and the gap come from at most `sample` random rows, the rest from all rows. Every
    cluster is in that sample, weighted by its true size. A note says why a figure is NULL, and when the
    best k by the silhouette or the gap is `max_k`.""",
    (
        common.SOURCE,
        Param("max_k", Integer(1, MOST_K), "The largest number of clusters to try.", 10),
        common.FEATURES,
        Param("gap", Flag(), "Whether to compute the gap statistic, which takes much longer.", False),
        Param("gap_tables", Integer(2, 10_000), "The number of uniform tables for the gap statistic.", 20),
        Param("sample", Integer(2, MOST_DISTINCT), "The most rows for the silhouette and the gap statistic.", 5000),
        common.SCALE,
        common.WEIGHTS,
        common.PER,
        common.SEED,
        *common.CODING,
    ),
    "SELECT k, inertia, silhouette, is_elbow FROM choose_k('wages', 5, ['education', 'experience'])",
    {
        "table": Table(
            "A row for each k from 1 to `max_k`.",
            (
                Column("k", INTEGER, "The number of clusters."),
                INERTIA,
                SILHOUETTE,
                SILHOUETTE_N,
                *INDICES,
                Column("gap", DOUBLE, "The uniform tables' mean log inertia, less that of the rows."),
                Column("gap_se", DOUBLE, "Its standard error."),
                Column("is_elbow", BOOLEAN, "Whether the inertia curve bends most here."),
                Column(
                    "is_gap_choice",
                    BOOLEAN,
                    "Whether this is the least k whose gap is within three standard errors (of the difference) of the "
                    "highest gap. `max_k` is not chosen while the gap may still rise.",
                ),
                NOTE,
                N_SKIPPED,
            ),
            _table,
        )
    },
)

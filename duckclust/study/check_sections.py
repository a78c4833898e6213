"""The checks behind the verdicts, as tables of text."""

from duckclust.study.held_out import FOLDS, Contest
from duckclust.study.numbers import MISSING, apart, estimate, number, span
from duckclust.study.records import Section, Study
from duckclust.study.separation import cloud_silhouettes

_EQUATIONS = {
    "straight": "pooled, as given",
    "curved": "pooled, with squares, cubes and products",
    "stepped": "pooled, with a step at each value",
    "by_cluster": "by cluster, as given",
    "curved_by_cluster": "by cluster, on top of the curve",
}


def held_out(study: Study) -> Section:
    contest = Contest(study.results["held_out"], study.results["held_out_gains"])
    errors = apart(list(contest.rmse.values()), 4) if contest.rmse else []
    rows = []
    for name, error in zip(contest.rmse, errors, strict=True):
        gain = contest.gains.get((name, "curved"))
        rows.append([_EQUATIONS[name], error, estimate(gain["gain"], gain["std_error"]) if gain else ""])
    note = (
        f"The root mean squared error (RMSE) in {study.names.outcome} on {contest.n:,} rows in {FOLDS} folds. Each "
        "row is held out of every step of its fit. A gain is a fall in the mean squared error, with its "
        "standard error in brackets."
    )
    return Section("Cross-validation", ["equation", "RMSE", "gain over the curve"], rows, note)


def separation(study: Study) -> Section:
    [quality], clouds = study.results["quality"], cloud_silhouettes(study)
    rows = [
        ["silhouette", number(quality["silhouette"], 2)],
        ["  of the best cluster", number(quality["best_cluster_silhouette"], 2)],
        [f"  of {len(clouds)} normal samples", span(clouds) if clouds else MISSING],
    ]
    if valleys := [pair["midway"] / pair["centre"] for pair in study.results["valleys"] if pair["centre"]]:
        rows.append(["density between the closest two", f"{max(valleys):.2f}"])
    note = (
        "Any data can be cut into clusters, so read the silhouette against those of normal samples with the same "
        "covariance. The density midway between two centres is a share of that at the thinner one."
    )
    if (quality["silhouette_n"] or quality["n"]) < quality["n"]:
        note += f" The silhouette comes from {quality['silhouette_n']:,} random rows."
    return Section("Separation", ["", "value"], rows, note)


def stability(study: Study) -> Section:
    found, unit = study.results["stabilities"], study.design.unit
    rows = [
        [f"cluster {row['cluster']}", MISSING if row["jaccard"] is None else f"{row['jaccard']:.2f}"] for row in found
    ]
    resamples = f"{max(row['resamples'] for row in found)} bootstrap resamples{f' of {unit}' if unit else ''}"
    note = f"The mean over {resamples}, each with its own axes. At 1, a cluster always comes back whole."
    return Section("Stability", ["", "Jaccard index"], rows, note)

"""The study's results as tables of text."""

from collections import defaultdict
from statistics import fmean

from duckclust.functions.regression.equation import rebased
from duckclust.study.numbers import MISSING, estimate, in_words, number, p_value
from duckclust.study.records import Row, Section, Study


def build(study: Study) -> list[Section]:
    optional = {"choices": _choices, "gap": _gap}
    order = [_rows, _choices, _profile, _coefficients, _separation, _stability, _held_out, _gap]
    absent = [make for table, make in optional.items() if table not in study.results]
    return [make(study) for make in order if make not in absent]


def clusters(study: Study) -> dict[int, int]:
    """Each cluster's number of rows."""
    return {row["cluster"]: row["n"] for row in study.results["profile"]}


def _rows(study: Study) -> Section:
    counts = study.results["row_counts"]
    rows = [["in the table", f"{sum(row['n'] for row in counts):,}"]]
    rows += [
        [f"left out: {row['reason']}" if row["reason"] else "used", f"{row['n']:,}"]
        for row in sorted(counts, key=_cause)
    ]
    weights = study.design.weights
    return Section(
        "Rows", ["", "rows"], rows, f"Every figure but the counts is weighted by {weights}." if weights else ""
    )


def _cause(row: Row) -> tuple[bool, str]:
    return row["reason"] is None, str(row["reason"]).lower()


def _choices(study: Study) -> Section:
    k = len(clusters(study))
    rows = [
        [f"{r['k']}{' (chosen)' if r['k'] == k else ''}", number(r["silhouette"])] for r in study.results["choices"][1:]
    ]
    return Section("Choice of k", ["k", "silhouette"], rows, "The k with the highest silhouette is chosen.")


def _profile(study: Study) -> Section:
    sizes, by_feature = clusters(study), defaultdict(list)
    for row in study.results["profile"]:
        by_feature[row["feature"], row["level"]].append(row)
    rows = [["rows", *(f"{n:,}" for n in sizes.values()), f"{sum(sizes.values()):,}"]]
    flags = {name for name, kind, *_ in study.con.execute("DESCRIBE workers").fetchall() if kind == "BOOLEAN"}
    for (feature, level), found in by_feature.items():
        means = [*(row["mean"] for row in found), found[0]["overall_mean"]]
        cells = [number(mean, 4) if level is None and feature not in flags else f"{mean:.1%}" for mean in means]
        rows.append([feature if level is None else f"{feature}={level}", *cells])
    note = f"Means, and shares for categories. Clusters are numbered by their mean {study.design.wage}."
    return Section("Who is in each cluster", ["", *(f"cluster {c}" for c in sizes), "all"], rows, note)


def _coefficients(study: Study) -> Section:
    sizes, results = clusters(study), study.results
    own = {(row["cluster"], row["term"]): row for row in results["by_cluster"]}
    tests = {row["term"]: row for row in results["tests"]}
    fitted = [row for row in own.values() if row["term"]]
    moved = rebased(*([row[name] for row in fitted] for name in ("cluster", "term", "reference")))
    starred = {
        (r["cluster"], r["term"]) for r, mark in zip(fitted, moved, strict=True) if mark and r["estimate"] is not None
    }

    def cell(row: Row | None) -> str:
        if not row:
            return MISSING
        return estimate(row["estimate"], row["std_error"]) + (
            "*" if (row.get("cluster"), row["term"]) in starred else ""
        )

    rows = [
        [
            pooled["term"],
            *(cell(own.get((cluster, pooled["term"]))) for cluster in sizes),
            cell(pooled),
            *(p_value(tests[pooled["term"]][name]) for name in ("p_value", "p_holm")),
        ]
        for pooled in results["pooled"]
    ]
    joint = results["tests"][-1]
    rows.append([joint["term"], *[""] * (len(sizes) + 1), p_value(joint["p_value"]), ""])
    notes = ["Robust standard errors are in brackets. p is for a test that the clusters share the coefficient."]
    levels = dict.fromkeys(f"{row['feature']}={row['level']}" for row in results["profile"] if row["level"] is not None)
    if references := [level for level in levels if level not in tests]:
        notes.append(f"Categories are measured from {in_words(references)}.")
    if starred:
        notes.append("A star marks a cluster that lacks the reference level: another stands in, and no test is made.")
    if joint["note"]:
        notes.append(
            "A cluster is left out of the test of a term that is constant in it or rests on very few of its rows."
        )
    header = ["term", *(f"cluster {c}" for c in sizes), "pooled", "p", "Holm p"]
    return Section(f"Regression of {study.names.outcome}", header, rows, " ".join(notes))


def shuffled_silhouettes(study: Study) -> list[float]:
    return [row["silhouette"] for row in study.results["shuffled"] if row["silhouette"] is not None]


def _separation(study: Study) -> Section:
    [quality], shuffled = study.results["quality"], shuffled_silhouettes(study)
    rows = [
        ["these clusters", number(quality["silhouette"])],
        ["the best of them", number(quality["best_cluster_silhouette"])],
    ]
    if shuffled:
        rows.append([f"shuffled wages, mean of {len(shuffled)}", number(fmean(shuffled))])
        rows.append(["shuffled wages, highest", number(max(shuffled))])
    note = "Any cloud of points can be cut into clusters, so read the silhouette against the shuffled ones."
    for name, found in {"The clusters' figures": quality, "The shuffled ones": study.results["shuffled"][0]}.items():
        if (found["silhouette_n"] or found["n"]) < found["n"]:
            note += f" {name} come from {found['silhouette_n']:,} random rows."
    return Section("Separation", ["", "silhouette"], rows, note)


def _stability(study: Study) -> Section:
    found = study.results["stabilities"]
    rows = [
        [f"cluster {row['cluster']}", MISSING if row["jaccard"] is None else f"{row['jaccard']:.2f}"] for row in found
    ]
    resamples = max(row["resamples"] for row in found)
    note = (
        f"The mean over {resamples} bootstrap resamples, each with its own axes. At 1, "
        f"a cluster always comes back whole."
    )
    return Section("Stability", ["", "Jaccard index"], rows, note)


def _held_out(study: Study) -> Section:
    [found] = study.results["held_out"]
    rows = [["by cluster", number(found["by_cluster"], 4)], ["pooled", number(found["pooled"], 4)]]
    note = f"The error in {study.names.outcome} on {found['n']:,} rows that no step of the fit saw."
    return Section("Held-out fit", ["regression", "root mean squared error"], rows, note)


def _gap(study: Study) -> Section:
    overall, sizes = study.results["gap"], clusters(study)
    own = {(row["cluster"], row["component"], row["term"]): row for row in study.results["gap_by_cluster"]}
    rows = []
    for row in overall:
        if row["term"] == "(total)" or (row["component"] == "explained" and not row["part_of"]):
            found = [own.get((cluster, row["component"], row["term"])) for cluster in sizes]
            cells = [estimate(r["estimate"], r["std_error"]) if r else MISSING for r in (*found, row)]
            rows.append([row["component"] if row["term"] == "(total)" else f"  by {row['term']}", *cells])
    title = f"Gap in {study.names.outcome} by {study.design.gap}: {overall[0]['group_a']} minus {overall[0]['group_b']}"
    note = "The two-fold Oaxaca-Blinder split, with standard errors in brackets."
    return Section(title, ["", *(f"cluster {c}" for c in sizes), "all"], rows, note)

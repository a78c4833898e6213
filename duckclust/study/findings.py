"""The study's conclusions, in sentences that claim no more than the numbers show."""

from duckclust.errors import count
from duckclust.study.numbers import estimate, in_words, number, p_phrase
from duckclust.study.records import Study
from duckclust.study.sections import clusters, shuffled_silhouettes

_LEVEL = 0.05
_STABLE = 0.75  # Hennig's bar for a valid cluster.
_MARGIN = 0.1  # By which a silhouette must beat every shuffled one.
_FEWEST_HELD_OUT = 30
_MOST_TERMS = 4


def sentences(study: Study) -> list[str]:
    parts = _differences, _separation, _stability, _held_out, _gap
    return [
        *filter(None, (part(study) for part in parts)),
        "These are associations in this table, not effects of causes.",
    ]


def _differences(study: Study) -> str:
    """The joint test alone decides, so that a table with no differences passes 19 times in 20."""
    *terms, joint = study.results["tests"]
    k = len(clusters(study))
    if joint["p_value"] is None:
        return (
            f"The slopes of the {k} clusters could not be compared, because no two clusters can estimate the same one."
        )
    test = f"between the {k} clusters (joint test, {p_phrase(joint['p_value'])})"
    possible = (k - 1) * (len(terms) - 1)
    if joint["p_value"] >= _LEVEL and joint["df"] < possible:
        return (
            f"The study finds no differences in the slopes that it could compare {test}. "
            f"That is {joint['df']} of the {possible} comparisons; for the rest, some cluster cannot estimate the term."
        )
    if joint["p_value"] >= _LEVEL:
        return f"The study finds no differences in slopes {test}. It cannot rule out ones too small for these rows."
    differing = sorted(
        (t for t in terms[1:] if t["p_holm"] is not None and t["p_holm"] < _LEVEL), key=lambda t: t["p_holm"]
    )
    named = [_range_of(study, test["term"]) for test in differing[:_MOST_TERMS]]
    if len(differing) > _MOST_TERMS:
        named.append(count(len(differing) - _MOST_TERMS, "more term"))
    detail = (
        f"this holds for {in_words(named)}, with the slopes of clusters 1 to {k} in brackets"
        if named
        else "no single term accounts for it"
    )
    caveat = (
        "But slopes in levels differ even when one log-wage equation holds for everyone, so run the study in logs."
        if study.design.levels
        else "That need not mean separate labour markets: a return that changes along one curve gives the same result."
    )
    return f"The slopes differ {test}. After Holm's correction, {detail}. {caveat}"


def _range_of(study: Study, term: str) -> str:
    found = [row["estimate"] for row in study.results["by_cluster"] if row["term"] == term]
    return f"{term} ({', '.join(number(value, 2) for value in found)})"


def _separation(study: Study) -> str:
    own, shuffled = study.results["quality"][0]["silhouette"], shuffled_silhouettes(study)
    if own is None or not shuffled:
        return ""
    low, high = min(shuffled), max(shuffled)
    versus = f"The silhouette is {own:.2f}, and shuffled wages give {low:.2f} to {high:.2f}"
    if own > high + _MARGIN:
        return f"{versus}: the clusters are better separated than that benchmark."
    return f"{versus}: it is no clear evidence of separate groups, so read the clusters as regions of one population."


def _stability(study: Study) -> str:
    found = [row for row in study.results["stabilities"] if row["jaccard"] is not None]
    shaky = [str(row["cluster"]) for row in found if row["jaccard"] < _STABLE]
    if not found:
        return ""
    if not shaky:
        least = min(row["jaccard"] for row in found)
        return f"Every cluster comes back when the rows are resampled (lowest Jaccard index {least:.2f})."
    subject = f"Clusters {in_words(shaky)} do" if len(shaky) > 1 else f"Cluster {shaky[0]} does"
    return f"{subject} not come back reliably when the rows are resampled (Jaccard index below {_STABLE})."


def _held_out(study: Study) -> str:
    [found] = study.results["held_out"]
    if found["n"] < _FEWEST_HELD_OUT:
        return ""
    clear = abs(found["gain"]) > 2 * found["gain_error"]
    verdict = "about as well as" if not clear else "better than" if found["gain"] > 0 else "worse than"
    change = found["by_cluster"] / found["pooled"] - 1 if found["pooled"] else 0
    size = f"its error is {abs(change):.1%} {'larger' if change > 0 else 'smaller'}"
    return f"On held-out rows, a regression for each cluster predicts {verdict} one pooled regression: {size}."


def _gap(study: Study) -> str:
    if "gap" not in study.results:
        return ""
    gap, explained, rest = (row for row in study.results["gap"] if row["term"] == "(total)")
    sizes = [estimate(row["estimate"], row["std_error"]) for row in (gap, explained, rest)]
    split = f"The features account for {sizes[1]} and leave {sizes[2]}, which includes whatever was not measured."
    if explained["estimate"] is None:
        split = f"The part that the features account for is {explained['note']}."
    return (
        f"The mean {study.names.outcome} for {study.design.gap} = {gap['group_a']} is {sizes[0]} above that for "
        f"{gap['group_b']}. {split} Standard errors are in brackets."
    )

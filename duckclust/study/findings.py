"""The study's conclusions: one sentence with the answer, then evidence that claims no more than the numbers show."""

import shlex
from collections.abc import Iterator

from duckclust.study import effects, regime_findings, separation, slope_findings
from duckclust.study.numbers import growth, in_words, number, per_cent, sentence, span, to_its_error
from duckclust.study.records import Regimes, Separation, Slopes, Study

_STABLE = 0.75  # Hennig's bar for a valid cluster.
_MOST_EFFECTS, _MOST_PAIRS = 4, 3
_ONE_POPULATION = "The clusters are not well separated, so read them as regions of one population."


def answer(study: Study) -> str:
    if study.repeated:
        return (
            f"No verdict: {study.repeated} looks like the id of a person or household with several rows, "
            f"so run the study again with --unit {shlex.quote(study.repeated)}."
        )
    if study.conclusions.regimes is not Regimes.FOUND:
        return slope_findings.answer(study)
    hidden, k = regime_findings.answer(study), len(study.sizes)
    if study.conclusions.slopes is Slopes.SEGMENTS:
        return f"Pay follows different equations in the {k} segments, and within them in {hidden}."
    return f"Pay follows different equations in {hidden}."


def evidence(study: Study) -> list[str]:
    """What follows a line break is for the user to copy."""
    judged = [slope_findings.evidence, _pooled, _clusters, _levels, _separation, _stability]
    judged.insert(0 if study.conclusions.regimes is Regimes.FOUND else len(judged), regime_findings.evidence)
    parts = [_dependence, _clusters] if study.repeated else judged
    return [
        *(finding for part in (*parts, _gap) for finding in part(study)),
        "These are associations in this table, not effects of causes.",
    ]


def _dependence(study: Study) -> Iterator[str]:
    yield (
        "Rows of one person are not independent, and tests that take them to be find differences that are not there. "
        "So the tables give estimates, with no standard errors or tests."
    )


def _pooled(study: Study) -> Iterator[str]:
    """Where one straight equation will do, its clearest effects are the finding."""
    if study.conclusions.slopes not in (Slopes.ALIKE, Slopes.NO_GAIN) or study.conclusions.regimes is Regimes.FOUND:
        return
    rows = [row for row in study.results["pooled"] if row["p_value"] is not None and row["p_value"] < 0.01]
    rows = [row for row in rows if effects.has_meaning(study, row["term"]) and effects.is_simple(study, row["term"])]
    clearest = sorted(rows, key=lambda row: -abs(row["statistic"]))[:_MOST_EFFECTS]
    if said := [effects.phrase(study, row["term"], [row["estimate"]], row["reference"]) for row in clearest]:
        yield f"Over all rows, with the other terms held equal, pay differs by {in_words(said)}."


def _clusters(study: Study) -> Iterator[str]:
    for row in study.results["descriptions"]:
        yield f"Cluster {row['cluster']}, {per_cent(row['share'])} of the workers: {row['description']}."


def _separation(study: Study) -> Iterator[str]:
    found = study.conclusions.separation
    if found is Separation.UNTESTED:
        return
    own, clouds = study.results["quality"][0]["silhouette"], separation.cloud_silhouettes(study)
    versus = (
        f"The silhouette (how distinct they are, up to 1) is {own:.2f}, "
        f"against {span(clouds)} for normal data with the same covariance"
    )
    if found is Separation.APART:
        yield f"The clusters are well separated. {versus}, and few rows lie between any two."
    elif found is Separation.LIKE_A_CLOUD:
        yield f"{_ONE_POPULATION} {versus}."
    elif found is Separation.BY_CATEGORY:
        names = sorted(separation.defining_features(study)) or study.results["by_category"][0]["features"]
        yield f"The clusters lie apart only because they follow the levels of {in_words(names)}. {versus}."
    else:
        pairs = [f"{pair['a']} and {pair['b']}" for pair in separation.touching(study)]
        where = ", or ".join(pairs[:_MOST_PAIRS]) + (", among others" if len(pairs) > _MOST_PAIRS else "")
        if len(pairs) == len(study.results["valleys"]):
            yield f"{_ONE_POPULATION} {versus}, but no clear gap lies between any two."
        else:
            yield f"The clusters are not all well separated. {versus}, but no clear gap lies between clusters {where}."


def _levels(study: Study) -> Iterator[str]:
    first = {row["cluster"]: row for row in reversed(study.results["matches"])}
    said = [f"cluster {c} is just the rows with {row['feature']}={row['level']}" for c, row in sorted(first.items())]
    if said:
        yield sentence(in_words(said))


def _stability(study: Study) -> Iterator[str]:
    found = [row for row in study.results["stabilities"] if row["jaccard"] is not None]
    if not found:
        return
    index = "The Jaccard index (a cluster's overlap with its match in a resample, up to 1)"
    if shaky := [str(row["cluster"]) for row in found if row["jaccard"] < _STABLE]:
        subject = f"Clusters {in_words(shaky)} do" if len(shaky) > 1 else f"Cluster {shaky[0]} does"
        yield f"{subject} not come back reliably in other samples. {index} is below {_STABLE}."
    else:
        yield f"Every cluster comes back in other samples. {index} is {span([row['jaccard'] for row in found])}."


def _gap(study: Study) -> Iterator[str]:
    if "gap" not in study.results:
        return
    gap, explained, rest = (row for row in study.results["gap"] if row["term"] == "(total)")
    levels = study.design.levels
    size = number(gap["estimate"]) if levels else per_cent(growth(gap["estimate"]))
    said = (
        f"{'Mean' if levels else 'Geometric mean'} pay for {study.design.gap} = {gap['group_a']} is {size} "
        f"above that for {gap['group_b']}."
    )
    if explained["estimate"] is None:
        yield f"{said} The part that the regressors account for is {explained['note']}."
        return
    left = number(abs(rest["estimate"])) if levels else per_cent(growth(rest["estimate"]))
    side = "above" if rest["estimate"] >= 0 else "below"
    detail = "" if study.repeated else f" ({_with_error(study, rest['estimate'], rest['std_error'])})"
    yield (
        f"{said} With the regressors held equal it is {left} {side}{detail}. "
        "That is the unexplained part of the Oaxaca-Blinder decomposition, and includes whatever was not measured."
    )


def _with_error(study: Study, value: float, error: float | None) -> str:
    if not error:
        return f"{number(value)} in {study.names.outcome}"
    shown, shown_error = to_its_error(value, error)
    return f"{shown} in {study.names.outcome}, with a standard error of {shown_error}"

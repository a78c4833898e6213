"""What the study says about the clusters' slopes."""

import shlex
from collections.abc import Iterator

from duckclust.errors import count
from duckclust.study import effects
from duckclust.study.held_out import CLUSTERED, POOLED, Contest
from duckclust.study.numbers import in_words, p_phrase, per_cent
from duckclust.study.records import LEVEL, Slopes, Study

_MOST_TERMS = 4
_RIVALS = {
    "straight": "one straight equation for everyone",
    "curved": "one curved equation for everyone",
    "stepped": "one equation for everyone with curves and steps",
}


def answer(study: Study) -> str:
    k, other = len(study.sizes), "logs" if study.design.levels else "levels"
    return {
        Slopes.SEGMENTS: f"Pay follows different equations in the {k} segments, and no single curve explains that.",
        Slopes.ALIKE: f"One pay equation will do: the study finds no differences in slopes between the {k} clusters.",
        Slopes.CURVE: f"One curved pay equation explains the differences between the {k} clusters.",
        Slopes.SCALE: f"One pay equation in {other} explains the differences between the {k} clusters.",
        Slopes.NO_GAIN: f"One pay equation will do: it predicts about as well as one for each of the {k} clusters.",
        Slopes.NOT_COMPARABLE: f"No verdict: no two of the {k} clusters can estimate the same slope.",
        Slopes.TOO_FEW: f"No verdict: there are too few {'units' if study.design.unit else 'rows'} to tell segments "
        "from one curved equation.",
    }[study.conclusions.slopes]


def evidence(study: Study) -> Iterator[str]:
    if study.is_exact:
        yield "One straight equation fits every row exactly."
    elif study.conclusions.slopes is not Slopes.NOT_COMPARABLE:
        for part in (_joint_test, _held_out, _scale, _suggestion):
            yield from part(study)


def _joint_test(study: Study) -> Iterator[str]:
    *tests, joint = study.results["tests"]
    found, test = study.conclusions.slopes, f"joint test, {p_phrase(joint['p_value'])}"
    if found is Slopes.SEGMENTS and joint["p_value"] >= LEVEL:
        yield f"The segments differ in their level of pay. The rows do not show that the slopes differ too ({test})."
    elif found is Slopes.SEGMENTS:
        yield f"The slopes differ between the clusters ({test})."
        yield from _differing(study)
    elif found is Slopes.ALIKE:
        possible = (len(study.sizes) - 1) * sum(row["term"] != "(intercept)" for row in tests)
        partly = f" Only {joint['df']} of the {possible} comparisons could be made." if joint["df"] < possible else ""
        limit = "That cannot rule out differences too small for these rows to show."
        yield f"The clusters' slopes are within chance of each other ({test}). {limit}{partly}"
    else:
        yield (
            f"Straight lines fitted in each cluster are not parallel ({test}). That alone shows no segments: "
            "clusters are regions of the features, so any curve gives them unequal slopes."
        )


def _differing(study: Study) -> Iterator[str]:
    tests = [row for row in study.results["tests"][:-1] if effects.has_meaning(study, row["term"])]
    clear = sorted((row for row in tests if row["p_holm"] is not None and row["p_holm"] < LEVEL), key=_clearest)
    if not clear:
        yield "After Holm's correction for testing several terms, no single one accounts for that."
    for test in clear[:_MOST_TERMS]:
        own = [row for row in study.results["by_cluster"] if row["term"] == test["term"]]
        own = [row for row in own if row["estimate"] is not None and row["reference"] == test["reference"]]
        effect = effects.phrase(study, test["term"], [row["estimate"] for row in own], test["reference"])
        yield f"In clusters {in_words([str(row['cluster']) for row in own])}, pay differs by {effect}."
    if rest := clear[_MOST_TERMS:]:
        yield f"The table of regressions has {count(len(rest), 'more term')} with a Holm p below {LEVEL}."


def _clearest(test: dict[str, float]) -> tuple[bool, float]:
    """Numbers come before the levels of categories."""
    return test["reference"] is not None, test["p_value"]


def _held_out(study: Study) -> Iterator[str]:
    contest = Contest(study.results.get("held_out", []), study.results.get("held_out_gains", []))
    if not contest.is_valid or not all(contest.rmse.values()):
        return
    own, rival = contest.best(CLUSTERED), contest.best(POOLED[:2] if contest.clusters_win else POOLED)
    change = contest.rmse[own] / contest.rmse[rival] - 1
    size = f"{per_cent(change)} {'larger' if change > 0 else 'smaller'}" if abs(change) >= 0.001 else "about the same"
    if contest.clusters_win:
        how = "predict better than"
    else:
        how = "predict no better than" if change >= 0 else "are not clearly better than"
    said = f"In cross-validation, regressions by cluster {how} {_RIVALS[rival]}"
    yield f"{said}: their root mean squared error is {size}."


def _scale(study: Study) -> Iterator[str]:
    found, levels = study.conclusions, study.design.levels
    flag = "Leave out --levels" if levels else "" if study.design.logged else "Pass --levels"
    advice = f" {flag} to see that equation." if flag else ""
    depends = f"The finding depends on {'not ' if levels else ''}taking the log"
    other = "logs" if levels else "levels"
    if found.slopes is Slopes.SCALE:
        p = p_phrase(study.results["other_scale_tests"][-1]["p_value"])
        yield f"{depends}: in {other}, the clusters' slopes are within chance of each other ({p}).{advice}"
    elif found.slopes is Slopes.SEGMENTS and found.needs_scale:
        yield f"{depends}: in {other}, regressions by cluster do not clearly beat one curved equation."
    elif found.slopes is Slopes.SEGMENTS:
        yield "The finding holds both in logs and in levels."
    elif levels and found.slopes in (Slopes.CURVE, Slopes.NO_GAIN, Slopes.TOO_FEW):
        yield "Slopes in levels differ even when one log-wage equation holds for everyone, so run it in logs too."


def _suggestion(study: Study) -> Iterator[str]:
    found = study.conclusions
    if found.slopes is Slopes.CURVE:
        categories = [*study.design.categories, *found.categories] if found.categories else []
        flags = {"--regressors": found.regressors, "--categories": categories, "--absorb": list(study.design.absorb)}
        given = " ".join(f"{flag} {_flag(items)}" for flag, items in flags.items() if items)
        yield f"To fit the curve, run the study again with:\n{given}"


def _flag(items: list[str]) -> str:
    return shlex.quote(",".join('"' + item.replace('"', '""') + '"' if "," in item else item for item in items))

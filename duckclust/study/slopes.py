"""Decides whether the clusters' slopes differ for a reason that no single equation gives."""

from duckclust.study import curve, held_out, terms
from duckclust.study.held_out import Contest
from duckclust.study.queries import Queries
from duckclust.study.records import LEVEL, Slopes


def judge(q: Queries, contest: Contest | None) -> Slopes:
    """Segments must win on held-out rows. The joint test only says whether there is anything else to explain."""
    p = q.study.results["tests"][-1]["p_value"]
    if q.study.is_exact:
        return Slopes.ALIKE
    if p is None:
        return Slopes.NOT_COMPARABLE
    if p >= LEVEL and not (contest and contest.clusters_win):
        return Slopes.ALIKE
    if not contest:
        return Slopes.TOO_FEW
    # The test on the other scale has less power, so it overrules neither a win there nor a curve found here.
    alike_otherwise = _are_alike_on_the_other_scale(q)
    if contest.clusters_win:
        other = held_out.compete(q, "other_scale", in_logs=q.design.levels)
        q.study.conclusions.needs_scale = not (other.is_valid and other.clusters_win)
        is_scale = p < LEVEL and alike_otherwise and q.study.conclusions.needs_scale
        return Slopes.SCALE if is_scale else Slopes.SEGMENTS
    if _suggest(q, contest):
        return Slopes.SCALE if alike_otherwise and _is_straight_on_the_other_scale(q) else Slopes.CURVE
    return Slopes.SCALE if alike_otherwise and q.design.levels else Slopes.NO_GAIN


def _are_alike_on_the_other_scale(q: Queries) -> bool:
    y = q.names.own("y")
    compare = q.regression("regress_compare", "scaled", y, q.regressors, per=q.names.cluster)
    *_, joint = q.result("other_scale_tests", "Are the coefficients equal on the other scale?", f"""
        WITH scaled AS (SELECT *, {held_out.outcome(q, in_logs=q.design.levels)} AS {y} FROM segments)
        FROM {compare}""")  # fmt: skip
    return joint["p_value"] is not None and joint["p_value"] >= LEVEL


def _is_straight_on_the_other_scale(q: Queries) -> bool:
    other = held_out.compete(q, "other_scale", in_logs=q.design.levels)
    return other.is_valid and other.best() == "straight"


def _suggest(q: Queries, contest: Contest) -> bool:
    """Notes the regressors that capture the curve, if there is one."""
    rivals, found = held_out.equations(q), q.study.conclusions
    equation = rivals["stepped" if contest.beats("stepped", "curved") else "curved"]
    added = curve.needed(q, equation)
    steps = [name for name in equation.categories if name not in rivals["curved"].categories]
    if added or steps:
        given = [term for term in q.regressors if term in equation.terms]
        found.regressors, found.categories = terms.labels(given + added), steps
    return bool(found.regressors)

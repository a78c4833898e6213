"""Looks for regimes that the features do not show: classes of rows, each with an equation of its own.

The mixture is fitted to the held-out errors of the equation that predicts best. So curves, wide categories, fixed
effects and visible segments are gone before it starts, and none of them can pass for a regime.
"""

from typing import Any

from duckclust.sqltext import identifier
from duckclust.study import terms
from duckclust.study.held_out import Contest
from duckclust.study.queries import Queries
from duckclust.study.records import LEVEL, Regimes, Row

MOST_ROWS = 10_000

_FEWEST_ROWS, _ROWS_A_TERM, _FEWEST_UNITS = 200, 20, 100
_MOST_CLASSES = 4
_LEAST_SHARE, _LEAST_SIGMA = 0.1, 0.2  # Of the rows; and of the widest class's sigma.
_GREATEST_HEAP = 0.15  # The share of rows with one wage, past which normal errors describe nothing.
_ROWS_AN_EFFECT = 20  # With fewer, the fixed effects take up part of each row's own slope.


def judge(q: Queries, contest: Contest | None) -> Regimes:
    if not contest or not _has_room(q, contest):
        return Regimes.TOO_FEW
    if q.study.is_exact or _is_heaped(q):
        return Regimes.HEAPED
    if _has_small_effects(q):
        return Regimes.ABSORBED
    _net(q, contest.best())
    model = _mixture(q, max_k=2, output="model")
    [fit] = q.result("mixture", "One class or two, by BIC, and a test of their slopes.", f"""
        SELECT n, k, bic, converged, p_equal_slopes, note
        FROM {model}""")  # fmt: skip
    if fit["k"] is None:
        return Regimes.TOO_FEW
    if fit["k"] == 1:
        return Regimes.ONE_CLASS
    if fit["p_equal_slopes"] is None or fit["p_equal_slopes"] >= LEVEL:
        return Regimes.ALIKE
    if not _are_substantial(_equations(q, "two_classes", k=2)):
        return Regimes.SLIVER
    # BIC also spends classes on the errors' tails, so more than two are shown only if each is substantial.
    chosen = "bic_classes" if _are_substantial(_equations(q, "bic_classes", max_k=_MOST_CLASSES)) else "two_classes"
    q.result("regimes", "The equations of the hidden regimes.", f"FROM {chosen}")
    return Regimes.FOUND


def _has_room(q: Queries, contest: Contest) -> bool:
    width = sum(terms.width(term, q.study.variables) for term in q.narrow_regressors)
    has_rows = min(contest.n, MOST_ROWS) >= max(_FEWEST_ROWS, 2 * width * _ROWS_A_TERM)
    return width > 0 and has_rows and _units(q) >= _FEWEST_UNITS


def _units(q: Queries) -> int:
    """Those that the mixture takes."""
    return min(q.units, q.units * MOST_ROWS // q.sampled)


def _is_heaped(q: Queries) -> bool:
    [(most,)] = q.fetch(f"SELECT count(*) FROM sample GROUP BY {identifier(q.design.wage)} ORDER BY 1 DESC LIMIT 1")
    return most > _GREATEST_HEAP * q.sampled


def _has_small_effects(q: Queries) -> bool:
    counts = (q.fetch(f"SELECT count(DISTINCT {identifier(name)}) FROM sample")[0][0] for name in q.design.absorb)
    return any(q.sampled < _ROWS_AN_EFFECT * levels for levels in counts)


def _net(q: Queries, equation: str) -> None:
    """A minimum wage or a top code would draw a class of its own, so the lowest and highest wages are left out."""
    wage, (row, unit, error) = q.study.variables[q.design.wage], map(q.names.own, ("row", "unit", "error"))
    column = identifier(wage.name)
    q.make("netted", "The rows for the mixture, with what the best equation leaves unexplained.", f"""
        SELECT *, true AS {q.names.own("all")}
        FROM sample JOIN (SELECT "row" AS {row}, error AS {error} FROM held_out_errors WHERE equation = '{equation}')
             USING ({row})
        WHERE {unit} <= {_units(q)}
        QUALIFY {column} > min({column}) OVER () AND {column} < max({column}) OVER ()""")  # fmt: skip


def _mixture(q: Queries, **options: Any) -> str:
    """As one group of `per`, rows that cannot be fitted return NULL, where alone they would be an error."""
    rows = {"unit": q.design.unit, "per": q.names.own("all"), "se_cluster": None, "absorb": None, "seed": q.design.seed}
    return q.regression("regress_mixture", "netted", q.names.own("error"), q.narrow_regressors, **rows, **options)


def _equations(q: Queries, table: str, **classes: int) -> list[Row]:
    return q.result(table, "Each class's equation: the pooled one, plus how the class departs from it.", f"""
        SELECT own.class, term, pooled.estimate + own.estimate AS estimate, own.std_error, own.reference, share, sigma
        FROM {_mixture(q, name="class", **classes)} AS own
             JOIN (SELECT *, row_number() OVER () AS place FROM pooled) AS pooled USING (term)
        ORDER BY own.class, place""")  # fmt: skip


def _are_substantial(rows: list[Row]) -> bool:
    """A small class is a few outliers, and a very tight one is a heap of equal wages."""
    widest = max((row["sigma"] for row in rows), default=0)
    several = len({row["class"] for row in rows}) > 1
    return several and all(row["share"] >= _LEAST_SHARE and row["sigma"] >= _LEAST_SIGMA * widest for row in rows)

"""Regressions by cluster against pooled rivals, on rows that no step of their fit saw.

Clusters are regions of the features, so any curve makes their slopes differ. Segments are real only if they predict
better than one equation that may bend.
"""

from dataclasses import dataclass

from duckclust.design.formula import Factor, Product
from duckclust.sqltext import identifier, literal
from duckclust.study import separation, terms
from duckclust.study.queries import Queries, call, listed
from duckclust.study.records import Row

FOLDS = 4
POOLED, CLUSTERED = ("straight", "curved", "stepped"), ("by_cluster", "curved_by_cluster")

_FEWEST_ROWS, _FEWEST_UNITS = 100, 20
_MOST_STEPS, _ROWS_A_STEP = 25, 25
# In many rows, clusters always find a little that a cubic misses. Their gain over it must be this share of its
# squared error, and this share of their gain over the straight equation.
_LEAST_GAIN, _LEAST_SHARE = 0.0025, 0.02


@dataclass(frozen=True)
class Equation:
    terms: list[Product]
    categories: list[str]


class Contest:
    """The results on one scale. A gain is a fall in the mean squared error."""

    def __init__(self, errors: list[Row], gains: list[Row]) -> None:
        self.rmse = {row["equation"]: row["rmse"] for row in errors if row["rmse"] is not None}
        self.gains = {(row["equation"], row["rival"]): row for row in gains}
        self.n = min((row["n"] or 0 for row in errors), default=0)

    @property
    def is_valid(self) -> bool:
        return self.n >= _FEWEST_ROWS and bool(self.rmse)

    def best(self, equations: tuple[str, ...] = POOLED + CLUSTERED) -> str:
        return min((name for name in equations if name in self.rmse), key=self.rmse.__getitem__)

    def beats(self, equation: str, rival: str) -> bool:
        return self.lead(equation, rival) > 2

    def lead(self, equation: str, rival: str) -> float:
        """The gain, in standard errors."""
        found = self.gains.get((equation, rival))
        return found["gain"] / found["std_error"] if found and found["std_error"] else 0.0

    @property
    def clusters_win(self) -> bool:
        """Steps can mimic real segments, so they overrule the clusters only by predicting better."""
        best = self.best(CLUSTERED)
        if not (self.beats(best, "straight") and self.beats(best, "curved")) or self.lead(best, "stepped") < -1:
            return False
        least = _LEAST_GAIN * self.rmse["curved"] ** 2, _LEAST_SHARE * self.gains[best, "straight"]["gain"]
        return self.gains[best, "curved"]["gain"] >= max(least)


def is_possible(q: Queries) -> bool:
    return q.sampled >= _FEWEST_ROWS and q.units >= _FEWEST_UNITS


def equations(q: Queries) -> dict[str, Equation]:
    """The features are in every rival, or the clusters would win by standing in for one that the regressors lack."""
    variables, cluster = q.study.variables, Factor(q.names.cluster)
    used = [variables[name] for name in q.predictors if name not in q.design.absorb]
    linear = q.regressors + terms.plain(own.name for own in used)
    # A product with the category whose levels are the clusters is the regression by cluster itself.
    crossed = [own for own in used if own.name not in separation.defining_features(q.study)]
    curved = linear + terms.affordable(terms.powers(used) + terms.products(crossed), variables, q.sampled)
    own_slopes = [(cluster,), *((cluster, *term) for term in q.narrow_regressors)]
    found = {
        "straight": q.regressors,
        "curved": curved,
        "by_cluster": q.regressors + own_slopes,
        "curved_by_cluster": curved + own_slopes,
    }
    coded = {cluster.column, *q.design.categories, *(own.name for own in used if own.looks_coded)}
    made = {name: Equation(x, [c for c in terms.columns_of(x) if c in coded]) for name, x in found.items()}
    most_steps = min(_MOST_STEPS, q.sampled // _ROWS_A_STEP)
    if steps := [own.name for own in used if own.is_measure and 4 < own.distinct <= most_steps]:
        smooth: list[Product] = [
            term for term in curved if len(term) == 1 and (term[0].is_plain or term[0].column not in steps)
        ]
        made["stepped"] = Equation(smooth, made["curved"].categories + steps)
    return made


def split(q: Queries) -> None:
    """Makes `folds`. A row of zero weight takes no part in a fit, but is scored."""
    design, names = q.design, q.names
    row, unit, fold, held, weight = map(names.own, ("row", "unit", "fold", "held", "weight"))
    fitting = {"weights": weight, "per": fold}
    clustered = f"FROM {q.kmeans('fold_axes', order_by=None, **fitting)}"
    for name in design.absorb:
        clustered = _with_a_known_level(q, clustered, identifier(name))
    q.make("folds", f"{FOLDS} copies of the rows. Each holds some out, and gets axes and clusters from the rest.", f"""
        WITH copies AS (
                 SELECT {row}, {listed(q.columns)}, {fold}, {unit} % {FOLDS} = {fold} AS {held},
                        if({held}, 0, {_weight(q)}) AS {weight}
                 FROM sample, range({FOLDS}) AS folds({fold})),
             fold_axes AS (FROM {q.lda("copies", **fitting)})
        {clustered}""")  # fmt: skip


def compete(q: Queries, table: str, in_logs: bool) -> Contest:
    """Makes the table of each equation's errors, `table`_errors, and two results from it."""
    errors, unit = f"{table}_errors", "unit" if q.design.unit else None
    order = literal(POOLED + CLUSTERED)
    _predict(q, errors, in_logs)
    means = call("regress", "squares", "square", ["zero"], per="equation", weights="weight")
    sizes = q.result(table, "The root mean squared error of each equation.", f"""
        WITH squares AS (SELECT equation, weight, error ** 2 AS square, 0 AS zero FROM {errors})
        SELECT equation, n, sqrt(abs(estimate)) AS rmse
        FROM {means}
        WHERE term = '(intercept)' ORDER BY list_position({order}, equation)""")  # fmt: skip
    means = call("regress", "pairs", "gain", ["zero"], per=["equation", "rival"], weights="weight", se_cluster=unit)
    gains = q.result(f"{table}_gains", "Each one's mean gain in squared error over a rival.", f"""
        WITH pairs AS (
            SELECT own.equation, other.equation AS rival, own.unit, own.weight,
                   other.error ** 2 - own.error ** 2 AS gain, 0 AS zero
            FROM {errors} AS own JOIN {errors} AS other USING ("row")
            WHERE rival IN {POOLED} AND list_position({order}, own.equation) > list_position({order}, rival))
        SELECT equation, rival, estimate AS gain, std_error
        FROM {means}
        WHERE term = '(intercept)' ORDER BY ALL""")  # fmt: skip
    return Contest(sizes, gains)


def outcome(q: Queries, in_logs: bool) -> str:
    wage = identifier(q.design.wage)
    return wage if in_logs == q.design.logged else f"{'ln' if in_logs else 'exp'}({wage})"


def _predict(q: Queries, table: str, in_logs: bool) -> None:
    design, names, rivals = q.design, q.names, equations(q)
    row, unit, fold, held, weight, y, fitted = map(names.own, ("row", "unit", "fold", "held", "weight", "y", "fitted"))
    options = {"per": fold, "weights": weight, "se_cluster": None, "name": names.prefix, "output": "rows"}
    fits = "\n                 UNION ALL ".join(
        f"SELECT '{name}' AS equation, {row} AS \"row\", {fold} AS fold, {y} AS y, {fitted} AS guess "
        f"FROM {q.regression('regress', 'scaled', y, own.terms, categorical=own.categories, **options)} WHERE {held}"
        for name, own in rivals.items()
    )
    levels = [f"level_{i}" for i in range(len(design.absorb))]
    facts = [f"{identifier(name)} AS {level}" for name, level in zip(design.absorb, levels, strict=True)]
    if levels:  # The effects are fitted again among the held-out rows, so only the slopes compete.
        swept = call(
            "regress", "judged", "miss", ["zero"], ["equation", "fold"], "weight", absorb=levels, output="rows"
        )
        error = f"residual AS error FROM {swept} WHERE residual NOT NULL"
    else:  # A cubic must not lose by shooting past every wage at one outlying row.
        error = "y - least(greatest(guess, min(y) OVER ()), max(y) OVER ()) AS error FROM judged"
    q.make(table, "Each equation's errors on the held-out rows that all of them can predict.", f"""
        WITH scaled AS MATERIALIZED (SELECT *, {outcome(q, in_logs)}::DOUBLE AS {y} FROM folds),
             fits AS (
                 {fits}),
             facts AS (
                 SELECT {", ".join([f'{row} AS "row"', f"{unit} AS unit", f"{_weight(q)} AS weight", *facts])}
                 FROM sample),
             judged AS (
                 SELECT *, y - guess AS miss, 0 AS zero FROM fits JOIN facts USING ("row")
                 QUALIFY count(guess) OVER (PARTITION BY "row") = {len(rivals)})
        SELECT equation, "row", unit, weight, {error}""")  # fmt: skip


def _with_a_known_level(q: Queries, query: str, column: str) -> str:
    """A held-out row borrows the fixed effect with the most rows, since its own may be unknown."""
    fold, held, size = map(q.names.own, ("fold", "held", "size"))
    known = f"first({column}) OVER (PARTITION BY {fold} ORDER BY {size} DESC, {column})"
    sized = f"SELECT *, count(*) FILTER (NOT {held}) OVER (PARTITION BY {fold}, {column}) AS {size} FROM ({query})"
    return f"SELECT * EXCLUDE ({size}) REPLACE (if({held}, {known}, {column}) AS {column}) FROM ({sized})"


def _weight(q: Queries) -> str:
    return identifier(q.design.weights) if q.design.weights else "1"

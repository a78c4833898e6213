"""Chooses the rows that the study uses, and refuses columns that it cannot use."""

import dataclasses
import re

from duckclust.errors import DuckclustError
from duckclust.sqltext import identifier, is_quantity, literal
from duckclust.study import terms, variables
from duckclust.study.queries import Queries, listed

FEWEST_ROWS = 40

_LOGGED = re.compile(r"(?i)(log|ln)([_ .(]|wage|pay|earn|sal|inc)|l(wage|salary|earn\w*|pay)\d*$|.*[_ .](log|ln)$")
_HIGHEST_LOG = 30
_MOST_LEVELS = 100
_SAME_AS_WAGE = 0.995


def check_columns(q: Queries) -> None:
    design = q.design
    for name in filter(None, (design.wage, design.weights)):
        if not is_quantity(q.types[name]):
            [(example,)] = q.fetch(f"SELECT min({identifier(name)})::VARCHAR FROM source")
            found = f"values such as {example!r}" if example else "no values"
            raise DuckclustError(f"column {name!r} must hold numbers, but has {found}.")
    if design.wage in (*design.absorb, design.unit):
        raise DuckclustError(f"{design.wage!r} is the wage, so it cannot also be the unit or a fixed effect.")
    if not q.regressors:
        raise DuckclustError("every feature is absorbed, so name the terms of the equation with --regressors.")
    if both := set(design.absorb) & set(terms.columns_of(q.regressors)):
        raise DuckclustError(f"{min(both)!r} is in both --absorb and --regressors. Leave it out of one.")


def settle_scale(q: Queries) -> None:
    """A log must not be logged again, nor lose its negative values."""
    design, wage = q.design, identifier(q.design.wage)
    [(fractions,)] = q.fetch(f"""
        SELECT count(DISTINCT {wage}) FILTER ({wage} < 0 AND {wage} <> round({wage})) >= 3
               AND quantile_disc({wage}, 0.9) < 10 FROM source""")  # fmt: skip
    if design.logged or not (_LOGGED.match(design.wage) or fractions):
        return
    if not design.levels:
        raise DuckclustError(f"{design.wage!r} looks like a log already. Pass --logged, or name the wage itself.")
    q.study.design = dataclasses.replace(design, logged=True, levels=False)


def choose(q: Queries) -> None:
    """Makes `workers`, and describes its columns."""
    design, row = q.design, q.names.own("row")
    indent = "\n" + " " * 12
    reason = "CASE" + "".join(f"{indent}WHEN {test} THEN {literal(text)}" for test, text in _reasons(q)) + " END"
    counts = q.result("row_counts", "The rows left out, each under its first reason.", f"""
        SELECT {reason} AS reason, count(*) AS n
        FROM source GROUP BY 1 ORDER BY 2, 1""")  # fmt: skip
    q.n = sum(found["n"] for found in counts if found["reason"] is None)
    if q.n < FEWEST_ROWS:
        causes = "".join(f"; {found['reason']} in {found['n']:,}" for found in counts if found["reason"])
        raise DuckclustError(f"a study needs {FEWEST_ROWS} rows, and {q.n} can be used{causes}.")
    log_wage = f", ln({identifier(design.wage)}) AS {identifier(q.names.outcome)}"
    outcome = "" if q.names.outcome == design.wage else log_wage
    q.make("workers", "The rows used.", f"""
        SELECT {row}, {listed(q.columns)}{outcome}
        FROM (SELECT *, row_number() OVER () AS {row} FROM source)
        WHERE {reason} IS NULL""")  # fmt: skip
    for name in (design.wage, *q.predictors):
        holds = "category" if name in design.categories else variables.kind_of(q.types[name])
        q.study.variables[name] = variables.describe(q.study.con, "workers", name, holds)
    transformed = (factor.column for term in q.regressors for factor in term if not factor.is_plain)
    for name in transformed:  # Whatever its name, a column under a log or a power holds no codes.
        q.study.variables[name] = dataclasses.replace(q.study.variables[name], whole=False)
    _refuse_a_false_log(q)
    _refuse_the_wage_as_a_feature(q)


def absorb_wide_categories(q: Queries) -> None:
    """Hundreds of job titles make no table of slopes. As fixed effects they leave the other estimates as they were."""
    design, found = q.design, q.study.variables
    given = terms.columns_of(q.regressors)
    wide = [name for name in given if found[name].holds == "category" and found[name].distinct > _MOST_LEVELS]
    if wide and wide != given and not design.regressors:
        q.study.design = dataclasses.replace(design, absorb=(*design.absorb, *wide))
        q.regressors = terms.plain(name for name in given if name not in wide)


def _reasons(q: Queries) -> list[tuple[str, str]]:
    design = q.design
    logged = [] if design.logged else [design.wage]
    logged += [own.column for term in q.regressors for own in term if own.log and is_quantity(q.types[own.column])]
    reasons = []
    for name in q.columns:
        column = identifier(name)
        not_finite = f" OR NOT isfinite({column})" if q.types[name] in ("DOUBLE", "FLOAT") else ""
        reasons.append((f"{column} IS NULL{not_finite}", f"{name} is missing"))
        if name in logged:
            reasons.append((f"{column} <= 0", f"{name} is zero or negative"))
    return reasons + ([(f"{identifier(design.weights)} = 0", f"{design.weights} is zero")] if design.weights else [])


def _refuse_a_false_log(q: Queries) -> None:
    wage = q.study.variables[q.design.wage]
    if q.design.logged and wage.high > _HIGHEST_LOG:
        raise DuckclustError(
            f"{wage.name!r} reaches {wage.high:,g}, which is no log of a wage. Leave out --logged, "
            "or name its missing codes with --missing."
        )


def _refuse_the_wage_as_a_feature(q: Queries) -> None:
    wage = identifier(q.design.wage)
    other = f"{'exp' if q.design.logged else 'ln'}({wage})"
    for name in (name for name in q.predictors if is_quantity(q.types[name])):
        column = f"{identifier(name)}::DOUBLE"
        [found] = q.fetch(f"SELECT corr({column}, {wage}), corr({column}, {other}) FROM workers")
        if any(abs(r or 0) > _SAME_AS_WAGE for r in found):
            harm = "Clustering on the wage flattens every slope within the clusters"
            role, harm = ("feature", harm) if name in q.design.features else ("regressor", "It would explain itself")
            raise DuckclustError(
                f"the {role} {name!r} is the wage, or the wage in other units. {harm}, so leave it out."
            )

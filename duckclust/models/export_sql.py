"""A model's scoring as one plain SELECT. It is written in DuckDB's SQL, and sqlglot translates it."""

from collections.abc import Callable
from decimal import Decimal

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster.centers import Centers
from duckclust.core.kernels.distance import TIE
from duckclust.core.stats.linear import Linear
from duckclust.models.stored import AXIS_NAMES, Feature, Model
from duckclust.sqltext import identifier, literal, relation

DIALECTS = {
    "duckdb": "duckdb",
    "postgres": "postgres",
    "postgresql": "postgres",
    "spark": "spark",
    "bigquery": "bigquery",
    "snowflake": "snowflake",
}


def select(models: list[Model], table: str, dialect: str, name: str | None) -> str:
    import sqlglot  # Slow to import, and needed only here.

    results = [_results(model, name) for model in models]
    guards = [_scorable(model) for model in models]
    cases = {
        column: " ".join(f"WHEN {guard} THEN {own[column]}" for guard, own in zip(guards, results, strict=True))
        for column in results[0]
    }
    added = ", ".join(f"CASE {case} END AS {identifier(column)}" for column, case in cases.items())
    return sqlglot.transpile(f"SELECT *, {added} FROM {relation(table)}", read="duckdb", write=DIALECTS[dialect])[0]


def _results(model: Model, name: str | None) -> dict[str, str]:
    x = [value for feature in model.features for value in _values(feature)]
    if isinstance(model.scorer, Centers):
        label, distance = _nearest(model.scorer, x)
        return {name or "cluster": label, f"{name or 'cluster'}_distance": distance}
    outputs = _mapped(model.scorer, x)
    if model.kind in AXIS_NAMES:
        return {f"{name or AXIS_NAMES[model.kind]}{i + 1}": output for i, output in enumerate(outputs)}
    return {f"{name}_fitted" if name else "fitted": outputs[0]}


def _values(feature: Feature) -> list[str]:
    column = identifier(feature.column)
    if feature.levels:
        return [f"CASE WHEN {_as_text(column)} = {literal(level)} THEN 1 ELSE 0 END" for level in feature.levels]
    if feature.type == "boolean":
        return [f"CAST(CAST({column} AS INT) AS DOUBLE)"]
    items = [f"{column}[{i + 1}]" for i in range(feature.width)] if feature.type == "vector" else [column]
    return [f"CAST({item} AS DOUBLE)" for item in items]


def _scorable(model: Model) -> str:
    """The row is in this model's group, misses nothing, and has only levels that the fit saw."""
    checks, unseen = [], iter(model.unseen)
    if model.per:
        column, group = identifier(model.per.column), str(model.group)
        numeric = model.per.type == "number"
        checks.append(f"{column} = {_plain(group)}" if numeric else f"{_as_text(column)} = {literal(group)}")
    for feature in model.features:
        seen = [literal(level) for level in feature.levels or [""] * feature.width if not next(unseen)]
        if feature.levels:
            checks.append(f"{_as_text(identifier(feature.column))} IN ({', '.join(seen) or 'NULL'})")
        else:  # False for NaN and infinity in every dialect.
            checks += [f"ABS({value}) < 1e308" for value in _values(feature)]
    return _joined(checks, "AND")


def _nearest(model: Centers, x: list[str]) -> tuple[str, str]:
    metric, shifts, divisors = model.scaling.metric, model.scaling.shift, model.scaling.divisor
    z = [f"{_less(v, s)} / {_number(d)}" if d else "0" for v, s, d in zip(x, shifts, divisors, strict=True)]
    size: Callable[[str], str] = "ABS({})".format if metric.l1 else "POWER({}, 2)".format
    if metric.name == "cosine":
        gaps = [_cosine_gap(z, center) for center in model.centers]
    else:
        gaps = [_joined([size(_less(v, c)) for v, c in zip(z, center, strict=True)], "+") for center in model.centers]
    ranked = [f"{gap} * {_number(TIE**i)}" for i, gap in enumerate(gaps)]  # A near tie goes to the first centre.
    label = f"CASE {_least(ranked)} {' '.join(f'WHEN {gap} THEN {i + 1}' for i, gap in enumerate(ranked))} END"
    return label, f"SQRT({_least(gaps)})" if metric.root else _least(gaps)


def _least(items: list[str]) -> str:
    return f"LEAST({', '.join(items)})" if len(items) > 1 else items[0]


def _cosine_gap(z: list[str], center: Floats) -> str:
    """1 - cos. The centre has length sqrt(1/2), and one more axis for a row of zeros."""
    norm = f"SQRT({_joined([f'POWER({v}, 2)' for v in z], '+')})"
    along = _joined([f"{v} * {_number(c * np.sqrt(2))}" for v, c in zip(z, center[:-1], strict=True)], "+")
    return f"GREATEST(1 - COALESCE({along} / NULLIF({norm}, 0), {_number(center[-1] * np.sqrt(2))}), 0)"


def _mapped(model: Linear, x: list[str]) -> list[str]:
    centred = [_less(value, center) for value, center in zip(x, model.center, strict=True)]
    return [
        _joined(
            [
                f"CAST({_number(offset)} AS DOUBLE)",
                *(f"{v} * {_number(w)}" for v, w in zip(centred, row, strict=True) if w),
            ],
            "+",
        )
        for row, offset in zip(model.weights, model.offset, strict=True)
    ]


def _joined(items: list[str], operator: str) -> str:
    """Long chains are nested, since engines limit the depth of an expression."""
    while len(items) > 64:
        items = [_joined(items[i : i + 64], operator) for i in range(0, len(items), 64)]
    return f"({f' {operator} '.join(items)})"


def _less(value: str, constant: float) -> str:
    return f"({value} - {_number(constant)})" if constant else f"({value})"


def _as_text(column: str) -> str:
    return f"CAST({column} AS TEXT)"


def _number(value: float) -> str:
    """With an exponent, so that engines read a double and not a decimal."""
    return np.format_float_scientific(value, trim="0")


def _plain(number: str) -> str:
    """A group's value as a literal of the column's own kind. The text comes from a file, so it is parsed."""
    return str(Decimal(number))

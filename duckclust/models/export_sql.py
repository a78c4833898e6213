"""The scoring of a call's models as one plain SELECT. It is written in DuckDB's SQL, and sqlglot translates it."""

from duckclust.models.base import Model
from duckclust.models.expressions import Expressions, Lookup, chain, number
from duckclust.sqltext import identifier, relation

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

    inputs = [Expressions(model.design, model.unseen_flags) for model in models]
    results = [model.export(x, name) for model, x in zip(models, inputs, strict=True)]
    guards = [chain([*_in_group(model), *x.scorable()], "AND") for model, x in zip(models, inputs, strict=True)]
    added = ", ".join(
        f"{_first_of(guards, [own[column] for own in results])} AS {identifier(column)}" for column in results[0]
    )
    by_category = zip(*(x.lookups for x in inputs), strict=True)
    joins = "".join(_join(models, lookups) for lookups in by_category if lookups[0].is_joined)
    rows = (
        f"scored.*, {added} FROM {relation(table)} AS scored{joins}" if joins else f"*, {added} FROM {relation(table)}"
    )
    return sqlglot.transpile(f"SELECT {rows}", read="duckdb", write=DIALECTS[dialect])[0]


def _in_group(model: Model) -> list[str]:
    return [f"{own.domain.column_sql(own.column)} = {own.domain.value_sql(own.value)}" for own in model.per]


def _first_of(conditions: list[str], values: list[str]) -> str:
    return f"CASE {' '.join(f'WHEN {test} THEN {value}' for test, value in zip(conditions, values, strict=True))} END"


def _join(models: list[Model], lookups: tuple[Lookup, ...]) -> str:
    """A row for each model and level, with that level's numbers."""
    table, per = lookups[0].table, models[0].per
    keys = {f"{table}_group{i + 1}": own.domain.column_sql(own.column) for i, own in enumerate(per)}
    keys[f"{table}_level"] = lookups[0].category.subject_sql
    width = max(len(lookup.columns) for lookup in lookups)  # Mixtures may differ in k.
    rows = [
        ", ".join(
            [
                *(own.domain.value_sql(own.value) for own in model.per),
                level,
                *map(number, numbers + [0] * (width - len(numbers))),
            ]
        )
        for model, lookup in zip(models, lookups, strict=True)
        for level, *numbers in zip(lookup.levels, *lookup.columns, strict=True)
    ]
    columns = [*keys, *(f"{table}_{i + 1}" for i in range(width))]
    matches = " AND ".join(f"{value} = {table}.{column}" for column, value in keys.items())
    return f" LEFT JOIN (VALUES ({'), ('.join(rows)})) AS {table}({', '.join(columns)}) ON {matches}"

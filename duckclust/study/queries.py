"""Writes and runs the study's SQL. Each result is kept as a table, so the log of statements can be run again."""

import copy
import dataclasses
import textwrap
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import duckdb

from duckclust.core.kernels import threads
from duckclust.design.formula import Product
from duckclust.sqltext import identifier, literal
from duckclust.study import terms
from duckclust.study.records import Names, Row, Study, StudyDesign

T = TypeVar("T")


def call(function: str, *args: Any, **options: Any) -> str:
    """A call of a table function, without the options that are None or empty."""
    named = (f"{name} := {literal(value)}" for name, value in options.items() if value)
    return f"{function}({', '.join([*map(literal, args), *named])})"


def records(con: duckdb.DuckDBPyConnection, query: str) -> list[Row]:
    found = con.execute(query)
    columns = [described[0] for described in found.description]
    return [dict(zip(columns, row, strict=True)) for row in found.fetchall()]


def listed(columns: Iterable[str]) -> str:
    return ", ".join(map(identifier, columns))


class Queries:
    """The calls that several steps share."""

    def __init__(self, study: Study) -> None:
        self.study, design = study, study.design
        self.types: dict[str, str] = {name: kind for name, kind, *_ in self.fetch("DESCRIBE source")}
        unabsorbed = terms.plain(name for name in design.features if name not in design.absorb)
        self.regressors = terms.parse(design.regressors, self.types) or unabsorbed
        self.k = design.k or 0
        self.n = self.sampled = self.units = 0  # The rows used; those in `sample`; and the units in it.

    @property
    def design(self) -> StudyDesign:
        return self.study.design

    @property
    def names(self) -> Names:
        return self.study.names

    @property
    def predictors(self) -> list[str]:
        return list(dict.fromkeys([*self.design.features, *terms.columns_of(self.regressors)]))

    @property
    def columns(self) -> list[str]:
        """All that a row must have."""
        design = self.design
        used = design.wage, *self.predictors, design.weights, design.gap, *design.absorb, design.unit
        return list(dict.fromkeys(filter(None, used)))

    @property
    def narrow_regressors(self) -> list[Product]:
        """Those with few enough columns to get a slope in each class of rows."""
        variables = self.study.variables
        return [term for term in self.regressors if all(variables[factor.column].is_narrow for factor in term)]

    def fetch(self, query: str) -> list[tuple[Any, ...]]:
        """A look at the rows that is no result of the study."""
        return self.study.con.execute(query).fetchall()

    def make(self, table: str, purpose: str, query: str) -> None:
        statement = f"CREATE TABLE {table} AS\n{textwrap.dedent(query).strip()}"
        self.fetch(statement)
        self.study.sql.append(f"-- {purpose}\n{statement};")

    def result(self, table: str, purpose: str, query: str) -> list[Row]:
        self.make(table, purpose, query)
        self.study.results[table] = [
            {"cluster" if name == self.names.cluster else name: value for name, value in row.items()}
            for row in records(self.study.con, f"FROM {table}")
        ]
        return self.study.results[table]

    def aside(self, step: Callable[["Queries"], T]) -> Callable[[], T]:
        """Start a step on another thread. The function returned waits for it, and only then enters its results and
        its SQL, so that their order never depends on timing."""
        study, own = self.study, copy.copy(self)
        own.study = dataclasses.replace(study, con=study.con.cursor(), results=dict(study.results), sql=[])
        running = threads.background(step, own)

        def finish() -> T:
            outcome = running.result()
            own.study.con.close()
            study.results.update(own.study.results)
            study.sql.extend(own.study.sql)
            return outcome

        return finish

    def categories(self, columns: Iterable[str]) -> list[str]:
        """Those among them that the user declared."""
        return [name for name in columns if name in self.design.categories]

    def lda(self, source: str, **options: Any) -> str:
        design, names = self.design, self.names
        usual = {"bins": 3, "components": len(names.axes), "name": names.axis, "weights": design.weights}
        usual["categorical"] = self.categories(design.features)
        return call("lda", source, design.wage, design.features, **usual | options)

    def kmeans(self, source: str, **options: Any) -> str:
        design, names = self.design, self.names
        usual = {"scale": "none", "order_by": design.wage, "name": names.cluster, "weights": design.weights}
        return call("kmeans", source, self.k, names.axes, **usual | options, seed=design.seed)

    def regression(self, function: str, source: str, y: str, x: list[Product], /, **options: Any) -> str:
        design = self.design
        usual = {"weights": design.weights, "se_cluster": design.unit, "absorb": design.absorb}
        categories = self.categories(terms.columns_of(x))
        return call(function, source, y, terms.labels(x), **usual | {"categorical": categories} | options)

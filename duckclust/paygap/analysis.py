"""Runs the report's queries on the table `source`."""

import dataclasses
from typing import Any

import duckdb

from duckclust.errors import DuckclustError, listing
from duckclust.files.request import same
from duckclust.paygap import people, withholding
from duckclust.paygap.records import Gaps, Report, ReportDesign
from duckclust.sqltext import identifier
from duckclust.study.queries import call, records
from duckclust.study.records import Row

FAR = 20  # Pay this many times above or below the median is likely a code, or in another unit.
_CATEGORY, _RECEIVED = "__paygap_category", "__paygap_received"


def run(con: duckdb.DuckDBPyConnection, design: ReportDesign, title: str) -> Report:
    design = dataclasses.replace(design, baseline=_baseline(con, design))
    _prepare(con, design)
    bands = _call(design, design.pay, output="quartiles")
    quartiles = records(con, f"SELECT * REPLACE (level::VARCHAR AS level) FROM {bands}")
    report = Report(title, design, _counts(con, design), _gaps(con, design, design.pay, design.adjust), quartiles)
    if design.variable:
        if not report.counts["received"]:
            raise DuckclustError(f"no one has {design.variable!r} above zero. Leave out --variable.")
        received = _gaps(con, design, _RECEIVED, ())
        report.receiving = withholding.shares_receiving(report.pay.overall, received.overall, design)
        report.variable = withholding.without_small_counts(received, design.min_n)
    if design.people:
        report.people = people.judge(con, design)
    return report


def _baseline(con: duckdb.DuckDBPyConnection, design: ReportDesign) -> str:
    """As the file spells it."""
    column = identifier(design.split)
    found = con.execute(f"SELECT DISTINCT {column}::VARCHAR FROM source WHERE {column} NOT NULL ORDER BY 1").fetchall()
    levels = [level for (level,) in found]
    if not levels:
        raise DuckclustError(f"no row has a value of {design.split!r}.")
    for level in sorted(levels, key=lambda level: level != design.baseline):
        if same(level, design.baseline):
            return str(level)
    raise DuckclustError(
        f"{design.split!r} has no level {design.baseline!r}. It has {listing(levels)}. "
        "Name the one that gaps are measured from with --baseline."
    )


def _prepare(con: duckdb.DuckDBPyConnection, design: ReportDesign) -> None:
    """The columns of `per` are copied, since a name such as `level` is also that of a result."""
    added = [f"{identifier(column)} AS {_CATEGORY}{i}" for i, column in enumerate(design.per)]
    if design.variable:
        amount = identifier(design.variable)
        added.append(f"CASE WHEN {amount} > 0 AND isfinite({identifier(design.pay)}) THEN {amount} END AS {_RECEIVED}")
    con.execute(f"CREATE VIEW staff AS SELECT {', '.join(['*', *added])} FROM source").fetchall()


def _call(design: ReportDesign, pay: str, **options: Any) -> str:
    usual = {"weights": design.weights, "min_n": design.min_n}
    return call("pay_gap", "staff", pay, design.split, design.baseline, **usual | options)


def _gaps(con: duckdb.DuckDBPyConnection, design: ReportDesign, pay: str, adjust: tuple[str, ...]) -> Gaps:
    options = {"adjust": adjust, "categorical": design.categories if adjust else (), "threshold": design.threshold}
    columns = "* REPLACE (level::VARCHAR AS level)"
    overall = records(con, f"SELECT {columns} FROM {_call(design, pay, **options)}")
    if not design.per:
        return Gaps(overall, [])
    per = [f"{_CATEGORY}{i}" for i in range(len(design.per))]
    category = f"[{', '.join(f'{column}::VARCHAR' for column in per)}] AS category"
    found = records(con, f"SELECT {columns}, {category} FROM {_call(design, pay, per=per, **options)}")
    return Gaps(overall, withholding.beside_the_whole(found, overall, design.min_n))


def _counts(con: duckdb.DuckDBPyConnection, design: ReportDesign) -> Row:
    pay, has_level = identifier(design.pay), f"{identifier(design.split)} NOT NULL"
    has_weight = f"{identifier(design.weights)} > 0" if design.weights else "true"
    has_category = " AND ".join(f"{identifier(column)} NOT NULL" for column in design.per) or "true"
    [counts] = records(
        con,
        f"""WITH marked AS (
                SELECT {pay} AS pay, {_RECEIVED if design.variable else "NULL"} AS received,
                       coalesce(isfinite({pay}), false) AS has_pay, {has_level} AS has_level,
                       coalesce(isfinite({pay}) AND {has_level} AND {has_weight}, false) AS used,
                       {has_category} AS has_category
                FROM staff),
            middle AS (SELECT median(pay) AS usual FROM marked WHERE used AND pay > 0)
            SELECT count(*) AS rows, count(*) FILTER (used) AS used, count(*) FILTER (NOT has_pay) AS no_pay,
                   count(*) FILTER (has_pay AND NOT has_level) AS no_level,
                   count(*) FILTER (has_pay AND has_level AND NOT used) AS no_weight,
                   count(*) FILTER (used AND NOT has_category) AS no_category,
                   count(*) FILTER (used AND pay <= 0) AS unpaid, count(received) FILTER (used) AS received,
                   count(*) FILTER (used AND pay > 0 AND pay NOT BETWEEN usual / {FAR} AND usual * {FAR}) AS far
            FROM marked, middle""",
    )
    return counts

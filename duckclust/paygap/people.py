"""Who is paid well below what the terms predict for them, from a fit that has seen neither them nor the split."""

import duckdb
from scipy import special

from duckclust.errors import DuckclustError
from duckclust.paygap.records import People, ReportDesign
from duckclust.sqltext import identifier, literal
from duckclust.study import terms
from duckclust.study.queries import call, records

TAIL = 0.025  # Below a 95% prediction interval.
_OWN = "__paygap"


def judge(con: duckdb.DuckDBPyConnection, design: ReportDesign) -> People:
    """The test is that of the externally studentized residual (Belsley, Kuh and Welsch, 1980)."""
    pay = identifier(design.pay)
    con.execute(f"CREATE VIEW logged AS SELECT *, ln(CASE WHEN {pay} > 0 THEN {pay} END) AS {_OWN} FROM source")

    def regress(**options: object) -> str:
        return call("regress", "logged", _OWN, design.adjust, categorical=design.categories, **options)

    [fit] = records(con, f"SELECT rmse, df_residual FROM {regress(output='model')}")
    df = fit["df_residual"] - 1  # Without the person.
    if df < 1:
        raise DuckclustError("there are too few people to predict anyone's pay from the others'. Use fewer terms.")
    con.execute(f"""
        CREATE TABLE judged AS
        SELECT {identifier(design.people or "")}::VARCHAR AS person, {pay}::DOUBLE AS pay, {_OWN}_loo_residual AS loo,
               {_OWN}_residual AS residual, {_OWN}_leverage AS leverage, {_reason(con, design)} AS reason
        FROM {regress(output="rows", diagnostics=True, name=_OWN)}""").fetchall()
    variance = f"greatest({literal(fit['rmse'] ** 2 * (df + 1))} - residual * loo, 0) / {df} / (1 - leverage)"
    below = f"""
        SELECT person, pay, pay / exp(loo) AS predicted_pay, 1 - exp(loo) AS shortfall FROM judged
        WHERE CASE WHEN reason IS NULL THEN loo < {literal(float(special.stdtrit(df, TAIL)))} * sqrt({variance}) END
          AND 1 - exp(loo) >= {literal(design.threshold)}
        ORDER BY shortfall DESC, person"""
    not_judged = "SELECT person, reason FROM judged WHERE reason NOT NULL ORDER BY reason, person"
    [counts] = records(con, "SELECT count(*) AS judged FROM judged WHERE reason IS NULL")
    return People(counts["judged"], records(con, below), records(con, not_judged))


def _reason(con: duckdb.DuckDBPyConnection, design: ReportDesign) -> str:
    """Why a row cannot be judged, or NULL."""
    columns = [design.pay, *terms.columns_of(terms.parse(design.adjust, con.table("source").columns))]
    causes = {f"{identifier(column)} IS NULL": f"{column} is missing" for column in columns} | {
        f"{identifier(design.pay)} <= 0": f"{design.pay} is not above zero",
        f"{_OWN}_residual IS NULL": "a term has no finite value",
        f"{_OWN}_loo_residual IS NULL": "no one to compare with",
    }
    return f"CASE {' '.join(f'WHEN {test} THEN {literal(words)}' for test, words in causes.items())} END"

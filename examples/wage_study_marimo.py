"""A marimo app on synthetic wages. Open it with `marimo edit examples/wage_study_marimo.py`."""

import marimo

app = marimo.App()


@app.cell
def _():
    import os

    import marimo as mo

    import duckclust

    con = duckclust.connect(os.environ.get("WAGES_DATABASE", ":memory:"))
    return con, mo


@app.cell
def _(con, mo):
    workers = mo.sql("SELECT *, ln(wage) AS log_wage FROM sample_wages(5000)", engine=con)
    return (workers,)


@app.cell
def _(mo):
    k = mo.ui.slider(2, 8, value=3, label="Segments", show_value=True)
    k  # noqa: B018
    return (k,)


@app.cell
def _(con, k, mo, workers):
    # marimo cannot see that a function's argument is a table, so the CTE names `workers` in a FROM.
    segments = mo.sql(
        f"""
        WITH source AS (FROM workers)
        FROM kmeans('source', {k.value}, ['education', 'experience', 'tenure'], order_by := 'wage')
        """,
        engine=con,
    )
    return (segments,)


@app.cell
def _(con, mo, segments):
    returns = mo.sql(
        """
        WITH source AS (FROM segments)
        FROM regress('source', 'log_wage', ['education', 'experience'], per := 'cluster')
        """,
        engine=con,
    )
    return (returns,)


if __name__ == "__main__":
    app.run()

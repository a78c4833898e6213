"""A marimo app on synthetic wages. Show it with `marimo run examples/wage_study_marimo.py`, or open it with `edit`."""

import marimo

app = marimo.App(width="medium", app_title="Where does education pay?")


@app.cell
def _():
    import os

    import marimo as mo

    import duckclust
    from duckclust import plot

    con = duckclust.connect(os.environ.get("WAGES_DATABASE", ":memory:"))
    features = ["education", "experience", "tenure"]
    return con, features, mo, plot


@app.cell
def _(mo):
    mo.md("""
    # Where does education pay?

    5,000 synthetic workers are split into segments by their education, experience and tenure, and each segment gets its
    own wage equation. Every step is a SQL query in DuckDB. Three segments were planted: see what other numbers do.
    """)


@app.cell
def _(con, mo):
    workers = mo.sql("FROM sample_wages(5000)", engine=con, output=False)
    return (workers,)


@app.cell
def _(mo):
    k = mo.ui.slider(2, 8, value=3, label="**Segments**", show_value=True)
    k  # noqa: B018
    return (k,)


@app.cell
def _(con, features, k, mo, workers):
    # marimo cannot see that a function's argument is a table, so the CTE names `workers` in a FROM.
    segments = mo.sql(
        f"WITH source AS (FROM workers) FROM kmeans('source', {k.value}, {features}, order_by := 'wage')",
        engine=con,
        output=False,
    )
    return (segments,)


@app.cell
def _(con, features, mo, segments):
    descriptions = mo.sql(
        f"WITH source AS (FROM segments) FROM describe_clusters('source', {features}, top := 2)",
        engine=con,
        output=False,
    )
    return (descriptions,)


@app.cell
def _(con, mo, segments):
    returns = mo.sql(
        """
        WITH source AS (FROM segments)
        FROM regress('source', 'ln(wage)', ['education', 'experience', 'sex', 'regular'], per := 'cluster')
        """,
        engine=con,
        output=False,
    )
    return (returns,)


@app.cell
def _(mo, plot, returns, segments):
    _figure = plot.figure(11, 3.7)
    _left, _right = _figure.subplots(1, 2, width_ratios=[3, 2])
    plot.scatter(segments, "experience", "education", ax=_left)
    plot.coefficients(returns, terms="education", ax=_right)
    _left.set_title("The segments", loc="left", weight="bold")
    _right.set_title("A year of education adds to the log wage", loc="left", weight="bold")
    mo.as_html(_figure)


@app.cell
def _(con, mo, plot):
    def table(title, note, header, result, query):
        """The query reads `result`. Its first column is the cluster, which gets its colour in the plots."""
        rows = con.sql(query).fetchall()
        colors = plot.palette(row[0] for row in rows)
        lines = [["Segment", *header], [":--"] * (len(header) + 1)]
        lines += [[f'<span style="color: {colors[own]}">&#9679;</span> {own}', *cells] for own, *cells in rows]
        return mo.md("\n".join([f"## {title}", "", note, "", *map(" | ".join, lines)]))

    return (table,)


@app.cell
def _(descriptions, table):
    table(
        "Who is in each segment",
        "Each is set against all other workers. Its rule is SQL that picks it out, with no model.",
        ["Workers", "What sets it apart", "Rule", "Precision", "Recall"],
        descriptions,
        """SELECT cluster, format('{:,}', n), description, '`' || rule || '`',
                  format('{:.0f}%', 100 * rule_precision), format('{:.0f}%', 100 * rule_recall)
           FROM result ORDER BY cluster""",
    )


@app.cell
def _(returns, table):
    table(
        "What pays in each",
        "The rise in the wage with the other terms held equal, and its 95% interval.",
        ["A year of education", "A year of experience", "Being male", "A regular contract"],
        returns,
        """PIVOT (SELECT cluster, term, format('**{:+.1f}%** ({:.1f} to {:.1f})', 100 * exp(estimate) - 100,
                                               100 * exp(conf_low) - 100, 100 * exp(conf_high) - 100) AS rise
                  FROM result)
           ON term IN ('education', 'experience', 'sex=male', 'regular') USING first(coalesce(rise, '-'))
           ORDER BY cluster""",
    )


if __name__ == "__main__":
    app.run()

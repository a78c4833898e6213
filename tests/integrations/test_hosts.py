"""The examples and recipes, in the real dbt, Jupyter, marimo, pandas, Polars and SQLAlchemy."""

import json
import re
import shutil
import sys
import threading

import duckdb
import nbformat
import pytest
from nbclient import NotebookClient
from processes import ROOT, environment, python
from support import column, refused, rows

import duckclust
from duckclust.engine.job import Job

OFFLINE = {
    "DO_NOT_TRACK": "1",
    "DBT_SEND_ANONYMOUS_USAGE_STATS": "false",
    "DBT_VERSION_CHECK": "false",
    "PLOOMBER_STATS_ENABLED": "false",
    "PLOOMBER_VERSION_CHECK_DISABLED": "true",
    "MARIMO_SKIP_UPDATE_CHECK": "1",
}
PAGE = (ROOT / "docs/integrations.md").read_text(encoding="utf-8")
RECIPES = {
    section.split("\n")[0]: code
    for section in PAGE.split("\n## ")
    for code in re.findall(r"```python\n(.*?)```", section, re.DOTALL)
}
SEGMENTS = "kmeans('wages', 3, ['education', 'experience', 'tenure'], order_by := 'wage')"
SIZES = "SELECT count(*) FROM {} GROUP BY cluster ORDER BY cluster"


@pytest.fixture(scope="module")
def sizes():
    """Of the examples' segments, from a plain connection."""
    with duckclust.connect() as con:
        return column(con.execute("CREATE TABLE wages AS FROM sample_wages(5000)"), SIZES.format(SEGMENTS))


@pytest.fixture(params=["memory", "file"])
def database(request, tmp_path):
    return ":memory:" if request.param == "memory" else str(tmp_path / "my-study.duckdb")


def stored_macros(database):
    if database == ":memory:":
        return []
    with duckdb.connect(database, read_only=True) as con:
        return column(con, "SELECT function_name FROM duckdb_functions() WHERE NOT internal")


@pytest.mark.parametrize("name", RECIPES)
def test_recipes(name, database, tmp_path, monkeypatch):
    assert len(RECIPES) == PAGE.count("```python")
    monkeypatch.chdir(tmp_path)
    exec(RECIPES[name].replace(":memory:", database), {})


def test_dbt_builds_the_example(database, sizes, tmp_path):
    project = shutil.copytree(ROOT / "examples/dbt", tmp_path / "project")
    (project / "tests/sizes.sql").write_text(  # It must find no rows. It sees a database in memory before that goes.
        f"""select 1 where (select list(n order by cluster) from {{{{ ref('centers') }}}} where feature = 'tenure')
        is distinct from {sizes}"""
    )
    python("-m", "dbt.cli.main", "build", cwd=project, DBT_PROFILES_DIR=project, WAGES_DATABASE=database, **OFFLINE)
    results = json.loads((project / "target/run_results.json").read_text())["results"]
    assert sorted(result["status"] for result in results) == ["pass"] * 7 + ["success"] * 8
    assert len({result["thread_id"] for result in results}) > 1
    assert not stored_macros(database)
    if database != ":memory:":
        with duckclust.connect(database, read_only=True) as con:
            assert column(con, SIZES.format("segments")) == sizes
            assert rows(con, "SELECT count(*) FROM main_live.centers") == [(9,)]


def test_dbt_scores_new_rows_with_the_stored_fit_and_stops_at_drift(tmp_path):
    project, database = shutil.copytree(ROOT / "examples/dbt", tmp_path / "project"), tmp_path / "monthly.duckdb"

    def build(months, code=0):
        options = {"DBT_PROFILES_DIR": project, "WAGES_DATABASE": database, **OFFLINE}
        arguments = "build", "--select", "+scored_hires", "--vars", f"{{months: {months}}}"
        python("-m", "dbt.cli.main", *arguments, cwd=project, code=code, **options)
        with duckdb.connect(database) as con:
            return column(con, "SELECT model FROM fit"), rows(con, "FROM scored_hires ORDER BY id")

    fit, first = build(1)
    (project / "models/wages.sql").write_text("from sample_wages(5000, seed := 2)")  # A refit would now differ.
    same_fit, second = build(2)
    assert (same_fit, second[:500], len(second)) == (fit, first, 1000)
    hires = project / "models/hires.sql"
    hires.write_text(hires.read_text().replace("select *", "select * replace (12 * tenure as tenure)"))
    assert build(3, code=1) == (fit, second)
    results = json.loads((project / "target/run_results.json").read_text())["results"]
    assert ["drifted" in result["unique_id"] for result in results if result["status"] == "fail"] == [True]


def test_dbt_runs_the_example_on_no_rows(tmp_path):
    project, database = shutil.copytree(ROOT / "examples/dbt", tmp_path / "project"), tmp_path / "empty.duckdb"
    options = {"DBT_PROFILES_DIR": project, "WAGES_DATABASE": database, **OFFLINE}
    python("-m", "dbt.cli.main", "run", "--empty", cwd=project, **options)
    with duckdb.connect(database) as con:
        assert rows(con, "SELECT count(cluster) FROM segments") == [(0,)]


def test_the_dbt_plugin_stores_macros_only_when_asked(tmp_path):
    from duckclust.integrations.dbt import Plugin

    with pytest.raises(duckclust.DuckclustError, match="true or false"):
        Plugin("duckclust", {"persist": "false"})
    with duckdb.connect(path := str(tmp_path / "kept.duckdb")) as con:
        Plugin("duckclust", {"persist": True}).configure_connection(con)
    assert "kmeans" in stored_macros(path)


def test_the_dbt_plugin_stops_a_fit_when_dbt_cancels(con, monkeypatch):
    from duckclust.integrations.dbt import Plugin

    cursor, query_ended, waits = Plugin("duckclust", {}).modify_cursor(con.cursor()), threading.Event(), []
    monkeypatch.setattr(Job, "fit", lambda job: cursor.interrupt() or waits.append(query_ended.wait(10)))
    refused(cursor, "WITH s AS (FROM range(9)) FROM standardize('s', ['range'])", "nterrupt")
    assert not waits
    query_ended.set()


SLOW_FIT = """
import time
from duckclust.engine.job import Job
fit, Job.fit = Job.fit, lambda job: time.sleep(2.3) or fit(job)
"""
SNIPPET = "%%sql --save few --no-execute\nSELECT * FROM wages LIMIT 50"


def test_jupyter_runs_the_example(database, sizes, tmp_path):
    notebook = nbformat.read(ROOT / "examples/wage_study.ipynb", 4)
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    extra = {
        "sizes": f"found = %sql {SIZES.format('segments')}\nprint([row[0] for row in found])",
        "frame": "df = con.table('wages').df()\nn = %sql SELECT count(*) FROM kmeans('df', 2, ['wage'])\nprint(n)",
        "save": SNIPPET,
        "snippet": "found = %sql --with few SELECT count(*) FROM kmeans('few', 2, ['wage'])\nprint(found)",
    }
    if database == ":memory:":  # Once is enough for these waits.
        slow = "%sql SELECT count(*) FROM kmeans('wages', 2, ['wage'])"
        extra |= {"bar": SLOW_FIT + slow, "off": f"con.execute('SET VARIABLE duckclust_progress_bar = false')\n{slow}"}
    cells = {name: nbformat.v4.new_code_cell(code) for name, code in extra.items()}
    notebook.cells += cells.values()
    folders = dict.fromkeys(("IPYTHONDIR", "PLOOMBER_HOME_DIR"), tmp_path / "home")
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.km = client.create_kernel_manager()
    client.km.kernel_spec.argv[0] = sys.executable
    client.execute(env=environment(WAGES_DATABASE=database, **folders, **OFFLINE), cleanup_kc=True)

    printed = {name: "".join(output.get("text", "") for output in cell.outputs) for name, cell in cells.items()}
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert sum("image/png" in output.get("data", {}) for output in outputs) == 3
    assert str(sizes) in printed["sizes"] and " 5000 " in printed["frame"] and " 50 " in printed["snippet"]
    assert not stored_macros(database)
    if database == ":memory:":
        assert "\rkmeans [" in printed["bar"] and printed["off"] == ""


MARIMO = """
import duckdb, duckclust, html, marimo
from wage_study_marimo import app
from marimo._ast.app import InternalApp

shown, made = app.run()
print(made["segments"]["cluster"].value_counts().sort("cluster")["count"].to_list(), len(made["returns"]))
graph = InternalApp(app).graph
following = graph.descendants(*graph.get_defining_cells("k"))
print([cell in following for cell, output in zip(graph.cells, shown, strict=True) if output is not None])
print(all(rule in html.unescape(shown[-2].text) for rule in made["descriptions"]["rule"]), shown[-1].text.count("%<"))
duckclust.register(duckdb.default_connection())
print(len(marimo.sql("FROM sample_wages(7)")))
"""


def test_marimo_runs_the_example(database, sizes, tmp_path):
    shutil.copy(ROOT / "examples/wage_study_marimo.py", tmp_path)
    printed = python("-c", MARIMO, cwd=tmp_path, WAGES_DATABASE=database, **OFFLINE).stdout.splitlines()
    follows_the_slider = [False, False, True, True, True]  # The title, the slider, the plots and the two tables.
    assert printed[-4:] == [f"{sizes} 15", str(follows_the_slider), "True 12", "7"]
    assert not stored_macros(database)

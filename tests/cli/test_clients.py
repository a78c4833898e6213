"""The DuckDB shell and Node, which load the extension file."""

import json
import os
import re
import signal
import subprocess
import sys
import time

import duckdb
import pytest
from processes import ROOT, TIMEOUT, environment, python
from support import records

from duckclust.cli.main import main
from duckclust.transport.native import loadable

STUDY = ROOT / "sql/wage_study.sql"
needs_2 = pytest.mark.skipif(duckdb.__version__.startswith("1."), reason="The file is built with DuckDB 2.")
NODE = """
    import { readFileSync } from "node:fs";
    import { DuckDBInstance } from "@duckdb/node-api";

    const database = await DuckDBInstance.create(":memory:", { allow_unsigned_extensions: "true" });
    const connection = await database.connect();
    await connection.run(readFileSync("init.sql", "utf8"));
    for (const statement of JSON.parse(readFileSync("statements.json", "utf8"))) {
        const rows = (await connection.runAndReadAll(statement)).getRowObjects();
        console.log(JSON.stringify(rows, (_, value) => (typeof value === "bigint" ? Number(value) : value)));
    }
"""


@pytest.fixture
def study(con):
    """The script's statements, and Python's results for those that are queries."""
    statements = [text for text in STUDY.read_text().split(";\n") if text.strip()]
    results = [records(con, statement) for statement in statements]
    asks = ["CREATE TABLE" not in statement for statement in statements]
    assert sum(asks) > 1
    return statements, [own if ask else None for own, ask in zip(results, asks, strict=True)]


def shell(*arguments, code=0):
    return python("-m", "duckclust", "shell", *arguments, code=code)


@needs_2
def test_the_shell_gets_the_results_of_python(study):
    lines = shell("-jsonlines", "-f", STUDY).stdout.splitlines()
    assert list(map(json.loads, lines)) == [row for result in study[1] for row in result or ()]


@needs_2
def test_the_shell_leaves_a_file_unchanged_and_its_macros_their_names(tmp_path):
    path = tmp_path / "their data.duckdb"
    with duckdb.connect(path) as con:
        con.execute("CREATE TABLE t AS SELECT range AS x FROM range(3000000); CREATE MACRO pca(a) AS TABLE SELECT a")
    before = path.read_bytes()
    queries = (
        "FROM pca(7); SELECT max(pc1) FROM duckclust_pca('t', 1, ['x'], scale := 'none'); FROM kmeans('t', 2, ['y'])"
    )
    done = shell(path, "-csv", "-noheader", "-c", queries, code=1)
    assert done.stdout.split() == ["7", "1499999.5"]
    assert "duckclust: This database has its own pca" in done.stderr
    assert "Invalid Input Error: kmeans: features names the column 'y'" in done.stderr
    assert path.read_bytes() == before and list(tmp_path.iterdir()) == [path]


@needs_2
def test_ctrl_c_stops_a_fit_in_the_shell():
    table = "CREATE TABLE t AS SELECT random() AS x, random() AS y, range % 3 AS cluster FROM range(2000000)"
    slow = "SELECT avg(silhouette) FROM silhouette('t', ['x', 'y'])"  # Most of an hour.
    command = [sys.executable, "-m", "duckclust", "shell", "-c", table, "-c", ".shell echo ready", "-c", slow]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "env": environment(), "start_new_session": True}
    with subprocess.Popen(command, **options) as process:
        try:
            assert process.stdout.readline() == b"ready\n"
            time.sleep(2)
            os.killpg(process.pid, signal.SIGINT)
            assert process.communicate(timeout=60)[0] == b"" and process.returncode == 1
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.node
def test_node_gets_the_results_of_python(study, tmp_path):
    statements, results = study
    (tmp_path / "statements.json").write_text(json.dumps(statements))
    (tmp_path / "study.mjs").write_text(NODE)
    assert main(["extension", str(tmp_path)]) == 0
    options = {"cwd": tmp_path, "env": environment(), "check": True, "timeout": TIMEOUT, "stdout": subprocess.PIPE}
    subprocess.run(["npm", "install", "--prefix", ".", "@duckdb/node-api@2.0.0-r.1"], **options)
    found = map(json.loads, subprocess.run(["node", "study.mjs"], **options).stdout.splitlines())
    assert [own if expected else None for own, expected in zip(found, results, strict=True)] == results


@pytest.mark.ibis
def test_the_ibis_recipe():
    [recipe] = re.findall(r"```python\n(.*?)```", (ROOT / "docs/clients.md").read_text(encoding="utf-8"), re.DOTALL)
    scope = {}
    exec(recipe, scope)
    assert sorted(scope["wages"].cluster) == [1, 2, 3]


@pytest.mark.parametrize(
    "missing, words",
    [("compiler", "needs a C compiler"), ("library", "as a shared library"), ("duckdb", "needs version 2")],
)
@needs_2
def test_what_is_missing_is_named_in_one_line(missing, words, tmp_path, monkeypatch, capsys):
    if missing == "compiler":
        monkeypatch.setenv("CC", "no-such-compiler")
    elif missing == "duckdb":
        monkeypatch.setattr(duckdb, "__version__", "1.5.6")
    else:
        monkeypatch.setattr(loadable, "find_libpython", lambda: None)
    assert main(["extension", str(tmp_path)]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert words in line and not list(tmp_path.iterdir())


@needs_2
def test_only_its_own_init_file_is_replaced(tmp_path, capsys):
    folder = tmp_path / "it's 100% é"
    assert main(["extension", str(folder)]) == main(["extension", str(folder)]) == 0
    arguments = "-unsigned", "-init", folder / "init.sql", "-csv", "-c", "SELECT count(*) AS n FROM sample_wages(5)"
    assert python("-m", "duckdb_cli", *arguments).stdout.split() == ["n", "5"]
    (folder / "init.sql").write_text("SELECT 'mine';")
    assert main(["extension", str(folder)]) == 1
    assert "is not duckclust's" in capsys.readouterr().err and (folder / "init.sql").read_text() == "SELECT 'mine';"

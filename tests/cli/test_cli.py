import json
import subprocess
import sys

import pytest
from processes import ROOT

from duckclust.cli.main import main
from duckclust.functions import FUNCTIONS

SCRIPTS = sorted((ROOT / "sql").glob("*.sql"))
QUERY = "WITH t AS (SELECT unnest([1, 2, 9]) AS x, '=a' AS s) SELECT x, s, cluster FROM kmeans('t', 2)"


def printed(capsys, *args):
    assert main(list(map(str, args))) == 0, capsys.readouterr().err
    return capsys.readouterr().out


def test_formats(capsys):
    assert printed(capsys, "sql", QUERY, "--format", "csv") == "x,s,cluster\n1,'=a,1\n2,'=a,1\n9,'=a,2\n"
    assert json.loads(printed(capsys, "sql", QUERY, "-f", "json"))[2] == {"x": 9, "s": "=a", "cluster": 2}
    assert json.loads(printed(capsys, "sql", "SELECT 'nan'::DOUBLE AS n", "-f", "json")) == [{"n": None}]
    nested = """SELECT [1, 'nan'::DOUBLE] AS l, {'x': '-inf'::FLOAT} AS s, 'a "NaN" \\' AS NaN, -'nan'::DOUBLE AS n"""
    found = json.loads(printed(capsys, "sql", nested, "-f", "json"))
    assert found == [{"l": [1, None], "s": {"x": None}, "NaN": 'a "NaN" \\', "n": None}]
    assert "│ cluster │" in printed(capsys, "sql", QUERY)


def test_a_script_is_split_only_between_statements(capsys):
    script = "SELECT '한;글' AS a; -- one; two\nSELECT 1 AS Count /* ; */;; PIVOT (SELECT 'p' AS c) ON c"
    assert printed(capsys, "sql", script, "-f", "csv").split() == ["a", "한;글", "Count", "1", "p", "1"]


def test_a_database_keeps_what_a_script_made(capsys, tmp_path):
    (tmp_path / "s.sql").write_text(
        "\ufeffCREATE TABLE w AS FROM sample_wages(7); -- a comment; and more\r\n", encoding="utf-8"
    )
    assert printed(capsys, "run", tmp_path / "s.sql", tmp_path / "a.duckdb") == ""
    query = "SELECT count(*) AS n FROM standardize('w')"
    assert printed(capsys, "sql", query, "--database", tmp_path / "a.duckdb", "--read-only", "-f", "csv") == "n\n7\n"


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: path.name)
def test_the_example_scripts_run(capsys, script):
    assert "┌" in printed(capsys, "run", script)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["sql", "FROM kmeans('t', 0)"], "duckclust: kmeans: k must be"),
        (["sql", QUERY.replace("2)", "2, ['y'])")], "duckclust: kmeans: features names the column 'y'"),
        (["sql", QUERY.replace(", 2)", ", 5)")], "duckclust: kmeans: the features have 3 distinct rows"),
        (["sql", "SELEC 1"], "duckclust: Parser Error"),
        (["sql", "SELECT 'open"], "duckclust: Parser Error"),
        (["sql", "'open"], "duckclust: Parser Error"),
        (["sql", "/* open"], "duckclust: Parser Error"),
        (["run", "nowhere.sql"], "nowhere.sql"),
        (["help", "kmean"], "Did you mean 'kmeans'"),
    ],
)
def test_mistakes_get_one_line(capsys, args, message):
    assert main(args) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_a_bad_option_gets_one_line():
    done = subprocess.run([sys.executable, "-m", "duckclust", "study", "--k", "1"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_help_describes_every_function(capsys):
    overview = printed(capsys, "help")
    for function in FUNCTIONS:
        assert function.summary in overview
        assert f"{function.name}(" in printed(capsys, "help", function.name)

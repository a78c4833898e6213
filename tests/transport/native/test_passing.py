"""Stored models score the rows as they pass."""

import pytest
from hosts import N, assert_same, fill
from support import column, native_only, refused

from duckclust.engine.passing import Passing
from duckclust.transport.native import converter, handlers, scorers

pytestmark = native_only

LEVELS = "if(i % 50 = 0, repeat('long ', 200), 'level ' || (i % 7) || repeat('.', i % 7 * 2))"
FIRST_HALF = f"WITH s AS (FROM u WHERE i < {N // 2} AND (i % 7 <> 1 OR i % 3 = 0) AND i % 7 <> 2)"


@pytest.mark.parametrize("per", ["", ", per := ['g', 'h']"])
@pytest.mark.parametrize(
    "fit, score",
    [
        ("regress('s', 'y', ['x', 'v', 'n', 'ln(x):v', 'n^2']", "predict('u', 'm')"),
        ("regress('s', 'y', ['x'], absorb := ['v', 'n']", "predict('u', 'm')"),
        ("pca('s', 2, ['x', 'v', 'y']", "project('u', 'm', 1)"),
        ("kmeans('s', 5, ['x', 'n', 'y'], starts := 1", "assign('u', 'm')"),
        ("kmeans('s', 3, ['x', 'v'], starts := 1", "assign('u', 'm')"),
        ("kmeans('s', 3, ['x', 'v'], starts := 1", "assign('u', 'm', partial := true)"),
        ("kmeans('s', 3, ['x', 'y'], starts := 1, metric := 'cosine'", "assign('u', 'm')"),
        ("kmedoids('s', 2, ['n', 'v'], metric := 'gower'", "assign('u', 'm')"),
        ("kmedoids('s', 2, ['n', 'x'], metric := 'manhattan'", "assign('u', 'm')"),
    ],
)
def test_gaps_unseen_levels_and_unknown_groups_give_the_same_bits(hosts, fit, score, per):
    fill(hosts, LEVELS)
    for con in hosts:
        con.execute(f"""
            CREATE OR REPLACE VIEW u AS
            SELECT *, if(i % 13 = 0, NULL, i % 9)::SMALLINT AS n, i % 3 AS g, if(i < {N - 999}, 'old', 'new') AS h
            FROM t;
            CREATE OR REPLACE TABLE m AS {FIRST_HALF} FROM {fit}{per}, output := 'model')""")
    assert_same(hosts, f"FROM {score}")


def test_thousands_of_groups_and_more_values_than_a_memo_holds(hosts, monkeypatch):
    monkeypatch.setattr(scorers, "_MOST_ENTRIES", 1500)
    fill(hosts, "i % 2003")
    fit = "regress('t', 'y', ['ln(i)'], per := 'v', se := 'classical', output := 'model')"
    assert_same(hosts, f"WITH m AS (FROM {fit}) FROM predict('t', 'm')")


@pytest.mark.parametrize("kind", ["DECIMAL(38, 0)", "DECIMAL(38, 9)", "DECIMAL(38, 20)", "HUGEINT"])
def test_wide_decimals_give_the_same_bits(hosts, kind):
    fill(hosts, f"((i % 1001 - 500) * 7.3 ** (i % 17))::{kind}")
    assert_same(hosts, "WITH m AS (FROM pca('t', 1, ['v'], output := 'model')) FROM project('t', 'm', 1)")


@pytest.fixture
def line(hosts):
    """The model m doubles x, and adds 10 for the level b."""
    return hosts[0].execute("""
        CREATE OR REPLACE TABLE m AS
        WITH s AS (SELECT range AS x, ['a', 'b'][1 + range % 2] AS c, 2 * range + 10 * (range % 2) AS y FROM range(9))
        FROM regress('s', 'y', ['x', 'c'], output := 'model')""")


def test_nothing_waits_for_the_end_of_the_source(line):
    endless = "SELECT range AS x, 'b' AS c FROM range(100000000000)"
    assert column(line, f"WITH s AS ({endless}) SELECT round(fitted) FROM predict('s', 'm') LIMIT 3") == [10, 12, 14]


def test_python_sees_only_the_first_vectors_and_only_the_models_columns(line, monkeypatch):
    handled, converted, handle, rows = [], [], handlers.Score.handle, converter._rows
    monkeypatch.setattr(handlers.Score, "handle", lambda *args: handled.append(1) or handle(*args))
    monkeypatch.setattr(converter, "_rows", lambda chunk, kind: converted.append(str(kind)) or rows(chunk, kind))
    source = "SELECT range AS x, ['a', 'b'][1 + range % 2] AS c, 'unused' AS essay FROM range(1000000)"
    wrong = "count(*) FILTER (round(fitted) IS DISTINCT FROM 2 * x + 10 * (x % 2))"
    assert column(line, f"WITH s AS ({source}) SELECT {wrong} FROM predict('s', 'm')") == [0]
    assert len(handled) < 20 and sum("essay" in kind for kind in converted) == 1


@pytest.mark.parametrize("compiled", [True, False])
def test_a_later_row_cannot_change_the_meaning_of_an_earlier_one(line, compiled, monkeypatch):
    if not compiled:
        monkeypatch.setattr(Passing, "stacked", None)

    def query(early, late):
        source = f"SELECT if(range < 9000, '{early}', '{late}') AS x, 'a' AS c FROM range(9999)"
        return f"WITH s AS ({source}) SELECT DISTINCT round(fitted) FROM predict('s', 'm') ORDER BY 1"

    assert column(line, query("850,5", "1.200")) == [1701, 2400]
    assert column(line, query("12", "850,5")) == [24, 1701]
    refused(line, query("1.200", "850,5"), "'1.200' could have a decimal point or a thousands separator")
    refused(line, query("$12", "€12"), "mixes units")
    refused(line, query("12", "twelve"), "'twelve'")


def test_a_late_list_of_another_length_is_refused(hosts):
    source = "SELECT if(range < 9000, [range, range % 3], [1]) AS v FROM range(9999)"
    fit = "WITH early AS (FROM s WHERE len(v) = 2) FROM pca('early', 1, ['v'], output := 'model')"
    refused(hosts[0], f"WITH s AS ({source}), m AS ({fit}) FROM project('s', 'm', 1)", "must have 2 items")

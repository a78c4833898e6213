"""Limits and size: python -m benchmarks.stress_limits. Each line must say ok.

Past a limit, a call must be refused quickly and within a cap on memory. Below it, many small groups
and a million rows must be quick. Under a small memory_limit, a large call must add no more than
twice that limit to the process. Times are printed, to be judged by eye.

An argument chooses the calls that match it, as a regular expression.
"""

import re
import sys
import time

import duckdb

import duckclust
from benchmarks.harness import consuming, memory_mb, reset_peak

CAP_MB = 1500
TABLES = """
    CREATE TABLE big AS SELECT range AS id, random() AS a, random() AS b, range % 2 AS label, 'level ' || range AS name,
        'p' || range % 900 AS p, 'q' || range % 899 AS q FROM range(2100000);
    CREATE TABLE wide AS SELECT range(5000) AS v FROM range(100);
    CREATE TABLE small_groups AS SELECT *, id % 10000 AS g FROM sample_wages(500000);
    CREATE TABLE million AS SELECT a, b FROM big LIMIT 1000000;
    CREATE TABLE copies AS SELECT if(id % 3 = 0, 0.5, a) AS a, if(id % 3 = 0, 0.5, b) AS b FROM big LIMIT 1000000;
    CREATE TABLE some_rows AS FROM million LIMIT 100000"""
REFUSED = [
    "kmeans('big', 10001, ['a'])",
    "kmeans('big', 3, ['name'])",
    "kmeans('big', 3, ['a'], per := 'id')",
    "kmeans('wide', 3, ['v'])",
    "regress('big', 'a', ['p', 'q'])",
    "lda('big', 'label', ['p', 'q'], components := 1)",
    "lda('big', 'a', ['b'], components := 1)",
    "silhouette('big', ['a', 'b'], 'label')",
    "hclust('big', 3, ['a', 'b'], linkage := 'average')",
    "kmedoids('big', 3, ['a', 'b'])",
    "distances('big', 'id', ['a', 'b'])",
]
X = "['education', 'experience', 'tenure']"
QUICK = [
    *(f"{name}(small_groups, 3, {X}, per := 'g')" for name in ("kmeans", "hclust", "kmedoids", "fuzzy_cmeans")),
    f"dbscan('small_groups', 0.5, 3, {X}, per := 'g')",
    f"standardize('small_groups', {X}, per := 'g')",
    f"pca('small_groups', 2, {X}, per := 'g')",
    f"lda('small_groups', 'wage', {X}, bins := 3, per := 'g')",
    f"silhouette('small_groups', {X}, 'sex', per := 'g')",
    f"regress('small_groups', 'wage', {X}, per := 'g')",
    f"regress_compare('small_groups', 'wage', {X}, per := 'g')",
    *(f"hclust('million', 5, linkage := '{linkage}')" for linkage in ("ward", "single")),
    *(f"dbscan('{table}', 0.01, 10)" for table in ("million", "copies")),
    *(f"hclust('some_rows', 5, linkage := '{linkage}')" for linkage in ("complete", "average")),
]

LIMIT_MB = 500
VIEWS = """
    CREATE VIEW many_groups AS SELECT range % 200000 AS g, hash(range) % 100 / 10 AS a,
        hash(range, 1) % 100 / 10 AS b, hash(range, 2) % 1000 / 10 AS y FROM range(4000000);
    CREATE VIEW long_texts AS SELECT hash(range) % 100 / 10 AS a, repeat(md5(range::TEXT), 128) AS unused
        FROM range(540000);
    CREATE VIEW many_levels AS SELECT g, y, 'level ' || hash(a, b, y) % 500 AS level FROM many_groups LIMIT 1000000;
    CREATE TABLE fit AS WITH few AS (FROM many_groups LIMIT 100) FROM regress('few', 'y', ['a'], output := 'model')"""
WITHIN_LIMIT = [
    "predict('long_texts', 'fit')",
    "kmeans('long_texts', 3)",
    "regress('many_levels', 'y', ['level'], se_cluster := 'g')",
    "regress('many_groups', 'y', ['a', 'b'], per := 'g')",
]


def check(con: duckdb.DuckDBPyConnection, call: str, cap_mb: int) -> bool:
    base, start, message = reset_peak(), time.perf_counter(), ""
    try:
        con.execute(consuming(call)).fetchall()
    except duckdb.InvalidInputException as error:
        message = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
    peak = memory_mb("VmHWM") - base
    good = peak < cap_mb and bool(message) == (call in REFUSED)
    print(
        f"{'ok' if good else 'FAILED':6} {time.perf_counter() - start:5.1f} s {peak:5.0f} MB  {message or call}",
        flush=True,
    )
    return good


def check_all(calls: list[str], tables: str, cap_mb: int, **config: str) -> list[bool]:
    if not calls:
        return []
    with duckclust.connect(config=config) as con:
        con.execute(tables).fetchall()
        return [check(con, call, cap_mb) for call in calls]


def main(pattern: str = "") -> int:
    chosen = re.compile(pattern).search
    passed = check_all([*filter(chosen, REFUSED + QUICK)], TABLES, CAP_MB)
    passed += check_all([*filter(chosen, WITHIN_LIMIT)], VIEWS, 2 * LIMIT_MB, memory_limit=f"{LIMIT_MB}MB")
    return 0 if passed and all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

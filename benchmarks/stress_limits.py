"""Limits and size: python -m benchmarks.stress_limits. Each line must say ok.

Past a limit, a call must be refused quickly and within a cap on memory. Below it, many small groups
and a million rows must be quick. Times are printed, to be judged by eye.
"""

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


def check(con: duckdb.DuckDBPyConnection, call: str, refused: bool) -> bool:
    base, start, message = reset_peak(), time.perf_counter(), ""
    try:
        con.execute(consuming(call)).fetchall()
    except duckdb.InvalidInputException as error:
        message = str(error).splitlines()[0].removeprefix("Invalid Input Error: ")
    peak = memory_mb("VmHWM") - base
    good = peak < CAP_MB and bool(message) == refused
    print(
        f"{'ok' if good else 'FAILED':6} {time.perf_counter() - start:5.1f} s {peak:5.0f} MB  {message or call}",
        flush=True,
    )
    return good


if __name__ == "__main__":
    connection = duckclust.connect()
    connection.execute(TABLES).fetchall()
    sys.exit(not all([check(connection, call, call in REFUSED) for call in REFUSED + QUICK]))  # noqa: C419

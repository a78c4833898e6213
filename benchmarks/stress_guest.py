"""What takes too long for the tests: memory over 1,200 queries, and Ctrl-C in fits on large tables.

Run `python -m benchmarks.stress_guest [memory | PATTERN]`. It exits with 1 if a bound is broken.
"""

import contextlib
import gc
import itertools
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable

import duckdb
import psutil

import duckclust
from duckclust.transport import interrupts, jobs
from duckclust.transport.native import handlers

MOST_GROWTH_MB = 30
MOST_SECONDS = 2
PRESSES = 0.3, 1.5, 4.0  # Seconds into the query, to land in different stages of the fit.

MIXED = (
    "SELECT max(cluster) FROM kmeans('t', 3, ['a', 'b'], starts := 1)",
    "FROM kmeans('t', 3, ['a', 'b'], starts := 1) LIMIT 1",
    "FROM regress('t', 'a', ['b', 'c'], per := 'given')",
    "FROM cluster_profile('t', ['a', 'b'], label := 'given')",
    "SELECT max(fitted) FROM predict('t', 'model')",
    "FROM predict('t', 'model') LIMIT 1",
    "WITH s AS (SELECT a, 'level ' || given AS text FROM t) SELECT max(pc1) FROM pca('s', 1, ['a', 'text'])",
    "FROM kmeans('t', 9, ['given'], per := 'half', output := 'model')",  # Each group gets a note.
    "FROM kmeans('t', 9, ['given'])",  # This and the rest fail: in the fit, in binding, in the source, after the fit.
    "FROM regress('t', 'a', ['missing'])",
    "WITH s AS (SELECT if(id < 40000, a, error('source')) AS a FROM t) FROM standardize('s', ['a'])",
    "SELECT error(a::VARCHAR) FROM standardize('t', ['a'])",
    "EXECUTE prepared",
)
SLOW = {  # The rows, and the call.
    "kmeans": (3_000_000, "kmeans('t', 200, {x})"),
    "kmeans one feature": (3_000_000, "kmeans('t', 200, ['a'])"),
    "kmeans per": (1_000_000, "kmeans('t', 5, {x}, per := 'firm')"),
    "fuzzy_cmeans": (3_000_000, "fuzzy_cmeans('t', 50, {x}, m := 1.2)"),
    "kmedoids": (20_000, "kmedoids('t', 300, {x})"),
    "kmedoids large": (500_000, "kmedoids('t', 100, {x})"),
    **{f"hclust {name}": (1_000_000, f"hclust('t', 5, {{x}}, linkage := '{name}')") for name in ("ward", "single")},
    "hclust divisive": (1_000_000, "hclust('t', features := {x}, linkage := 'divisive', output := 'merges')"),
    **{
        f"hclust {name}": (300_000, f"hclust('t', 5, {{x}}, linkage := '{name}')")
        for name in ("complete", "average", "weighted", "centroid", "median")
    },
    "dbscan": (3_000_000, "dbscan('t', 0.7, 20, {x})"),
    "hdbscan": (2_000_000, "hdbscan('t', 50, {x})"),
    "knn_distance": (3_000_000, "knn_distance('t', 50, {x})"),
    "silhouette": (500_000, "silhouette('t', {x}, label := 'given')"),
    "choose_k": (1_000_000, "choose_k('t', 30, {x}, gap := true)"),
    "stability": (1_000_000, "stability('t', 20, {x})"),
}


def fill(con: duckdb.DuckDBPyConnection, n: int) -> None:
    """Synthetic uniform noise, on which no method finishes early."""
    features = ", ".join(f"hash(range || '{name}') / 2 ** 64 AS {name}" for name in "abcdef")
    others = "range AS id, range % 3 AS given, range % 2 AS half, range // 100 AS firm"
    con.execute(f"CREATE OR REPLACE TABLE t AS SELECT {features}, {others} FROM range({n})")


def memory() -> bool:
    handlers.WARM_UP = 100  # So that the compiled code is loaded before the first measure.
    con, process, queries = duckclust.connect(config={"threads": 8}), psutil.Process(), itertools.cycle(MIXED)
    fill(con, 50_000)
    con.execute("CREATE TABLE model AS FROM regress('t', 'a', ['b', 'firm^2'], per := 'given', output := 'model')")
    con.execute(f"PREPARE prepared AS {MIXED[0]}")

    def after(count: int) -> tuple[float, int]:
        for query in itertools.islice(queries, count):
            with contextlib.suppress(duckdb.Error):
                con.execute(query).fetchall()
        return process.memory_info().rss / 2**20, process.num_fds()

    after(5 * len(MIXED))
    gc.disable()  # Rows caught in a cycle would pile up.
    sizes, files = zip(*(after(200) for _ in range(6)), strict=True)
    gc.enable()
    print("MB after each 200 queries:", *(f"{size:.0f}" for size in sizes), "| open files:", *files)
    return sizes[-1] - sizes[0] < MOST_GROWTH_MB and files[-1] == files[0] and not jobs._open


class Fits:
    """Counts the fits whose threads are still at work, which can outlast their query."""

    def __init__(self) -> None:
        self.running: list[None] = []
        self._outcome, interrupts._outcome = interrupts._outcome, self._counted

    def _counted(self, fit: Callable[[], None]) -> list[Exception]:
        self.running.append(None)
        try:
            return self._outcome(fit)
        finally:
            self.running.pop()


def press(con: duckdb.DuckDBPyConnection, query: str, delay: float, fits: Fits) -> tuple[float, float] | None:
    """Seconds from Ctrl-C until the connection answers, and until the work stops. None if the fit ended first."""
    due = time.monotonic() + delay  # Not when the timer got to run: a kernel that held the GIL would hide its delay.
    timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
    try:
        timer.start()
        con.execute(query).fetchall()
        timer.cancel()
        timer.join()
        return None
    except (KeyboardInterrupt, RuntimeError, duckdb.Error) as error:
        if "interrupt" not in repr(error).lower():
            timer.cancel()
            raise
    con.execute("SELECT 1").fetchall()
    answered = time.monotonic() - due
    while fits.running:
        time.sleep(0.005)
    return answered, time.monotonic() - due


def ctrl_c(name: str, fits: Fits) -> bool:
    n, call = SLOW[name]
    query = f"SELECT count(*) FROM {call.format(x=list('abcdef'))}"
    with duckclust.connect() as con:
        fill(con, 3000)
        con.execute(query).fetchall()  # Compiles most of the kernels.
        fill(con, n)
        found = [seconds for delay in PRESSES if (seconds := press(con, query, delay, fits))]
    answered, stopped = map(max, zip((0, 0), *found, strict=True))
    print(f"{name:20}{n:>10,} rows, {len(found)} presses: answers in {answered:.2f} s, idle in {stopped:.2f} s")
    return bool(found) and stopped < MOST_SECONDS and not jobs._open


def main(pattern: str = "") -> int:
    passed, fits = [memory()] if re.search(pattern, "memory") else [], Fits()
    passed += [ctrl_c(name, fits) for name in SLOW if re.search(pattern, name)]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))

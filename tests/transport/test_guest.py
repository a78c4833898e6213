"""Behaving well inside someone else's process: threads, forks, signals, leftovers and the terminal."""

import contextlib
import gc
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import numpy as np
import pytest
from processes import TIMEOUT, environment, python, script
from support import column, refused, rows

import duckclust
from duckclust.engine.job import Job
from duckclust.transport import jobs

TABLE = "CREATE TEMP TABLE t AS SELECT (range // {n} * 1000 + range % 7)::DOUBLE + {shift} AS x FROM range({k} * {n})"


def labels_are_right(con, k):
    """Each caller has its own k and its own rows, so a result that strayed between jobs would show."""
    con.execute(TABLE.format(n=3000, k=k, shift=k))
    query = f"SELECT count(*) FROM kmeans('t', {k}, ['x']) WHERE cluster = floor(x / 1000) + 1"
    for _ in range(4):
        refused(con, f"FROM kmeans('t', {100 + k}, ['x'])", f"k is {100 + k}")
        assert column(con, query) == [3000 * k]
    return True


@pytest.mark.parametrize("kind", ["cursors", "cursors of a file", "connections", "connections to a file"])
def test_eight_threads_at_once(kind, tmp_path):
    path = tmp_path / "shared.duckdb" if "file" in kind else ":memory:"
    together = threading.Barrier(8)

    def work(k):
        with shared.cursor() if "cursors" in kind else duckdb.connect(path) as con:
            together.wait(TIMEOUT)
            return labels_are_right(duckclust.register(con), k)

    with duckdb.connect(path) as shared, ThreadPoolExecutor(8) as pool:
        assert all(pool.map(work, range(2, 10)))


@pytest.fixture
def watched(con, tmp_path):
    """A connection whose fits spill to a file. At the end, no job, file or signal handler may be left."""
    con.execute(TABLE.format(n=50_000, k=3, shift=0))
    con.execute(f"SET temp_directory = '{tmp_path / 'spill'}'; CREATE TEMP VIEW v AS FROM kmeans('t', 3, ['x'])")
    gc.collect()
    gc.disable()  # A job must go at once, not when the collector next runs.
    opened, init = weakref.WeakSet(), Job.__init__
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("duckclust.transport.settings._MEMORY_SHARE", 0)
        patch.setattr("duckclust.transport.native.handlers.WARM_UP", 0)
        patch.setattr(Job, "__init__", lambda job, *args: opened.add(job) or init(job, *args))
        yield con
        deadline = time.monotonic() + 5  # A thread of the pool may still be putting its task down.
        while opened and time.monotonic() < deadline:
            time.sleep(0.01)
    gc.enable()
    assert not jobs._open and not opened
    assert not [link for link in Path("/proc/self/fd").glob("*") if str(tmp_path) in os.path.realpath(link)]
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize(
    "query, expected",
    [
        ("SELECT cluster FROM v LIMIT 1", [1]),
        (
            "WITH s AS (SELECT x, x > 9 AS g FROM t) "
            "SELECT inertia FROM kmeans('s', 99, ['x'], output := 'model', per := 'g')",
            [None] * 2,
        ),
        ("PREPARE p AS SELECT max(cluster) FROM v; EXECUTE p; INSERT INTO t VALUES (2001); EXECUTE p", [3]),
        ("PREPARE p AS SELECT max(cluster) FROM kmeans('t', 2, ['x']) WHERE x < $1; EXECUTE p(1); EXECUTE p(9)", [1]),
        ("SELECT count(*) FROM (FROM v UNION ALL FROM v) GROUP BY cluster", [100_000] * 3),
        ("SELECT count(*) FROM (SELECT DISTINCT * FROM v) AS a JOIN v USING (x, cluster)", [150_000]),
        (
            "WITH RECURSIVE r(i) AS (SELECT 1 UNION SELECT cluster FROM r, v WHERE cluster = i + 1) FROM r ORDER BY i",
            [1, 2, 3],
        ),
        ("SELECT column_name FROM (DESCRIBE v)", ["x", "cluster", "cluster_distance"]),
        ("CREATE TEMP VIEW w AS FROM kmeans('t', 2, ['x'])", []),
    ],
)
def test_a_finished_query_leaves_nothing(watched, query, expected):
    assert column(watched, query) == expected


@pytest.mark.parametrize(
    "query, word",
    [
        ("FROM kmeans('t', 0, ['x'])", "k must be"),
        ("FROM kmeans('t', 3, ['y'])", "'y'"),
        ("FROM kmeans('nowhere', 3)", "nowhere"),
        ("FROM kmeans('t', 99, ['x'])", "k is 99"),
        ("WITH s AS (SELECT if(x < 2000, x, error('in the source')) AS x FROM t) FROM kmeans('s', 2, ['x'])", "source"),
        ("SELECT if(cluster < 3, x, error('after the fit')) FROM v", "after the fit"),
        ("PREPARE p AS FROM kmeans('t', 99, ['x']); EXECUTE p", "k is 99"),
    ],
)
def test_a_failed_query_leaves_nothing(watched, query, word):
    refused(watched, query, word)


@pytest.mark.parametrize("then", ["another query", "close", "drop the cursor"])
def test_an_unfetched_result_goes_with_its_query(watched, then):
    if then == "drop the cursor":
        assert (
            watched.cursor().execute(TABLE.format(n=99_999, k=2, shift=0) + "; FROM kmeans('t', 2, ['x'])").fetchone()
        )
    else:
        assert watched.execute("FROM v").fetchone()
        watched.close() if then == "close" else rows(watched, "SELECT 1")


def test_an_interrupted_query_leaves_nothing(watched, monkeypatch):
    fit = Job.fit
    monkeypatch.setattr(Job, "fit", lambda job: watched.interrupt() or fit(job))
    with pytest.raises(duckdb.InterruptException):
        rows(watched, "FROM v")
    assert column(watched, "SELECT 1") == [1]


@pytest.mark.parametrize("query", ["FROM v LIMIT 0", "EXPLAIN FROM v"])
def test_a_query_that_is_planned_but_not_run_still_passes_ctrl_c_on(watched, query):
    rows(watched, query)
    with pytest.raises(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_a_fit_for_each_outer_row_is_refused_with_the_cure(con):
    con.execute(TABLE.format(n=5, k=2, shift=0))
    query = "FROM range(2), LATERAL (WITH s AS (SELECT x + range AS x FROM t) FROM kmeans('s', 2, ['x']))"
    refused(con, query, "correlated", "per")
    query = (
        "WITH s AS (FROM kmeans('t', 2, ['x'])) SELECT (SELECT count(*) FROM s WHERE cluster <= range) FROM range(3)"
    )
    assert sorted(column(con, query)) == [0, 5, 10]
    assert not jobs._open


def test_each_round_of_a_recursion_fits_its_own_rows(watched):
    """The plan is run again, with a new job."""
    query = """
        WITH RECURSIVE r(i, x) AS (
            SELECT 0, range::DOUBLE FROM range(5000)
            UNION ALL
            SELECT i + 1, 2 * cluster_distance FROM kmeans('r', 1, ['x'], scale := 'none') WHERE i < 3)
        SELECT max(x) FROM r GROUP BY i ORDER BY i"""
    x, expected = np.arange(5000.0), []
    for _ in range(4):
        expected.append(x.max())
        x = 2 * abs(x - x.mean())
    assert column(watched, query) == pytest.approx(expected)


def test_a_model_for_each_outer_row_is_refused_too(wages):
    wages.execute("CREATE TABLE fits AS FROM regress('wages', 'wage', ['tenure'], output := 'model')")
    wages.execute("INSERT INTO fits FROM regress('wages', 'log_wage', ['tenure'], output := 'model')")
    own = "WITH m AS (FROM fits WHERE rmse = chosen.rmse) SELECT avg(fitted) FROM predict('wages', 'm')"
    refused(wages, f"SELECT ({own}) FROM fits AS chosen", "correlated")


def test_import_loads_no_heavy_library():
    loaded = python("-c", "import duckclust, sys; print(*sys.modules)").stdout.split()
    assert not {"numba", "scipy", "sklearn", "pandas", "matplotlib"} & set(loaded)


def test_a_fork_and_queries_after_the_main_thread_and_an_exit_with_open_results(tmp_path):
    text = """
        import atexit, multiprocessing, threading, warnings
        import duckclust
        from duckclust.transport.native import handlers

        handlers.WARM_UP = 0

        def ask(who):
            con = duckclust.connect(config={"threads": 4})
            con.execute("CREATE TABLE t AS SELECT range % 3 AS x FROM range(300000)")
            print(who, con.execute("SELECT sum(cluster) FROM kmeans('t', 3, ['x'])").fetchone()[0], flush=True)
            return con

        con = ask("parent")
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork with threads.
        child = multiprocessing.get_context("fork").Process(target=ask, args=["child"])
        con.execute("SET threads = 1")  # One of DuckDB's own workers could hold a lock of libstdc++ as it forks.
        child.start()
        child.join()
        con.execute("SET threads = 4")
        atexit.register(ask, "atexit")
        threading.Thread(target=lambda: threading.main_thread().join() or ask("late")).start()
        con.execute("FROM kmeans('t', 3, ['x'])").fetchone()
        reader = con.cursor().sql("FROM kmeans('t', 3, ['x'])").to_arrow_reader(100)
        reader.read_next_batch()
    """
    done = python(script(tmp_path, text))
    assert done.stdout.splitlines() == [f"{who} 600000" for who in ("parent", "child", "late", "atexit")]
    assert done.stderr == ""


CTRL_C = """
    import json, os, signal, sys, threading, time
    import duckclust
    from duckclust.transport import interrupts
    from duckclust.transport import jobs
    from duckclust.transport.native import handlers

    handlers.WARM_UP = 0
    SLOW = "SELECT avg(silhouette) FROM silhouette('big', ['x', 'y'])"  # Minutes of work.
    con = duckclust.connect()
    con.execute("CREATE TABLE big AS SELECT random() AS x, random() AS y, range % 3 AS cluster FROM range(600000)")
    con.execute("CREATE VIEW small AS FROM big LIMIT 99; PREPARE slow AS " + SLOW)
    con.execute(SLOW.replace("big", "small")).fetchall()
    attend, on_main = interrupts.attend, []
    interrupts.attend = lambda *args: on_main.append(threading.get_ident() == main) or attend(*args)
    main = threading.get_ident()

    def press(fits, times, sent):
        while len(on_main) < fits:
            time.sleep(0.01)
        for _ in range(times):
            time.sleep(0.3)
            sent.append(time.monotonic())
            os.kill(os.getpid(), signal.SIGINT)

    def interrupt(query, threads, fits=1, times=1):
        con.execute(f"SET threads = {threads}")
        on_main.clear()
        handler, sent = signal.getsignal(signal.SIGINT), []
        threading.Thread(target=press, args=(fits, times, sent), daemon=True).start()
        try:
            con.execute(query).fetchall()
        except BaseException as error:
            usable = con.execute("SELECT 1").fetchall() == [(1,)]
            seconds, kept = time.monotonic() - sent[-1], signal.getsignal(signal.SIGINT) is handler
            return dict(error=repr(error), seconds=seconds, usable=usable, kept=kept, jobs=len(jobs._open),
                        on_main=list(on_main), presses=len(sent))

    def patient(number, frame, calls=[]):
        calls.append(number)
        if len(calls) == 2:
            raise KeyboardInterrupt

    both = f"{SLOW} UNION ALL {SLOW.replace('y', 'cluster')}"
    seen = {"main": interrupt(SLOW, 1), "workers": interrupt(both, 8, fits=2), "prepared": interrupt("EXECUTE slow", 8)}
    signal.signal(signal.SIGINT, patient)
    seen["own handler"] = interrupt(SLOW, 8, times=2)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    print(json.dumps(seen), flush=True)

    on_main.clear()
    threading.Thread(target=press, args=(2, 1, []), daemon=True).start()
    try:
        con.execute(both).fetchall()
    finally:
        os.write(1, str(time.time()).encode())
"""


@pytest.fixture(scope="module")
def ctrl_c(tmp_path_factory):
    """What each interrupted query left, and how the program ended when it did not catch the last one."""
    done = python(script(tmp_path_factory.mktemp("ctrl_c"), CTRL_C), code=1)
    seen, given_up = done.stdout.splitlines()
    return json.loads(seen) | {"exit": (time.time() - float(given_up), done.stderr)}


@pytest.mark.parametrize("case", ["main", "workers", "prepared", "own handler"])
def test_ctrl_c_stops_a_fit_and_leaves_the_connection_usable(ctrl_c, case):
    seen = ctrl_c[case]
    assert "interrupt" in seen["error"].lower()
    assert seen["seconds"] < 2 and seen["usable"] and seen["kept"] and not seen["jobs"], seen
    assert seen["presses"] == (2 if case == "own handler" else 1)  # A handler that returns lets the fit go on.


def test_ctrl_c_was_tried_on_both_kinds_of_thread(ctrl_c):
    assert ctrl_c["main"]["on_main"] == [True] and False in ctrl_c["workers"]["on_main"]


def test_an_uncaught_ctrl_c_ends_the_program_with_only_its_traceback(ctrl_c):
    seconds, errors = ctrl_c["exit"]
    assert seconds < 20 and "interrupt" in errors.strip().splitlines()[-1].lower()


PROGRESS = """
    import sys, time
    import duckdb, duckclust
    from duckclust.engine.job import Job
    from duckclust.core.kernels import threads

    def fit(con, case, settings=""):
        con.execute(f"{settings}; CREATE OR REPLACE TABLE t AS SELECT range AS x FROM range(9)")
        print(f"<{case}>", file=sys.stderr, flush=True)
        con.execute("FROM standardize('t', ['x'])").fetchall()

    fit(duckclust.register(duckdb.connect()), "warm")
    real = Job.fit
    Job.fit = lambda job: threads.checkpoint(0.5) or time.sleep(seconds) or real(job)
    seconds = 2.4
    fit(duckclust.connect(), "default")
    seconds = 0.35
    fit(duckclust.connect(), "early", "SET progress_bar_time = 60000")
    fit(duckclust.connect(), "off", "SET progress_bar_time = 1; SET enable_progress_bar = false")
    fit(duckclust.connect(), "on", "SET enable_progress_bar_print = false; SET progress_bar_time = 1")
"""


def test_the_progress_bar_shows_in_a_terminal_as_the_settings_say(tmp_path):
    screen, terminal = pty.openpty()
    command, shown = [sys.executable, script(tmp_path, PROGRESS)], b""
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment()) as process:
        os.close(terminal)
        with contextlib.suppress(OSError):  # How Linux reports that the other end has closed.
            while part := os.read(screen, 4096):
                shown += part
        os.close(screen)
        assert process.communicate()[0] == b"" and process.returncode == 0, shown
    cases = dict(part.split(">\r\n") for part in shown.decode().split("<")[1:])
    assert cases["early"] == cases["off"] == ""
    assert cases["default"].startswith("\rstandardize [===============               ]  50%, 2 s")
    assert "50%, 0 s" in cases["on"] and cases["on"].endswith(" \r")  # It is rubbed out.


def test_the_progress_bar_is_silent_in_a_pipe(con, capfd, monkeypatch):
    fit = Job.fit
    monkeypatch.setattr(Job, "fit", lambda job: time.sleep(0.35) or fit(job))
    con.execute("SET enable_progress_bar_print = false; SET progress_bar_time = 1; SET enable_progress_bar = true")
    rows(con.execute(TABLE.format(n=5, k=2, shift=0)), "FROM kmeans('t', 2, ['x'])")
    assert capfd.readouterr() == ("", "")

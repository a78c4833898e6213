"""Time limits, forks, exits and BLAS: what the process around a fit does to it, and it to the process."""

import duckdb
import numpy as np
import pytest
import threadpoolctl
from processes import python, script
from support import column, load, refused, rows

BIG = "CREATE TABLE big AS SELECT random() AS x, random() AS y, range % 3 AS cluster FROM range(900000)"
SLOW = "SELECT avg(silhouette) FROM silhouette('big', ['x', 'y'])"  # Minutes of work.


def test_blas_threads_change_no_bit_and_are_left_as_they_were(con):
    load(con, np.random.default_rng(0).normal(size=(500, 400)))
    found = []
    for threads in (1, 2):
        with threadpoolctl.threadpool_limits(threads, "blas"):
            found.append(rows(con, "SELECT loading FROM pca('t', output := 'loadings')"))
            assert {own["num_threads"] for own in threadpoolctl.threadpool_info() if own["user_api"] == "blas"} == {
                threads
            }
    assert found[0] == found[1]


@pytest.mark.skipif(duckdb.__version__.startswith("1."), reason="DuckDB 1.5 has no such setting.")
def test_a_fit_stops_at_max_execution_time(con):
    refused(con.execute(f"{BIG}; SET max_execution_time = 1500"), SLOW, "silhouette", "max_execution_time", "1,500 ms")
    assert column(con, "SELECT 1") == [1]


def test_a_fit_in_a_daemon_thread_does_not_keep_the_process(tmp_path):
    text = f"""
        import contextlib, threading, duckdb, duckclust
        from duckclust.engine.job import Job

        fitting, fit = threading.Event(), Job.fit
        Job.fit = lambda job: fitting.set() or fit(job) or print("finished")

        def ask():
            with contextlib.suppress(duckdb.Error):
                duckclust.connect().execute("{BIG}; {SLOW}").fetchall()

        threading.Thread(target=ask, daemon=True).start()
        fitting.wait()
    """
    done = python(script(tmp_path, text))
    assert (done.stdout, done.stderr) == ("", "")


def test_a_fork_while_another_thread_compiles(tmp_path):
    text = """
        import multiprocessing, threading, time, warnings
        from numba.core.compiler_lock import global_compiler_lock
        import duckclust
        from duckclust.core.data import rows

        def ask():
            query = "WITH t AS (SELECT range AS x FROM range(9)) SELECT max(x) FROM standardize('t', NULL, 'minmax')"
            print(duckclust.connect().execute(query).fetchall(), flush=True)

        def compile_slowly(columns, ranges=rows.ranges):
            with global_compiler_lock:
                compiling.set()
                time.sleep(0.5)
                return ranges(columns)

        compiling, rows.ranges = threading.Event(), compile_slowly
        threading.Thread(target=ask).start()
        compiling.wait()
        warnings.simplefilter("ignore", DeprecationWarning)  # Python warns of any fork with threads.
        child = multiprocessing.get_context("fork").Process(target=ask, daemon=True)
        child.start()
        child.join(60)
    """
    assert python(script(tmp_path, text)).stdout == "[(1.0,)]\n" * 2

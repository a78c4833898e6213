"""Which host a database gets, in a new process."""

from processes import python, script
from support import native_only

pytestmark = native_only

ASK = """
    def ask(con):
        con = duckclust.register(con).execute("CREATE TABLE t AS SELECT range AS x FROM range(4)")
        planned = con.execute("SELECT __duckclust_plan('pca', {'source': 't'})").fetchone()[0]
        print("python" if "lag(" in planned else "native", con.execute("FROM standardize('t', ['x'])").fetchone())
"""
RESULT = "(-1.3416407864998738,)"


def test_a_database_from_before_the_import_gets_the_python_host_and_a_second_import_does_no_harm(tmp_path):
    text = f"""{ASK}
    import sys, duckdb
    early = duckdb.connect()
    import duckclust
    ask(early), ask(duckdb.connect())
    del sys.modules["duckclust"], sys.modules["duckclust.transport.native.link"]
    import duckclust
    ask(duckdb.connect())
    """
    done = python("-W", "error", script(tmp_path, text))
    assert done.stdout.splitlines() == [f"{host} {RESULT}" for host in ("python", "native", "native")]


def test_a_failure_to_load_keeps_no_database_from_opening(tmp_path):
    text = f"""{ASK}
    import duckclust, duckdb
    from duckclust.transport.native import host
    host.install = lambda database: 1 / 0
    ask(duckdb.connect())
    """
    done = python(script(tmp_path, text))
    assert done.stdout == f"python {RESULT}\n" and "ZeroDivisionError" in done.stderr


def test_ctrl_c_between_vectors_is_an_error_and_never_a_result(tmp_path):
    text = """
    import duckclust, duckdb
    from duckclust.transport.native import handlers

    def interrupted(*args):
        raise KeyboardInterrupt

    con = duckclust.connect().execute("CREATE TABLE t AS SELECT range AS x FROM range(4)")
    handlers.Fetch.__call__ = interrupted
    try:
        con.execute("FROM standardize('t', ['x'])").fetchall()
    except duckdb.Error as error:
        print(error)
    """
    done = python(script(tmp_path, text))
    assert "interrupted" in done.stdout and done.stderr == ""

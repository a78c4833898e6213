import duckdb
import pytest

import duckclust
from duckclust.transport.native import host

STRICT = {"table_function_identifier_conversion": "DISABLE_IMPLICIT_STRING"}


@pytest.fixture(scope="session", autouse=True)
def bare_names_are_refused():
    """On every connection of this process, as in DuckDB 2.1. DuckDB 1.5 has no such setting."""
    connect = duckdb.connect

    def strictly(*args, config=None, **options):
        return connect(*args, config=STRICT | (config or {}), **options)

    with pytest.MonkeyPatch.context() as patch:
        if not duckdb.__version__.startswith("1."):
            patch.setattr(duckdb, "connect", strictly)
        yield


@pytest.fixture
def con():
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def python_host(monkeypatch):
    """Databases that are opened from here on are as if they had been opened before `import duckclust`."""
    monkeypatch.setattr(host, "install", lambda database: None)


@pytest.fixture
def wages(con):
    """The connection, with 2,000 synthetic workers in `wages`."""
    con.execute("CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages(2000)")
    return con

import pytest

import duckclust


@pytest.fixture
def con():
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def wages(con):
    """The connection, with 2,000 synthetic workers in `wages`."""
    con.execute("CREATE TABLE wages AS SELECT *, ln(wage) AS log_wage FROM sample_wages(2000)")
    return con

"""A mistake in a declaration's results is an error, never a quiet NULL or a wrong sum."""

import numpy as np
import pytest
from support import column, load, refused, rows

from duckclust.functions import common
from duckclust.spec import BIGINT, DOUBLE, ORDINAL, Column, Function, Scored, Table
from duckclust.transport import catalog, udfs

COLUMNS = Column("total", DOUBLE, ""), Column("steps", BIGINT, ""), Column("cluster", ORDINAL, "")
RIGHT = {"total": 1.0, "steps": 1, "cluster": 0}


@pytest.fixture
def declare(con, monkeypatch):
    """The database is open already, so the Python host adds the probe's fetcher."""
    monkeypatch.setattr(udfs, "_declared", dict(udfs._declared))
    load(con, [1, 2, 7])

    def probe(kind, run):
        params = common.SOURCE, common.FEATURES
        catalog.install(con, (Function("probe", "Judge", "", "", params, "", {"only": kind("", COLUMNS, run)}),), False)
        return "FROM probe('t')"

    return probe


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (RIGHT | {"totl": 2.0}, "has 'totl' undeclared"),
        ({"total": 1.0, "cluster": 0}, "lacks 'steps'"),
        (RIGHT | {"total": np.ones(2), "steps": np.ones(1, int)}, "have 1, 2 rows"),
        (RIGHT | {"steps": 1.5}, "Cannot cast"),
        (RIGHT | {"cluster": -2}, "-2 is not a code"),
    ],
)
def test_a_wrong_result_is_an_error(con, declare, values, words):
    refused(con, declare(Table, lambda group, args: values), words)


def test_a_scorer_must_give_each_row_one_value(con, declare):
    padded = declare(Scored, lambda group, args: lambda block: RIGHT | {"total": block.padded_x[0]})
    refused(con, padded, "columns have 3, 8 rows")


def test_a_negative_count_is_a_value_and_none_is_missing(con, declare):
    values = {"total": None, "steps": np.ma.masked_equal([-1, 0], 0), "cluster": np.array([-1, 0])}
    assert rows(con, declare(Table, lambda group, args: values)) == [(None, -1, None), (None, None, 1)]


def test_a_plain_sum_over_a_block_counts_no_padding(con, declare):
    query = declare(Table, lambda group, args: RIGHT | {"total": group.rows.reduce(lambda block: block.x.sum())})
    assert column(con, query) == [10]

"""What release 0.1 stored: its persisted macros, its models, and the results that it gave with them."""

import gzip

import numpy as np
import pytest
from contract import assert_close
from processes import ROOT
from scoring import FITS
from support import column, records, rows

import duckclust
from duckclust.functions import FUNCTIONS


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A cursor, which sees the file's own macros and not today's temporary ones."""
    path = tmp_path_factory.mktemp("release") / "kept.duckdb"
    path.write_bytes(gzip.decompress((ROOT / "tests/fixtures/release_0_1.duckdb.gz").read_bytes()))
    with duckclust.connect(path, read_only=True) as con:
        yield con.cursor().execute("SET TimeZone = 'Asia/Seoul'")


def test_every_stored_macro_and_model_gives_its_old_result(stored):
    calls = column(stored, "FROM calls")
    assert len(calls) > len(FITS)
    for i, query in enumerate(calls):
        then, now = (records(stored, f"SELECT * FROM ({source})") for source in (f"FROM result_{i}", query))
        assert list(now[0])[: len(then[0])] == list(then[0]), query  # New columns come last.
        for old, new in zip(then, now, strict=True):
            new["note"] = old.get("note") and new["note"]  # A row may gain a note.
        assert_close([{name: row[name] for name in then[0]} for row in now], then, rel=1e-10)


@pytest.mark.parametrize("kind", FITS)
def test_stored_models_export_their_old_scores(stored, kind):
    i = next(i for i, query in enumerate(column(stored, "FROM calls")) if f"'{kind}_model'" in query)
    [query] = column(stored, f"SELECT model_sql(list(model), 'staff') FROM {kind}_model")
    added = ", ".join(column(stored, f"DESCRIBE result_{i}")[len(column(stored, "DESCRIBE staff")) :])
    now, then = (rows(stored, f"SELECT {added} FROM {source} ORDER BY id") for source in (f"({query})", f"result_{i}"))
    np.testing.assert_allclose(np.array(now, float), np.array(then, float), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("kind", FITS)
def test_drift_says_what_an_old_model_cannot_tell(stored, kind):
    today = duckclust.register(stored.cursor())
    found = records(today, f"FROM drift('staff', '{kind}_model') WHERE kind IN ('cluster', 'feature')")
    assert found and all(row["after"] is not None and "does not record" in row["note"] for row in found)
    assert {(row["before"], row["shift"], row["is_drift"]) for row in found} == {(None, None, None)}


def test_no_parameter_has_gone_or_moved(stored):
    declared = {function.name: [param.name for param in function.all_params] for function in FUNCTIONS}
    macros = rows(stored, "SELECT function_name, parameters FROM duckdb_functions() WHERE database_name = 'kept'")
    assert len(macros) == 26
    for name, parameters in macros:
        assert declared[name][: len(parameters)] == parameters

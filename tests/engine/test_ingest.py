"""What the engine holds while the rows arrive, and while it works through many groups."""

import pyarrow as pa
import pytest
from support import column, rows

from duckclust.core.data.spill import SpillFile
from duckclust.engine import ingest

UNUSED = (
    "union_value(number := id)::UNION(number BIGINT, word VARCHAR) AS mixed, [mixed] AS several, {'m': mixed} AS held"
)


def test_an_unused_union_passes_through(wages):
    wages.execute(f"""CREATE TABLE t AS SELECT id, wage, tenure, {UNUSED} FROM sample_wages(5000);
                      CREATE TABLE fit AS FROM kmeans('t', 2, output := 'model')""")
    for call in ("kmeans('t', 2)", "assign('t', 'fit')", "standardize('t')"):
        assert column(wages, f"SELECT count(*) FROM {call} WHERE mixed.number = id") == [5000]


def test_columns_that_a_model_does_not_use_are_let_go_as_they_arrive(python_host, wages, monkeypatch):
    wages.execute("CREATE TABLE fit AS FROM regress('wages', 'wage', ['tenure'], output := 'model')")
    held, pack = [], ingest.Ingest._pack
    monkeypatch.setattr(ingest.Ingest, "_pack", lambda own, *args: held.extend(args[0]) or pack(own, *args))
    source = "SELECT *, repeat(id::VARCHAR, 500) AS essay FROM sample_wages(5000)"
    assert column(wages, f"WITH s AS ({source}) SELECT count(fitted) FROM predict('s', 'fit')") == [5000]
    assert {batch.type for batch in held} == {pa.struct({"tenure": pa.int32()})}


@pytest.mark.parametrize("limit", ["1GB", "30MB"])
def test_small_groups_travel_in_batches_with_the_same_results(con, tmp_path, monkeypatch, limit):
    con.execute(f"""SET temp_directory = '{tmp_path}';
                    CREATE VIEW t AS SELECT *, if(id % 4 = 0, -1, hash(id) % 300) AS g FROM sample_wages(60000)""")
    query = "FROM regress('t', 'wage', ['tenure', 'sex'], per := 'g', weights := 'weight')"
    expected, kept, keep = rows(con, query), [], SpillFile.keep
    monkeypatch.setattr(ingest, "SHARD_ROWS", 256)
    monkeypatch.setattr(SpillFile, "keep", lambda *args: kept.append(1) or keep(*args))
    assert rows(con.execute(f"SET memory_limit = '{limit}'"), query) == expected
    assert len(kept) < 600  # Not one for each of 300 groups in each of 30 shards.

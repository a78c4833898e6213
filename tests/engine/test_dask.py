"""engine := 'dask' on a real cluster of worker processes."""

import os
import signal

import pytest
from distributed import Client, LocalCluster
from support import refused, rows

import duckclust
from duckclust.engine.dask import DaskParts

WAGES = "'wages'"
CALLS = [
    "kmeans({}, 4, ['education', 'wage', 'sex'], weights := 'weight', order_by := 'wage', output := 'model'",
    "kmeans({}, 3, scale := 'robust', per := 'regular', output := 'centers'",
    "lda({}, 'wage', ['education', 'tenure', 'industry'], bins := 3, output := 'model'",
    "regress({}, 'wage', ['education', 'industry'], per := 'sex', se := 'hc3'",
    "regress({}, 'wage', ['education', 'sex'], per := ['tenure', 'industry']",
    "regress({}, 'wage', ['education'], weights := 'weight', se_cluster := 'firm_size'",
    "regress({}, 'wage', ['education', 'sex'], weights := 'weight', absorb := ['firm_size', 'industry']",
    "regress({}, 'wage', ['education'], absorb := ['firm_size', 'sex'], se_cluster := 'industry'",
    "regress({}, 'wage', ['tenure', 'industry'], absorb := ['weight'], se := 'hc1', se_cluster := 'weight'",
    "regress({}, 'wage', ['tenure', 'education'], absorb := ['weight', 'sex']",
    "regress({}, 'wage', ['experience', 'sex'], weights := 'weight', categorical := ['experience']",
    "regress({}, 'wage', ['education*sex', 'industry'], weights := 'weight'",
    "regress({}, 'wage', ['education'], se_cluster := ['industry', 'tenure'], output := 'vcov'",
    "regress({}, 'wage', ['education'], se := 'hc1', se_cluster := ['industry', 'tenure']",
]


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(**options) as cluster, Client(cluster) as connected:
        yield connected


@pytest.fixture
def files(con, client, tmp_path):
    """Parquet files that differ in their levels, one of them empty."""
    duckclust.register(con, dask_client=client)
    con.execute("CREATE TABLE wages AS FROM sample_wages(40000)")
    for i, chosen in enumerate(["industry < 'g'", "industry BETWEEN 'g' AND 'r'", "industry > 'r'", "false"]):
        con.execute(f"COPY (FROM wages WHERE {chosen}) TO '{tmp_path}/{i}.parquet'")
    return f"'{tmp_path}/*.parquet'"


@pytest.mark.parametrize("call", CALLS)
def test_results_equal_the_local_ones_to_the_last_bit(con, files, call):
    assert rows(con, f"FROM {call.format(files)}, engine := 'dask')") == rows(con, f"FROM {call.format(WAGES)})")


def test_a_fit_starts_from_a_stored_model(con, files):
    con.execute("CREATE TABLE few AS FROM wages WHERE id < 500 AND industry > 'g'")
    con.execute("CREATE TABLE fit AS FROM kmeans('few', 3, ['wage', 'industry'], output := 'model')")
    call = "FROM kmeans({}, 3, start_from := 'fit', output := 'model'"
    assert rows(con, f"{call.format(files)}, engine := 'dask')") == rows(con, f"{call.format(WAGES)})")


def test_a_worker_may_die_in_the_middle_of_a_fit(con, client, files, monkeypatch):
    reduce, passes = DaskParts.reduce, []

    def reduce_after_a_death(parts, function, merge):
        passes.append(parts)
        if len(passes) == 9:
            [holder, *_] = client.who_has(parts.futures[:1])[parts.futures[0].key]
            os.kill(client.run(os.getpid)[holder], signal.SIGKILL)
        return reduce(parts, function, merge)

    monkeypatch.setattr(DaskParts, "reduce", reduce_after_a_death)
    assert rows(con, f"FROM {CALLS[0].format(files)}, engine := 'dask')") == rows(
        con, f"FROM {CALLS[0].format(WAGES)})"
    )
    assert len(passes) > 9


def test_refusals(con, files, tmp_path):
    refused(con, f"DESCRIBE FROM kmeans({files}, 3, engine := 'dask')", "output := 'model'")
    refused(con, f"DESCRIBE FROM regress({files}, 'wag', ['tenure'], engine := 'dask')", "Did you mean 'wage'")
    call = f"FROM regress({files}, 'wage', ['tenure'], engine := 'dask')"
    refused(con.cursor(), call, "dask_client=client")
    con.execute(f"COPY (SELECT 1.5::DOUBLE AS wage, 'x' AS tenure) TO '{tmp_path}/9.parquet'")
    refused(con, call, "'tenure' has another type", "9.parquet")
    con.execute("SET enable_external_access = false")
    refused(con, call, "disabled")


def test_each_file_is_read_once_whatever_its_name_and_the_time_zone(con, client, tmp_path):
    duckclust.register(con, dask_client=client).execute("SET TimeZone = 'Asia/Seoul'")
    for seed, name in enumerate(["p[1]", "p1", "p?"]):
        source = f"SELECT wage, tenure, to_timestamp(id % 2) AS wave FROM sample_wages(99, {seed})"
        con.execute(f"COPY ({source}) TO '{tmp_path}/{name}.parquet'")
    call = f"SELECT model FROM regress('{tmp_path}/*.parquet', 'ln(wage)', ['tenure'], per := 'wave', output := 'model'"
    assert rows(con, f"{call}, engine := 'dask')") == rows(con, f"{call})")

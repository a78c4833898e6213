"""Rows that do not fit in memory_limit."""

import errno
import gc
import os
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import column, refused, rows

from duckclust.core.data import spill
from duckclust.core.data.spill import SpillFile

X = "['education', 'experience', 'wage', 'sex']"
QUERIES = [
    f"SELECT id, cluster, cluster_distance FROM kmeans('wages', 4, {X}, order_by := 'tenure', weights := 'weight')",
    "SELECT id, cluster FROM kmeans('wages', 64, ['wage', 'industry', 'tenure', 'weight'], 'k-means++', 1, 12)",
    f"SELECT id, ld1 FROM lda('wages', 'tenure', {X}, bins := 3, per := 'regular')",
    f"SELECT id, pc2 FROM pca('wages', 2, {X})",
    "SELECT id, wage FROM standardize('wages', ['wage', 'tenure', 'weight', 'firm_size', 'id'], scale := 'robust')",
    f"SELECT term, estimate, std_error FROM regress('wages', 'tenure', {X}, per := 'industry', se := 'hc3')",
    f"SELECT term, std_error, df FROM regress('wages', 'tenure', {X}, se_cluster := 'id')",
    f"WITH m AS (FROM regress('wages', 'tenure', {X}, output := 'model')) SELECT id, fitted FROM predict('wages', 'm')",
    f"SELECT term, estimate, std_error, df FROM regress('wages', 'tenure', {X}, absorb := ['firm_size', 'industry'])",
    "FROM regress_compare('wages', 'tenure', ['education', 'wage^6'], 'sex', weights := 'weight')",
    f"FROM regress_compare('wages', 'tenure', {X}, 'regular', se_cluster := 'industry')",
    f"FROM describe_clusters('wages', {X}, 'regular', 'weight')",
    "FROM pay_gap('wages', 'wage', 'sex', 'male', ['education', 'industry', 'tenure'], weights := 'weight')",
]


@pytest.fixture
def spills(con, tmp_path, monkeypatch):
    con.execute(f"SET threads = 2; SET temp_directory = '{tmp_path}/spill'")
    con.execute(
        f"COPY (FROM sample_wages(400000)) TO '{tmp_path}/w.parquet'; CREATE VIEW wages AS FROM '{tmp_path}/w.parquet'"
    )
    write, seen = SpillFile._spill, []
    monkeypatch.setattr(SpillFile, "_spill", lambda spool, value: seen.append(1) or write(spool, value))
    return seen


def open_files(folder):
    links = Path("/proc/self/fd").glob("*")
    return [
        target
        for link in links
        if link.exists() and str(folder) in (target := os.readlink(link)) and "deleted" in target
    ]


@pytest.mark.parametrize(
    "query",
    QUERIES,
    ids=[
        "kmeans",
        "bounds",
        "lda",
        "pca",
        "standardize",
        "regress",
        "cr2",
        "predict",
        "absorb",
        "flips",
        "cluster flips",
        "rules",
        "pay gap",
    ],
)
def test_spilling_changes_no_bit(con, spills, query, tmp_path):
    digest = f"SELECT count(*), sum(hash(found)) FROM ({query}) AS found"
    expected = rows(con, digest)
    assert not spills
    con.execute("SET memory_limit = '40MB'")
    assert rows(con, digest) == expected
    assert spills
    assert open_files(tmp_path) == []


def test_a_failed_query_leaves_no_file(con, spills, tmp_path):
    con.execute("SET memory_limit = '40MB'")
    source = "SELECT * REPLACE (if(id < 390000, wage, error('broken source')) AS wage) FROM wages"
    refused(con, f"WITH s AS ({source}) FROM kmeans('s', 2, output := 'model')", "broken source")
    assert spills
    assert column(con, "SELECT count(*) FROM duckdb_temporary_files()") == [0]
    assert open_files(tmp_path) == []


def test_without_a_folder_the_limit_is_named(con, spills):
    con.execute("SET memory_limit = '40MB'; SET temp_directory = ''")
    refused(con, f"FROM regress('wages', 'tenure', {X})", "regress", "memory_limit", "temp_directory")


def test_a_full_disk_is_named_and_leaves_no_file(con, spills, tmp_path, monkeypatch):
    def full(file, alignment):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spill, "_seek_end", full)
    gc.disable()
    try:
        refused(con.execute("SET memory_limit = '40MB'"), f"FROM regress('wages', 'tenure', {X})", "No space left")
        assert open_files(tmp_path) == []
    finally:
        gc.enable()


def test_a_tilde_stands_for_the_home_folder(con, spills, tmp_path, monkeypatch):
    folders = []
    watched = SimpleNamespace(TemporaryFile=lambda dir: folders.append(dir) or tempfile.TemporaryFile(dir=dir))  # noqa: SIM115
    monkeypatch.setattr(spill, "tempfile", watched)  # numba makes such files too, when it compiles.
    monkeypatch.setenv("HOME", str(tmp_path))
    rows(
        con.execute("SET memory_limit = '40MB'; SET temp_directory = '~/spill'"),
        f"FROM regress('wages', 'tenure', {X})",
    )
    assert set(folders) == {tmp_path}


def test_nothing_is_spilled_in_the_clear(con, spills):
    con.execute("SET memory_limit = '40MB'; SET temp_file_encryption = true")
    refused(con, f"FROM regress('wages', 'tenure', {X})", "memory_limit", "temp_file_encryption")

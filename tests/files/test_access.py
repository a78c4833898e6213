"""The reader sees no file that the user's connection may not."""

from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from support import column, refused

import duckclust
from duckclust.files import look

FRAME = pd.DataFrame({"x": [1.0, 2.0, 9.0]})
NAMES = ["f.csv", "f.xlsx", "f.dta"]


@pytest.fixture(autouse=True)
def folders(in_an_empty_folder):
    for folder in map(Path, ("open", "shut")):
        folder.mkdir()
        FRAME.to_csv(folder / "f.csv", index=False)
        FRAME.to_excel(folder / "f.xlsx", index=False)
        pyreadstat.write_dta(FRAME, folder / "f.dta")


@pytest.mark.parametrize("limit", ["enable_external_access = false", "disabled_filesystems = 'LocalFileSystem'"])
def test_a_forbidden_file_is_not_even_looked_at(limit, monkeypatch):
    with duckclust.connect() as con:
        assert column(con, "SELECT cluster FROM kmeans('shut/f.csv', 2)") == [1, 1, 2]  # What it saw is remembered.
        con.execute(f"SET {limit}")
        looks = []
        monkeypatch.setattr(look, "Look", lambda *args: looks.append(args))
        for name in NAMES:
            refused(con, f"FROM kmeans('shut/{name}', 2)", "Permission")
        assert not looks


@pytest.mark.parametrize(
    "allowed", ["allowed_directories = ['{0}/open']", f"allowed_paths = {[f'{{0}}/open/{n}' for n in NAMES]}"]
)
def test_allowed_files_are_read_and_no_others(tmp_path, allowed):
    with duckclust.connect() as con:
        con.execute(
            f"SET {allowed.format(tmp_path)}; SET enable_external_access = false; SET lock_configuration = true"
        )
        for name in NAMES:
            assert column(con, f"SELECT cluster FROM kmeans('{tmp_path}/open/{name}', 2)") == [1, 1, 2]
            refused(con, f"FROM kmeans('{tmp_path}/shut/{name}', 2)", "Permission")


def test_the_private_connection_has_the_same_limits(tmp_path):
    with duckclust.connect(config={"threads": 1, "memory_limit": "512MiB"}) as con:
        con.execute(f"SET allowed_directories = ['{tmp_path}/open']; SET enable_external_access = false")
        settings = {name: column(con, f"SELECT current_setting('{name}')")[0] for name in look.SETTINGS}
    with look.private_connection(settings) as private:
        assert rows_of(private, "threads", "memory_limit") == (1, "512.0 MiB")
        refused(private, f"FROM read_blob('{tmp_path}/shut/f.dta')", "Permission")


def rows_of(con, *settings):
    return con.execute(f"SELECT {', '.join(f'current_setting({name!r})' for name in settings)}").fetchone()


def test_the_search_path_is_followed():
    with duckclust.connect() as con:
        con.execute("SET file_search_path = 'open'")
        for name in NAMES:
            assert column(con, f"SELECT cluster FROM kmeans('{name}', 2)") == [1, 1, 2]

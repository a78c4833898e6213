import pytest

import duckclust
from duckclust.cli import study_design
from duckclust.cli.main import parse


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def con():
    """One for all of a module's tests, which change no setting on it."""
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def load(con):
    """Loads `source` as `duckclust study` does with these arguments, and returns the study's design."""

    def run(*args):
        con.execute("DROP TABLE IF EXISTS source; DETACH DATABASE IF EXISTS input")
        return study_design.load_source(con, parse(["study", *args]))[0]

    return run

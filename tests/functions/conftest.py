import pytest
from contract import fill

import duckclust
from duckclust.core.data import block
from duckclust.engine import ingest


@pytest.fixture(scope="module")
def shared():
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def filled(shared):
    """A connection with the contract's table t."""
    fill(shared.execute("SET threads = 2"))
    return shared


@pytest.fixture
def shrink(monkeypatch):
    """Call it to cut even a small table into several shards and blocks, so that threads and merging take part."""

    def tiny():
        monkeypatch.setattr(block, "MOST_ROWS", 24)
        monkeypatch.setattr(ingest, "SHARD_ROWS", 56)

    return tiny

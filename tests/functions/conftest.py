import pytest
from contract import fill

import duckclust
from duckclust.core.data import block
from duckclust.engine import ingest
from duckclust.transport.native import handlers


@pytest.fixture(scope="module")
def shared():
    with duckclust.connect() as connection:
        yield connection


@pytest.fixture
def filled(shared):
    """A connection with the contract's table t."""
    fill(shared.execute("SET threads = 8"))
    return shared


@pytest.fixture
def shrink(monkeypatch):
    """Call it so that threads, merging and compiled scoring take part even for a small table."""

    def tiny():
        monkeypatch.setattr(block, "MOST_ROWS", 24)
        monkeypatch.setattr(ingest, "SHARD_ROWS", 56)
        monkeypatch.setattr(handlers, "WARM_UP", 0)

    return tiny

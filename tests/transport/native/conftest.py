import pytest
from hosts import planned

import duckclust
from duckclust.engine import ingest
from duckclust.transport.native import handlers, host


@pytest.fixture(scope="module")
def hosts():
    native = duckclust.connect()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(host, "install", lambda database: None)
        python = duckclust.connect()
    assert "lag(" in planned(python) and "lag(" not in planned(native)
    with native, python:
        yield [con.execute("SET threads = 8; SET TimeZone = 'Asia/Seoul'") for con in (native, python)]


@pytest.fixture(autouse=True)
def short_pieces(monkeypatch):
    monkeypatch.setattr(handlers, "WARM_UP", 0)
    monkeypatch.setattr(ingest, "SHARD_ROWS", 5000)

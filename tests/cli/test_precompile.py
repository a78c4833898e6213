"""The second process of a first study."""

import subprocess
from types import SimpleNamespace

import pytest

from duckclust.cli import precompile


def test_its_queries_run(con):
    _, *queries = (con.execute(statement).fetchall() for statement in precompile._LATER_STEPS.split(";"))
    assert len(queries) == 4 and all(queries)


@pytest.mark.parametrize("cached, starts", [(False, 1), (True, 0)])
def test_it_starts_only_with_an_empty_cache_and_ends_with_the_study(cached, starts, tmp_path, monkeypatch):
    kernel, started, popen = SimpleNamespace(stats=SimpleNamespace(cache_path=tmp_path)), [], subprocess.Popen
    kernel.__qualname__ = "lloyd_0"
    if cached:
        (tmp_path / "lloyd.lloyd_0-9.py311.nbi").touch()
    monkeypatch.setattr(precompile, "lloyd", kernel)
    monkeypatch.setattr(precompile.os, "cpu_count", lambda: 2)
    monkeypatch.setattr(
        subprocess, "Popen", lambda *args, **options: started.append(popen(*args, **options)) or started[0]
    )
    with precompile.meanwhile():
        assert [process.poll() for process in started] == [None] * starts
    assert all(process.returncode is not None for process in started)

"""The cache of compiled kernels, on a copy of the package."""

import ast
import shutil

import pytest
from processes import ROOT, python

KERNEL = """
from duckclust.core import probe_helper
from duckclust.core.kernels.jit import kernel

@kernel
def answer():
    return probe_helper.helper()
"""
HELPER = """
from duckclust.core.kernels.jit import inline
from duckclust.core.probe_constant import VALUE

@inline
def helper():
    return VALUE + {}
"""
ASK = "from duckclust.core.probe import answer; print(answer(), sum(answer.stats.cache_hits.values()))"


@pytest.fixture
def core(tmp_path):
    """An installed copy, with a kernel that reaches a constant through a helper, each in a file of its own."""
    shutil.copytree(ROOT / "duckclust", tmp_path / "duckclust", ignore=shutil.ignore_patterns("__pycache__"))
    core = tmp_path / "duckclust/core"
    (core / "probe.py").write_text(KERNEL)
    (core / "probe_helper.py").write_text(HELPER.format(0))
    (core / "probe_constant.py").write_text("VALUE = 1")
    return core


def run(core, code, **variables):
    root = core.parents[1]
    return python("-Bc", code, cwd=root, PYTHONPATH=root, NUMBA_CACHE_DIR="", **variables)


def test_an_upgrade_over_a_warm_cache_runs_the_new_code(core):
    assert run(core, ASK).stdout == "1 0\n"
    assert run(core, ASK).stdout == "1 1\n"
    (core / "probe_helper.py").write_text(HELPER.format(10))
    assert run(core, ASK).stdout == "11 0\n"
    (core / "probe_constant.py").write_text("VALUE = 2")
    assert run(core, ASK).stdout == "12 0\n"


def test_the_extensions_code_is_cached_under_what_it_imports(core):
    ask = "from duckclust.transport.native.passing import score; print(score._function.__qualname__)"
    before = run(core, ask).stdout
    with (core.parent / "transport/native/memo.py").open("a") as file:
        file.write("\n")
    assert run(core, ask).stdout != before


def test_a_read_only_install_works_with_or_without_a_home(core, tmp_path):
    """Files stand where the cache folders would go, since permissions do not bind the root user."""
    for package in core.parent.rglob("__init__.py"):
        package.with_name("__pycache__").touch()
    sql = "SET enable_progress_bar = false; FROM sample_wages(3)"  # DuckDB would draw it while the kernel compiles.
    query = f"import duckclust; print(len(duckclust.connect().execute('{sql}').fetchall()))"
    nowhere, home = core / "__pycache__", tmp_path / "home"
    done = run(core, f"{query}; {ASK}", HOME=nowhere, XDG_CACHE_HOME=nowhere)
    assert (done.stdout, done.stderr) == ("3\n1 0\n", "")
    assert run(core, ASK, HOME=home, XDG_CACHE_HOME=home).stdout == "1 0\n"
    assert list(home.rglob("probe.answer*.nbi"))


def test_the_core_imports_only_in_the_form_that_the_digest_follows():
    for path in (ROOT / "duckclust/core").rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                assert not any(alias.name.startswith("duckclust") for alias in node.names), path
            elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("duckclust")):
                assert node.col_offset == 0 and node.module.startswith(("duckclust.core", "duckclust.errors")), path


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("keep", [0, 40])
def test_a_damaged_cache_file_is_written_again(core, suffix, keep):
    run(core, ASK)
    [cached] = core.rglob(f"probe.answer*.{suffix}")
    cached.write_bytes(cached.read_bytes()[:keep])
    assert [run(core, ASK).stdout for _ in range(2)] == ["1 0\n", "1 1\n"]


def test_a_failed_write_to_the_cache_costs_only_time(core):
    no_room = "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_IGN); resource.setrlimit(1, (99, 99))"
    assert run(core, f"{no_room}; {ASK}").stdout == "1 0\n"
    assert run(core, ASK).stdout == "1 0\n"

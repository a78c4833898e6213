"""The layers of the source, and the docs."""

import ast
import re
import shlex
from pathlib import Path

import pytest

from duckclust import reference
from duckclust.cli.main import main

ROOT = Path(__file__).parents[1]
# Each layer imports only from those before it.
LAYERS = ["errors", "sqltext", "extras", "palette", "core", "design", "files", "models", "spec", "engine", "transport"]
LAYERS += ["functions", "connection", "integrations", "__init__", "embedded", "reference", "plot"]
LAYERS += ["study", "paygap", "cli", "__main__"]


def imports(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_dependencies_point_one_way():
    for path in (ROOT / "duckclust").rglob("*.py"):
        layer = path.relative_to(ROOT / "duckclust").with_suffix("").parts[0]
        for name in imports(path):
            package, part, *_ = [*name.split("."), "__init__"]
            if package == "duckclust":
                assert LAYERS.index(part if part in LAYERS else "__init__") <= LAYERS.index(layer), (path, name)
            assert layer != "core" or package != "pyarrow", (path, name)
            assert layer not in ("core", "design", "models", "spec", "engine", "functions") or package != "duckdb", path
            assert layer != "engine" or part != "sqltext", path


def test_the_reference_is_current():
    written = (ROOT / "docs/reference.md").read_text(encoding="utf-8")
    assert written == reference.page(), "Run: python -m duckclust.reference > docs/reference.md"


@pytest.mark.parametrize("page", ["README.md", "docs/guide.md", "docs/models.md", "docs/pay-gap.md", "docs/payroll.md"])
def test_the_docs_run_and_show_their_true_results(con, page, tmp_path, monkeypatch, capsys):
    """A `sql` block is run, and a table straight after it must be its result. A `python` block may prepare `con`.

    A `console` block is a command, and then some of what it prints.
    """
    blocks = re.findall(
        r"```(sql|python|console)\n(.*?)```\n\n?((?:\|.*?\n)*)", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL
    )
    monkeypatch.chdir(tmp_path)
    scope = {"con": con}
    assert blocks
    for language, code, table in blocks:
        if language == "python":
            exec(code, scope)
        elif language == "console":
            command, *printed = code.splitlines()
            assert main(shlex.split(command.removeprefix("$ duckclust"))) == 0
            assert " ".join(printed) in " ".join(capsys.readouterr().out.split())
        else:
            result = reference.result(scope["con"], code)
            assert not table or table.strip() == result


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), (page, target)


def test_no_property_holds_a_lock_for_its_whole_class():
    """`core/lazy.py` says why."""
    assert not [path for path in (ROOT / "duckclust").rglob("*.py") if "cached_property" in path.read_text("utf-8")]

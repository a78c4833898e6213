"""The layers of the source, and the docs."""

import ast
import re
import shlex
from pathlib import Path

import pytest
from support import refused

from duckclust import reference
from duckclust.cli.main import main
from duckclust.functions import FUNCTIONS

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


EXAMPLES = "cli", "guide", "large", "models", "pay-gap", "payroll", "rules", "standard-errors"


@pytest.mark.parametrize("page", ["README.md", *(f"docs/{name}.md" for name in EXAMPLES)])
def test_the_docs_run_and_show_their_true_results(con, page, tmp_path, monkeypatch, capsys):
    """A `sql` block is run. A table straight after it must be its result, and a quotation its error.

    A `python` block may prepare `con`. A `console` block is a command, and then some of what it prints.
    """
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"```(sql|python|console)\n(.*?)```\n\n?((?:[|>].*?\n)*)", text, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    scope = {"con": con}
    assert blocks
    for language, code, shown in blocks:
        if language == "python":
            exec(code, scope)
        elif language == "console":
            command, *printed = code.splitlines()
            assert main(shlex.split(command.removeprefix("$ duckclust"))) == 0
            assert " ".join(printed) in " ".join(capsys.readouterr().out.split())
        elif shown.startswith(">"):
            refused(scope["con"], code, shown.removeprefix(">").strip())
        else:
            result = reference.result(scope["con"], code)
            assert not shown or shown.strip() == result


def anchors(page):
    """As GitHub names a page's headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, path, anchor)


def test_the_readme_names_every_function_and_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert not [function.name for function in FUNCTIONS if f"`{function.name}`" not in readme]
    assert not [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme]


def test_the_docs_say_which_functions_spill_and_which_store_a_model():
    def named(page, start, end):
        passage = (ROOT / "docs" / page).read_text(encoding="utf-8").partition(start)[2].partition(end)[0]
        return {function.name for function in FUNCTIONS if f"`{function.name}`" in passage}

    in_memory = {function.name for function in FUNCTIONS if not function.streams} - {"sample_wages", "model_sql"}
    assert named("large.md", "do not spill", "\n\n") == in_memory
    summarised = {function.name: function.outputs["model"] for function in FUNCTIONS if "model" in function.outputs}
    stored = {name for name, output in summarised.items() if "model" in (column.name for column in output.columns)}
    assert named("models.md", "| Fit |", "\n\n") - {"assign", "project", "predict"} == stored
    assert named("models.md", "with them later", "\n\n") == summarised.keys() - stored


def test_no_property_holds_a_lock_for_its_whole_class():
    """`core/lazy.py` says why."""
    assert not [path for path in (ROOT / "duckclust").rglob("*.py") if "cached_property" in path.read_text("utf-8")]

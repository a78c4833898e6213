"""The study's HTML page, as text and in a browser."""

import base64
import html
import re
import shutil

import pytest

import duckclust
from duckclust.cli.main import main
from duckclust.study import analysis, report
from duckclust.study.records import StudyDesign

SCRIPT, FORMULA, IMAGE = "<script>", "=1+1", '"><img src=x>'
ODD = f"""
    SELECT wage AS "<b>임금", education AS "{SCRIPT}", experience AS "{FORMULA}", 'secret' || id AS person,
        ['{SCRIPT}', '{FORMULA}', '{IMAGE}'][id % 3 + 1] AS "$x$", if(sex = 'male', '</title>', '&amp;') AS sex,
        weight AS "<i>"
    FROM sample_wages(1500)"""


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """The command's report on a file whose names look like markup and formulas."""
    folder = tmp_path_factory.mktemp("private_folder")
    data, page = folder / "a&b.parquet", folder / "report.html"
    with duckclust.connect() as con:
        con.sql(ODD).write_parquet(str(data))
    options = "--wage", "<b>임금", "--features", f"{SCRIPT},{FORMULA},$x$,sex", "--weights", "<i>", "--gap", "sex"
    assert not main(["study", str(data), *options, "--k", "auto", "--html", str(page)])
    return page


def words(page):
    return html.unescape(re.sub(r"<[^>]*>", "", page))


def test_the_page_escapes_names_and_stands_alone(page):
    text = page.read_text("utf-8")
    assert not re.search(r"<script|<img src=x|<b>임금|url\(|@import|https?:|\son\w+=", text)
    assert text.count("</title>") == 1 and text.count("<i>") == text.count("</i>")
    assert all(link.startswith(("#", "data:")) for link in re.findall(r'(?:src|href)="([^"]*)"', text))
    for name in f"$x$={SCRIPT}", f"$x$={FORMULA}", f"$x$={IMAGE}", "sex=&amp;", "Wage study of a&b.parquet":
        assert name in words(text)
    pictures = [base64.b64decode(data).decode() for data in re.findall(r"svg\+xml;base64,([^\"]+)", text)]
    assert len(pictures) == 9 and len(text) < 1_000_000
    assert not any(hidden in part for part in (words(text), *pictures) for hidden in ("private_folder", "secret"))


@pytest.mark.parametrize(
    "design",
    [StudyDesign("wage", ["education", "experience", "sex"]), StudyDesign("wage", ["education"], k=2, levels=True)],
)
def test_the_page_has_the_findings_then_the_plots_tables_and_sql(con, design):
    con.execute("CREATE TABLE source AS SELECT *, 0 AS cluster FROM sample_wages(1000)")
    study = analysis.run(con, design, "wages.csv")
    text = report.render(study)
    sections = dict(re.findall(r'<section id="(\w+)">(.*?)</section>', text, re.S))
    assert list(sections) == ["findings", "plots", "tables", "sql"]
    assert all(sentence in words(sections["findings"]) for sentence in (study.answer, *study.evidence))
    assert sections["plots"].count("<img alt=") == 3 + len(design.features)
    assert all("".join(row) in words(sections["tables"]) for section in study.sections for row in section.rows)
    assert all(statement in words(sections["sql"]) for statement in study.sql)


@pytest.mark.browser
@pytest.mark.parametrize("width", [360, 1200])
def test_a_browser_shows_the_page_with_no_errors_or_requests(page, width):
    from playwright.sync_api import sync_playwright

    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    assert chromium, "chromium must be on PATH"
    messages, requests = [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        tab = browser.new_page(viewport={"width": width, "height": 800})
        for event in "console", "pageerror", "dialog":
            tab.on(event, lambda message: messages.append(message))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri(), wait_until="networkidle")
        assert not messages
        assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
        assert tab.locator("script").count() == 0
        assert {SCRIPT, FORMULA, f"$x$={SCRIPT}", f"$x$={FORMULA}"} <= set(tab.locator("tbody th").all_inner_texts())
        assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 9
        assert tab.evaluate("document.documentElement.scrollWidth") <= width

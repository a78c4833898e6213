"""The study as one HTML page that needs no other file, script or connection."""

import base64
import io
import re
from html import escape
from importlib import resources
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

from duckclust import plot
from duckclust.errors import count
from duckclust.plot.colors import COLORS
from duckclust.plot.rows import MOST_SHOWN
from duckclust.study.numbers import in_words
from duckclust.study.records import Section, Study
from duckclust.study.sections import clusters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12
_WIDTH = 5.2  # Inches. A plot this narrow can still be read on a phone.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_CLUSTER = re.compile(r"cluster ([1-9][0-9]*)")


def render(study: Study) -> str:
    title = escape(f"Wage study of {PureWindowsPath(study.title).name}")  # It parts paths at either slash.
    style = resources.files("duckclust.study").joinpath("report.css").read_text(encoding="utf-8")
    style += "".join(f".c{i}::before {{ background: {color}; }}\n" for i, color in enumerate(COLORS))
    parts = {
        "Findings": _findings(study),
        "Plots": _segments(study) + _slopes(study),
        "Tables": f'<div class="tables">{"".join(map(_table, study.sections))}</div>',
        "SQL": _queries(study),
    }
    links = "".join(f'<a href="#{name.lower()}">{name}</a>' for name in parts)
    body = "\n".join(f'<section id="{name.lower()}"><h2>{name}</h2>\n{part}</section>' for name, part in parts.items())
    return f"""<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}</style>
</head>
<body>
<header><h1>{title}</h1><p>{escape(_method(study))}</p><nav>{links}</nav></header>
<main>
{body}
</main>
<footer>Made with duckclust.</footer>
</body>
</html>
"""


def _method(study: Study) -> str:
    design, sizes = study.design, clusters(study)
    return (
        f"{count(sum(sizes.values()), 'row')} are split into {count(len(sizes), 'cluster')} by k-means, on the "
        f"combinations of {in_words(design.features)} that best separate low, middle and high {design.wage}. "
        f"Then {study.names.outcome} is regressed on those features in each cluster."
        + (f" Rows are weighted by {design.weights}." if design.weights else "")
    )


def _findings(study: Study) -> str:
    return f'<ul class="findings">{"".join(f"<li>{escape(sentence)}</li>" for sentence in study.sentences)}</ul>'


def _segments(study: Study) -> str:
    design, names, rows = study.design, study.names, study.con.table("segments")
    shared: dict[str, Any] = {"label": names.cluster, "weights": design.weights}
    x, y = [*names.axes, names.outcome][:2]
    scatter = plot.scatter(rows, x, y, sample=5000, ax=plot.figure(_WIDTH, 4).subplots(), **shared)
    histogram = plot.histogram(rows, design.wage, log=True, **shared)
    histogram.set_size_inches(_WIDTH, max(histogram.get_figheight(), 4))
    profile = plot.profile(study.con.table("profile"), top=12)
    if len(clusters(study)) <= 4:
        profile.set_figwidth(_WIDTH + 0.4)
    axes = f"{in_words(names.axes)} {'combine' if len(names.axes) > 1 else 'combines'} the features"
    figures = [
        _figure(scatter, "The clusters", f"{axes}, and {x} rises with {design.wage}. Rings mark the centres."),
        _figure(histogram, f"{design.wage} in each cluster", "Bars are shares of the cluster, and lines are medians."),
        _figure(profile, "What sets them apart", "Means and shares. Red is above the overall mean, and blue below."),
    ]
    if "choices" in study.results:
        choices = plot.elbow(study.con.table("choices"), "silhouette", ax=plot.figure(_WIDTH, 3.6).subplots())
        figures.append(_figure(choices, "Choice of k", "The k with the highest silhouette is chosen."))
    return f'<div class="plots">{"".join(figures)}</div>'


def _slopes(study: Study) -> str:
    """A picture for each term, so that they can flow into one column on a phone."""
    estimated = {row["term"] for row in study.results["by_cluster"] if row["estimate"] is not None}
    tests = [test for test in study.results["tests"][1:-1] if test["term"] in estimated]
    if not tests:
        return ""
    clearest = sorted(tests, key=lambda test: 2 if test["p_value"] is None else test["p_value"])[:MOST_PANELS]
    own, pooled = (study.con.table(name).to_arrow_table() for name in ("by_cluster", "pooled"))
    panels = []
    for term in (test["term"] for test in tests if test in clearest):
        ax = plot.figure(3.5, 0.7 + 0.27 * (min(len(clusters(study)), MOST_SHOWN) + 1)).subplots()
        chart = plot.coefficients(own, pooled, terms=term, label=study.names.cluster, ax=ax)
        ax.set_xlabel("")
        image = _image(chart, f"The coefficient of {term} in each cluster")
        panels.append(f"<figure><figcaption><b>{escape(term)}</b></figcaption>{image}</figure>")
    note = "Coefficients with 95% intervals, each on its own scale. The grey band is the pooled regression's interval."
    if len(tests) > MOST_PANELS:
        note += f" Of {len(tests):,} terms, these {MOST_PANELS} have the lowest p for a test that the clusters agree."
    heading = escape(f"Regression of {study.names.outcome} in each cluster")
    return f'<h3>{heading}</h3><p class="note">{note}</p><div class="panels">{"".join(panels)}</div>'


def _figure(chart: "Figure", title: str, caption: str) -> str:
    words = f'<figcaption><h3>{escape(title)}</h3><p class="note">{escape(caption)}</p></figcaption>'
    return f"<figure>{words}{_image(chart, title)}</figure>\n"


def _image(chart: "Figure", description: str) -> str:
    """As an image, an SVG can run nothing, and its ids cannot clash with another's."""
    svg = io.BytesIO()
    chart.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    data = base64.b64encode(svg.getvalue()).decode()
    return f'<img alt="{escape(description)}" src="data:image/svg+xml;base64,{data}">'


def _table(section: Section) -> str:
    head = "".join(f'<th scope="col">{_name(cell)}</th>' for cell in section.header)
    rows = "\n".join(
        f'<tr><th scope="row"{" class=sub" * name.startswith("  ")}>{_name(name)}</th>'
        + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        + "</tr>"
        for name, *cells in section.rows
    )
    note = f'<p class="note">{escape(section.note)}</p>' if section.note else ""
    return (
        f'<div class="{"wide" if len(section.header) > 2 else "narrow"}"><h3>{escape(section.title)}</h3>{note}'
        f'<div class="scroll" tabindex="0"><table><thead><tr>{head}</tr></thead>\n<tbody>{rows}</tbody></table></div>'
        "</div>\n"
    )


def _name(text: str) -> str:
    """A cluster's name gets a dot in the colour that it has in the plots."""
    if found := _CLUSTER.fullmatch(text):
        return f'<span class="dot c{(int(found[1]) - 1) % len(COLORS)}">{text}</span>'
    return escape(text).replace("=", "=<wbr>", 1)  # On a phone, the line breaks before the level.


def _queries(study: Study) -> str:
    note = "Run in order on a duckclust connection, with the data in a table named source, these give every figure."
    steps = []
    for statement in study.sql:
        comment, _, query = statement.partition("\n") if statement.startswith("--") else ("", "", statement)
        steps.append(f"<pre><i>{escape(comment)}</i>\n{escape(query)}</pre>")
    return f'<p class="note">{note}</p>\n' + "\n".join(steps)

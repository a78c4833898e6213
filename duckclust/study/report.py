"""The study as one HTML page that needs no other file, script or connection."""

import base64
import io
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

import jinja2

from duckclust import plot
from duckclust.errors import count
from duckclust.plot.colors import COLORS
from duckclust.plot.rows import MOST_SHOWN
from duckclust.study.numbers import in_words
from duckclust.study.records import Row, Study
from duckclust.study.sections import clusters

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_PANELS = 12
_WIDTH = 5.2  # Inches. A plot this narrow can still be read on a phone.


class _Figure(NamedTuple):
    title: str
    caption: str
    description: str
    svg: str  # In base 64. As an image, an SVG can run nothing, and its ids cannot clash with another's.


def render(study: Study) -> str:
    loader = jinja2.PackageLoader("duckclust.study", ".")
    pages = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    estimated = {row["term"] for row in study.results["by_cluster"] if row["estimate"] is not None}
    tests = [test for test in study.results["tests"][1:-1] if test["term"] in estimated]
    return pages.get_template("report.html").render(
        study=study,
        title=f"Wage study of {PureWindowsPath(study.title).name}",  # It parts paths at either slash.
        method=_method(study),
        colors=COLORS,
        dots={f"cluster {cluster}": (cluster - 1) % len(COLORS) for cluster in clusters(study)},
        plots=_segments(study),
        panels=_slopes(study, tests),
        terms=len(tests),
    )


def _method(study: Study) -> str:
    design, sizes = study.design, clusters(study)
    return (
        f"{count(sum(sizes.values()), 'row')} are split into {count(len(sizes), 'cluster')} by k-means, on the "
        f"combinations of {in_words(design.features)} that best separate low, middle and high {design.wage}. "
        f"Then {study.names.outcome} is regressed on those features in each cluster."
        + (f" Rows are weighted by {design.weights}." if design.weights else "")
    )


def _segments(study: Study) -> list[_Figure]:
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
    return figures


def _slopes(study: Study, tests: list[Row]) -> list[_Figure]:
    """A picture for each term, so that they can flow into one column on a phone."""
    clearest = sorted(tests, key=lambda test: 2 if test["p_value"] is None else test["p_value"])[:MOST_PANELS]
    own, pooled = (study.con.table(name).to_arrow_table() for name in ("by_cluster", "pooled"))
    panels = []
    for term in (test["term"] for test in tests if test in clearest):
        ax = plot.figure(3.5, 0.7 + 0.27 * (min(len(clusters(study)), MOST_SHOWN) + 1)).subplots()
        chart = plot.coefficients(own, pooled, terms=term, label=study.names.cluster, ax=ax)
        ax.set_xlabel("")
        panels.append(_figure(chart, term, "")._replace(description=f"The coefficient of {term} in each cluster"))
    return panels


def _figure(chart: "Figure", title: str, caption: str) -> _Figure:
    svg = io.BytesIO()
    chart.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return _Figure(title, caption, title, base64.b64encode(svg.getvalue()).decode())

"""The study as one HTML page that needs no other file, script or connection."""

import base64
import io
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any, NamedTuple

from duckclust import plot
from duckclust.errors import count
from duckclust.palette import COLORS
from duckclust.plot.rows import MOST_SHOWN
from duckclust.study import pages
from duckclust.study.numbers import in_words
from duckclust.study.records import Study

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
    estimated = {row["term"] for row in study.results["by_cluster"] if row["estimate"] is not None}
    p_values = {test["term"]: test["p_value"] for test in study.results.get("tests", [])}
    slopes = [row["term"] for row in study.results["pooled"] if row["term"] in estimated - {"(intercept)"}]
    return pages.render(
        "duckclust.study",
        "report.html",
        study=study,
        title=f"Wage study of {PureWindowsPath(study.title).name}",  # It parts paths at either slash.
        method=_method(study),
        answer=study.answer,
        cautions=study.cautions,
        evidence=study.evidence,
        sections=study.sections,
        dots={f"cluster {cluster}": (cluster - 1) % len(COLORS) for cluster in study.sizes},
        plots=_segments(study),
        panels=_slopes(study, {term: p_values.get(term) for term in slopes}),
        terms=len(slopes),
    )


def _method(study: Study) -> str:
    design, sizes = study.design, study.sizes
    return (
        f"{count(sum(sizes.values()), 'row')} are split into {count(len(sizes), 'cluster')} by k-means, on the "
        f"combinations of {in_words(design.features)} that best separate low, middle and high {design.wage}. "
        f"Then {study.names.outcome} is regressed on {in_words(list(design.regressors) or ['those features'])} "
        "in each cluster." + (f" Rows are weighted by {design.weights}." if design.weights else "")
    )


def _segments(study: Study) -> list[_Figure]:
    design, names, rows = study.design, study.names, study.con.table("segments")
    shared: dict[str, Any] = {"label": names.cluster, "weights": design.weights}
    x, y = [*names.axes, names.outcome][:2]
    scatter = plot.scatter(rows, x, y, sample=5000, ax=plot.figure(_WIDTH, 4).subplots(), **shared)
    histogram = plot.histogram(rows, design.wage, log=not design.logged, **shared)
    histogram.set_size_inches(_WIDTH, max(histogram.get_figheight(), 4))
    profile = plot.profile(study.con.table("profile"), top=12)
    if len(study.sizes) <= 4:
        profile.set_figwidth(_WIDTH + 0.4)
    axes = " ".join(_axis(study, component) for component in range(1, len(names.axes) + 1))
    figures = [
        _figure(scatter, "The clusters", f"{axes} Rings mark the centres."),
        _figure(histogram, f"{design.wage} in each cluster", "Bars are shares of the cluster, and lines are medians."),
        _figure(profile, "What sets them apart", "Means and shares. Red is above the overall mean, and blue below."),
    ]
    if "choices" in study.results:
        choices = plot.elbow(study.con.table("choices"), "silhouette", ax=plot.figure(_WIDTH, 3.6).subplots())
        figures.append(_figure(choices, "Choice of k", "The k with the highest silhouette is chosen."))
    return figures


def _axis(study: Study, component: int) -> str:
    """Its largest loadings, in words."""
    rows = [row for row in study.results["loadings"] if row["component"] == component and row["std_loading"]]
    rows.sort(key=lambda row: -abs(row["std_loading"]))
    main = [row for row in rows[:3] if abs(row["std_loading"]) >= abs(rows[0]["std_loading"]) / 3]
    rising, falling = ([row["feature"] for row in main if sign * row["std_loading"] > 0] for sign in (1, -1))
    moves = [f"{verb} with {in_words(own)}" for verb, own in {"rises": rising, "falls": falling}.items() if own]
    return f"{study.names.axes[component - 1]} {', and '.join(moves)}."


def _slopes(study: Study, p_values: dict[str, float | None]) -> list[_Figure]:
    """A picture for each term, so that they can flow into one column on a phone."""
    clearest = sorted(p_values, key=lambda term: (term not in study.variables, _rank(p_values[term])))[:MOST_PANELS]
    own, pooled = (study.con.table(name).to_arrow_table() for name in ("by_cluster", "pooled"))
    panels = []
    for term in filter(clearest.__contains__, p_values):
        ax = plot.figure(3.5, 0.7 + 0.27 * (min(len(study.sizes), MOST_SHOWN) + 1)).subplots()
        chart = plot.coefficients(own, pooled, terms=term, label=study.names.cluster, ax=ax)
        ax.set_xlabel("")
        panels.append(_figure(chart, term, "")._replace(description=f"The coefficient of {term} in each cluster"))
    return panels


def _rank(p_value: float | None) -> float:
    return 2 if p_value is None else p_value


def _figure(chart: "Figure", title: str, caption: str) -> _Figure:
    svg = io.BytesIO()
    chart.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return _Figure(title, caption, title, base64.b64encode(svg.getvalue()).decode())

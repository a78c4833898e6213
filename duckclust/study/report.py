"""The study as one HTML page that needs no other file, script or connection."""

import base64
import io
import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any, NamedTuple

from duckclust import plot
from duckclust.errors import count
from duckclust.palette import COLORS
from duckclust.plot.rows import MOST_SHOWN
from duckclust.sqltext import literal
from duckclust.study import effects, pages
from duckclust.study.numbers import in_words
from duckclust.study.records import Study
from duckclust.study.variables import YEAR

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
        title=f"Wage study of {study.title}",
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
        "in each cluster"
        + (f", with fixed effects for {in_words(list(design.absorb))}." if design.absorb else ".")
        + (f" Rows are weighted by {design.weights}." if design.weights else "")
    )


def _segments(study: Study) -> list[_Figure]:
    design, names, rows = study.design, study.names, study.con.table("segments")
    shared: dict[str, Any] = {"label": names.cluster, "weights": design.weights}
    x, y = [*names.axes, names.outcome][:2]
    scatter = plot.scatter(rows, x, y, sample=5000, ax=plot.figure(_WIDTH, 4).subplots(), **shared)
    histogram = plot.histogram(rows, design.wage, log=not design.logged, **shared)
    histogram.set_size_inches(_WIDTH, max(histogram.get_figheight(), 4))
    profile = plot.profile(study.con.sql(f"FROM profile WHERE NOT list_contains({_dates(study)}, feature)"), top=12)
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
    """Its largest loadings, in words. A category of several levels counts as one feature, with no direction."""
    several = [own.name for own in study.variables.values() if own.holds == "category" and own.distinct > 2]
    loadings: dict[str, list[float]] = defaultdict(list)
    for row in study.results["loadings"]:
        if row["component"] == component and row["std_loading"]:
            name = next((name for name in several if row["feature"].startswith(f"{name}=")), row["feature"])
            loadings[name].append(row["std_loading"])
    sizes = {name: math.hypot(*own) for name, own in loadings.items()}
    moves = defaultdict(list)
    for name in sorted(sizes, key=sizes.__getitem__, reverse=True)[:3]:
        if sizes[name] >= max(sizes.values()) / 3:
            moves["varies" if name in several else "rises" if loadings[name][0] > 0 else "falls"].append(name)
    said = ", and ".join(f"{verb} with {in_words(names)}" for verb, names in moves.items())
    return f"{study.names.axes[component - 1]} {said}."


def _slopes(study: Study, p_values: dict[str, float | None]) -> list[_Figure]:
    """A picture for each term, so that they can flow into one column on a phone."""
    clearest = sorted(p_values, key=lambda term: (term not in study.variables, _rank(p_values[term])))[:MOST_PANELS]
    step = f"if(list_contains({_dates(study)}, term), {YEAR}, 1)"
    scaled = ", ".join(f"{step} * {name} AS {name}" for name in ("estimate", "conf_low", "conf_high"))
    tables = (study.con.sql(f"SELECT * REPLACE ({scaled}) FROM {name}") for name in ("by_cluster", "pooled"))
    own, pooled = (table.to_arrow_table() for table in tables)
    panels = []
    for term in filter(clearest.__contains__, p_values):
        ax = plot.figure(3.5, 0.7 + 0.27 * (min(len(study.sizes), MOST_SHOWN) + 1)).subplots()
        chart = plot.coefficients(own, pooled, terms=term, label=study.names.cluster, ax=ax)
        ax.set_xlabel("")
        title = f"{term}, a year later" if effects.is_date(study, term) else term
        panels.append(_figure(chart, title, "")._replace(description=f"The coefficient of {term} in each cluster"))
    return panels


def _dates(study: Study) -> str:
    return literal([name for name in study.variables if effects.is_date(study, name)]) + "::VARCHAR[]"


def _rank(p_value: float | None) -> float:
    return 2 if p_value is None else p_value


def _figure(chart: "Figure", title: str, caption: str) -> _Figure:
    svg = io.BytesIO()
    chart.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return _Figure(title, caption, title, base64.b64encode(svg.getvalue()).decode())

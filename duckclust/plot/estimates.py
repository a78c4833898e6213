"""Regression coefficients with their intervals, by cluster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from duckclust.errors import listing, suggest
from duckclust.functions.regression.equation import INTERCEPT, rebased
from duckclust.plot import canvas
from duckclust.plot.colors import INK, MUTED, Cluster, Colors
from duckclust.plot.rows import Rows

MOST_TERMS = 24
POOLED = Cluster("pooled", 0, INK, "D")

HOLLOW = "A hollow point is measured from another reference level."


class _Estimate(NamedTuple):
    value: float = np.nan
    low: float = np.nan
    high: float = np.nan
    rebased: bool = False  # The cluster lacks the reference level, so this does not compare with the others.


_Fit = tuple[Cluster, dict[str, _Estimate]]


def coefficients(
    table: Any,
    pooled: Any = None,
    *,
    terms: Sequence[str] | str | None = None,
    label: str | None = None,
    columns: int = 3,
    colors: Colors = None,
    ax: Axes | None = None,
) -> Figure:
    """A panel for each term of `regress`, on its own scale, with each cluster's estimate and interval.

    `pooled` is the same regression without `per`. `label` is the `per` column, found by itself if left out.
    `terms` picks the panels (left out: all but the intercept), `columns` to a row. With `ax`, pick one.
    """
    rows = Rows("coefficients", table, "regress")
    fits, note = _read(rows, label or _per_column(rows), colors)
    wanted, cut = choose_terms(rows, list(dict.fromkeys(term for _, fit in fits for term in fit)), terms)
    if pooled is not None:
        fits += _read(Rows("coefficients", pooled, "regress"), None, None)[0]
    down, across = panel_grid(rows, wanted, columns, ax)
    title = rows.names.get("code", "")
    shown = [fit[term] for _, fit in fits for term in wanted if term in fit]
    hollow = HOLLOW if any(found.rebased and np.isfinite(found.value) for found in shown) else ""
    if ax is not None:
        _draw_term(ax, wanted[0], fits, named=True)
        return canvas.finish(ax, f"coefficient of {wanted[0]}", title, [note, hollow])

    margin = 0.5 + 0.075 * max(len(canvas.short(cluster.name)) for cluster, _ in fits)
    chart = canvas.figure(margin + max(2.3 * across, 4), 0.35 + down * (0.85 + 0.26 * len(fits)))
    for i, term in enumerate(wanted):
        panel = chart.add_subplot(down, across, i + 1)
        _draw_term(panel, term, fits, named=i % across == 0)
        canvas.name_panel(panel, term)
        canvas.finish(panel, "", title if i % across == 0 else "")
    return canvas.finish_panels(panel, ["Estimates with their confidence intervals.", note, cut, hollow])


def _per_column(rows: Rows) -> str | None:
    """`regress` puts it just before `term`."""
    first = rows.columns[0]
    return "cluster" if rows.has("cluster") else first if rows.columns[1:2] == ["term"] else None


def _read(rows: Rows, label: str | None, colors: Colors) -> tuple[list[_Fit], str]:
    found = read_terms(rows, None, label, colors, "Name the per column in label, and give pooled no per.")
    codes, note = rows.largest_by_n()
    fits: dict[int, dict[str, _Estimate]] = {code: {} for code in codes}
    for i in np.flatnonzero(np.isin(found["code"], codes)):
        values = (found[name][i] for name in ("estimate", "low", "high", "rebased"))
        fits[found["code"][i]][found["term"][i]] = _Estimate(*values)
    return [(rows.clusters[code] if label else POOLED, fit) for code, fit in fits.items()], note


def read_terms(rows: Rows, quantile: str | None, label: str | None, colors: Colors, cure: str) -> dict[str, np.ndarray]:
    """A table of terms, with its quantile as `share`. `cure` is the advice for a table that has several fits."""
    numbers = {"share": quantile, "estimate": "estimate", "low": "conf_low", "high": "conf_high", **rows.optional("n")}
    rows.read(numbers, {"term": "term", **rows.optional("reference")}, label, colors)
    rows.require_one_fit("code, share, term", "a term", cure)
    found = rows.query("FROM drawn WHERE term NOT NULL")
    rows.require("an estimate", np.isfinite(found["estimate"]).any())
    found["rebased"] = np.array(rebased(found["code"], found["term"], found["reference"]))
    return found


def choose_terms(rows: Rows, known: list[str], terms: Sequence[str] | str | None) -> tuple[list[str], str]:
    if not terms:
        slopes = [term for term in known if term != INTERCEPT] or known
        cut = f"The first {MOST_TERMS} of {len(slopes):,} terms." if len(slopes) > MOST_TERMS else ""
        return slopes[:MOST_TERMS], cut
    wanted = [terms] if isinstance(terms, str) else list(terms)
    for term in wanted:
        if term not in known:
            raise rows.refusal(f"the table has no term {term!r}. It has {listing(known)}.{suggest(term, known)}")
    return wanted, ""


def panel_grid(rows: Rows, wanted: list[str], columns: int, ax: Axes | None) -> tuple[int, int]:
    """How many panels go down, and how many across."""
    if ax is not None and len(wanted) > 1:
        raise rows.refusal(f"ax has room for one term, so name one in terms: {listing(wanted)}.")
    if columns < 1:
        raise rows.refusal(f"columns must be at least 1, but is {columns}.")
    down = -(-len(wanted) // columns)
    return down, -(-len(wanted) // down)


def _draw_term(ax: Axes, term: str, fits: list[_Fit], named: bool) -> None:
    canvas.start(ax, grid="x")
    ax.axvline(0, color=MUTED, linewidth=0.9)
    for row, (cluster, fit) in enumerate(fits):
        estimate, low, high, hollow = fit.get(term, _Estimate())
        if np.isnan(estimate):
            middle = {"xycoords": ("axes fraction", "data"), "ha": "center", "va": "center", "color": MUTED}
            canvas.tag(ax, "not estimated", (0.5, row), (0, 0), style="italic", backgroundcolor="white", **middle)
            continue
        if np.isfinite([low, high]).all():
            ax.hlines(row, low, high, color=cluster.color, linewidth=2)
            if cluster is POOLED and len(fits) > 1:
                ax.axvspan(low, high, color=INK, alpha=0.08, linewidth=0)
        [point] = ax.plot(estimate, row, color=cluster.color, marker=cluster.marker)
        point.set(markersize=4.5 if cluster is POOLED else 5.5, markerfacecolor="white" if hollow else cluster.color)
    ax.use_sticky_edges = False
    ax.margins(x=0.08)
    ax.set_ylim(len(fits) - 0.4, -0.6)
    ax.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 4, 5, 10]))
    canvas.name_rows(ax, range(len(fits)), [cluster.name if named else "" for cluster, _ in fits])

"""Quantile regression coefficients across the distribution."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from duckclust.plot import canvas
from duckclust.plot.colors import COLORS, INK, MUTED, Cluster, Colors
from duckclust.plot.estimates import HOLLOW, choose_terms, panel_grid, read_terms
from duckclust.plot.rows import Rows, by_code

MOST_GROUPS = 6  # More bands than this hide each other.
ALL = Cluster("all", 0, COLORS[0], "o")

_MOST_MARKED = 25  # Quantiles on a curve.


class _Curves(NamedTuple):
    """A table's rows, by group, term and quantile."""

    rows: Rows
    found: dict[str, np.ndarray]

    def of(self, term: str, code: int | None) -> dict[str, np.ndarray]:
        own = (self.found["term"] == term) & (self.found["code"] == code)
        return {name: values[own] for name, values in self.found.items()}


def quantiles(
    table: Any,
    ols: Any = None,
    *,
    terms: Sequence[str] | str | None = None,
    label: str | None = None,
    columns: int = 3,
    colors: Colors = None,
    ax: Axes | None = None,
) -> Figure:
    """A panel for each term of `regress_quantile`, with its estimate and interval at each quantile.

    `ols` is the same equation from `regress`, with the same `per` or none, and is drawn as dashed lines.
    `label` is the `per` column, found by itself if left out. `terms` picks the panels (left out: all but the
    intercept), `columns` to a row. With `ax`, pick one.
    """
    rows = Rows("quantiles", table, "regress_quantile")
    label = label or (rows.columns[0] if rows.columns[1:3] == ["quantile", "term"] else None)
    curves = _read(rows, "quantile", label, colors)
    sizes = by_code(
        rows.query("SELECT code, coalesce(max(n), 0) AS n FROM drawn WHERE estimate NOT NULL GROUP BY 1"), "n"
    )
    codes, left_out = rows.largest(sizes, MOST_GROUPS)
    groups = {code: rows.clusters[code] if label else ALL for code in codes}
    wanted, cut = choose_terms(rows, list(dict.fromkeys(curves.found["term"])), terms)
    means = None if ols is None else _read_means(Rows("quantiles", ols, "regress"), label, colors)

    down, across = panel_grid(rows, wanted, columns, ax)
    panels = [ax] if ax else _panels(len(wanted), down, across, bool(label))
    for panel, term in zip(panels, wanted, strict=True):
        _draw_term(panel, term, curves, groups)
        if means:
            _draw_means(panel, term, means, list(groups.values()))
    if label:
        entries = [(group.name, group.color, group.marker) for group in groups.values()]
        canvas.legend(panels[across - 1], rows.names["code"], entries)
    notes = [*_remarks(curves, wanted, codes, means is not None), left_out, cut]
    if ax:
        return canvas.finish(ax, "quantile", f"coefficient of {wanted[0]}", notes)
    for i, (panel, term) in enumerate(zip(panels, wanted, strict=True)):
        canvas.name_panel(panel, term)
        canvas.finish(panel, "quantile" if i + across >= len(wanted) else "")
    return canvas.finish_panels(panels[0], ["Estimates with their pointwise confidence intervals.", *notes])


def _read(rows: Rows, quantile: str | None, label: str | None, colors: Colors) -> _Curves:
    return _Curves(rows, read_terms(rows, quantile, label, colors, "Name the per column in label."))


def _read_means(rows: Rows, label: str | None, colors: Colors) -> _Curves:
    return _read(rows, None, label if label and rows.has(label) else None, colors)


def _panels(count: int, down: int, across: int, legend: bool) -> list[Axes]:
    chart = canvas.figure(max(3.0 * across, 4.8) + (1.2 if legend else 0.0), 0.7 + 2.4 * down)
    return [chart.add_subplot(down, across, i + 1) for i in range(count)]


def _draw_term(ax: Axes, term: str, curves: _Curves, groups: dict[int, Cluster]) -> None:
    canvas.start(ax)
    for code, group in groups.items():
        own = curves.of(term, code)
        share, estimate, low, high = (
            own[name][np.argsort(own["share"])] for name in ("share", "estimate", "low", "high")
        )
        ax.fill_between(share, low, high, color=group.color, alpha=0.18, linewidth=0)
        known = np.pad(np.isfinite(low), 1)
        lone = known[1:-1] & ~known[:-2] & ~known[2:]  # A band needs two neighbours.
        ax.vlines(share[lone], low[lone], high[lone], color=group.color, alpha=0.4, linewidth=3)
        hollow = own["rebased"].any()
        marker = group.marker if len(share) <= _MOST_MARKED or hollow else ""
        [line] = ax.plot(share, estimate, color=group.color, linewidth=1.6, marker=marker, markersize=4)
        line.set_markerfacecolor("white" if hollow else group.color)
    if not any(np.isfinite(curves.of(term, code)["estimate"]).any() for code in groups):
        canvas.tag(ax, "not estimated", (0.5, 0.5), (0, 0), xycoords="axes fraction", ha="center", color=MUTED)
        ax.set_yticks([])
    else:
        ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        if ax.dataLim.ymin <= 0 <= ax.dataLim.ymax:  # Forcing zero into view would flatten the curve.
            ax.axhline(0, color=MUTED, linewidth=0.9, zorder=1)
    ax.set(xlim=(0, 1), xticks=np.linspace(0, 1, 5))


def _draw_means(ax: Axes, term: str, means: _Curves, groups: list[Cluster]) -> None:
    """A line for each group or, from a pooled fit, one line with its interval."""
    if "code" not in means.rows.names:
        own = means.of(term, 0)
        for estimate, low, high in zip(own["estimate"], own["low"], own["high"], strict=True):
            if np.isfinite(estimate):
                ax.axhline(estimate, **canvas.DASHED)
            if np.isfinite([low, high]).all():
                ax.axhspan(low, high, color=INK, alpha=0.08, linewidth=0)
        ax.use_sticky_edges = False
        return
    codes = {cluster.value: code for code, cluster in enumerate(means.rows.clusters)}
    for group in groups:
        for estimate in filter(np.isfinite, means.of(term, codes.get(group.value))["estimate"]):
            ax.axhline(estimate, **canvas.DASHED).set_color(group.color)


def _remarks(curves: _Curves, terms: list[str], codes: list[int], has_means: bool) -> list[str]:
    found = curves.found
    shown = np.isin(found["term"], terms) & np.isin(found["code"], codes) & np.isfinite(found["estimate"])
    return [
        "A dashed line is least squares." if has_means else "",
        "A point with no band has no valid interval." if np.isnan(found["low"][shown]).any() else "",
        HOLLOW if found["rebased"][shown].any() else "",
    ]

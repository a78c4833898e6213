"""The histogram of a column in each cluster."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from duckclust.errors import count
from duckclust.plot import canvas
from duckclust.plot.colors import INK, Colors
from duckclust.plot.rows import Rows, by_code, names, weight

TAIL = 0.005  # The share of a cluster, at each end, that may lie off the axis.


def histogram(
    table: Any,
    value: str = "wage",
    *,
    label: str = "cluster",
    weights: str | None = None,
    bins: int = 40,
    log: bool = False,
    colors: Colors = None,
    ax: Axes | None = None,
) -> Figure:
    """A histogram for each cluster, as shares of that cluster on one scale, with its median.

    Far tails are left off, and counted in a note. `log` gives a logarithmic axis, which suits wages.
    """
    rows = Rows("histogram", table).read({"x": value, "w": weights}, label=label, colors=colors)
    if not 1 <= bins <= 1000:
        raise rows.refusal(f"bins must be from 1 to 1,000, but is {bins}.")
    w = weight(rows)
    used = f"(SELECT code, x, {w} AS w FROM drawn WHERE code >= 0 AND {w} > 0 AND x IS NOT NULL)"
    found = _summary(rows, used, log)
    codes, note = rows.largest(by_code(found, "n"))
    found = {name: values[np.isin(found["code"], codes)] for name, values in found.items()}
    rows.require(f"{value!r} above 0, as log needs", not np.isnan(found["least"]).all())
    edges = _edges(found, bins, log)
    counts = _count(rows, used, edges, log)
    counts = {name: values[np.isin(counts["code"], codes)] for name, values in counts.items()}
    inside = counts["bin"] >= 0
    shares = np.zeros((len(codes), len(edges) - 1))
    shares[np.searchsorted(codes, counts["code"][inside]), counts["bin"][inside]] = counts["w"][inside]
    shares /= found["w"][:, None]

    ax = canvas.start(ax, min(1.1 + 0.95 * len(codes), max(5.5, 1.1 + 0.33 * len(codes))), grid="x")
    floors = np.arange(len(codes))[::-1]
    for code, floor, heights, median in zip(codes, floors, shares / shares.max(), found["median"], strict=True):
        color = rows.clusters[code].color
        ax.stairs(floor + 0.86 * heights, edges, baseline=floor, fill=True, color=color, linewidth=0)
        ax.hlines(floor, edges[0], edges[-1], color=color, linewidth=0.8)
        if median >= edges[0]:
            ax.vlines(median, floor, floor + 0.9, color=INK, linewidth=1.1)
        caption = "median\n" if code == codes[0] or len(codes) <= 8 else ""
        canvas.beside(ax, caption + canvas.number(median), floor + 0.4)
    if log:
        _log_axis(ax, edges)
    ax.set(xlim=(edges[0], edges[-1]), ylim=(-0.06, len(codes)))
    canvas.name_rows(ax, (floors + 0.4).tolist(), names(rows, codes))
    off = int(counts["n"][~inside].sum())
    notes = [note, f"Off the axis: {count(off, 'row')} of {found['n'].sum():,}." if off else ""]
    return canvas.finish(ax, rows.names["x"] + (" (log scale)" if log else ""), rows.names["code"], notes)


def _summary(rows: Rows, used: str, log: bool) -> dict[str, np.ndarray]:
    """The median is weighted. Where exactly half lies on each side of a gap, it is the gap's middle."""
    placed = "x > 0" if log else "true"
    return rows.query(f"""
        WITH ranked AS (
            SELECT *, sum(w) OVER (PARTITION BY code ORDER BY x ROWS UNBOUNDED PRECEDING)
                / sum(w) OVER (PARTITION BY code) AS below
            FROM (SELECT code, x, sum(w) AS w, count(*) AS n FROM {used} GROUP BY ALL))
        SELECT code, sum(n)::BIGINT AS n, sum(w) AS w, bool_and(x = round(x)) AS whole,
            (min(x) FILTER (below >= 0.5 - 1e-12) + min(x) FILTER (below > 0.5 + 1e-12)) / 2 AS median,
            min(x) FILTER ({placed}) AS least, max(x) FILTER ({placed}) AS most,
            min(x) FILTER ({placed} AND below >= {TAIL}) AS low,
            min(x) FILTER ({placed} AND below >= {1 - TAIL}) AS high
        FROM ranked GROUP BY code ORDER BY code""")


def _edges(found: dict[str, np.ndarray], bins: int, log: bool) -> np.ndarray:
    ends = [np.nanmin(found["least"]), np.nanmax(found["most"])]
    body = [np.nanmin(np.append(found["low"], ends[1])), np.nanmax(np.append(found["high"], ends[0]))]
    (least, most), (low, high) = np.log([ends, body]) if log else (ends, body)
    slack = 0.15 * (high - low) if high > low else np.inf  # A tail this short is drawn whole.
    low, high = least if low - least <= slack else low, most if most - high <= slack else high
    if found["whole"].all() and not log:  # Each bar gets as many whole numbers as the next.
        width = np.ceil((high - low + 1) / bins)
        return low - 0.5 + width * np.arange(np.ceil((high - low + 1) / width) + 1)
    edges = np.linspace(low, high, bins + 1) if high > low else low + np.array([-0.5, 0.5]) * max(abs(low), 1)
    return np.exp(edges) if log else edges


def _count(rows: Rows, used: str, edges: np.ndarray, log: bool) -> dict[str, np.ndarray]:
    """Each cluster's weight in each bin. Bin -1 is off the axis."""
    low, high = (f"{float(end)!r}::DOUBLE" for end in (np.log(edges) if log else edges)[[0, -1]])
    bins, x = len(edges) - 1, "ln(CASE WHEN x > 0 THEN x END)" if log else "x"
    return rows.query(f"""
        SELECT code, count(*) AS n, sum(w) AS w,
            CASE WHEN part BETWEEN -1e-9 AND 1 + 1e-9
                THEN least(greatest(floor(part * {bins}), 0), {bins - 1})::INTEGER ELSE -1 END AS bin
        FROM (SELECT *, ({x} - ({low})) / ({high} - ({low})) AS part FROM {used}) GROUP BY code, bin""")


def _log_axis(ax: Axes, edges: np.ndarray) -> None:
    ax.set_xscale("log")
    decades = np.log10(edges[-1] / edges[0])
    if decades > 0.5:
        ax.xaxis.set_major_locator(LogLocator(subs=(1,) if decades > 3 else (1, 3) if decades > 2 else (1, 2, 5)))
    else:  # So short a log axis is nearly linear.
        ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.12g}"))

"""The curves that help to judge a clustering: elbow, silhouette and k-distance."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from duckclust.plot import canvas
from duckclust.plot.colors import INK, MUTED, Colors
from duckclust.plot.rows import Rows, by_code, names


def elbow(table: Any, y: str = "inertia", *, ax: Axes | None = None) -> Figure:
    """A column of `choose_k` against k. Inertia has its elbow marked, and the gap its errors and its choice."""
    rows = Rows("elbow", table, "choose_k")
    rows.read({"k": "k", "y": y, **rows.optional("is_elbow", "is_gap_choice", "gap_se")})
    rows.require_one_fit("k", "a k")
    found = rows.query("SELECT * FROM drawn WHERE y IS NOT NULL ORDER BY k")
    k, values, figure = found["k"], found["y"], rows.names["y"].lower()
    hint = " (it needs gap := true)" if figure == "gap" else ""
    rows.require(f"a value of {y!r}{hint}", len(k))
    ax = canvas.start(ax, 3.6)
    ax.plot(k, values, color=INK, linewidth=1.5, marker="o" if len(k) <= 40 else "", markersize=4.5)
    if figure == "gap":
        ax.vlines(k, values - found["gap_se"], values + found["gap_se"], color=MUTED, linewidth=1)
    if figure in ("inertia", "gap"):
        flag, word = ("is_elbow", "elbow") if figure == "inertia" else ("is_gap_choice", "chosen")
        side, across = ("left", 9) if figure == "inertia" else ("right", -9)  # Clear of a falling or a rising curve.
        for i in np.flatnonzero(found[flag] == 1):
            ax.plot(k[i], values[i], "o", markersize=13, markerfacecolor="none", markeredgecolor=INK)
            canvas.tag(ax, f"{word}: k = {k[i]:.0f}", (k[i], values[i]), (across, 8), fontsize=canvas.SIZE, ha=side)
    if figure == "inertia":
        ax.set_ylim(bottom=0)
    canvas.whole_ticks(ax.xaxis)
    if len(k) <= 15:
        ax.set_xticks(k)
    return canvas.finish(ax, "number of clusters, k", rows.names["y"])


def silhouette(
    table: Any, value: str = "silhouette", *, label: str = "cluster", colors: Colors = None, ax: Axes | None = None
) -> Figure:
    """Each cluster's scores from `silhouette`, best first, in a band as tall as its rows are many."""
    rows = Rows("silhouette", table, "silhouette").read({"y": value}, label=label, colors=colors)
    means = rows.query("SELECT code, count(*) AS n, avg(y) AS mean FROM drawn WHERE y + code IS NOT NULL GROUP BY code")
    sizes, mean = by_code(means, "n"), by_code(means, "mean")
    codes, note = rows.largest(sizes)
    curve, total = _sorted(rows, "code", 150), sum(sizes[code] for code in codes)
    ax = canvas.start(ax, max(canvas.HEIGHT, 1 + 0.3 * len(codes)), grid="x")
    least = total * min(0.05, 0.6 / len(codes))  # Room for a name beside the smallest band.
    top, middles = 0.0, []
    for code in codes:
        own, n = curve["code"] == code, sizes[code]
        room, scores = max(n, least) + least / 3, curve["y"][own]
        depth = top + (room + n) / 2 - np.append(0, curve["place"][own])
        ax.fill_betweenx(depth, 0, np.append(scores[0], scores), color=rows.clusters[code].color, linewidth=0.5)
        middles.append(top + room / 2)
        canvas.beside(ax, f"{_score(mean[code])}  n = {n:,}", middles[-1])
        top += room
    overall = np.average(means["mean"], weights=means["n"] * (means["code"] >= 0))
    ax.axvline(overall, **canvas.DASHED)
    canvas.tag(ax, f"mean {_score(overall)}", (overall, 0), (0, 3), ha="center", va="bottom", annotation_clip=False)
    ax.set(xlim=(min(curve["y"].min() - 0.02, -0.1), max(curve["y"].max(), 1)), ylim=(top, 0))
    canvas.name_rows(ax, middles, names(rows, codes))
    return canvas.finish(ax, rows.names["y"], rows.names["code"], [note])


def k_distance(table: Any, value: str = "knn_distance", *, eps: float | None = None, ax: Axes | None = None) -> Figure:
    """The distances from `knn_distance` in rising order. `eps` draws a line, with the share of rows up to it."""
    rows = Rows("k_distance", table, "knn_distance").read({"y": value})
    curve = _sorted(rows, "1", 500)
    rows.require(f"a value of {value!r}", len(curve["y"]))
    ax = canvas.start(ax, 3.6)
    ax.plot(curve["place"], curve["y"], color=INK, linewidth=1.6, marker="o" if len(curve["y"]) < 30 else "")
    if eps is not None:
        within = rows.query(f"SELECT count(*) AS n FROM drawn WHERE y <= '{float(eps)!r}'::DOUBLE")["n"][0]
        canvas.rule(ax, eps, f"eps = {eps:.3g}: {within:,} of {curve['place'][-1]:,} rows are within it")
    ax.set_ylim(bottom=0)
    canvas.whole_ticks(ax.xaxis)
    return canvas.finish(ax, "rows, in order of distance", rows.names["y"])


def _score(value: float) -> str:
    return f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")


def _sorted(rows: Rows, group: str, points: int) -> dict[str, np.ndarray]:
    """Evenly spaced places in each group's sorted values, and more at both ends, where curves are steep."""
    return rows.query(f"""
        SELECT code, y, row_number() OVER (PARTITION BY {group} ORDER BY y) AS place,
            count(*) OVER (PARTITION BY {group}) AS n
        FROM drawn WHERE y IS NOT NULL AND code >= 0
        QUALIFY place * {points} // n > (place - 1) * {points} // n
            OR bit_count(place) = 1 OR bit_count(n + 1 - place) = 1
        ORDER BY code, place""")

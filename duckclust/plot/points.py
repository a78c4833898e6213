"""The scatter of rows by cluster."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from duckclust.plot import canvas
from duckclust.plot.colors import NOISE, Colors
from duckclust.plot.rows import Rows, by_code, weight

FEWEST = 20  # Rows that a sample keeps of each cluster, so that small ones do not vanish.
MOST_JITTERED = 100  # Distinct values.


def scatter(
    table: Any,
    x: str,
    y: str,
    *,
    label: str = "cluster",
    centers: Any = True,
    weights: str | None = None,
    sample: int = 10_000,
    jitter: bool = True,
    colors: Colors = None,
    ax: Axes | None = None,
) -> Figure:
    """Rows on two columns, coloured by cluster, with the centres marked and noise in grey.

    `centers` is True for each cluster's mean under `weights`, False for none, or an `output := 'centers'` table.
    About `sample` rows are drawn. `jitter` spreads a column of few whole numbers, whose rows would hide each other.
    """
    rows = Rows("scatter", table).read({"x": x, "y": y, "w": weights}, label=label, colors=colors)
    if sample < 1:
        raise rows.refusal(f"sample must be at least 1, but is {sample}.")
    w, placed = weight(rows), "drawn WHERE x IS NOT NULL AND y IS NOT NULL"
    means = rows.query(
        f"SELECT code, count(*) AS n, sum(x * {w}) / sum({w}) AS x, sum(y * {w}) / sum({w}) AS y "
        f"FROM {placed} GROUP BY code ORDER BY code"
    )
    sizes, total = by_code(means, "n"), int(means["n"].sum())
    rows.require(f"both {rows.names['x']!r} and {rows.names['y']!r}", total)
    fewest = min(FEWEST, max(sample // len(sizes), 1))
    points = rows.query(f"""
        SELECT code, x, y FROM (SELECT *, hash(row_number() OVER ()) AS lot FROM {placed})
        QUALIFY row_number() OVER (PARTITION BY code ORDER BY lot)
            <= greatest({fewest}, round(count(*) OVER (PARTITION BY code) * {sample / total!r}::DOUBLE))
        ORDER BY code >= 0, hash(lot)""")
    shown = len(points["code"])
    notes = [f"A sample of {shown:,} of {total:,} rows." if shown < total else ""]
    ax = canvas.start(ax, 4.4, grid="xy")
    moved = [canvas.short(rows.names[role]) for role in "xy" if jitter and _spread(ax, points, role)]
    notes.append(f"Jittered in {' and '.join(moved)}." if moved else "")
    notes.append("A point's area grows with its rows." if _stack(points) else "")
    _draw_points(ax, rows, points)
    if centers is not False and centers is not None:
        _draw_centers(ax, rows, sizes, _means(means) if centers is True else _given(rows, centers, label))
    _list(ax, rows, sizes, "noise" if rows.has(f"{label}_role") or rows.has(f"{label}_probability") else "none")
    return canvas.finish(ax, rows.names["x"], rows.names["y"], notes)


def _spread(ax: Axes, points: dict[str, np.ndarray], role: str) -> bool:
    values, levels = points[role], np.unique(points[role])
    if (levels % 1).any() or not 1 < len(levels) <= min(MOST_JITTERED, len(values) / 5):
        return False
    reach = 0.5 * np.diff(levels).min()
    points[role] = values + np.random.default_rng("xy".index(role)).uniform(-reach, reach, len(values))
    canvas.whole_ticks(getattr(ax, f"{role}axis"))
    return True


def _stack(points: dict[str, np.ndarray]) -> bool:
    """Where most rows would hide under their copies, keep one of each and set its `area`."""
    places = np.column_stack([points["code"], points["x"], points["y"]])
    _, first, copies = np.unique(places, axis=0, return_index=True, return_counts=True)
    if len(first) > len(places) / 4:
        return False
    order = np.argsort(-copies, kind="stable")
    points.update({name: values[first[order]] for name, values in points.items()})
    points["area"] = np.maximum(copies[order] / copies.max() * np.interp(len(first), (30, 1000), (300, 50)), 6)
    return True


def _draw_points(ax: Axes, rows: Rows, points: dict[str, np.ndarray]) -> None:
    """In random order, so that no cluster covers another. Many points become one image within an SVG."""
    code, n = points["code"], len(points["code"])
    fills = to_rgba_array([*(cluster.color for cluster in rows.clusters), NOISE])[code]
    markers = np.array([*(cluster.marker for cluster in rows.clusters), "X"])[code]
    area = points.get("area", np.full(n, np.interp(np.log10(n), (2, 4), (30, 7))))
    alpha = np.interp(np.log10(n), (2, 4), (0.8, 0.55))
    for marker in dict.fromkeys(markers.tolist()):
        own = markers == marker
        size = area[own] * (1.6 if marker == "X" else 1)
        x, y = points["x"][own], points["y"][own]
        ax.scatter(x, y, size, fills[own], marker=marker, alpha=alpha, linewidths=0, rasterized=n > 300)


def _means(means: dict[str, np.ndarray]) -> dict[int, tuple[float, float]]:
    x, y = by_code(means, "x"), by_code(means, "y")
    return {code: (x[code], y[code]) for code in x}


def _given(rows: Rows, centers: Any, label: str) -> dict[int, tuple[float, float]]:
    given = Rows("scatter", centers, "a call with output := 'centers'")
    given.read({"center": "center"}, {"feature": "feature"}, label)
    given.require_one_fit("code, feature", "in centers, a cluster's feature")
    found = given.query("SELECT * FROM drawn WHERE code >= 0")
    values = [given.clusters[code].value for code in found["code"]]
    at = dict(zip(zip(values, found["feature"], strict=True), found["center"], strict=True))
    for name in rows.names["x"], rows.names["y"]:
        if name not in found["feature"]:
            raise rows.refusal(f"centers has no feature {name!r}. Leave centers out, to mark the means.")
    return {
        code: (at.get((cluster.value, rows.names["x"]), np.nan), at.get((cluster.value, rows.names["y"]), np.nan))
        for code, cluster in enumerate(rows.clusters)
    }


def _draw_centers(ax: Axes, rows: Rows, sizes: dict[int, int], centers: dict[int, tuple[float, float]]) -> None:
    """A badge with the cluster's number, which tells clusters apart where colour does not."""
    for code in rows.largest(sizes)[0] if max(sizes) >= 0 else []:
        cluster, (x, y) = rows.clusters[code], centers[code]
        if np.isfinite([x, y]).all():
            named = len(cluster.name) <= 2
            [badge] = ax.plot(x, y, "o", color=cluster.color, markerfacecolor="white", markeredgewidth=2)
            badge.set_markersize(17 if named else 11)
            badge.set_path_effects([withStroke(linewidth=4, foreground="white")])
            if named:
                canvas.tag(ax, cluster.name, (x, y), (0, 0), ha="center", va="center_baseline", weight="bold")


def _list(ax: Axes, rows: Rows, sizes: dict[int, int], unlabelled: str) -> None:
    listed = [rows.clusters[code] for code in rows.largest(sizes, canvas.MOST_LISTED)[0]] if max(sizes) >= 0 else []
    entries = [(cluster.name, cluster.color, cluster.marker) for cluster in listed]
    if more := len(sizes) - (-1 in sizes) - len(listed):
        entries.append((f"{more:,} more", NOISE, ""))
    if -1 in sizes:
        entries.append((unlabelled, NOISE, "X"))
    canvas.legend(ax, rows.names["code"], entries)

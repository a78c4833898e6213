"""The heat map of what sets each cluster apart."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from duckclust.plot import canvas
from duckclust.plot.colors import INK, MUTED, Colors, ink_on
from duckclust.plot.rows import Rows, names


def profile(table: Any, *, top: int = 20, colors: Colors = None, ax: Axes | None = None) -> Figure:
    """The means from `cluster_profile`, shaded by `std_diff`. Of many features, the `top` that differ most."""
    rows = Rows("profile", table, "cluster_profile")
    numbers = {"mean": "mean", "std_diff": "std_diff", **rows.optional("n")}
    rows.read(numbers, {"feature": "feature", **rows.optional("level")}, "cluster", colors)
    if top < 1:
        raise rows.refusal(f"top must be at least 1, but is {top}.")
    rows.require_one_fit("code, feature, level", "a cluster's feature")
    codes, note = rows.largest_by_n()
    found = rows.query(f"SELECT * FROM drawn WHERE code IN {codes}")
    keys = list(zip(found["feature"], found["level"], strict=True))
    place = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    means, diffs = np.full((2, len(place), len(codes)), np.nan)
    cells = [place[key] for key in keys], np.searchsorted(codes, found["code"])
    means[cells], diffs[cells] = found["mean"], found["std_diff"]
    kept = np.sort(np.argsort(-np.abs(np.nan_to_num(diffs)).max(axis=1), kind="stable")[:top])
    features = [key for key, i in place.items() if i in kept]

    longest = max(len(canvas.short(name, 20)) for name in names(rows, codes))
    width = max(canvas.WIDTH, 3.2 + 0.52 * len(codes))
    slanted = longest * 0.085 * len(codes) > width - 3.2
    headings = 0.05 * longest if slanted else 0.0
    ax = canvas.start(ax, max(2.6, 1.2 + 0.29 * len(kept) + headings), width, grid="")
    _draw_cells(ax, means[kept], diffs[kept], [level is not None for _, level in features])
    labels = [name if level is None else f"{canvas.short(name, 14)}={level}" for name, level in features]
    canvas.name_rows(ax, range(len(kept)), labels)
    for column, code in enumerate(codes):
        ax.hlines(-0.68, column - 0.48, column + 0.48, color=rows.clusters[code].color, linewidth=3.5)
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    slant: dict[str, Any] = {"rotation": 40, "ha": "left", "rotation_mode": "anchor"} if slanted else {}
    ax.set_xticks(range(len(codes)), [canvas.short(name, 20) for name in names(rows, codes)], **slant)
    ax.set(xlim=(-0.5, len(codes) - 0.5), ylim=(len(kept) - 0.5, -0.85))
    ax.tick_params(length=0)
    ax.spines["bottom"].set_visible(False)
    cut = f"The {top} of {len(place):,} features that differ most." if len(place) > top else ""
    return canvas.finish(ax, rows.names["code"], "", [note, cut])


def _draw_cells(ax: Axes, means: np.ndarray, diffs: np.ndarray, is_share: list[bool]) -> None:
    reach = max(np.abs(np.nan_to_num(diffs)).max(), 1.0)  # So that small differences look small.
    across, down = (np.arange(n + 1) - 0.5 for n in means.shape[::-1])
    shading = ListedColormap(colormaps["RdBu_r"](np.linspace(0.1, 0.9, 255)))
    mesh = ax.pcolormesh(across, down, diffs, cmap=shading, vmin=-reach, vmax=reach, edgecolors="white", linewidth=1.5)
    for (row, column), mean in np.ndenumerate(means):
        if np.isfinite(mean):
            ink = ink_on(shading(0.5 + np.nan_to_num(diffs[row, column]) / reach / 2))
            text = f"{mean:.0%}" if is_share[row] else canvas.number(mean)
            ax.text(column, row, text, ha="center", va="center_baseline", color=ink, fontsize=canvas.SMALL)
    bar = ax.figure.colorbar(mesh, ax=ax, shrink=min(1, 9 / len(means)), aspect=22, pad=0.03)
    bar.set_label("SDs from the overall mean", color=MUTED, fontsize=canvas.SMALL)
    bar.ax.tick_params(length=0, labelsize=canvas.SMALL, labelcolor=INK)
    bar.ax.spines[:].set_visible(False)
    canvas.literal(bar.ax)

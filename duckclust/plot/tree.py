"""The dendrogram."""

import heapq
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from duckclust.core.cluster.hierarchy import stored
from duckclust.core.cluster.hierarchy.dendrogram import Dendrogram
from duckclust.errors import DuckclustError, count
from duckclust.plot import canvas
from duckclust.plot.colors import MUTED, Cluster, Colors, clusters
from duckclust.plot.rows import Rows

MOST_LEAVES = 200
_SIDES = "left", "right"


def dendrogram(
    table: Any,
    k: int | None = None,
    *,
    height: float | None = None,
    leaves: int = 30,
    colors: Colors = None,
    ax: Axes | None = None,
) -> Figure:
    """The tree from `hclust(..., output := 'merges')`, cut by `k` or `height` into the clusters that `hclust` gives.

    Only the top of a large tree is drawn, down to `leaves` branches, each with its rows counted in brackets.
    """
    rows = Rows("dendrogram", table, "hclust(..., output := 'merges')")
    if k is not None and height is not None:
        raise rows.refusal(f"k is {k} and height is {height:g}, but a tree is cut by one. Leave one out.")
    if not 2 <= leaves <= MOST_LEAVES:
        raise rows.refusal(f"leaves must be from 2 to {MOST_LEAVES}, but is {leaves}.")
    is_cut = k is not None or height is not None
    tree, ranks = _read(rows, is_cut)
    distinct = 1 + int(np.count_nonzero(np.maximum.accumulate(tree.height)))
    if k is not None and not (isinstance(k, int | np.integer) and 1 <= k <= distinct):
        raise rows.refusal(f"k must be a whole number from 1 to the {count(distinct, 'distinct row')}, but is {k}.")
    roots = tree.cut(k, height)[1] if is_cut else np.empty(0, np.int64)
    numbers = range(1, len(roots) + 1)
    looks = clusters(numbers, [0] * len(roots), (), colors)
    opened, look = _open(tree, leaves, dict(zip(roots[np.argsort(ranks[roots])].tolist(), looks, strict=True)))

    ax = canvas.start(ax, 4.2, max(canvas.WIDTH, 1.5 + 0.14 * len(opened)))
    tips = _draw_branches(ax, tree, opened, look, ranks)
    ax.set_xticks(range(len(tips)), _tip_names(rows, tree, tips), rotation=90, fontsize=canvas.SMALL - 0.5)
    ax.tick_params(length=0)
    ax.set(xlim=(-0.8, len(tips) - 0.2), ylim=(0, 1.06 * max(tree.height.max(), height or 0) or 1))
    if height is None and k is not None and k > 1:
        height = np.append(0, tree.height)[-k : len(tree.height) + 3 - k].mean()
    if height is not None:
        canvas.rule(ax, height, count(len(roots), "cluster"))
    seen = sorted({cluster for cluster in look.values() if cluster})
    if 0 < len(seen) <= canvas.MOST_LISTED:
        canvas.legend(ax, "cluster", [(cluster.name, cluster.color, "s") for cluster in seen])
    cut = f"The last {len(opened)} of {len(tree.height):,} merges." if len(tips) < tree.leaves else ""
    return canvas.finish(ax, "id, or (rows in the branch)" if cut else "id", "height", [cut])


def _read(rows: Rows, ranked: bool) -> tuple[Dendrogram, np.ndarray]:
    """The tree and its nodes' ranks. Leaves are numbered as they come, step by step."""
    steps, ids, ranks = ([f"{side}_{part}" for side in _SIDES] for part in ("step", "id", "rank"))
    numbers = {name: name for name in ("step", "height", *steps, *ranks)} | ({} if ranked else rows.optional(*ranks))
    rows.read(numbers, {name: name for name in ids})
    rows.require_one_fit("step", "a step")
    found = rows.query(f"SELECT {', '.join(numbers)} FROM drawn ORDER BY step")
    earlier = np.column_stack([found[name] for name in steps])
    leaf = np.where(np.isnan(earlier), np.arange(earlier.size).reshape(-1, 2), -1)
    try:
        tree = stored.read(found["step"], earlier.T, leaf.T, found["height"].copy())[0]
    except DuckclustError as problem:
        raise rows.refusal(str(problem)) from None
    node_ranks = np.zeros(2 * tree.leaves - 1)
    node_ranks[tree.sides] = np.column_stack([found[name] for name in ranks])
    return tree, node_ranks


def _open(tree: Dendrogram, leaves: int, roots: dict[int, Cluster]) -> tuple[set[int], dict[int, Cluster | None]]:
    """The merges to draw, those that the cut undid first and then the latest, and each drawn node's cluster."""
    top = 2 * tree.leaves - 2
    opened: set[int] = set()
    look, waiting = {top: roots.get(top)}, [(False, -top)]
    while waiting and len(opened) < leaves - 1:
        node = -heapq.heappop(waiting)[1]
        opened.add(node)
        for side in tree.sides[node - tree.leaves].tolist():
            look[side] = look[node] or roots.get(side)
            if side >= tree.leaves:
                heapq.heappush(waiting, (look[side] is not None, -side))
    return opened, look


def _draw_branches(
    ax: Axes, tree: Dendrogram, opened: set[int], look: dict[int, Cluster | None], ranks: np.ndarray
) -> list[int]:
    """Returns the nodes at the foot of the plot, from left to right."""
    tips: list[int] = []
    lines: list[list[tuple[float, float]]] = []
    inks: list[str] = []

    def draw(node: int) -> tuple[float, float]:
        if node not in opened:
            tips.append(node)
            return len(tips) - 1, 0.0
        sides = sorted(tree.sides[node - tree.leaves].tolist(), key=ranks.__getitem__)
        feet, top = [draw(side) for side in sides], float(tree.height[node - tree.leaves])
        lines.extend([*([foot, (foot[0], top)] for foot in feet), [(x, top) for x, _ in feet]])
        inks.extend(cluster.color if (cluster := look[part]) else MUTED for part in (*sides, node))
        return (feet[0][0] + feet[1][0]) / 2, top

    draw(2 * tree.leaves - 2)
    ax.add_collection(LineCollection(lines, colors=inks, linewidths=1.5, capstyle="projecting"))
    return tips


def _tip_names(rows: Rows, tree: Dendrogram, tips: list[int]) -> list[str]:
    sizes, places = tree.sizes(), np.flatnonzero(tree.sides < tree.leaves)
    steps = [0, *(int(places[tip]) // 2 + 1 for tip in tips if tip < tree.leaves)]
    found = rows.query(f"SELECT step, left_id, right_id FROM drawn WHERE step IN {steps}")
    ids = {
        2 * (int(step) - 1) + i: str(name)
        for i, side in enumerate(_SIDES)
        for step, name in zip(found["step"], found[f"{side}_id"], strict=True)
    }
    return [
        canvas.short(ids[places[tip]], 18) if tip < tree.leaves else f"({sizes[tip - tree.leaves]:,})" for tip in tips
    ]

"""Reads a tree back from its table of merges, and checks that it is one."""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.hierarchy.dendrogram import Dendrogram
from duckclust.core.data.rows import present
from duckclust.errors import DuckclustError, count


def read(step: Floats, earlier: Floats, leaf: Ints, height: Floats) -> tuple[Dendrogram, Ints]:
    """From rows in order of step. A side is an `earlier` step (else NaN) or the code of a `leaf` (else -1).

    Returns the tree and its leaves' codes, ascending.
    """
    steps = len(step)
    if (step[1:] == step[:-1]).any():
        raise DuckclustError(
            f"merges has step {step[1:][step[1:] == step[:-1]][0]:.0f} more than once. "
            "If it holds a tree for each group, name the groups' column in per."
        )
    for wrong in np.flatnonzero(step != np.arange(1, steps + 1))[:1]:
        raise _invalid(f"it has {count(steps, 'row')}, but no step {wrong + 1}")
    is_leaf = leaf >= 0
    _require((is_leaf == np.isnan(earlier)).all(axis=1), "needs either a step or an id on each side")
    possible = (earlier >= 1) & (earlier < step[:, None]) & (earlier == np.floor(earlier))
    _require((is_leaf | possible).all(axis=1), "has a side that is no earlier step")
    _require(np.isfinite(height) & (height >= 0), "needs a height of 0 or more")
    branches = earlier[~is_leaf].astype(np.int64) - 1
    _require(np.bincount(branches, minlength=steps)[:-1] == 1, "must be a side of exactly one later step")
    leaves = leaf[is_leaf]
    codes = present(leaves)
    places = leaves if codes[-1] == len(codes) - 1 else np.searchsorted(codes, leaves)
    if len(codes) < len(places):
        again = np.flatnonzero(leaf.ravel() == codes[np.bincount(places).argmax()])[1]
        raise _invalid(f"step {again // 2 + 1} has an id that is already in the tree")
    sides = np.empty((steps, 2), np.int64)
    sides[is_leaf], sides[~is_leaf] = places, len(codes) + branches
    return Dendrogram(sides, height), codes


def _require(holds: Flags | np.bool_, problem: str) -> None:
    if not holds.all():
        raise _invalid(f"step {np.argmin(holds) + 1} {problem}")


def _invalid(reason: str) -> DuckclustError:
    return DuckclustError(f"merges is not a whole tree: {reason}. Store every row of hclust(..., output := 'merges').")

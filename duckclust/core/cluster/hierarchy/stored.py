"""Reads a tree back from its table of merges, and checks that it is one."""

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster.hierarchy.dendrogram import Dendrogram
from duckclust.core.data.rows import present
from duckclust.errors import DuckclustError, count


def read(step: Floats, earlier: Floats, leaf: Ints, height: Floats) -> tuple[Dendrogram, Ints]:
    """From rows in order of step. A side is an `earlier` step (else NaN) or the code of a `leaf` (else -1).

    Those two are by side and row. Returns the tree and its leaves' codes, ascending.
    """
    steps = len(step)
    if (is_repeat := step[1:] == step[:-1]).any():
        raise DuckclustError(
            f"merges has step {step[np.argmax(is_repeat)]:.0f} more than once. "
            "If it holds a tree for each group, name the groups' column in per."
        )
    if (misplaced := step != np.arange(1, steps + 1)).any():
        raise _invalid(f"it has {count(steps, 'row')}, but no step {np.argmax(misplaced) + 1}")
    is_leaf = leaf >= 0
    _require((is_leaf == np.isnan(earlier)).all(axis=0), "needs either a step or an id on each side")
    possible = (earlier >= 1) & (earlier < step) & (earlier == np.floor(earlier))
    _require((is_leaf | possible).all(axis=0), "has a side that is no earlier step")
    _require(np.isfinite(height) & (height >= 0), "needs a height of 0 or more")
    branch = np.fmax(earlier, 0).astype(np.int64)  # 0 for a leaf.
    uses = np.bincount(branch.ravel(), minlength=steps)
    _require(uses[1:] == 1, "must be a side of exactly one later step")
    codes, places = _numbered(leaf)
    sides = np.where(is_leaf, places, branch + steps)  # There are steps + 1 leaves, and steps count from 1.
    return Dendrogram(np.column_stack(tuple(sides)), height), codes


def _numbered(leaf: Ints) -> tuple[Ints, Ints]:
    """The codes that occur, and each leaf's place among them."""
    leaves = leaf.compress(leaf.ravel() >= 0)
    codes = present(leaves)
    if len(codes) < len(leaves):
        repeated = codes[np.bincount(np.searchsorted(codes, leaves)).argmax()]
        again = np.argwhere(repeated == leaf.T)[1, 0]
        raise _invalid(f"step {again + 1} has an id that is already in the tree")
    return codes, leaf if codes[-1] == len(codes) - 1 else np.searchsorted(codes, leaf)


def _require(holds: Flags | np.bool_, problem: str) -> None:
    if not holds.all():
        raise _invalid(f"step {np.argmin(holds) + 1} {problem}")


def _invalid(reason: str) -> DuckclustError:
    return DuckclustError(f"merges is not a whole tree: {reason}. Store every row of hclust(..., output := 'merges').")

"""What the groups of a bundle have in common is worked out once for each kind of group."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.kernels.distinct import collapse
from duckclust.spec import Coded


def kinds(rows: np.ndarray) -> tuple[Ints, Ints]:
    """The first row of each kind, and the kind of each row."""
    return collapse(np.ascontiguousarray(rows, np.float64))


def notes(say: Callable[[Flags], str | None], flags: Flags) -> Coded:
    """A note for each row of flags."""
    first, kind = kinds(flags)
    return Coded([say(own) for own in flags[first]], kind)


def problems(problem: Callable[..., Any], chosen: Flags, *counts: Ints) -> Iterator[tuple[Ints, Any]]:
    """Each problem that the chosen groups have, which depends on these counts, with the places of those groups."""
    if chosen.any():
        table = np.column_stack(counts)[chosen]
        first, kind = kinds(table)
        for i, own in enumerate(table[first].tolist()):
            yield np.flatnonzero(chosen)[kind == i], problem(*own)

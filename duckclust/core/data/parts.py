"""A collection that is worked on part by part, wherever its parts live.

Algorithms see their data only through these few operations, so the same code runs on threads, from
disk and on a cluster. The functions passed in must be picklable and must not change their part.
"""

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from duckclust.core.data.spill import Budget, Kept, Spilled, SpillFile
from duckclust.core.kernels import threads

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)


class Tally(NamedTuple):
    """A table that parts enter themselves in: what it starts as, and how two such tables become one."""

    shape: tuple[int, ...]
    blank: float
    merge: np.ufunc

    def new(self) -> np.ndarray:
        return np.full(self.shape, self.blank) if self.blank else np.zeros(self.shape, np.int64)


class Parts(Protocol[T_co]):
    is_local: bool = True  # Whether the parts may be brought into this process.

    @property
    def on_disk(self) -> bool:
        return False

    def map(self, function: Callable[[T_co], U]) -> list[U]:
        """One small result for each part, in order."""

    def reduce(self, function: Callable[[T_co], U], merge: Callable[[U, U], U]) -> U:
        """The parts' results, merged in no particular order."""

    def accumulate(self, tally: Tally, function: Callable[[T_co], U], add: Callable[[Any, U], Any]) -> np.ndarray:
        """One table, to which `add` adds each part's result. For a table too large to make for each."""

    def replace(self, function: Callable[[T_co], U]) -> "Parts[U]":
        """A collection of the results. This one is used up, to free its memory on the way."""

    def split(self, function: Callable[[T_co], Iterable[tuple[int, U]]]) -> "dict[int, Parts[U]]":
        """Cut each part into keyed pieces, and collect the pieces of each key."""


class LocalParts(Parts[T]):
    """Parts in this process: in memory while the budget lasts, else on disk."""

    def __init__(self, kept: list[Kept[T]], budget: Budget) -> None:
        self.kept = kept
        self.budget = budget

    @classmethod
    def of(cls, values: Iterable[T]) -> "LocalParts[T]":
        spill_file = SpillFile(Budget())
        return cls([spill_file.keep(value) for value in values], spill_file.budget)

    @property
    def on_disk(self) -> bool:
        return any(isinstance(kept, Spilled) for kept in self.kept)

    def map(self, function: Callable[[T], U]) -> list[U]:
        return threads.run(lambda kept: function(kept.get()), self.kept)

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        if len(self.kept) == 1:
            return self.map(function)[0]

        def consume(share: Iterator[Kept[T]]) -> list[U]:
            results = (function(kept.get()) for kept in share)
            return [functools.reduce(merge, results, first) for first in results]

        return functools.reduce(merge, (result for own in threads.share(consume, self.kept) for result in own))

    def accumulate(self, tally: Tally, function: Callable[[T], U], add: Callable[[Any, U], Any]) -> np.ndarray:
        table, lock = tally.new(), threading.Lock()

        def enter(part: T) -> None:
            result = function(part)
            with lock:
                add(table, result)

        self.map(enter)
        return table

    def replace(self, function: Callable[[T], U]) -> "LocalParts[U]":
        spill_file, old = SpillFile(self.budget), dict(enumerate(self.kept))
        del self.kept
        return LocalParts(threads.run(lambda i: spill_file.keep(function(old.pop(i).get())), old), self.budget)

    def split(self, function: Callable[[T], Iterable[tuple[int, U]]]) -> "dict[int, Parts[U]]":
        spill_file = SpillFile(self.budget)
        found: dict[int, list[Any]] = defaultdict(list)
        for pieces in self.map(lambda part: [(key, spill_file.keep(piece)) for key, piece in function(part)]):
            for key, kept in pieces:
                found[key].append(kept)
        return {key: LocalParts(kept, self.budget) for key, kept in found.items()}

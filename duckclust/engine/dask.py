"""A job whose rows stay in Parquet files that the workers of a Dask cluster read.

Each file becomes a `LocalParts` on some worker, and an operation on the whole is that operation on
each of them. No task changes its input, so Dask can redo the work of a worker that dies.
"""

import contextlib
import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from duckclust.core.data.parts import LocalParts, Parts, Tally
from duckclust.core.data.spill import Budget
from duckclust.core.kernels import blas, threads
from duckclust.design import infer
from duckclust.design.formula import Formula
from duckclust.design.reading import Shard
from duckclust.engine.ingest import Ingest, Traits
from duckclust.engine.job import Job
from duckclust.errors import DuckclustError
from duckclust.models.base import Model
from duckclust.spec.function import Call

T = TypeVar("T")
U = TypeVar("U")

Reader = Callable[[str, list[str]], Iterable[pa.StructArray]]  # From a file's path and columns, its rows.


class RemoteJob(Job):
    """The host sends one row for each file: its path in the column `paths`, and NULLs that give the others' types."""

    def __init__(
        self, call: Call, threads: int, budget: Budget, models: list[Model], client: Any, paths: str, reader: Reader
    ) -> None:
        super().__init__(call, threads, budget, models)
        self.client, self.paths, self.reader = client, paths, reader
        self.ingest.formula_for = functools.partial(_with_paths, self.ingest.formula_for, paths)

    def read(self) -> infer.Source | None:
        types = {name: kind for name, kind in self.ingest.types.items() if name != self.paths}
        found = self.ingest.finish().map(lambda shard: shard.columns[self.paths].to_pylist())
        paths = sorted(path if "://" in path else os.path.abspath(path) for own in found for path in own)
        formula = dataclasses.replace(self.ingest.formula, named=dict.fromkeys(types, ""))
        read = functools.partial(_read, types=types, formula=formula, reader=self.reader)
        parts: DaskParts[Shard] = DaskParts(self.client, paths).each(read)
        sizes = parts.gathered(lambda local: len(local.kept))
        parts.futures = [future for future, size in zip(parts.futures, sizes, strict=True) if size]
        return infer.Source(parts, types) if parts.futures else None


def _with_paths(formula_for: Callable[[list[str]], Formula], paths: str, names: list[str]) -> Formula:
    formula = formula_for([name for name in names if name != paths])
    return dataclasses.replace(formula, named=formula.named | {paths: ""})


def _read(path: str, types: dict[str, pa.DataType], formula: Formula, reader: Reader) -> LocalParts[Shard]:
    ingest = Ingest(lambda names: formula, Budget())
    for batch in reader(path, list(types)):
        ingest.start(batch, Traits())
        ingest.add(batch)
    for name, kind in types.items():
        if ingest.n and ingest.types.get(name) != kind:
            raise DuckclustError(f"column {name!r} has another type in {path} than in the first file.")
    return ingest.finish()


class DaskParts(Parts[T]):
    is_local = False

    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures

    def map(self, function: Callable[[T], U]) -> list[U]:
        return [result for found in self.gathered(lambda local: local.map(function)) for result in found]

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        return functools.reduce(merge, self.gathered(lambda local: local.reduce(function, merge)))

    def accumulate(self, tally: Tally, function: Callable[[T], U], add: Callable[[Any, U], Any]) -> np.ndarray:
        return functools.reduce(tally.merge, self.gathered(lambda local: local.accumulate(tally, function, add)))

    def replace(self, function: Callable[[T], U]) -> "DaskParts[U]":
        replaced = self.each(lambda local: LocalParts(local.kept, local.budget).replace(function))
        del self.futures
        return replaced

    def split(self, function: Callable[[T], Iterable[tuple[int, U]]]) -> dict[int, Parts[U]]:
        pieces, holders = self.each(lambda local: local.split(function)), {}  # type: ignore[var-annotated]
        for future, keys in zip(pieces.futures, pieces.gathered(list), strict=True):
            for key in keys:
                holders.setdefault(key, []).append(future)
        return {key: DaskParts(self.client, own).each(operator.itemgetter(key)) for key, own in holders.items()}

    def each(self, task: Callable[[Any], Any]) -> "DaskParts[Any]":
        return DaskParts(self.client, self.client.map(_run, self.futures, task=_Opaque(task), pure=False))

    def gathered(self, task: Callable[[Any], U]) -> list[U]:
        """The tasks' results, watching for Ctrl-C on the way."""
        futures = self.each(task).futures
        for future in futures:
            while not future.done():
                threads.checkpoint()
                with contextlib.suppress(TimeoutError):
                    future.exception(timeout=0.2)
        return list(self.client.gather(futures))


class _Opaque:
    """Keeps Dask from searching a task's arguments for its own keys and futures."""

    def __init__(self, task: Callable[[Any], Any]) -> None:
        self.task = task


def _run(value: Any, task: _Opaque) -> Any:
    with np.errstate(all="ignore"), blas.serial():
        return task.task(value)

"""A job whose rows stay in Parquet files that the workers of a Dask cluster read.

Each file becomes a `LocalParts` on some worker, and an operation on the whole is that operation on
each of them. No task changes its input, so Dask can redo the work of a worker that dies.
"""

import contextlib
import functools
import operator
import os
import weakref
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from duckclust import sqltext
from duckclust.core.data.parts import LocalParts, Parts
from duckclust.core.data.spill import Budget
from duckclust.core.kernels import threads
from duckclust.design.design import Shard
from duckclust.engine import scoring
from duckclust.engine.ingest import Intake
from duckclust.engine.job import Job, Settings
from duckclust.errors import DuckclustError
from duckclust.spec.function import Call
from duckclust.sqltext import fold
from duckclust.transport import planner

T = TypeVar("T")
U = TypeVar("U")

CLIENTS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()  # By the key in a connection's variable.


class RemoteJob(Job):
    """DuckDB sends one row for each file: its path, and NULLs that give the columns' types."""

    def __init__(self, call: Call, settings: Settings) -> None:
        self.client = CLIENTS.get(settings.dask_client or "")
        if self.client is None:
            raise DuckclustError("engine is 'dask', so call duckclust.register(con, dask_client=client) first.")
        super().__init__(call, settings)

    def run(self, shards: LocalParts[Shard]) -> None:
        types = dict(self.intake.types)
        column = planner.own_name(self.call, "file")
        del types[column]
        paths = sorted(path for found in shards.map(lambda shard: shard.columns[column].to_pylist()) for path in found)
        parts: DaskParts[Shard] = DaskParts(self.client, [p if "://" in p else os.path.abspath(p) for p in paths])
        parts = parts.each(functools.partial(_read, types=types, keys=self.intake.keys))
        sizes = parts.gathered(lambda local: len(local.kept))
        parts.futures = [future for future, size in zip(parts.futures, sizes, strict=True) if size]
        if parts.futures:
            self.table = scoring.table(self.call, *self.groups(parts, types))


def _read(path: str, types: dict[str, pa.DataType], keys: list[str]) -> LocalParts[Shard]:
    names = list(types)
    intake = Intake({fold(name): ("", name) for name in names}, Budget(), keys)
    with duckdb.connect() as con:
        rows = con.sql(f"SELECT {', '.join(map(sqltext.identifier, names))} FROM read_parquet({sqltext.literal(path)})")
        for batch in rows.to_arrow_reader(2048):
            intake.add(batch.to_struct_array())
    for name in names if intake.n else ():
        if intake.types.get(name) != types[name]:
            raise DuckclustError(f"column {name!r} has another type in {path} than in the first file.")
    return intake.finish()


class DaskParts(Parts[T]):
    def __init__(self, client: Any, futures: list[Any]) -> None:
        self.client, self.futures = client, futures

    def map(self, function: Callable[[T], U]) -> list[U]:
        return [result for found in self.gathered(lambda local: local.map(function)) for result in found]

    def reduce(self, function: Callable[[T], U], merge: Callable[[U, U], U]) -> U:
        return functools.reduce(merge, self.gathered(lambda local: local.reduce(function, merge)))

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
    with np.errstate(all="ignore"):
        return task.task(value)

"""Reads a pandas or Polars DataFrame, or an Arrow table as DuckDB would send it."""

from typing import Any

import pyarrow as pa

from duckclust.core.data.parts import LocalParts
from duckclust.core.kernels import threads
from duckclust.design import arrow, infer
from duckclust.design.reading import Shard
from duckclust.engine.ingest import SHARD_ROWS
from duckclust.errors import DuckclustError


def names(frame: Any) -> list[str]:
    if not hasattr(frame, "columns"):
        raise DuckclustError(f"a model reads columns by name, so it needs a DataFrame, and got {type(frame).__name__}.")
    return [name for name in getattr(frame, "column_names", frame.columns) if isinstance(name, str)]


def select(frame: Any, columns: list[str]) -> Any:
    return frame[columns] if _is_pandas(frame) else frame.select(columns)


def table(frame: Any) -> pa.Table:
    """NumPy's floats keep their NaN, so they need no copy."""
    if not _is_pandas(frame):
        return pa.table(frame)
    return pa.table({name: pa.array(own, from_pandas=own.dtype.kind != "f") for name, own in frame.items()})


def source(frame: Any) -> infer.Source:
    """For a frame with at least one row."""
    rows = table(frame)

    def shard(start: int, stop: int) -> Shard:
        columns = {name: _plain(rows[name][start:stop]) for name in rows.column_names}
        finite = frozenset(name for name, column in columns.items() if arrow.all_finite(column))
        return Shard(columns, stop - start, start, finite)

    shards = threads.ranges(shard, len(rows), SHARD_ROWS)
    return infer.Source(LocalParts.of(shards), {name: column.type for name, column in shards[0].columns.items()})


def _plain(chunks: pa.ChunkedArray) -> pa.Array:
    """A categorical column counts as its values."""
    column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
    if pa.types.is_dictionary(column.type):
        return arrow.plain(column.dictionary).take(column.indices)
    return arrow.plain(column)


def _is_pandas(frame: Any) -> bool:
    return hasattr(frame, "iloc")

"""The Python functions that the generated SQL calls.

They are module-level because DuckDB may outlive the connection that registered them. They run on
any of its threads, several at once, and never query it.
"""

import functools
import itertools
import json
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from duckclust.bridge import arrow, binding, results, sql
from duckclust.bridge.declaration import Call, Function, Generator, Labelled, Scored, sent_columns
from duckclust.bridge.fields import Vector
from duckclust.bridge.job import ROW_BITS, Job
from duckclust.bridge.layout import Layout
from duckclust.core.kernels import threads
from duckclust.errors import DuckclustError

_VECTOR_SIZE = 2048
_EXPECTED = DuckclustError, MemoryError, OSError  # The last from a full temporary folder.

_declared: dict[str, Function] = {}
_jobs: dict[int, Job] = {}
_job_numbers = itertools.count()


class Udf(NamedTuple):
    name: str
    function: Callable[..., Any]
    returns: str
    arrow: bool = True
    volatile: bool = True


def declare(functions: tuple[Function, ...]) -> Iterator[Udf]:
    """Make these functions known to the planner, and list what must be registered for them."""
    _declared.update({function.name: function for function in functions})
    yield Udf(sql.PREFIX + "plan", plan, "VARCHAR", arrow=False, volatile=False)
    yield Udf(sql.PREFIX + "form", form, "VARCHAR", arrow=False, volatile=False)
    yield Udf(sql.PREFIX + "uses", uses, "BOOLEAN", volatile=False)
    yield Udf(sql.PREFIX + "open", open_job, "BIGINT")
    yield Udf(sql.PREFIX + "sink", sink, "BIGINT")
    yield Udf(sql.PREFIX + "fit", fit, "VARCHAR", arrow=False)
    yield Udf(sql.PREFIX + "places", places, "MAP(VARCHAR, INTEGER[])", arrow=False)
    for function in functions:
        if isinstance(function, Generator):
            yield Udf(sql.fetcher(function, "rows"), generate, results.struct_type(function.columns), volatile=False)
        for name, output in function.outputs.items():
            kind, rows = results.struct_type(sent_columns(output)), isinstance(output, Scored | Labelled)
            yield Udf(sql.fetcher(function, name), fetch_rows if rows else fetch_table, kind if rows else kind + "[]")


def plan(name: Any, given: Any) -> Any:
    try:
        return sql.query(_declared[name].call(given))
    except DuckclustError as error:
        return sql.refusal(f"{name}: {error}")


def uses(text: Any, names: Any, numbers: Any) -> Any:
    call = _call(text[0].as_py())
    whole = numbers[0].as_py() == 1 and len(names) < _VECTOR_SIZE
    job_column, given = sql.own_name(call, "job"), names.to_pylist()
    try:
        binding.check(call, [name for name in given if name != job_column], whole)
    except DuckclustError as error:
        raise DuckclustError(_message(call, error)) from None
    used = np.array([name != job_column and call.may_use(name) for name in given], np.int8)
    return arrow.from_numpy(used).cast(pa.bool_())


def form(text: Any, described: Any) -> Any:
    return binding.replacement(_call(text), described)


def open_job(text: Any, thread_count: Any, memory_limit: Any, temp_directory: Any) -> Any:
    """Returns the job's number in a buffer. When DuckDB lets go of the buffer, the job goes too."""
    number = next(_job_numbers) % 2 ** (63 - ROW_BITS)
    _jobs[number] = Job(_call(text[0].as_py()), *(s[0].as_py() for s in (thread_count, memory_limit, temp_directory)))
    lease = np.full(len(text), number)
    weakref.finalize(lease, _jobs.pop, number, None)
    return arrow.from_numpy(lease)


def sink(number: Any, rows: Any) -> Any:
    """Returns the rows' numbers. Their high bits say which job has them."""
    start = 0
    if len(rows):
        first = number[0].as_py() << ROW_BITS
        job = _job(first)
        try:
            start = first + job.intake.add(_whole(rows))
        except _EXPECTED as error:
            raise DuckclustError(_message(job.call, error)) from None
    return arrow.from_numpy(np.arange(start, start + len(rows)))


def fit(last_row: Any) -> Any:
    """Returns what went wrong, if anything, for SQL to raise. An empty source has no last row."""
    if last_row is None:
        return None
    job = _job(last_row)
    try:
        with threads.working(job.work), np.errstate(all="ignore"):
            job.fit(last_row % 2**ROW_BITS + 1)
    except _EXPECTED as error:
        return _message(job.call, error)
    return None


def fetch_rows(numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    rows = arrow.raw(_whole(numbers))
    return _job(rows.item(0)).fetch(rows)


def fetch_table(last_row: Any) -> Any:
    if last_row.null_count == len(last_row):
        return pa.nulls(len(last_row))
    table = _job(last_row[0].as_py()).table
    assert table is not None
    return pa.LargeListArray.from_arrays(arrow.from_numpy(np.array([0, len(table)])), table)


def places(last_row: Any) -> Any:
    """For each feature column, its place among the results as a number, or its first and last as a vector."""
    layout = Layout([]) if last_row is None else _job(last_row).layout
    return {
        f.column: [None, span.start + 1, span.stop] if isinstance(f, Vector) else [span.stop]
        for f, span in zip(layout.matrix, layout.spans, strict=True)
    }


def generate(text: Any, numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    call = _call(text[0].as_py())
    assert isinstance(call.function, Generator)
    made = call.function.make(arrow.raw(_whole(numbers)).copy(), call.args.seed)
    return results.to_struct(call.function.columns, made, {})


def _job(row: int) -> Job:
    if row >> ROW_BITS not in _jobs:  # Only the optimizer plans the streaming window that keeps a job.
        raise DuckclustError("duckclust needs DuckDB's optimizer. Run PRAGMA enable_optimizer.")
    return _jobs[row >> ROW_BITS]


def _message(call: Call, error: Exception) -> str:
    return f"{call.function.name}: {'out of memory. ' * isinstance(error, MemoryError)}{error}"


@functools.lru_cache(256)
def _call(text: str) -> Call:
    name, given = json.loads(text)
    return _declared[name].call(given)


def _whole(column: Any) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

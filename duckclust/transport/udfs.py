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

from duckclust.core.kernels import threads
from duckclust.design import arrow
from duckclust.design.design import Layout
from duckclust.design.terms import Vector
from duckclust.engine.applying import ApplyingJob
from duckclust.engine.dask import RemoteJob
from duckclust.engine.job import CORRELATED, ROW_BITS, Job, Settings
from duckclust.errors import DuckclustError
from duckclust.spec import columns as results
from duckclust.spec.function import Applied, Call, Function, Generator, Labelled, Scalar, Scored, sent_columns
from duckclust.transport import binding, interrupts, planner

_VECTOR_SIZE = 2048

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
    yield Udf(planner.PREFIX + "plan", plan, "VARCHAR", arrow=False, volatile=False)
    yield Udf(planner.PREFIX + "plan_files", plan_files, "VARCHAR", arrow=False, volatile=False)
    yield Udf(planner.PREFIX + "form", form, "VARCHAR", arrow=False, volatile=False)
    yield Udf(planner.PREFIX + "uses", uses, "BOOLEAN", volatile=False)
    yield Udf(planner.PREFIX + "is_model", is_model, "BOOLEAN", volatile=False)
    yield Udf(planner.PREFIX + "scalar", scalar, "VARCHAR", arrow=False, volatile=False)
    yield Udf(planner.PREFIX + "listen", listen, "BIGINT", arrow=False, volatile=False)
    yield Udf(planner.PREFIX + "open", open_job, "BIGINT")
    yield Udf(planner.PREFIX + "sink", sink, "BIGINT")
    yield Udf(planner.PREFIX + "fit", fit, "VARCHAR", arrow=False)
    yield Udf(planner.PREFIX + "places", places, "MAP(VARCHAR, INTEGER[])", arrow=False)
    for function in functions:
        if isinstance(function, Generator):
            yield Udf(
                planner.fetcher(function, "rows"), generate, results.struct_type(function.columns), volatile=False
            )
        for name, output in function.outputs.items():
            kind, rows = results.struct_type(sent_columns(output)), isinstance(output, Scored | Labelled)
            yield Udf(
                planner.fetcher(function, name), fetch_rows if rows else fetch_table, kind if rows else kind + "[]"
            )


def plan(name: Any, given: Any) -> Any:
    try:
        return planner.query(_declared[name].call(given))
    except DuckclustError as error:
        return planner.refusal(f"{name}: {error}")


def plan_files(text: Any, access: Any) -> Any:
    call = _call(text)
    try:
        return planner.query(call, access)
    except DuckclustError as error:
        return planner.refusal(f"{call.function.name}: {error}")


def scalar(name: Any, given: Any) -> Any:
    function = _declared[name]
    assert isinstance(function, Scalar)
    with _speaking_as(function):
        return function.run(function.call(given).args)


def uses(text: Any, names: Any, numbers: Any) -> Any:
    call = _call(text[0].as_py())
    whole = numbers[0].as_py() == 1 and len(names) < _VECTOR_SIZE
    own, given = {planner.own_name(call, part): part == "file" for part in ("job", "zero", "file")}, names.to_pylist()
    with _speaking_as(call.function):
        binding.check(call, [name for name in given if name not in own], whole)
    return arrow.from_flags([own.get(name, call.may_use(name)) for name in given])


def is_model(text: Any, names: Any) -> Any:
    call, found = _call(text[0].as_py()), [name.lower() == "model" for name in names.to_pylist()]
    if not any(found):
        problem = f"{call.args.model!r} has no column 'model'. Pass the rows of a call with output := 'model'."
        raise DuckclustError(f"{call.function.name}: {problem}")
    return arrow.from_flags(found)


def form(text: Any, described: Any) -> Any:
    return binding.replacement(_call(text), described)


def listen(_: Any) -> Any:
    return interrupts.listen()


def open_job(text: Any, given: Any) -> Any:
    """Returns the job's number in a buffer. When DuckDB lets go of the buffer, the job goes too."""
    call, settings = _call(text[0].as_py()), Settings(**given[0].as_py())
    with _speaking_as(call.function):
        job = (RemoteJob if call.remote else ApplyingJob if isinstance(call.output, Applied) else Job)(call, settings)
    if settings.foreground is not None:
        interrupts.enrol(job.work, settings.foreground)
    number = next(_job_numbers) % 2 ** (63 - ROW_BITS)
    _jobs[number], lease = job, np.full(len(text), number)
    weakref.finalize(lease, lambda: interrupts.dismiss(_jobs.pop(number).work)).atexit = False
    return arrow.from_numpy(lease)


def sink(number: Any, rows: Any) -> Any:
    """Returns the rows' numbers. Their high bits say which job has them."""
    start = 0
    if len(rows):
        first = number[0].as_py() << ROW_BITS
        job = _job(first)
        with _speaking_as(job.call.function):
            start = first + job.intake.add(_whole(rows))
    return arrow.from_numpy(np.arange(start, start + len(rows)))


def fit(last_row: Any) -> Any:
    """Returns what went wrong, if anything, for SQL to raise. An empty source has no last row."""
    if last_row is None:
        return None
    job = _job(last_row)
    function, settings = job.call.function, job.settings
    bar_after = settings.progress_bar_time / 1000 if settings.enable_progress_bar else None
    try:
        with _speaking_as(function):
            interrupts.attend(lambda: job.fit(last_row % 2**ROW_BITS + 1), job.work, function.name, bar_after)
    except DuckclustError as error:
        return str(error)
    return None


def fetch_rows(numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    rows = arrow.raw(_whole(numbers))
    return _job(rows.item(0)).fetch(rows)


def fetch_table(last_row: Any) -> Any:
    table = None if last_row.null_count == len(last_row) else _job(last_row[0].as_py()).table
    if table is None:
        return pa.nulls(len(last_row))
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


def stop_all() -> None:
    for job in _jobs.copy().values():
        job.work.stop[0] = True


def _job(row: int) -> Job:
    if row >> ROW_BITS not in _jobs:  # In both cases DuckDB did not plan the streaming window that keeps a job.
        raise DuckclustError(f"{CORRELATED} It also cannot run after PRAGMA disable_optimizer.")
    return _jobs[row >> ROW_BITS]


class _speaking_as:
    """Puts the function's name before the errors that users can act on. A class, as it runs for every vector."""

    def __init__(self, function: Function) -> None:
        self.name = function.name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, DuckclustError | threads.Cancelled | MemoryError | OSError):  # The last: a full disk.
            raise DuckclustError(f"{self.name}: {'out of memory. ' * isinstance(error, MemoryError)}{error}") from None


@functools.lru_cache(256)
def _call(text: str) -> Call:
    name, given = json.loads(text)
    return _declared[name].call(given)


def _whole(column: Any) -> pa.Array:
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()

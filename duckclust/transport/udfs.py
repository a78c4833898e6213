"""The functions that the generated SQL calls, as any host registers them: Arrow in and out, or one row's values.

They are module-level because DuckDB may outlive the connection that registered them. They run on
any of its threads, several at once, and never query it.
"""

import functools
import json
import weakref
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from duckclust.core.kernels import threads
from duckclust.design import arrow
from duckclust.design.terms import Vector
from duckclust.errors import DuckclustError
from duckclust.files import blobs, decoding
from duckclust.spec.columns import Sheet, check
from duckclust.spec.function import Call, Function
from duckclust.spec.roles import Role
from duckclust.transport import binding, interrupts, jobs, planner, traits, wire
from duckclust.transport.macros import PREFIX
from duckclust.transport.settings import Settings

_VECTOR_SIZE = 2048

_declared: dict[str, Function] = {}


class Udf(NamedTuple):
    name: str
    function: Callable[..., Any]
    returns: str
    arrow: bool = True
    volatile: bool = True


def declare(functions: tuple[Function, ...]) -> Iterator[Udf]:
    """Make these functions known to the planner, and list what must be registered for them."""
    _declared.update({function.name: function for function in functions})
    for cached in (_call, _query, _uses):  # A name may now stand for another declaration.
        cached.cache_clear()
    for binder in (plan, plan_files, form, scalar):
        yield Udf(PREFIX + binder.__name__, binder, "VARCHAR", arrow=False, volatile=False)
    for picker in (uses, is_model, is_axis_name):
        yield Udf(PREFIX + picker.__name__, picker, "BOOLEAN", volatile=False)
    yield Udf(PREFIX + "traits", number_traits, "BIGINT", arrow=False, volatile=False)
    yield Udf(PREFIX + "listen", listen, "BIGINT", arrow=False, volatile=False)
    yield Udf(PREFIX + "open", open_job, "BIGINT")
    yield Udf(PREFIX + "sink", sink, "BIGINT")
    yield Udf(PREFIX + "fit", fit, "VARCHAR", arrow=False)
    yield Udf(PREFIX + "places", places, "MAP(VARCHAR, INTEGER[])", arrow=False)
    yield Udf(blobs.DECODER, decoding.decode_once, decoding.RETURNS)
    for function in functions:
        for name, output in function.outputs.items():
            fetcher, kind = planner.fetcher(function, name), wire.sql_type(output)
            if not output.reads_rows:
                yield Udf(fetcher, generate, kind, volatile=False)
            elif output.adds_to_rows:
                yield Udf(fetcher, fetch_rows, kind)
            else:
                yield Udf(fetcher, fetch_table, kind + "[]")


def plan(name: Any, given: Any) -> Any:
    try:
        return _query(_declared[name].call(given).text)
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
    assert function.scalar
    with _speaking_as(function):
        return function.scalar(function.call(given).args)


def uses(text: Any, names: Any, numbers: Any) -> Any:
    whole = numbers[0].as_py() == 1 and len(names) < _VECTOR_SIZE
    return _uses(text[0].as_py(), tuple(names.to_pylist()), whole)


def is_model(text: Any, names: Any) -> Any:
    call = _call(text[0].as_py())
    with _speaking_as(call.function):
        return arrow.from_flags(binding.is_model(call, names.to_pylist()))


def is_axis_name(names: Any) -> Any:
    return arrow.from_flags(binding.is_axis_name(names.to_pylist()))


def form(text: Any, described: Any) -> Any:
    return binding.replacement(_call(text), described)


def number_traits(probes: Any) -> Any:
    return traits.number(*probes)


def listen(_: Any) -> Any:
    return interrupts.listen()


def open_job(text: Any, given: Any) -> Any:
    """Returns the number of the job's first row, in a buffer. When DuckDB lets go of the buffer, the job goes too."""
    call = _call(text[0].as_py())
    with _speaking_as(call.function):
        number = jobs.open_job(call, Settings(**given[0].as_py()))
    lease = np.full(len(text), number << jobs.ROW_BITS)
    weakref.finalize(lease, jobs.close, number).atexit = False
    return arrow.from_numpy(lease)


def sink(ticket: Any, rows: Any) -> Any:
    """Returns the rows' numbers. The ticket is the job's first row plus the number of the columns' traits."""
    start = 0
    if len(rows):
        running = jobs.holding(given := ticket[0].as_py())
        if given != running.first_row:
            running.job.ingest.traits = traits.numbered(given - running.first_row)
        with _speaking_as(running.job.call.function):
            start = running.first_row + running.job.ingest.add(wire.whole(rows))
    return arrow.from_numpy(np.arange(start, start + len(rows)))


def fit(last_row: Any) -> Any:
    """Returns what went wrong, if anything, for SQL to raise. An empty source has no last row."""
    if last_row is None:
        return None
    running = jobs.holding(last_row)
    try:
        with _speaking_as(running.job.call.function):
            running.fit(last_row)
    except DuckclustError as error:
        return str(error)
    return None


def fetch_rows(numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    rows = arrow.raw(wire.whole(numbers))
    running = jobs.holding(rows.item(0))
    return wire.rows(running.job.call.output, running.job.rows(rows, running.first_row))


def fetch_table(last_row: Any) -> Any:
    job = None if last_row.null_count == len(last_row) else jobs.holding(last_row[0].as_py()).job
    return pa.nulls(len(last_row)) if job is None or job.table is None else wire.table(job.call.output, job.table)


def places(last_row: Any) -> Any:
    """For each feature, its place among the results as a number, or its first and last as a vector."""
    if last_row is None:
        return {}
    job = jobs.holding(last_row).job
    found = {
        term.label: [None, span.start + 1, span.stop] if isinstance(term, Vector) else [span.stop]
        for term, span in zip(job.design.terms, job.design.spans, strict=True)
    }
    as_typed = job.call.texts(Role.FEATURES)
    return found | dict(zip(as_typed, list(found.values()), strict=False))


def generate(text: Any, numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    call = _call(text[0].as_py())
    values = call.output.run(arrow.raw(wire.whole(numbers)).copy(), call.args.seed)
    sheet = Sheet(call.output.columns, check(call.output.columns, values, len(numbers)))
    sheet.write(slice(0, sheet.n), values)
    return sheet.to_arrow({})


class _speaking_as:
    """Puts the function's name before the errors that users can act on. A class, as it runs for every vector."""

    def __init__(self, function: Function) -> None:
        self.name = function.name

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MemoryError):
            raise DuckclustError(f"{self.name}: out of memory. {error}") from None
        if isinstance(error, DuckclustError | threads.Cancelled | OSError):  # The last: a full disk.
            raise DuckclustError(f"{self.name}: {error}") from None


@functools.lru_cache(256)
def _call(text: str) -> Call:
    name, given = json.loads(text)
    return _declared[name].call(given)


@functools.lru_cache(256)
def _query(text: str) -> str:
    return planner.query(_call(text))


@functools.lru_cache(64)
def _uses(text: str, names: tuple[str, ...], whole: bool) -> pa.Array:
    call = _call(text)
    with _speaking_as(call.function):
        return arrow.from_flags(binding.uses(call, list(names), whole))

"""The functions that the generated SQL calls, as any host registers them: Arrow in and out, or one row's values.

They are never freed, because DuckDB may outlive the connection that registered them. They run on
any of its threads, several at once, and never query it.
"""

import functools
import json
import time
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.kernels import threads
from duckclust.design import arrow
from duckclust.engine.job import Job
from duckclust.errors import DuckclustError
from duckclust.files import blobs, decoding
from duckclust.spec.columns import Sheet, check
from duckclust.spec.function import Call, Function
from duckclust.transport import binding, fetching, interrupts, jobs, macros, planner, traits, wire
from duckclust.transport.macros import PREFIX
from duckclust.transport.settings import Settings

Part = Literal["plain", "listen", "open", "sink", "open and sink", "fit", "fetch", "score"]

_VECTOR_SIZE = 2048

_declared: dict[str, Function] = {}


class Udf(NamedTuple):
    name: str
    function: Any
    returns: str
    arrow: bool = True
    volatile: bool = True
    part: Part = "plain"  # A host may have a quicker way to the same effect.
    inner: Any = None  # For that, of a fetcher: the same from a job and its rows' positions.


def declare(functions: tuple[Function, ...]) -> None:
    """Make these functions known to the planner."""
    if any(_declared.get(function.name) is not function for function in functions):
        _declared.update({function.name: function for function in functions})
        for cached in (_call, _query, _uses):  # A name may now stand for another declaration.
            cached.cache_clear()


def listed(host: planner.Host) -> Iterator[Udf]:
    """What a host must register for the declared functions."""
    for binder in (*_planners(host), form, scalar):
        yield Udf(PREFIX + binder.__name__, binder, "VARCHAR", arrow=False, volatile=False)
    yield Udf(PREFIX + "macros", write_macros, "VARCHAR", arrow=False)
    for picker in (uses, is_model, is_axis_name):
        yield Udf(PREFIX + picker.__name__, picker, "BOOLEAN", volatile=False)
    yield Udf(PREFIX + "traits", number_traits, "BIGINT", arrow=False, volatile=False)
    yield Udf(PREFIX + "listen", listen, "BIGINT", arrow=False, volatile=False, part="listen")
    yield Udf(PREFIX + "open", open_job, "BIGINT", part="open")
    yield Udf(PREFIX + "sink", sink, "BIGINT", part="sink")
    if not host.needs_windows:
        yield Udf(PREFIX + "order", order, "VARCHAR", arrow=False, volatile=False)
        yield Udf(PREFIX + "open_and_sink", None, "BIGINT", part="open and sink")
    yield Udf(PREFIX + "fit", fit, "VARCHAR", arrow=False, part="fit")
    yield _fetcher(PREFIX + "number", fetching.number, "DOUBLE")
    yield _fetcher(PREFIX + "vector", fetching.vector, "DOUBLE[]")
    yield Udf(blobs.DECODER, decoding.decode_once, decoding.RETURNS)
    for function in _declared.values():
        for name, output in function.outputs.items():
            fetcher, kind = planner.fetcher(function, name), wire.sql_type(output)
            if not output.reads_rows:
                yield Udf(fetcher, generate, kind, volatile=False)
            elif output.replaces:
                continue
            elif output.adds_to_rows:
                yield _fetcher(fetcher, fetching.added, kind)
                if output.reads_models and not host.needs_windows:
                    yield Udf(planner.scorer(function, name), None, kind, part="score")
            else:
                yield Udf(fetcher, fetch_table, kind + "[]")


@functools.cache
def _planners(host: planner.Host) -> tuple[Callable[..., str], ...]:
    def plan(name: Any, given: Any) -> Any:
        try:
            return _query(_Given(name, repr(given), given), host)
        except DuckclustError as error:
            return planner.refusal(f"{name}: {error}")

    def plan_files(text: Any, access: Any) -> Any:
        call = _call(text)
        try:
            return planner.query(call, host, access)
        except DuckclustError as error:
            return planner.refusal(f"{call.function.name}: {error}")

    return plan, plan_files


@functools.cache
def _fetcher(name: str, results: Callable[..., pa.Array], returns: str) -> Udf:
    def inner(job: Job, positions: Ints | range, *constants: pa.Array) -> pa.Array:
        values = [own[0].as_py() for own in constants]
        with speaking_as(job.call.function):
            return arrow.joined([results(job, run, *values) for run in job.rows(positions)])

    def fetch(*columns: Any) -> Any:
        numbers, *constants = columns
        if not len(numbers):
            return pa.nulls(0)
        rows = arrow.raw(arrow.whole(numbers))
        running = jobs.holding(rows.item(0))
        return inner(running.job, rows - running.first_row, *constants)

    return Udf(name, fetch, returns, part="fetch", inner=inner)


def scalar(name: Any, given: Any) -> Any:
    function = _declared[name]
    assert function.scalar
    with speaking_as(function):
        return function.scalar(function.call(given).args)


def write_macros(entries: Any) -> Any:
    found = macros.statements(_declared.values(), [macros.Entry(**entry) for entry in entries], "temp")
    return "".join(f"{statement};" for statement in found)


def uses(text: Any, names: Any, numbers: Any) -> Any:
    whole = numbers[0].as_py() == 1 and len(names) < _VECTOR_SIZE
    return _uses(text[0].as_py(), tuple(names.to_pylist()), whole)


def is_model(text: Any, names: Any) -> Any:
    call = _call(text[0].as_py())
    with speaking_as(call.function):
        return arrow.from_flags(binding.is_model(call, names.to_pylist()))


def is_axis_name(names: Any) -> Any:
    return arrow.from_flags(binding.is_axis_name(names.to_pylist()))


def form(text: Any, described: Any) -> Any:
    return binding.replacement(_call(text), described)


def number_traits(probes: Any) -> Any:
    return traits.number(*probes.values())


def listen(_: Any) -> Any:
    return interrupts.listen()


def open_job(text: Any, given: Any) -> Any:
    return open_with(text, given, {})


def open_with(text: pa.Array, given: pa.Array, known: dict[str, Any]) -> pa.Array:
    """Returns the number of the job's first row, in a buffer. When the host lets go of the buffer, the job goes too."""
    call = _call(text[0].as_py())
    if len(given) > 1:  # Each outer row has its own models.
        raise DuckclustError(f"{call.function.name}: {jobs.CORRELATED}")
    return arrow.from_numpy(_lease(call, known | given[0].as_py()))


def order(text: Any, probes: Any, progress_variable: Any, _: Any) -> Any:
    """All that a sink needs to open its own job, which saves the query a join and two calls."""
    given = {"asker": interrupts.listen(), "progress_variable": progress_variable, "started": time.monotonic()}
    return json.dumps([text, number_traits(probes), given])


def open_as_ordered(order: str, known: dict[str, Any]) -> Ints:
    """Returns the ticket for `sink`, which holds the job in the same way."""
    text, number_of_traits, given = json.loads(order)
    lease = _lease(_call(text), known | given)
    lease += number_of_traits
    return lease


def _lease(call: Call, fields: dict[str, Any]) -> Ints:
    with speaking_as(call.function):
        number = jobs.open_job(call, Settings(**fields))
    lease = np.array([number << jobs.ROW_BITS])
    weakref.finalize(lease, jobs.close, number).atexit = False
    return lease


def sink(ticket: Any, rows: Any) -> Any:
    """Returns the rows' numbers."""
    start = 0
    if len(rows):
        running = jobs.holding(given := ticket[0].as_py())
        with speaking_as(running.job.call.function):
            start = running.first_row + running.add(given, arrow.whole(rows))
    return arrow.from_numpy(np.arange(start, start + len(rows)))


def fit(last_row: Any, count: Any) -> Any:
    """Returns what went wrong, if anything, for SQL to raise. An empty source has no last row."""
    if not count:
        return None
    running = jobs.holding(last_row)
    try:
        with speaking_as(running.job.call.function):
            running.fit(count)
    except DuckclustError as error:
        return str(error)
    return None


def fetch_table(last_row: Any) -> Any:
    job = None if last_row.null_count == len(last_row) else jobs.holding(last_row[0].as_py()).job
    return pa.nulls(len(last_row)) if job is None or job.table is None else wire.table(job.call.output, job.table)


def generate(text: Any, numbers: Any) -> Any:
    if not len(numbers):
        return pa.nulls(0)
    call = _call(text[0].as_py())
    values = call.output.run(arrow.raw(arrow.whole(numbers)).copy(), call.args.seed)
    sheet = Sheet(call.output.columns, check(call.output.columns, values, len(numbers)))
    sheet.write(slice(0, sheet.n), values)
    return sheet.to_arrow({})


class speaking_as:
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


@dataclass(frozen=True)
class _Given:
    """A macro's arguments, known by their `repr`, which tells 1 from 1.0 and from true."""

    function: str
    spelled: str
    arguments: dict[str, Any] = field(compare=False)


@functools.lru_cache(256)
def _query(given: _Given, host: planner.Host) -> str:
    return planner.query(_call(_declared[given.function].call(given.arguments).text), host)


@functools.lru_cache(64)
def _uses(text: str, names: tuple[str, ...], whole: bool) -> pa.Array:
    call = _call(text)
    with speaking_as(call.function):
        return arrow.from_flags(binding.uses(call, list(names), whole))

"""What Python does with a vector, for each role that a function can have."""

import collections
import ctypes
import dataclasses
import functools
import threading
import traceback
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core import forks
from duckclust.core.kernels.jit import Callback
from duckclust.design import arrow
from duckclust.errors import DuckclustError
from duckclust.transport import interrupts, jobs, settings, udfs
from duckclust.transport.native import api, converter, copying, passing
from duckclust.transport.native.callbacks import Cell
from duckclust.transport.native.pieces import Lane, Pieces, Stack
from duckclust.transport.native.scorers import Compiled

# Python takes this many vectors for each shortcut before that is loaded, which may mean compiling it.
WARM_UP = 1_000

_Numbers = ctypes.c_int64 * api.VECTOR_SIZE


_taken: collections.Counter[Callback] = collections.Counter()
_opening = threading.Lock()
forks.wait_for(_opening)


def _is_worth(shortcut: Callback, work: int = 1) -> bool:
    """`work` is what Python would have to do for this vector, in ordinary vectors."""
    _taken[shortcut] += work
    return _taken[shortcut] > WARM_UP


class Plain:
    """Arrow in and out, or one row's values at a time."""

    outlives_threads = False  # Whether it needs a cell for as long as the plan lasts.
    has_state = False  # Whether it needs one for each thread.

    def __init__(self, udf: udfs.Udf, returns: converter.ResultType) -> None:
        self.udf, self.returns = udf, returns

    def __call__(self, info: int, chunk: int, out: int) -> None:
        try:
            if api.data_chunk_get_size(chunk):
                self.handle(info, chunk, out)
        except Exception as error:
            message = str(error) if isinstance(error, DuckclustError) else traceback.format_exc()
            api.scalar_function_set_error(info, message.encode(errors="replace"))

    def handle(self, info: int, chunk: int, out: int) -> None:
        columns = converter.columns(chunk)
        if self.udf.arrow:
            self.returns.write(self.udf.function(*columns), out)
            return
        for i, row in enumerate(zip(*(column.to_pylist(maps_as_pydicts="lossy") for column in columns), strict=True)):
            _put(out, i, self.udf.function(*row))


class Open(Plain):
    """The job lasts as long as its result, which the plan's cell holds. DuckDB's settings are read here, not in SQL."""

    outlives_threads = has_state = True

    def handle(self, info: int, chunk: int, out: int) -> None:
        text, given = converter.columns(chunk)
        lease = udfs.open_with(text, given, _settings(info))
        _plan(info).hold(lease)
        _numbers(out, len(lease))[:] = arrow.raw(lease)


@dataclasses.dataclass
class _Sender:
    """One thread's share of a job's rows."""

    ticket: int
    sent: pa.StructType
    vectors: int = 0
    stack: Stack = dataclasses.field(default_factory=Stack)
    lane: Lane | None = None


class Sink(Plain):
    has_state = True

    def handle(self, info: int, chunk: int, out: int) -> None:
        cell, ticket = _state(info), self._ticket(info, chunk)
        running, sender = jobs.holding(ticket), cell.held
        if sender is None or sender.ticket != ticket:
            cell.shortcut = 0
            cell.hold(sender := _Sender(ticket, _sent_type(chunk, running.settings.time_zone)))
        sender.vectors += 1
        with udfs.speaking_as(running.job.call.function):
            if sender.vectors > 1 and running.job.ingest.types and _is_worth(copying.sink):
                self._into_a_tray(running, sender, cell, chunk, out)
            else:
                self._onto_the_stack(running, sender, chunk, out)

    def _ticket(self, info: int, chunk: int) -> int:
        return int(_first_argument(chunk)[0])

    def _onto_the_stack(self, running: jobs.Running, sender: _Sender, chunk: int, out: int) -> None:
        rows = _sent_rows(chunk, sender.sent)
        with running.lock:
            if not running.hosted:
                running.start(sender.ticket, rows)
                running.hosted = Pieces(running, sender.ticket)
        if sender.vectors == 1:
            running.hosted.open.append(sender.stack)
        first = sender.stack.add(running, running.hosted, running.job.ingest.used(rows))
        _numbers(out, len(rows))[:] = np.arange(first, first + len(rows))

    def _into_a_tray(self, running: jobs.Running, sender: _Sender, cell: Cell, chunk: int, out: int) -> None:
        if not sender.lane:
            sender.stack.hand_over(running, running.hosted)
            sender.lane = Lane(api.data_chunk_get_vector(chunk, 1), sender.sent, running.job.ingest.kept)
            running.hosted.open.append(sender.lane)
        sender.lane.hand_over(running, running.hosted)
        sender.lane.start(running.hosted)
        if not cell.take(copying.sink, sender.lane.tray, chunk, out):
            raise DuckclustError("DuckDB could not convert a column to Arrow.")


class OpenAndSink(Sink):
    """Its first argument is an order. The first vector of each run of the plan opens a job, as `Open` would."""

    outlives_threads = True

    def _ticket(self, info: int, chunk: int) -> int:
        plan = _plan(info)
        with _opening:
            if plan.held is None or jobs.holding(plan.held.item()).is_fitted:
                order = converter.column(chunk, 0, arrow.TEXT, 1)[0].as_py()
                plan.hold(udfs.open_as_ordered(order, _settings(info)))
            return int(plan.held.item())


class Listen(Plain):
    def handle(self, info: int, chunk: int, out: int) -> None:
        _numbers(out, api.data_chunk_get_size(chunk))[:] = interrupts.listen()


class Fit(Plain):
    def handle(self, info: int, chunk: int, out: int) -> None:
        counts = _numbers(api.data_chunk_get_vector(chunk, 1), api.data_chunk_get_size(chunk))
        for i, (last_row, count) in enumerate(zip(_first_argument(chunk).tolist(), counts.tolist(), strict=True)):
            if count:
                running = jobs.holding(last_row)
                with udfs.speaking_as(running.job.call.function):
                    running.hosted.finish(running)
            _put(out, i, udfs.fit(last_row, count))


class Fetch(Plain):
    """Moves the thread's window on to the piece of the vector's last row. Python answers if it has rows of another."""

    has_state = True

    def handle(self, info: int, chunk: int, out: int) -> None:
        cell, rows = _state(info), _first_argument(chunk)
        running = jobs.holding(int(rows[0]))
        constants = converter.columns(chunk)[1:] if api.data_chunk_get_column_count(chunk) > 1 else []
        if running.job.ingest.n > api.VECTOR_SIZE and _is_worth(copying.fetch):
            first = running.hosted.piece(int(rows[-1]))
            span = running.hosted.spans[first]
            results = self.returns.chunk(self.udf.inner(running.job, span, *constants))
            window = copying.Window(first, len(span), results.vector)
            cell.shortcut = 0
            cell.hold((window, results))
            if cell.take(copying.fetch, window, chunk, out):
                return
        self.returns.write(self.udf.inner(running.job, running.hosted.positions(rows), *constants), out)


@dataclasses.dataclass
class _Passer:
    """One thread's share of the rows that stored models score."""

    ticket: int
    sent: pa.StructType
    select: converter.Selection
    compiled: Compiled | None = None


class Score(Plain):
    """Python scores the first vectors, and all of them if the models have no compiled form."""

    has_state = True

    def handle(self, info: int, chunk: int, out: int) -> None:
        cell, ticket, vector = _state(info), int(_first_argument(chunk)[0]), api.data_chunk_get_vector(chunk, 1)
        running, passer = jobs.holding(ticket), cell.held
        with udfs.speaking_as(running.job.call.function):
            if passer is None or passer.ticket != ticket:
                cell.shortcut = 0
                cell.hold(passer := self._start(running, ticket, chunk))
            engine, rows = running.job.passing, passer.select(vector, api.data_chunk_get_size(chunk))
            assert engine
            if not (_is_worth(passing.score, min(len(engine.models), len(rows))) and engine.stacked):
                with running.lock:  # Threads that contest the GIL for small steps are slower than one.
                    self.returns.write(engine.score(rows), out)
                return
            passer.compiled = passer.compiled or Compiled(engine, engine.stacked, ticket, vector, passer.sent)
            passer.compiled.give(rows)
        if not cell.take(passing.score, passer.compiled.scorer, chunk, out):
            raise MemoryError

    def _start(self, running: jobs.Running, ticket: int, chunk: int) -> _Passer:
        sent = _sent_type(chunk, running.settings.time_zone)
        with running.lock:
            if not running.job.passing:
                running.start(ticket, rows := _sent_rows(chunk, sent))
                running.job.let_pass(rows)
        return _Passer(
            ticket, sent, converter.Selection(api.data_chunk_get_vector(chunk, 1), sent, running.job.ingest.kept)
        )


BY_ROLE: dict[udfs.Part, type[Plain]] = {
    "plain": Plain,
    "listen": Listen,
    "open": Open,
    "sink": Sink,
    "open and sink": OpenAndSink,
    "fit": Fit,
    "fetch": Fetch,
    "score": Score,
}


def _state(info: int) -> Cell:
    return Cell.from_address(api.scalar_function_get_state(info))


def _plan(info: int) -> Cell:
    return Cell.from_address(api.scalar_function_get_bind_data(info))


def _numbers(vector: int, n: int) -> np.ndarray:
    """A view of a BIGINT vector."""
    return np.frombuffer(memoryview(_Numbers.from_address(api.vector_get_data(vector))), np.int64, n)


def _put(vector: int, i: int, value: str | int | None) -> None:
    if value is None:
        api.vector_ensure_validity_writable(vector)
        api.validity_set_row_invalid(api.vector_get_validity(vector), i)
    elif isinstance(value, str):
        text = value.encode()
        api.vector_assign_string_element_len(vector, i, text, len(text))
    else:
        _numbers(vector, i + 1)[i] = value


def _first_argument(chunk: int) -> np.ndarray:
    return _numbers(api.data_chunk_get_vector(chunk, 0), api.data_chunk_get_size(chunk))


def _sent_type(chunk: int, time_zone: str) -> pa.StructType:
    """Timestamps are shown in the time zone of the user's connection."""
    fields = converter.arrow_type(chunk).field(1).type
    if not any(pa.types.is_timestamp(own.type) for own in fields):
        return fields
    return pa.struct(
        own.with_type(pa.timestamp(own.type.unit, time_zone)) if getattr(own.type, "tz", None) else own
        for own in fields
    )


def _sent_rows(chunk: int, sent: pa.StructType) -> pa.StructArray:
    return converter.column(chunk, 1, sent, api.data_chunk_get_size(chunk))


def _settings(info: int) -> dict[str, Any]:
    return settings.parse(functools.partial(_setting, _state(info).context))


def _setting(context: int, name: str) -> str | None:
    value = ctypes.c_void_p(api.client_context_get_config_option(context, name.encode(), None))
    if not value:
        return None
    text = api.get_varchar(value)
    found = ctypes.string_at(text).decode()
    api.free(text)
    api.destroy_value(ctypes.byref(value))
    return found

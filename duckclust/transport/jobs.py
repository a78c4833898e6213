"""The jobs of the queries under way. A row's number says which job has it, in its high bits."""

import atexit
import functools
import glob
import itertools
import threading
import time
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import duckdb
import pyarrow as pa

from duckclust.core.kernels import threads
from duckclust.engine.dask import RemoteJob
from duckclust.engine.job import Job
from duckclust.errors import DuckclustError
from duckclust.models import stored
from duckclust.models.base import Model
from duckclust.spec.function import Call
from duckclust.sqltext import identifier, literal
from duckclust.transport import interrupts, planner, progress, traits
from duckclust.transport.settings import Settings

ROW_BITS = 34

CLIENTS: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()  # Dask's, by a connection's variable.

CORRELATED = (
    "a duckclust function inside a correlated subquery would be fitted again for each outer row. "
    "Call it in a CTE of the outer query, or use per."
)

_LAST_WAIT = 2.0  # Seconds.
_UNWINDING = 0.2  # For DuckDB's threads to leave a fit that was stopped. Nothing shows when they have.

_open: dict[int, "Running"] = {}
_numbers = itertools.count()


@dataclass
class Running:
    job: Job
    settings: Settings
    first_row: int
    is_fitted: bool = False  # Whether its rows are all in, and its fit has begun.
    hosted: Any = None  # What the host keeps for the job.
    lock: threading.Lock = field(default_factory=threading.Lock)  # For the host.

    def start(self, ticket: int, rows: pa.StructArray) -> None:
        """Show the job its first rows. The ticket is its first row plus the number of the columns' traits."""
        if self.job.call.model_source:  # A source with no rows needs no model.
            stored.require_some(self.job.models)
        self.job.ingest.start(rows, traits.numbered(ticket - self.first_row))

    def add(self, ticket: int, rows: pa.StructArray) -> int:
        """Returns the position of the first."""
        if not self.job.ingest.received:
            self.start(ticket, rows)
        return self.job.ingest.add(rows)

    def fit(self, counted: int) -> None:
        job, self.is_fitted = self.job, True
        if counted != job.ingest.n:
            raise DuckclustError(f"{CORRELATED} (It got {job.ingest.n:,} rows for a source of {counted:,}.)")
        after = self.settings.progress_bar_time / 1000 if self.settings.shows_progress else None
        with progress.Bar(job.call.function.name, after) as bar:
            interrupts.attend(job.fit, job.work, lambda: self._tick(bar))

    def _tick(self, bar: progress.Bar) -> None:
        limit = self.settings.max_execution_time
        if limit and time.monotonic() - self.settings.started > limit / 1000:
            raise DuckclustError(f"the query ran past max_execution_time, which is {limit:,} ms.")
        bar.show(self.job.work.progress)


def open_job(call: Call, given: Settings) -> int:
    """Returns the job's number, which must be given to `close` when the query is over."""
    models, paths = stored.load_all(given.models) if given.models else [], planner.own_name(call, "file")
    if models:
        call.output.accept(models[0])
        call = call.replace(**call.function.resume(models[0], call.args))
    job = _remote_job(call, given, models, paths) if call.remote else _local_job(call, given, models)
    interrupts.enrol(job.work, given.asker)
    number = next(_numbers) % 2 ** (63 - ROW_BITS)
    _open[number] = Running(job, given, number << ROW_BITS)
    return number


def close(number: int) -> None:
    job = _open.pop(number).job
    interrupts.dismiss(job.work)
    job.close()


def holding(row: int) -> Running:
    if row >> ROW_BITS not in _open:  # In both cases DuckDB did not plan the streaming window that keeps a job.
        raise DuckclustError(f"{CORRELATED} It also cannot run after PRAGMA disable_optimizer.")
    return _open[row >> ROW_BITS]


def stop_all() -> None:
    for running in _open.copy().values():
        running.job.work.stop[0] = True


@atexit.register
def _wind_down() -> None:
    """End the fits and queries that are under way. A kernel that outlives the interpreter crashes the process, and so
    does a thread that asks for the GIL from inside DuckDB."""
    running, deadline = list(_open.copy().values()), time.monotonic() + _LAST_WAIT
    askers = {own.settings.asker for own in running}
    unwinding = threads.is_busy() or any(own.job.work.stop[0] for own in running)
    stop_all()
    while threads.is_busy() and time.monotonic() < deadline:
        time.sleep(0.01)
    if unwinding:
        time.sleep(_UNWINDING)
    for thread in threading.enumerate():
        if thread.native_id in askers and thread.daemon:
            thread.join(max(deadline - time.monotonic(), 0))


def _local_job(call: Call, given: Settings, models: list[Model]) -> Job:
    if given.axis_name and models:  # The columns were named while binding, from the look of the model's table.
        own = models[0].axis  # type: ignore[attr-defined]
        if given.axis_name != own:
            raise DuckclustError(f"pass name := {own!r}, or all the columns of the model's row.")
        call = call.replace(name=own)
    return Job(call, given.threads, given.budget, models)


def _remote_job(call: Call, given: Settings, models: list[Model], paths: str) -> Job:
    client = CLIENTS.get(given.dask_client or "")
    if client is None:
        raise DuckclustError("engine is 'dask', so call duckclust.register(con, dask_client=client) first.")
    reader = functools.partial(_read_parquet, time_zone=given.time_zone)
    return RemoteJob(call, given.threads, given.budget, models, client, paths, reader)


def _read_parquet(path: str, columns: list[str], time_zone: str) -> Iterator[pa.StructArray]:
    """On a worker. The path is one file's, not a pattern, and timestamps are shown as the client shows them."""
    with duckdb.connect() as con:
        con.execute(f"SET TimeZone = {literal(time_zone)}")
        rows = con.sql(f"SELECT {', '.join(map(identifier, columns))} FROM read_parquet({literal(glob.escape(path))})")
        for batch in rows.to_arrow_reader(2048):
            yield batch.to_struct_array()

"""Times one job through SQL beside a peer's best pipeline, from a DuckDB table back into DuckDB."""

import contextlib
import ctypes
import gc
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

import duckclust
from benchmarks import tables
from benchmarks.results import Result, Timing
from duckclust.engine.job import Job
from duckclust.transport.native import handlers

handlers.WARM_UP = 0  # As in a process that has already moved two million rows.


@dataclass(frozen=True)
class Data:
    """The shape of the table `t`. Its `kind` is "blobs", "wages" or the path of a file."""

    kind: str
    n: int
    d: int
    k: int = 8
    extras: tuple[str, ...] = ()

    @property
    def features(self) -> list[str]:
        return [f"x{j}" for j in range(self.d)]

    def __str__(self) -> str:
        return " ".join([f"{Path(self.kind).name} {self.n:,} x {self.d}", *(f"+{extra}" for extra in self.extras)])


class Peer:
    """What a peer's pipeline is built from."""

    def __init__(self, con: duckdb.DuckDBPyConnection, data: Data) -> None:
        self.con, self.data, self.core = con, data, 0.0
        self.excused = 0.0  # Time that does not count against it, such as that of starting R.

    def fetch(self, *others: str) -> tuple[np.ndarray, ...]:
        """The feature matrix, then the other columns."""
        got = self.con.sql(f"SELECT {', '.join([*self.data.features, *others])} FROM t").to_arrow_table()
        return np.column_stack([got[name].to_numpy() for name in self.data.features]), *(
            got[o].to_numpy() for o in others
        )

    def scaled(self, *others: str) -> tuple[np.ndarray, ...]:
        x, *rest = self.fetch(*others)
        x -= x.mean(axis=0)
        x /= np.sqrt(np.einsum("ij,ij->j", x, x) / len(x))
        return x, *rest

    @contextlib.contextmanager
    def fitting(self) -> Iterator[None]:
        """Marks the fit alone, for the core-only ratio."""
        start = time.perf_counter()
        yield
        self.core += time.perf_counter() - start

    def hand_back(self, per_row: bool = True, **columns: Any) -> None:
        """Consume results in DuckDB: beside the source's rows, or as a table of their own."""
        self.con.register("result", pa.table(columns))
        self.con.execute(consuming("t POSITIONAL JOIN result" if per_row else "result")).fetchall()


@dataclass(frozen=True)
class Case:
    job: str
    data: Data
    call: str  # The table function call. {features} stands for the list of features.
    peer_name: str
    peer: Callable[[Peer], Any]
    quality: Callable[[duckdb.DuckDBPyRelation, Any], str] = lambda ours, theirs: ""  # From both results.
    target: float = 2.0
    setup: str = ""  # SQL that makes further tables from `t`, before anything is timed.
    python: Callable[[Peer], Any] | None = None  # What is timed in place of the call, for the Python interface.

    @property
    def sql(self) -> str:
        return self.call.replace("{features}", str(self.data.features))


def consuming(source: str) -> str:
    """A query that reads every column of every row."""
    return f"SELECT max(COLUMNS(*)) FROM {source}"


def measure(case: Case, seed: int, patience: float = 1.0) -> Result:
    """Each side runs warm, at least twice if it takes under three seconds, and until `patience` is spent."""
    con, data = duckclust.connect(), case.data
    con.from_arrow(tables.table(data.kind, data.n, data.d, data.k, seed, data.extras)).create("t")
    con.execute(case.setup)
    theirs: list[Any] = []

    def ours() -> tuple[float, float]:
        with _timing_fits() as fits:
            case.python(Peer(con, data)) if case.python else con.execute(consuming(case.sql)).fetchall()
        return sum(fits), 0.0

    def peer() -> tuple[float, float]:
        pipeline = Peer(con, data)
        theirs[:] = [case.peer(pipeline)]
        return pipeline.core, pipeline.excused

    con.execute(consuming(case.sql)).fetchall()  # Compiles, so that the peak below is the query's own.
    timings = best_of(ours, patience), best_of(peer, patience)
    quality = case.quality(con.sql(f"FROM {case.sql}"), theirs[0])
    con.close()
    return Result(case.job, str(data), data.n, case.peer_name, case.target, *timings, quality)


def best_of(run: Callable[[], tuple[float, float]], patience: float) -> Timing:
    """`run` returns the time of its fit alone, and any time that does not count."""
    best, spent, runs = Timing(), 0.0, 0
    base = reset_peak()
    while spent < patience or (runs < 3 and best.seconds < 3):
        start = time.perf_counter()
        core, excused = run()
        seconds = time.perf_counter() - start - excused
        best.seconds, best.core = min(best.seconds, seconds), min(best.core, core)
        best.peak_mb = best.peak_mb if runs else memory_mb("VmHWM") - base
        spent, runs = spent + seconds, runs + 1
    return best


def reset_peak() -> float:
    """Give free memory back and restart Linux's record of the peak. Returns the present size."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    return memory_mb("VmRSS")


def memory_mb(kind: str) -> float:
    return int(re.findall(rf"{kind}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


@contextlib.contextmanager
def _timing_fits() -> Iterator[list[float]]:
    """The time between the last row in and the first row out: decoding, scaling, fitting and scoring."""
    fits: list[float] = []
    fit = Job.fit

    def timed(job: Job) -> None:
        start = time.perf_counter()
        fit(job)
        fits.append(time.perf_counter() - start)

    Job.fit = timed
    try:
        yield fits
    finally:
        Job.fit = fit

"""The first call of each function in a new environment: python -m benchmarks.first_calls [NAME ...] [--kernels].

Each runs its example from the reference, on stored tables, in a new process with no compiled code. That takes several
minutes in all. Functions share much of their code, so one that follows another waits less than this.
"""

import argparse
import collections
import multiprocessing
import os
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

from numba.core import event

import duckclust
from duckclust import reference
from duckclust.functions import FUNCTIONS

HEADER = "| Function | First call, s | Its CPU time, s | Kernels compiled | Second call, s |\n|---|--:|--:|--:|--:|"


class Compilations(event.Listener):
    """The CPU time of each kernel's compilations, less that of the kernels that it calls."""

    def __init__(self) -> None:
        self.seconds: dict[str, list[float]] = collections.defaultdict(list)
        self._starts: dict[int, list[float]] = collections.defaultdict(list)  # By thread, the innermost last.

    def on_start(self, _: event.Event) -> None:
        self._starts[threading.get_ident()].append(time.thread_time())

    def on_end(self, ended: event.Event) -> None:
        starts, function = self._starts[threading.get_ident()], ended.data["dispatcher"].py_func
        own = time.thread_time() - starts.pop()
        starts[:] = [start + own for start in starts]
        self.seconds[f"{function.__module__}.{function.__name__}"].append(own)


class FirstCall(NamedTuple):
    seconds: float
    cpu: float
    again: float
    kernels: dict[str, list[float]]


def first_call(database: str, query: str) -> FirstCall:
    con, compilations = duckclust.connect(database, read_only=True), Compilations()
    con.execute("SET enable_progress_bar = false").fetchall()
    start, used = time.perf_counter(), time.process_time()
    with event.install_listener("numba:compile", compilations):
        con.execute(query).fetchall()
    done, cpu = time.perf_counter(), time.process_time() - used
    con.execute(query).fetchall()
    return FirstCall(done - start, cpu, time.perf_counter() - done, compilations.seconds)


def line(name: str, found: FirstCall) -> str:
    kernels = sum(len(own) for kernel, own in found.kernels.items() if kernel.startswith("duckclust."))
    return f"| `{name}` | {found.seconds:.1f} | {found.cpu:.1f} | {kernels} | {found.again:.3f} |"


def by_kernel(found: FirstCall) -> str:
    ranked = sorted(found.kernels.items(), key=lambda item: -sum(item[1]))
    return "\n".join(f"    {sum(own):5.2f} s, {len(own)} x {name}" for name, own in ranked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="time only these functions")
    parser.add_argument("--kernels", action="store_true", help="list each kernel's compilations too")
    args = parser.parse_args()
    examples = {function.name: function.example for function in FUNCTIONS}
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        database = f"{folder}/examples.duckdb"
        with duckclust.connect(database) as con:
            con.execute(f"SET enable_progress_bar = false; {reference.SETUP}").fetchall()
        print(HEADER)
        for name in args.names or examples:
            os.environ["NUMBA_CACHE_DIR"] = f"{folder}/{name}"
            with ProcessPoolExecutor(1, spawn) as process:
                found = process.submit(first_call, database, examples[name]).result()
            print(line(name, found), flush=True)
            if args.kernels:
                print(by_kernel(found), flush=True)


if __name__ == "__main__":
    main()

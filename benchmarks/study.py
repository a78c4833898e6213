"""`duckclust study` as a whole process, beside the same study as a script: python -m benchmarks.study [ROWS ...]."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckclust

FEATURES = "education,experience,tenure,sex,regular"
SIZES = 1_000, 10_000, 1_000_000


def seconds(*command: str, runs: int = 1, **environment: str) -> tuple[float, float]:
    """The least time on the clock, and the least CPU time."""
    clock, cpu = [], []
    for _ in range(runs):
        start, used = time.perf_counter(), sum(os.times()[2:4])
        subprocess.run([sys.executable, *command], check=True, capture_output=True, env=os.environ | environment)
        clock.append(time.perf_counter() - start)
        cpu.append(sum(os.times()[2:4]) - used)
    return min(clock), min(cpu)


def cell(times: tuple[float, float], places: int = 2) -> str:
    return "{:.{places}f} ({:.{places}f})".format(*times, places=places)


def main() -> None:
    peer, study = str(Path(__file__).with_name("study_peer.py")), ("-m", "duckclust", "study")
    compileall.compile_dir(Path(duckclust.__file__).parent, quiet=1)  # As pip does, and has done for the peer.
    print("CPU time is in brackets.\n\n| Study | Ours, s | scikit-learn script, s | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        print(f"| First run ever, compiling | {cell(seconds(*study, NUMBA_CACHE_DIR=folder), 1)} | | |", flush=True)
        for n in map(int, sys.argv[1:] or SIZES):
            path, runs = f"{folder}/wages.csv", 3 if n < 100_000 else 1
            duckclust.connect().execute(f"COPY (FROM sample_wages({n}, 1)) TO '{path}'")
            ours = seconds(*study, path, "--features", FEATURES, runs=runs + 1, NUMBA_CACHE_DIR=folder)
            theirs = seconds(peer, path, FEATURES, runs=runs)
            ratios = theirs[0] / ours[0], theirs[1] / ours[1]
            print(f"| {n:,} rows of CSV | {cell(ours)} | {cell(theirs)} | {cell(ratios, 1)} |", flush=True)


main()

"""`duckclust study` as a whole process, beside the same study as a script: python -m benchmarks.study."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckclust

FEATURES = "education,experience,tenure,sex,regular"


def seconds(*command: str, runs: int = 1, **environment: str) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        subprocess.run([sys.executable, *command], check=True, capture_output=True, env=os.environ | environment)
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    peer = str(Path(__file__).with_name("study_peer.py"))
    print("| Study | Ours, s | scikit-learn script, s | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        print(f"| First run ever, compiling | {seconds('-m', 'duckclust', 'study', NUMBA_CACHE_DIR=folder):.1f} | | |")
        for n, runs in ((1_000, 3), (10_000, 3), (1_000_000, 1)):
            path = f"{folder}/wages.csv"
            duckclust.connect().execute(f"COPY (FROM sample_wages({n}, 1)) TO '{path}'")
            ours = seconds(
                "-m", "duckclust", "study", path, "--features", FEATURES, runs=runs + 1, NUMBA_CACHE_DIR=folder
            )
            theirs = seconds(peer, path, FEATURES, runs=runs)
            print(f"| {n:,} rows of CSV | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |")


main()

"""On a first run, has a second process compile the study's later steps while the study compiles its earlier ones.

The two meet in the kernels' cache on disk. Run as a module, this is that process.
"""

import contextlib
import gc
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckclust
from duckclust.core.cluster.kmeans.lloyd import lloyd

_LATER_STEPS = """
    CREATE TABLE t AS SELECT *, id % 3 AS cluster FROM sample_wages(2000);
    FROM cluster_quality('t', ['wage', 'tenure']);
    FROM regress('t', 'wage', ['tenure', 'sex']);
    FROM regress_compare('t', 'wage', ['tenure', 'sex'], 'cluster');
    FROM regress_mixture('t', 'wage', ['tenure', 'sex'], max_k := 2, output := 'model')"""


@contextlib.contextmanager
def meanwhile() -> Iterator[None]:
    """The study is right without it, so it may fail or be cut short unheard."""
    if (os.cpu_count() or 1) == 1 or not _awaits_cache(lloyd):
        yield
        return
    quiet = subprocess.DEVNULL
    with subprocess.Popen([sys.executable, "-P", "-m", __name__], stdin=quiet, stdout=quiet, stderr=quiet) as process:
        try:
            yield
        finally:
            process.kill()


def _awaits_cache(kernel: Any) -> bool:
    """Whether it has a folder for its compiled code, and nothing there yet."""
    folder = kernel.stats.cache_path
    return bool(folder) and not any(Path(folder).glob(f"*.{kernel.__qualname__}-*.nbi"))


if __name__ == "__main__":
    gc.disable()
    con = duckclust.connect()
    for statement in _LATER_STEPS.split(";"):
        con.execute(statement).fetchall()

"""One run of one call: it takes the rows, fits, and serves the results until the query ends."""

import functools
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from duckclust.bridge import arrow, binding, running
from duckclust.bridge.declaration import Call, Labelled, Raw, Scored
from duckclust.bridge.groups import gather
from duckclust.bridge.intake import Intake
from duckclust.bridge.layout import Layout, Shard
from duckclust.bridge.params import Role
from duckclust.bridge.survey import Survey
from duckclust.core.arrays import Ints
from duckclust.core.kernels.jit import brief
from duckclust.core.kernels.threads import Work
from duckclust.core.parts import LocalParts
from duckclust.core.spool import Budget

ROW_BITS = 34  # The low bits of a row's number, which count the rows of its job.

_MEMORY_SHARE = 0.25  # Of memory_limit. DuckDB may use all of that limit for itself at the same time.
_UNITS = {"bytes": 0, "KiB": 1, "MiB": 2, "GiB": 3, "TiB": 4, "PiB": 5}


class Job:
    def __init__(self, call: Call, threads: int, memory_limit: str, temp_directory: str) -> None:
        self.call, self.work = call, Work(threads)
        grouped = any(role in (Role.GROUP, Role.KEY) for role, _ in call.columns.values())
        self.intake = Intake(call, Budget(_bytes(memory_limit) * _MEMORY_SHARE, temp_directory), grouped)
        self.layout = Layout([])
        self.table: pa.StructArray | None = None
        self._part: Callable[[int], pa.StructArray] | None = None  # The row results of each shard.

    def fit(self, counted: int) -> None:
        if counted != self.intake.n:
            raise RuntimeError(f"duckclust was sent {self.intake.n} rows of {counted}. Please report this.")
        shards, output = self.intake.finish(), self.call.output
        binding.require_columns(self.call, self.intake.received)
        if isinstance(output, Raw):
            self.table = running.raw_table(self.call, shards.map(lambda shard: shard.columns))
            return
        layout = Survey(shards, self.intake.types).layout(self.call)
        self.layout, groups = gather(shards, layout, positions=not self.call.function.streams)
        if isinstance(output, Scored):
            scorers = running.scorers(self.call, groups)
            self._keep_scores(shards, lambda shard: running.score(shard, self.layout, scorers, output.columns))
            return
        del shards
        if isinstance(output, Labelled):
            labels, size = running.labels(self.call, self.layout, groups, counted), self.intake.shard_rows
            self._part = lambda i: labels[i * size : (i + 1) * size]
        else:
            self.table = running.table(self.call, self.layout, groups)

    def fetch(self, rows: Ints) -> pa.Array:
        """The results of the rows with these numbers, which are nearly always consecutive."""
        assert self._part
        size = self.intake.shard_rows
        part, start = divmod(rows.item(0) % 2**ROW_BITS, size)
        if start + len(rows) <= size and _consecutive(rows):
            return self._part(part).slice(start, len(rows))
        order = np.argsort(rows)
        parts, places = np.divmod(rows[order] % 2**ROW_BITS, size)
        found = [self._part(i).take(arrow.from_numpy(places[parts == i])) for i in np.unique(parts).tolist()]
        return pa.concat_arrays(found).take(arrow.from_numpy(np.argsort(order)))

    def _keep_scores(self, shards: LocalParts[Shard], score: Callable[[Shard], pa.StructArray]) -> None:
        kept = shards.replace(score).kept
        self._part = functools.lru_cache(self.work.threads + 1)(lambda i: kept[i].get())


@brief
def _consecutive(rows: Ints) -> bool:
    strays = 0
    for i in range(len(rows)):
        strays |= rows[i] - rows[0] - i
    return strays == 0


def _bytes(size: str) -> float:
    match = re.fullmatch(r"([\d.]+) (\w+)", size)
    return float(match[1]) * 1024 ** _UNITS[match[2]] if match and match[2] in _UNITS else float("inf")

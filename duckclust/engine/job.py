"""One run of one call: it takes the rows, fits, and serves the results until the query ends."""

import functools
import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.data.parts import LocalParts, Parts
from duckclust.core.data.spill import Budget
from duckclust.core.kernels.jit import kernel_with_gil
from duckclust.core.kernels.threads import Work
from duckclust.design import arrow
from duckclust.design.design import Layout, Shard
from duckclust.design.infer import Survey
from duckclust.engine import scoring
from duckclust.engine.grouping import Group, gather
from duckclust.engine.ingest import Intake
from duckclust.errors import DuckclustError
from duckclust.spec.function import Call, Labelled, Named, Raw, Scored
from duckclust.spec.params import Role
from duckclust.transport import binding

ROW_BITS = 34  # The low bits of a row's number, which count the rows of its job.
CORRELATED = (
    "a duckclust function inside a correlated subquery would be fitted again for each outer row. "
    "Call it in a CTE of the outer query, or use per."
)

_MEMORY_SHARE = 0.25  # Of memory_limit. DuckDB may use all of that limit for itself at the same time.
_UNITS = {"bytes": 0, "KiB": 1, "MiB": 2, "GiB": 3, "TiB": 4, "PiB": 5}


@dataclass(frozen=True)
class Settings:
    """What SQL tells a job as it opens: DuckDB's own settings first."""

    threads: int
    memory_limit: str
    temp_directory: str
    enable_progress_bar: bool
    progress_bar_time: int
    foreground: int | None  # From `attending.listen`, if the main thread runs the query.
    models: list[str | None] | None = None
    name: str | None = None
    dask_client: str | None = None


class Job:
    def __init__(self, call: Call, settings: Settings, needs: Named | None = None, per: str | None = None) -> None:
        """`needs` are the columns to read and `per` is the groups' column, if the call does not name them."""
        self.call, self.settings, self.work = call, settings, Work(settings.threads)
        keys = [per] if per else [names[0] for role, names in call.columns.values() if role in (Role.GROUP, Role.KEY)]
        budget = Budget(_bytes(settings.memory_limit) * _MEMORY_SHARE, settings.temp_directory)
        self.intake = Intake(needs or call.named, budget, keys, only_named=bool(needs))
        self.layout = Layout([])
        self.table: pa.StructArray | None = None
        self._part: Callable[[int], pa.StructArray] | None = None  # The row results of each shard.

    def fit(self, counted: int) -> None:
        if counted != self.intake.n:
            raise DuckclustError(f"{CORRELATED} (It got {self.intake.n:,} rows for a source of {counted:,}.)")
        binding.require_columns(self.call, self.intake.named, self.intake.received)
        with np.errstate(all="ignore"):  # Undefined statistics are NaN on purpose.
            self.run(self.intake.finish())

    def run(self, shards: LocalParts[Shard]) -> None:
        call, size = self.call, self.intake.shard_rows
        if isinstance(call.output, Raw):
            self.table = scoring.raw_table(call, shards.map(lambda shard: shard.columns))
            return
        self.layout, groups = self.groups(shards, self.intake.types)
        if isinstance(call.output, Scored):
            self.keep_scores(shards, scoring.scorers(call, groups))
            return
        shards.kept.clear()  # The groups have their own copy.
        if isinstance(call.output, Labelled):
            labels = scoring.labels(call, self.layout, groups, self.intake.n)
            self._part = lambda i: labels[i * size : (i + 1) * size]
        else:
            self.table = scoring.table(call, self.layout, groups)

    def groups(self, shards: Parts[Shard], types: dict[str, pa.DataType]) -> tuple[Layout, list[Group]]:
        return gather(
            shards, Survey(shards, types, self.call.source).layout(self.call), positions=not self.call.function.streams
        )

    def keep_scores(self, shards: LocalParts[Shard], scorers: dict[int, scoring.GroupScorer]) -> None:
        kept = shards.replace(lambda shard: scoring.score(shard, self.layout, scorers, self.call.output.columns)).kept
        self._part = functools.lru_cache(2)(lambda i: kept[i].get())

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


@kernel_with_gil
def _consecutive(rows: Ints) -> bool:
    strays = 0
    for i in range(len(rows)):
        strays |= rows[i] - rows[0] - i
    return strays == 0


def _bytes(size: str) -> float:
    match = re.fullmatch(r"([\d.]+) (\w+)", size)
    return float(match[1]) * 1024 ** _UNITS[match[2]] if match and match[2] in _UNITS else float("inf")

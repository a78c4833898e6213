"""Runs a design many times through SQL, and counts rejections."""

import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

LEVEL = 0.05
MOST_RATE = 0.075
_ROWS_AT_ONCE = 500_000


@dataclass(frozen=True)
class Design:
    """`query` reads the table `t`. If it has `per := 'run'`, one query fits many runs.

    `tests` names each test, and gives its p-value as an aggregate over the result of one run.
    """

    function: str
    name: str
    query: str
    tests: dict[str, str]
    draw: Callable[..., dict]
    effect: float  # The one that power is measured at.

    @property
    def batched(self) -> bool:
        return "per := 'run'" in self.query


class Rates(NamedTuple):
    """Shares of all runs."""

    false: float  # Rejections of a true null.
    null: float  # Runs with a true null and no p-value.
    power: float


def drawn(maker: Callable[..., dict], *args, **options) -> Callable[..., dict]:
    return lambda rng, effect: maker(rng, effect, *args, **options)


def p_of(term: str, where: str = "true") -> str:
    return f"min(p_value) FILTER (term = '{term}' AND {where})"


def rates(con, design: Design, runs: int, power_runs: int, seed: int = 0) -> dict[str, Rates]:
    rng = np.random.default_rng([seed, zlib.crc32(design.name.encode())])
    true, false = _p_values(con, design, rng, 0.0, runs), _p_values(con, design, rng, design.effect, power_runs)
    shares = np.mean(true < LEVEL, axis=0), np.mean(np.isnan(true), axis=0), np.mean(false < LEVEL, axis=0)
    return dict(zip(design.tests, map(Rates, *shares), strict=True))


def _p_values(con, design: Design, rng, effect: float, runs: int) -> np.ndarray:
    """A row for each run, and a column for each test."""
    query = f"SELECT {', '.join(design.tests.values())} FROM ({design.query})"
    found = []
    for table in _tables(design, rng, effect, runs):
        con.register("t", table)
        found += con.execute(f"{query} GROUP BY run" if design.batched else query).fetchall()
    assert len(found) == runs
    return np.array(found, float)


def _tables(design: Design, rng, effect: float, runs: int) -> Iterator[pa.Table]:
    waiting: list[pa.Table] = []
    for run in range(runs):
        table = pa.table(design.draw(rng, effect))
        waiting.append(table.append_column("run", [np.full(len(table), run)]))
        if not design.batched or len(waiting) * len(table) >= _ROWS_AT_ONCE or run == runs - 1:
            yield pa.concat_tables(waiting).combine_chunks()
            waiting = []

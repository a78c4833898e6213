"""Runs a function on each group, and shapes what it returns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags
from duckclust.core.data.block import Block, padded_weights
from duckclust.core.kernels import threads
from duckclust.design.design import ROW, Layout, Reading, Shard, length
from duckclust.engine.grouping import Group
from duckclust.errors import NotEstimable
from duckclust.spec import columns as results
from duckclust.spec.columns import Column, Values
from duckclust.spec.function import GROUP, NOTE, Call, Scorer, Summary, sent_columns


@dataclass(frozen=True)
class GroupScorer:
    score: Scorer
    unseen: Flags  # A row with a level that the fit never saw gets no result.


def table(call: Call, layout: Layout, groups: list[Group]) -> pa.StructArray:
    outcomes = _each(call, groups)
    if isinstance(call.output, Summary):
        pieces = call.output.combine(list(outcomes), call.args)
    else:
        pieces = [_common(group) | ({NOTE.name: str(r)} if isinstance(r, NotEstimable) else r) for group, r in outcomes]
    columns = sent_columns(call.output)
    return results.to_struct(columns, results.stack(columns, pieces), layout.keys)


def raw_table(call: Call, shards: list[dict[str, pa.Array]]) -> pa.StructArray:
    def whole(name: str) -> pa.Array:
        parts = [shard[name] for shard in shards]
        return pa.concat_arrays([p.dictionary_decode() if pa.types.is_dictionary(p.type) else p for p in parts])

    pieces, keys = call.output.run({name.lower(): whole(name) for name in shards[0]}, call.args)  # type: ignore[arg-type]
    columns = sent_columns(call.output)
    return results.to_struct(columns, results.stack(columns, pieces), keys)


def labels(call: Call, layout: Layout, groups: list[Group], n: int) -> pa.StructArray:
    columns, found = call.output.columns, [r for _, r in _each(call, groups) if not isinstance(r, NotEstimable)]
    values = _scatter(columns, n, ((piece[ROW], piece) for piece in found))
    return results.to_struct(columns, values, layout.keys)


def scorers(call: Call, groups: list[Group]) -> dict[int, GroupScorer]:
    return {g.code: GroupScorer(r, g.unseen) for g, r in _each(call, groups) if not isinstance(r, NotEstimable)}


def score(
    shard: Shard, layout: Layout, by_group: Mapping[int, GroupScorer], columns: Sequence[Column]
) -> pa.StructArray:
    """Rows with a zero weight are scored too, though they took no part in the fit."""
    reading = Reading(shard, layout)

    def scored() -> Iterator[tuple[Any, Values]]:
        for group, piece in reading.pieces(reading.complete):
            if group in by_group:
                scorer, x = by_group[group], reading.columns(piece)
                n = length(piece)
                known: Any = slice(n)
                if scorer.unseen.any():
                    known = np.flatnonzero(~x[: len(scorer.unseen), known][scorer.unseen].any(axis=0))
                    piece = np.arange(shard.n)[piece][known]
                yield (
                    piece,
                    {
                        name: values[known]
                        for name, values in scorer.score(Block(x, padded_weights(None, n), n)).items()
                    },
                )

    return results.to_struct(columns, _scatter(columns, shard.n, scored()), {})


def _each(call: Call, groups: list[Group]) -> Iterator[tuple[Group, Any]]:
    """Each group with its result or, under `per`, its `NotEstimable`. Finished groups are let go."""
    total = len(groups)
    groups.reverse()
    while groups:
        group = groups.pop()
        threads.current().stage = total - len(groups) - 1, total
        threads.checkpoint(0.0 if total > 1 else None)
        try:
            result = call.output.run(group, call.args)
        except NotEstimable as problem:
            if not group.layout.group:
                raise
            result = problem.with_traceback(None)
        yield group, result


def _common(group: Group) -> dict[str, Any]:
    counts = {"n": group.n, "n_skipped": group.n_skipped}
    code = {GROUP.name: group.code} if group.layout.group else {}
    return {**code, "features": [f.column for f in group.layout.features], **counts}


def _scatter(columns: Sequence[Column], n: int, pieces: Iterator[tuple[Any, Values]]) -> Values:
    out: dict[str, np.ndarray] = {}
    for rows, values in pieces:
        if isinstance(rows, slice) and rows == slice(0, n):
            return values
        out = out or results.blank_rows(columns, n, values)
        for name, array in out.items():
            array[rows] = values[name]
    return out or results.blank_rows(columns, n, {})

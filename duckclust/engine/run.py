"""The engine's operations on a source that has been read, and the finished results that they leave."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Ints
from duckclust.core.data.parts import LocalParts
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import blas, threads
from duckclust.design import arrow, infer, summary
from duckclust.design.design import Design
from duckclust.design.formula import Formula
from duckclust.design.reading import by_code
from duckclust.engine import grouping, restart, scoring, survey
from duckclust.errors import DuckclustError
from duckclust.models.base import Model
from duckclust.models.drift import Survey
from duckclust.spec.columns import Keys, Sheet, Values, check
from duckclust.spec.function import Call
from duckclust.spec.group import Group, Members
from duckclust.spec.outputs import GroupScorer, Outcome, Piece, attempt
from duckclust.spec.roles import Role
from duckclust.spec.together import AnyOrder, BundleFit, Pooled, Together

_PIECES_AT_ONCE = 1024  # As Python objects, the results of many small groups would outweigh their rows.


class Run:
    """It ends with either `table`, or `part` for the rows of each shard."""

    def __init__(
        self, call: Call, source: infer.Source, formula: Formula, models: list[Model], bounds: list[int]
    ) -> None:
        self.call, self.source, self.formula, self.models = call, source, formula, models
        self.n, self.bounds = bounds[-1], bounds  # The positions at which the shards start and end.
        self.columns = call.output.columns
        self.design = Design([])
        self.table: pa.Table | None = None
        self.part: Callable[[int], pa.StructArray] | None = None

    def fit_each(self, fit: Callable[[Group], Any], bundled: Callable[[Design], Together]) -> Iterator[tuple[Any, Any]]:
        function, shards = self.call.function, self.source.shards
        if self.models:
            design, starts = restart.design(self.source, self.formula, self.models)
        else:
            design, starts = infer.design(self.source, self.formula, function.keeps_gaps), {}
        if design.width > function.most_features:
            raise DuckclustError(
                f"there are {design.width:,} features, counting each level of a category, and the limit is "
                f"{function.most_features:,}. Use fewer columns, or merge rare levels."
            )
        gathered = grouping.Gathered(shards, design)
        self.design, census = gathered.design, gathered.census
        together = bundled(self.design) if design.groups.keys and census.fitted.any() else None
        if isinstance(together, Pooled):
            found = summary.moments(shards, self.design, int(census.fitted.max()))
            members = Members.pooled(self.design, census.fitted, census.total - census.fitted, found.extent)
            return iter([(members, together.scorer(found))])
        if together:
            gathered.bundle_small_groups()
        gathered.read(shards, positions=not function.streams)
        groups = gathered.groups()
        summaries = summary.summarize(shards, self.design) if self.call.output.stores_models else None
        if self.models or summaries:
            groups = (dataclasses.replace(own, summaries=summaries, start=starts.get(own.code)) for own in groups)
        if not self.call.output.rereads_rows and isinstance(shards, LocalParts):
            shards.kept.clear()  # The groups have their own copy.
        return itertools.chain(self._outcomes(groups, fit), _bundled(gathered, together, summaries) if together else ())

    def match_models(self, check: Callable[[Model], object]) -> dict[int, Model]:
        check(self.models[0])
        self.design, matched = scoring.match(self.source, self.models, self.call.output.takes_gaps(self.call.args))
        if self.call.output.reads_outcome:
            self.design = scoring.observing(self.source, self.design, self.models[0])
        return matched

    def scorable_rows(self, models: Mapping[int, Model]) -> dict[int, Rows]:
        found = self.source.shards.split(functools.partial(scoring.scorable, design=self.design, models=models))
        return {code: Rows(own, sum(own.map(lambda block: block.n)), self.design.width) for code, own in found.items()}

    def survey(self) -> Survey:
        return survey.survey(self.source, self.models)

    def whole_columns(self) -> tuple[dict[str, pa.Array], Iterator[tuple[int, Ints]]]:
        groups = infer.grouping(self.source, self.formula.groups)
        self.design, shards = Design([], groups=groups), self.source.shards.map(lambda shard: shard.columns)
        columns = {name.lower(): pa.concat_arrays([_decoded(shard[name]) for shard in shards]) for name in shards[0]}
        if not groups.keys:
            return columns, iter([(0, np.arange(self.n))])
        codes = np.concatenate([groups.read(shard) for shard in shards])
        return columns, by_code(np.flatnonzero(codes >= 0), codes[codes >= 0])

    def tabulate(self, pieces: Iterable[Piece], keys: Keys | None = None) -> None:
        """In the order of the groups."""
        batches, codes = [], []
        for is_bundled, run in itertools.groupby(pieces, lambda piece: isinstance(piece[0], np.ndarray)):
            while some := list(itertools.islice(run, 1 if is_bundled else _PIECES_AT_ONCE)):
                groups, sizes, _ = zip(*some, strict=True)
                codes.append(groups[0] if is_bundled else np.repeat(groups, sizes if self.design.groups.keys else 0))
                batches.append(self._batch(some, codes[-1], self._keys if keys is None else keys))
        self.table = pa.Table.from_batches(batches) if batches else None
        if self.table and is_bundled:
            self.table = self.table.take(arrow.from_numpy(np.argsort(np.concatenate(codes), kind="stable")))

    def label(self, pieces: Iterable[tuple[Ints, Values]]) -> None:
        sheet, bounds = Sheet(self.columns, self.n), self.bounds
        for rows, values in pieces:
            check(self.columns, values, len(rows))
            sheet.write(rows, values)
        labels = sheet.to_arrow(self.design.keys)
        self.part = lambda i: labels[bounds[i] : bounds[i + 1]]

    def score(self, scorers: Mapping[int, GroupScorer]) -> None:
        """Each shard when its rows are asked for, so that its results need not be kept."""
        shards, design, columns = self.source.shards, self.design, self.columns
        assert isinstance(shards, LocalParts)
        seats = scoring.Seats.of(scorers, design.groups.size)

        @functools.lru_cache(2 * threads.current().threads)
        def part(i: int) -> pa.StructArray:
            with np.errstate(all="ignore"), blas.serial():
                return scoring.score(shards.kept[i].get(), design, scorers, columns, seats)

        self.part = part

    @property
    def _keys(self) -> Keys:
        """A parameter that names the groups' one column is a key too."""
        named = [
            param for param, (role, texts) in self.call.mentioned.items() if role is Role.GROUP and len(texts) == 1
        ]
        return self.design.keys | dict(zip(named, self.design.groups.keys, strict=False))

    def _outcomes(self, groups: Iterator[Group], fit: Callable[[Group], Any]) -> Iterator[Outcome]:
        total = self.design.groups.size
        for group in groups:
            threads.current().stage = group.code, total
            threads.checkpoint(0.0 if total > 1 else None)
            group = self.call.function.select(group, self.call.args)
            yield group, attempt(fit, group, grouped=bool(self.design.groups.keys))

    def _batch(self, pieces: list[Piece], codes: Ints, keys: Keys) -> pa.RecordBatch:
        """The groups' columns first, if the table has them. `codes` has each row's group."""
        sheet, start = Sheet(self.columns, sum(size for _, size, _ in pieces)), 0
        for _, size, values in pieces:
            sheet.write(slice(start, start + size), values)
            start += size
        batch = pa.RecordBatch.from_struct_array(sheet.to_arrow(keys))
        if self.call.per:
            groups = self.design.groups
            for i, own in enumerate(groups.key_codes(codes)):
                batch = batch.add_column(i, groups.keys[i].column, groups.keys[i].take(own))
        return batch


def _bundled(
    gathered: grouping.Gathered, together: BundleFit | AnyOrder, summaries: summary.Summaries | None
) -> Iterator[tuple[Members, Any]]:
    """On all threads, since little of the work is Python's."""
    fit, ordered = (together.fit, False) if isinstance(together, AnyOrder) else (together, True)

    def fit_batch(batch: int) -> list[tuple[Members, Any]]:
        found = []
        for members, bundle in gathered.bundles(batch, ordered):
            threads.checkpoint(1 - len(gathered.batches) / total)
            results = fit(dataclasses.replace(members, summaries=summaries), bundle)
            found += [(members.take(places), result) for places, result in results if len(places)]
        return found

    total, threads.current().stage = len(gathered.batches), (0, 1)
    for found in threads.run(fit_batch, list(gathered.batches)):
        yield from found


def _decoded(array: pa.Array) -> pa.Array:
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array

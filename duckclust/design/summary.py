"""What a source's rows are like, term by term and in each group: their gaps, means, deviations and levels.

A model stores this of its training rows, and `drift` holds that against the same summary of other rows.
Each term uses all the rows that have it. Weights only decide which rows count: those where they are positive.
"""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any, TypeAlias, cast

import msgspec
import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import MEMBER
from duckclust.core.data.parts import Parts
from duckclust.core.data.rows import Rows, add_each
from duckclust.core.stats.grouped import Moments
from duckclust.design.design import Design
from duckclust.design.reading import Reading, Shard
from duckclust.design.terms import Base, Categorical, Term

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class TermSummary(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    n: Count  # The rows that have it.
    mean: tuple[float, ...] = ()  # Of each column, unless it is a category.
    sd: tuple[Annotated[float, msgspec.Meta(ge=0)], ...] = ()
    levels: tuple[Count, ...] = ()  # The rows of each level, if it is one.

    @staticmethod
    def lengths(term: Base) -> tuple[int, int, int]:
        """Those of `mean`, `sd` and `levels`."""
        return (0, 0, term.width) if term.coded else (term.width, term.width, 0)

    def suits(self, lengths: tuple[int, int, int], rows: int) -> bool:
        shaped = (len(self.mean), len(self.sd), len(self.levels)) == lengths
        return shaped and 0 < self.n <= rows and sum(self.levels) <= self.n


class Summary(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Of one group. The fields are part of the stored format."""

    n: Count
    terms: dict[str, TermSummary]  # By label. An interaction is summarised by its factors.
    clusters: tuple[Count, ...] = ()  # The rows in each, for a model that has them.


@dataclass(frozen=True)
class Summaries:
    """Of all groups, as arrays."""

    n: Ints
    levels: dict[Base, Ints]  # By group: the rows that are NULL, of no known level, and then of each level.
    moments: dict[Base, tuple[Ints, Floats, Floats]]

    def of(self, groups: Ints, terms: Iterable[Base], clusters: tuple[int, ...] = ()) -> Iterator[Summary]:
        """With those of the terms that it has. One at a time, since many live objects keep the collector busy."""
        found = {
            term.label: self._of_term(groups, term) for term in terms if term in self.levels or term in self.moments
        }
        rows = zip(self.n[groups].tolist(), *found.values(), strict=True)
        return (Summary(n, dict(zip(found, own, strict=True)), clusters) for n, *own in rows)

    def _of_term(self, groups: Ints, term: Base) -> Iterable[TermSummary]:
        if term in self.moments:
            n, mean, sd = (own[groups] for own in self.moments[term])
            return map(TermSummary, n.tolist(), _tuples(mean), _tuples(sd))
        table = self.levels[term][groups]
        rows = zip((self.n[groups] - table[:, 0]).tolist(), _tuples(table[:, 2:]), strict=True)
        return (TermSummary(n, levels=levels) for n, levels in rows)


def factors(terms: Iterable[Term]) -> list[Base]:
    return list(dict.fromkeys(factor for term in terms for factor in term.factors))


def summarize(shards: Parts[Shard], design: Design) -> Summaries:
    categories = [factor.coded for factor in factors(design.terms) if factor.coded]
    numbers = cast(list[Term], [factor for factor in factors(design.terms) if not factor.coded])
    counted = Design([], weights=design.weights, groups=design.groups)
    n, *tables = shards.reduce(functools.partial(_count, design=counted, categories=categories), add_each)
    by_term: dict[Base, tuple[Ints, Floats, Floats]] = {}
    if numbers:
        dense = Design(numbers, weights=design.weights, groups=design.groups, keeps_gaps=True)
        found = moments(shards, dense, int(n.max(initial=0)), weighted=False)
        for term, span in zip(numbers, dense.spans, strict=True):
            by_term[term] = found.n[:, span.start].copy(), found.spread.mean[:, span], found.spread.sd[:, span]
    return Summaries(n, dict(zip(categories, tables, strict=True)), by_term)


def moments(shards: Parts[Shard], design: Design, n: int, weighted: bool = True) -> Moments:
    """Of each group of up to n rows, for a design with no category. Each pass reads the shards again."""
    read: Any = functools.partial(_block, design=design, weighted=weighted)
    return Moments(Rows(cast(Any, shards), n, design.width, (read,)), design.groups.size, n)


def _members(reading: Reading) -> Ints:
    """Each row's group, or -1 if it does not count."""
    groups = np.zeros(reading.shard.n, np.int64) if reading.groups is None else reading.groups
    return groups if reading.fitted is None else np.where(reading.fitted, groups, -1)


def _block(shard: Shard, design: Design, weighted: bool) -> Block:
    reading, rows = Reading(shard, design), slice(0, shard.n)
    block = reading.fit_block(rows, positions=False) if weighted else reading.block(rows)
    block.tags[MEMBER] = _members(reading)
    return block


def _count(shard: Shard, design: Design, categories: list[Categorical]) -> tuple[Ints, ...]:
    """The rows of each group, and then a table for each category."""
    places, size = _members(Reading(shard, design)) + 1, design.groups.size + 1  # The first is for no group.
    tables = [np.bincount(places, minlength=size)[1:]]
    for category in categories:
        codes, usable = category.read(shard)
        cells, width = codes + 2, category.width + 2
        if usable is not None:
            cells[category.is_null(shard)] = 0
        tables.append(np.bincount(places * width + cells, minlength=size * width).reshape(size, width)[1:])
    return tuple(tables)


def _tuples(matrix: np.ndarray) -> Iterator[tuple[Any, ...]]:
    items, width = matrix.ravel().tolist(), matrix.shape[1]
    return (tuple(items[i * width : (i + 1) * width]) for i in range(len(matrix)))

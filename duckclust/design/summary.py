"""What a source's rows are like, term by term and in each group: their gaps, means, deviations and levels.

A model stores this of its training rows, and `drift` holds that against the same summary of other rows.
Each term uses all the rows that have it. Weights only decide which rows count: those where they are positive.
"""

import functools
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, TypeAlias

import msgspec
import numpy as np

from duckclust.core.arrays import Floats, Ints
from duckclust.core.data.parts import Parts
from duckclust.core.data.rows import Extent, add_each
from duckclust.core.stats.runs import Grid, Runs
from duckclust.design.design import Design
from duckclust.design.reading import Shard
from duckclust.design.terms import Base, Categorical, Term, all_of

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=0, le=2**53)]


class TermSummary(msgspec.Struct, frozen=True, omit_defaults=True):
    n: Count  # The rows that have it.
    mean: tuple[float, ...] = ()  # Of each column, unless it is a category.
    sd: tuple[Annotated[float, msgspec.Meta(ge=0)], ...] = ()
    levels: tuple[Count, ...] = ()  # The rows of each level, if it is one.

    def suits(self, term: Base) -> bool:
        lengths = (0, 0, term.width) if term.coded else (term.width, term.width, 0)
        return (len(self.mean), len(self.sd), len(self.levels)) == lengths and sum(self.levels) <= self.n


class Summary(msgspec.Struct, frozen=True, omit_defaults=True):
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

    def of(self, group: int) -> Summary:
        total, terms = int(self.n[group]), {}
        for term, (n, mean, sd) in self.moments.items():
            terms[term.label] = TermSummary(int(n[group]), tuple(mean[group].tolist()), tuple(sd[group].tolist()))
        for term, table in self.levels.items():
            null, _, *levels = table[group].tolist()
            terms[term.label] = TermSummary(total - null, levels=tuple(levels))
        return Summary(total, terms)


def factors(terms: Iterable[Term]) -> list[Base]:
    return list(dict.fromkeys(factor for term in terms for factor in term.factors))


def summarize(shards: Parts[Shard], design: Design) -> Summaries:
    """In two passes, since the ranges fix the grid of the exact sums."""
    categories = [factor.coded for factor in factors(design.terms) if factor.coded]
    numbers = [factor for factor in factors(design.terms) if not factor.coded]
    first = functools.partial(_count, design=design, categories=categories, numbers=numbers)
    (n, *tables), extents = shards.reduce(first, _merge)
    grids = {term: Grid.of(extent, int(n.sum())) for term, extent in zip(numbers, extents, strict=True)}
    sums = shards.reduce(functools.partial(_sum, design=design, grids=grids), add_each) if numbers else ()
    moments = {
        term: (rows, *grids[term].moments(limbs, rows))
        for term, rows, limbs in zip(numbers, tables[len(categories) :], sums, strict=True)
    }
    return Summaries(n, dict(zip(categories, tables, strict=False)), moments)


class _Sorted:
    """The rows of a shard that count, in order of their groups."""

    def __init__(self, shard: Shard, design: Design) -> None:
        self.shard, self.size = shard, design.groups.size
        groups = design.groups.read(shard.columns) if design.groups.keys else None
        weights, finite = design.weights.read(shard) if design.weights else (None, None)
        counted = all_of([finite, None if weights is None else weights > 0, None if groups is None else groups >= 0])
        self.rows: slice | Ints = slice(None) if counted is None else np.flatnonzero(counted)
        if groups is None:
            self.bounds = np.array([0, shard.n if counted is None else np.count_nonzero(counted)])
            return
        codes = groups[self.rows].astype(np.min_scalar_type(self.size))  # NumPy sorts small integers by counting.
        self.rows = np.arange(shard.n)[self.rows][np.argsort(codes, kind="stable")]
        self.bounds = np.append(0, np.cumsum(np.bincount(codes, minlength=self.size)))

    def runs(self, term: Base) -> Runs:
        values, usable = term.read(self.shard)
        values, bounds = values[self.rows], self.bounds
        if usable is not None and not usable.all():
            kept = np.flatnonzero(usable[self.rows])
            values, bounds = values.take(kept, axis=0), np.searchsorted(kept, bounds)
        return Runs(np.require(term.dense(values), np.float64, ["C", "W"]), bounds)

    def levels(self, category: Categorical) -> Ints:
        codes, usable = category.read(self.shard)
        cells, width = codes + 2, category.width + 2
        if usable is not None:
            cells[category.is_null(self.shard)] = 0
        cells = cells[self.rows] + np.repeat(np.arange(self.size) * width, np.diff(self.bounds))
        return np.bincount(cells, minlength=self.size * width).reshape(self.size, width)


_Counted: TypeAlias = tuple[tuple[Ints, ...], list[Extent]]


def _count(shard: Shard, design: Design, categories: list[Categorical], numbers: list[Base]) -> _Counted:
    rows = _Sorted(shard, design)
    tables, extents = [np.diff(rows.bounds), *map(rows.levels, categories)], []
    for runs in map(rows.runs, numbers):
        tables.append(np.diff(runs.bounds))
        extents.append(runs.extent())
    return tuple(tables), extents


def _merge(a: _Counted, b: _Counted) -> _Counted:
    return add_each(a[0], b[0]), list(map(operator.or_, a[1], b[1]))


def _sum(shard: Shard, design: Design, grids: dict[Base, Grid]) -> tuple[Ints, ...]:
    rows = _Sorted(shard, design)
    return tuple(grid.sums(rows.runs(term)) for term, grid in grids.items())

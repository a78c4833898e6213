"""Sorts the rows into groups of blocks, after counting and checking them.

Small groups travel together in batches, and are parted only when their turn comes. A block for each of them in
each shard would take more memory than the rows do.
"""

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.data import bundle
from duckclust.core.data.block import Block, block_rows, concatenate
from duckclust.core.data.bundle import FEWEST_BUNDLED, Bundle
from duckclust.core.data.parts import LocalParts, Parts
from duckclust.core.data.rows import add_each
from duckclust.design.design import Design
from duckclust.design.reading import Reading, Shard, by_code
from duckclust.design.terms import Categorical, Interaction, Term
from duckclust.errors import DuckclustError
from duckclust.spec.group import Group, Members

_WEIGHT_RANGE = 1e-60, 1e60  # So that their squares, times squared data, are ordinary doubles.
_SMALL_PIECE = 256  # Rows of a group in each shard, below which it travels in a batch.
_BATCH_CELLS = 1 << 21
_FEWEST_SHARES = 8  # Batches of bundles, for the threads to share.
_BUNDLE_CELLS = 1 << 19  # Rows times the square of the columns, so that a fit's arrays stay in the cache.
_GROUP = "group"  # The tag that holds each row's group, inside a batch.


class Census(NamedTuple):
    shards: int
    rows: int
    total: Ints  # Rows in each group.
    fitted: Ints
    gaps: Ints  # For each term: the rows that miss it.
    levels: Ints  # For each level of each category in turn: the fitted rows that have it.


class Gathered:
    """The design less the levels that only skipped rows have, and its groups."""

    def __init__(self, shards: Parts[Shard], design: Design) -> None:
        self.census = census = Census(*shards.reduce(functools.partial(_census, design=design), add_each))
        self.gaps = _describe_gaps(shards, design, census)
        self.design = _without_unused_levels(design, census.levels) if census.fitted.any() else design
        self.bundled = np.zeros(design.groups.size, np.bool_)

    def bundle_small_groups(self) -> None:
        """If there are many. The choice rests on the rows alone, since it can change a result's last digits."""
        small = (self.census.fitted > 0) & (self.census.fitted <= bundle.MOST_ROWS)
        if np.count_nonzero(small) >= FEWEST_BUNDLED and self.design.width <= bundle.MOST_COLUMNS:
            self.bundled = small

    def read(self, shards: Parts[Shard], positions: bool) -> None:
        self.batch_of = self._batches(shards.is_local)
        blocks = functools.partial(_blocks, design=self.design, batch_of=self.batch_of, positions=positions)
        self.batches = shards.split(blocks)

    def groups(self) -> Iterator[Group]:
        """Those that are not bundled, in order. Each batch is let go once its groups have been given."""
        census, design, codes = self.census, self.design, np.flatnonzero(~self.bundled)
        waiting: dict[int, Parts[Block]] = {}
        by_group = (own.tolist() for own in (codes, census.fitted[codes], census.total[codes], self.batch_of[codes]))
        for code, n, total, batch in zip(*by_group, strict=True):
            if batch >= design.groups.size and batch in self.batches:
                waiting = _parted(self.batches.pop(batch), design)
            parts = waiting.pop(code, None) or self.batches.pop(code, None)
            yield Group(design, code, n, total - n, parts, self.gaps, census.gaps > 0, source_rows=census.rows)

    def bundles(self, batch: int, ordered: bool) -> Iterator[tuple[Members, Bundle]]:
        """Those of one of the batches that `groups` has left."""
        block, census = concatenate(self.batches.pop(batch).map(Block.replace)), self.census
        codes = self._by_size(np.flatnonzero(self.batch_of == batch))
        place_of, n = np.zeros(len(self.bundled), np.min_scalar_type(len(codes))), census.fitted[codes]
        place_of[codes] = np.arange(len(codes))
        rows, starts = np.argsort(place_of[block.tags.pop(_GROUP)], kind="stable"), np.append(0, np.cumsum(n))
        cells = _BUNDLE_CELLS if ordered else 4 * _BUNDLE_CELLS  # Exact sums make few arrays.
        for start, stop in _cuts(bundle.room(n), cells // (self.design.width + 2) ** 2):
            own, found = codes[start:stop], Bundle.of(block, rows[starts[start] : starts[stop]], n[start:stop], ordered)
            yield Members.of(self.design, own, census.total[own] - found.n, found), found

    def _by_size(self, codes: Ints) -> Ints:
        return codes[np.argsort(bundle.room(self.census.fitted[codes]), kind="stable")]

    def _batches(self, is_local: bool) -> Ints:
        """For each group its own code or, if it is small, that of a batch. Those start after the last group."""
        fitted, shards = self.census.fitted, self.census.shards
        batch_of, size = np.arange(len(fitted)), _BATCH_CELLS // (len(self.design.layout.dense) + 8)
        small = (fitted < min(_SMALL_PIECE * shards, size)) & ~self.bundled
        if is_local and shards > 1 and np.count_nonzero(small) > 1:
            batch_of = np.where(small, len(fitted) + np.cumsum(fitted * small) // size, batch_of)
        if self.bundled.any():
            codes = self._by_size(np.flatnonzero(self.bundled))
            ends = np.cumsum(fitted[codes])
            shares = max(_FEWEST_SHARES, ends[-1] // size)
            batch_of[codes] = max(batch_of.max() + 1, len(fitted)) + (ends - 1) * shares // ends[-1]
        return batch_of


def _cuts(rooms: Ints, most_rows: int) -> Iterator[tuple[int, int]]:
    """Runs of groups that have one padded size, and few enough rows together."""
    for first, end in itertools.pairwise([0, *(np.flatnonzero(np.diff(rooms)) + 1).tolist(), len(rooms)]):
        step = max(most_rows // int(rooms[first]), 1)
        yield from ((start, min(start + step, end)) for start in range(first, end, step))


def _blocks(shard: Shard, design: Design, batch_of: Ints, positions: bool) -> Iterator[tuple[int, Block]]:
    reading = Reading(shard, design)
    for batch, piece in reading.pieces(reading.fitted, batch_of):
        block = reading.fit_block(piece, positions)
        if batch >= design.groups.size and reading.groups is not None:
            block.tags[_GROUP] = reading.groups[piece]
        yield batch, block


def _parted(batch: Parts[Block], design: Design) -> dict[int, Parts[Block]]:
    rows, size = concatenate(batch.map(Block.replace)), block_rows(design.width)
    return {
        code: LocalParts.of(rows.take(own[i : i + size]) for i in range(0, len(own), size))
        for code, own in by_code(np.arange(rows.n), rows.tags.pop(_GROUP))
    }


def _categories(design: Design) -> list[Categorical]:
    """Those in interactions too."""
    return list(dict.fromkeys(factor.coded for term in design.terms for factor in term.factors if factor.coded))


def _census(shard: Shard, design: Design) -> Census:
    reading = Reading(shard, design)
    if design.weights and reading.weights:
        _check_weights(design.weights.column, reading.weights[0])
    chosen = slice(None) if reading.fitted is None else reading.fitted
    if reading.groups is None:
        total = np.array([shard.n])
        fitted = total if reading.fitted is None else np.array([np.count_nonzero(reading.fitted)])
    else:
        total = _counts(reading.groups, design.groups.size)
        fitted = total if reading.fitted is None else _counts(reading.groups[chosen], design.groups.size)
    gaps = np.array([0 if usable is None else shard.n - np.count_nonzero(usable) for _, usable in reading.terms])
    read = dict(zip(design.terms, reading.terms, strict=True)) if design.categories else {}
    levels = [_counts((read.get(own) or own.read(shard))[0][chosen], own.width) for own in _categories(design)]
    return Census(1, shard.n, total, fitted, gaps, np.concatenate([total[:0], *levels]))


def _counts(codes: Ints, size: int) -> Ints:
    return np.bincount(codes + 1, minlength=size + 1)[1:]


def _check_weights(column: str, weights: np.ndarray) -> None:
    least, most = _WEIGHT_RANGE
    odd = weights[((weights < least) & (weights != 0)) | (weights > most)]
    for value in np.sort(odd[np.isfinite(odd)])[:1]:
        problem = "a negative weight" if value < 0 else f"a weight outside {least:g} to {most:g}"
        raise DuckclustError(f"weights column {column!r} has {problem}: {value:g}.")


def _describe_gaps(shards: Parts[Shard], design: Design, census: Census) -> str:
    """The end of the message for a group with no usable row."""
    if design.groups.keys:
        return ": each has a missing value" + (" or a zero weight" if design.weights else "")
    if census.fitted.any():
        return ""
    missing: dict[str, int] = {}
    for required in shards.map(lambda shard: _missing(Reading(shard, design))):
        for label, n in required.items():
            missing[label] = missing.get(label, 0) + n
    return ": " + (
        ", ".join(f"{label!r} is missing in {n:,}" for label, n in missing.items() if n) or "every weight is zero"
    )


def _missing(reading: Reading) -> dict[str, int]:
    return {label: int(np.count_nonzero(~usable)) for label, usable in reading.required.items() if usable is not None}


def _without_unused_levels(design: Design, rows: Ints) -> Design:
    if rows.all():
        return design
    counts, trimmed = iter(rows.tolist()), {}
    for category in _categories(design):
        used = tuple(level for level in category.levels if next(counts))
        trimmed[category] = msgspec.structs.replace(category, levels=used or category.levels)

    def trim(term: Term) -> Term:
        factors = tuple(trimmed.get(factor.coded, factor) if factor.coded else factor for factor in term.factors)
        return Interaction(factors) if len(factors) > 1 else factors[0]  # type: ignore[arg-type, return-value]

    return dataclasses.replace(design, terms=[trim(term) for term in design.terms])

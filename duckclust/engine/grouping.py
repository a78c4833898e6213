"""Sorts the rows into groups of blocks, after counting and checking them.

Small groups travel together in batches, and are parted only when their turn comes. A block for each of them in
each shard would take more memory than the rows do.
"""

import dataclasses
import functools
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from duckclust.core.arrays import Ints
from duckclust.core.data.block import Block, block_rows, concatenate
from duckclust.core.data.parts import LocalParts, Parts
from duckclust.core.data.rows import add_each
from duckclust.design.design import Design
from duckclust.design.reading import Reading, Shard, by_code
from duckclust.design.terms import Categorical, Interaction, Term
from duckclust.errors import DuckclustError
from duckclust.spec.group import Group

_WEIGHT_RANGE = 1e-60, 1e60  # So that their squares, times squared data, are ordinary doubles.
_SMALL_PIECE = 256  # Rows of a group in each shard, below which it travels in a batch.
_BATCH_CELLS = 1 << 21
_GROUP = "group"  # The tag that holds each row's group, inside a batch.


class Census(NamedTuple):
    shards: int
    rows: int
    total: Ints  # Rows in each group.
    fitted: Ints
    gaps: Ints  # For each term: the rows that miss it.
    levels: Ints  # For each level of each category in turn: the fitted rows that have it.


def gather(shards: Parts[Shard], design: Design, positions: bool) -> tuple[Design, Iterator[Group]]:
    """The design less the levels that only skipped rows have, and its groups in order."""
    census = Census(*shards.reduce(functools.partial(_census, design=design), add_each))
    gaps = _describe_gaps(shards, design, census)
    if census.fitted.any():
        design = _without_unused_levels(design, census.levels)
    batch_of = _batches(census, design) if shards.is_local else np.arange(design.groups.size)
    batches = shards.split(functools.partial(_blocks, design=design, batch_of=batch_of, positions=positions))
    return design, _groups(design, census, batch_of, batches, gaps)


def _groups(
    design: Design, census: Census, batch_of: Ints, batches: dict[int, Parts[Block]], gaps: str
) -> Iterator[Group]:
    """Each batch is let go once its groups have been given."""
    waiting: dict[int, Parts[Block]] = {}
    for code, (n, total, batch) in enumerate(
        zip(*map(np.ndarray.tolist, (census.fitted, census.total, batch_of)), strict=True)
    ):
        if batch >= design.groups.size and batch in batches:
            waiting = _parted(batches.pop(batch), design)
        parts = waiting.pop(code, None) or batches.pop(code, None)
        yield Group(design, code, n, total - n, parts, gaps, census.gaps > 0, source_rows=census.rows)


def _batches(census: Census, design: Design) -> Ints:
    """For each group its own code or, if it is small, that of a batch. Those start after the last group."""
    codes, size = np.arange(design.groups.size), _BATCH_CELLS // (len(design.layout.dense) + 8)
    small = census.fitted < min(_SMALL_PIECE * census.shards, size)
    if census.shards == 1 or np.count_nonzero(small) < 2:
        return codes
    return np.where(small, len(codes) + np.cumsum(census.fitted * small) // size, codes)


def _blocks(shard: Shard, design: Design, batch_of: Ints, positions: bool) -> Iterator[tuple[int, Block]]:
    reading = Reading(shard, design)
    for batch, piece in reading.pieces(reading.fitted, batch_of):
        block = reading.fit_block(piece, positions)
        if batch >= design.groups.size and reading.groups is not None:
            block.tags[_GROUP] = reading.groups[piece]
        yield batch, block


def _parted(batch: Parts[Block], design: Design) -> dict[int, Parts[Block]]:
    rows, size = concatenate(batch.map(Block.replace)), block_rows(design.width)
    codes = rows.tags.pop(_GROUP)
    first = int(codes.min())
    return {
        first + code: LocalParts.of(rows.take(own[i : i + size]) for i in range(0, len(own), size))
        for code, own in by_code(np.arange(rows.n), codes - first)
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

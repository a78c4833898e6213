"""Streams a source's rows through fitted scorers, and matches stored models to its groups."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import Block
from duckclust.core.data.bundle import MEMBER
from duckclust.core.mixture.table import UNIT
from duckclust.design import infer
from duckclust.design.conform import Conformer
from duckclust.design.design import WEIGHT, Design, null_tag
from duckclust.design.keys import Grouping
from duckclust.design.reading import Reading, Shard
from duckclust.models.base import Model
from duckclust.spec.columns import Column, Sheet, check
from duckclust.spec.outputs import GroupScorer


class Seats(NamedTuple):
    """For each group: the key of its scorer, and its place among the groups that share that."""

    scorer: Ints
    member: Ints

    @classmethod
    def of(cls, scorers: Mapping[int, GroupScorer], groups: int) -> "Seats | None":
        """None if no scorer is shared. A group that has none gets the key after the last group's."""
        shared = {key: own.members for key, own in scorers.items() if own.members is not None}
        if not shared:
            return None
        seats = cls(np.full(groups, groups), np.zeros(groups, np.int64))
        seats.scorer[list(scorers)] = list(scorers)
        for key, members in shared.items():
            seats.scorer[members], seats.member[members] = key, np.arange(len(members))
        return seats


def score(
    shard: Shard,
    design: Design,
    scorers: Mapping[int, GroupScorer],
    columns: Sequence[Column],
    seats: Seats | None = None,
) -> pa.StructArray:
    """Rows with a zero weight are scored too, though they took no part in the fit."""
    reading, sheet = Reading(shard, design), Sheet(columns, shard.n)
    if design.keeps_gaps and design.groups.keys:
        sheet.write(np.arange(shard.n), {column.name: column.unscored for column in columns})
    for group, piece in reading.pieces(reading.complete, seats.scorer if seats else None):
        if group not in scorers:
            continue
        scorer, block = scorers[group], reading.block(piece)
        if seats and reading.groups is not None and scorer.members is not None:
            block.tags[MEMBER] = seats.member[reading.groups[piece]]
        if reading.weights:
            block.tags[WEIGHT] = reading.weights[0][piece]
        if design.keeps_gaps:
            block.tags.update({null_tag(i): own[piece] for i, own in enumerate(reading.nulls)})
        elif scorer.unseen.any() and (unseen := _has_unseen(block, scorer.unseen)).any():
            known = np.flatnonzero(~unseen)
            if not len(known):
                continue
            piece, block = piece.start + known if isinstance(piece, slice) else piece[known], block.take(known)
        values = scorer.score(block)
        check(columns, values, block.n)
        sheet.write(piece, values)
    return sheet.to_arrow({})


class Matcher:
    """Finds the stored model for each group of a source, or of some of its rows."""

    def __init__(self, source: infer.Source, models: list[Model]) -> None:
        conformer = Conformer(source)
        self.columns = [conformer.spelled(own.column) for own in models[0].per]
        known = [[model.per[i].value for model in models] for i in range(len(self.columns))]
        domains = map(conformer.domain, self.columns, [own.domain for own in models[0].per], known)
        self._indexes = [domain.index(own) for domain, own in zip(domains, known, strict=True)]
        stored = (index(own).tolist() for index, own in zip(self._indexes, known, strict=True))
        self._model_of = {places: i for i, places in enumerate(zip(*stored, strict=True))}

    def groups(self, source: infer.Source) -> tuple[Grouping, Ints]:
        """The source's groups, and for each the place of its model, or -1."""
        groups = infer.grouping(source, self.columns, limited=False)
        if not groups.keys:
            return groups, np.zeros(1, np.int64)
        by_key = zip(self._indexes, groups.keys, groups.key_codes(np.arange(groups.size)), strict=True)
        found = (index(key.texts)[codes].tolist() for index, key, codes in by_key)
        return groups, np.array([self._model_of.get(places, -1) for places in zip(*found, strict=True)], np.int64)


def match(source: infer.Source, models: list[Model], keeps_gaps: bool = False) -> tuple[Design, dict[int, Model]]:
    """The design that reads this source as the models' fit did, and the model of each of its groups that has one."""
    groups, members = Matcher(source, models).groups(source)
    design = dataclasses.replace(conformed(source, models[0], keeps_gaps), groups=groups)
    return design, {code: models[own] for code, own in enumerate(members.tolist()) if own >= 0}


def conformed(source: infer.Source, model: Model, keeps_gaps: bool) -> Design:
    conformer = Conformer(source)
    return Design([term.checked(conformer) for term in model.features], keeps_gaps=keeps_gaps)


def observing(source: infer.Source, design: Design, model: Model) -> Design:
    """The design with the model's outcome and unit, if it has them."""
    conformer, (outcome, unit) = Conformer(source), model.observed
    keys = {UNIT: infer.key(source, conformer.spelled(unit))} if unit else {}
    return dataclasses.replace(design, outcome=outcome.checked(conformer) if outcome else None, keys=keys)


def scorable(shard: Shard, design: Design, models: Mapping[int, Model]) -> Iterator[tuple[int, Block]]:
    """The rows that `score` would give results, by group."""
    reading = Reading(shard, design)
    for group, piece in reading.pieces(reading.complete):
        if group in models:
            block = reading.block(piece)
            if len(known := np.flatnonzero(~_has_unseen(block, models[group].unseen_flags))):
                yield group, block.take(known)


def _has_unseen(block: Block, unseen: Flags) -> Flags:
    if unseen.ndim == 2:
        return (unseen[block.tags[MEMBER]] & (block.x.T != 0)).any(axis=1)
    dense = unseen if block.layout is None else unseen[block.layout.dense]
    found: Flags = np.count_nonzero(block.dense[dense, : block.n], axis=0) > 0
    return found if block.codes is None else found | unseen[block.codes].any(axis=0)

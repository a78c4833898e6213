"""Streams a source's rows through fitted scorers, and matches stored models to its groups."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags
from duckclust.core.data.block import Block
from duckclust.core.mixture.table import UNIT
from duckclust.design import infer
from duckclust.design.conform import Conformer
from duckclust.design.design import WEIGHT, Design, null_tag
from duckclust.design.reading import Reading, Shard
from duckclust.models.base import Model
from duckclust.spec.columns import Column, Sheet, check
from duckclust.spec.outputs import GroupScorer


def score(
    shard: Shard, design: Design, scorers: Mapping[int, GroupScorer], columns: Sequence[Column]
) -> pa.StructArray:
    """Rows with a zero weight are scored too, though they took no part in the fit."""
    reading, sheet = Reading(shard, design), Sheet(columns, shard.n)
    if design.keeps_gaps and design.groups.keys:
        sheet.write(np.arange(shard.n), {column.name: column.unscored for column in columns})
    for group, piece in reading.pieces(reading.complete):
        if group not in scorers:
            continue
        scorer, block = scorers[group], reading.block(piece)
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


def match(source: infer.Source, models: list[Model], keeps_gaps: bool = False) -> tuple[Design, dict[int, Model]]:
    """The design that reads this source as the models' fit did, and the model of each of its groups that has one."""
    conformer, first = Conformer(source), models[0]
    groups = infer.grouping(source, [conformer.spelled(own.column) for own in first.per], limited=False)
    design = Design([term.checked(conformer) for term in first.features], groups=groups, keeps_gaps=keeps_gaps)
    if not groups.keys:
        return design, {0: first}
    stored, found = [], []
    for i, (key, codes) in enumerate(zip(groups.keys, groups.key_codes(np.arange(groups.size)), strict=True)):
        known = [model.per[i].value for model in models]
        domain = conformer.domain(key.column, first.per[i].domain, known)
        stored.append(domain.places(known, known).tolist())
        found.append(domain.places(key.texts, known)[codes].tolist())
    model_of = dict(zip(zip(*stored, strict=True), models, strict=True))
    return design, {code: model_of[own] for code, own in enumerate(zip(*found, strict=True)) if own in model_of}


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
    dense = unseen if block.layout is None else unseen[block.layout.dense]
    found: Flags = np.count_nonzero(block.dense[dense, : block.n], axis=0) > 0
    return found if block.codes is None else found | unseen[block.codes].any(axis=0)

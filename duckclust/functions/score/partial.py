"""Scores rows that lack some of a model's terms, and says in a note which those are."""

import dataclasses
from collections.abc import Callable

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.data.block import NO_LEVEL, Block
from duckclust.core.kernels.distinct import collapse
from duckclust.design.design import Design, null_tag
from duckclust.functions import common
from duckclust.models.base import Model
from duckclust.spec import FEW_TEXTS, Coded, Column, Scorer, Values

NOTE = Column(
    "{name}_note",
    FEW_TEXTS,
    "With `partial` only: which features the row was scored without, or why it has no cluster.",
    shown=lambda args: args.partial,
    unscored="no cluster: the model has no fit for this row's group",
)

_PRESENT, _MISSING, _UNSEEN = range(3)
_REASONS = {_MISSING: "missing", _UNSEEN: "unseen level"}

PartialScorer = Callable[[Block, Flags], Values]  # Given which columns each row has.


def scorer(model: Model, complete: Scorer, incomplete: PartialScorer) -> Scorer:
    """A row that lacks nothing gets just what it would without `partial`."""
    widths = [term.width for term in model.features]

    def score(block: Block) -> Values:
        states = _states(block, model.design, model.unseen_flags)
        rows, codes = np.flatnonzero(states.any(axis=0)), np.zeros(block.n, np.int64)
        notes: list[str] = []
        values = {name: np.array(own) for name, own in complete(_with_some_level(block)).items()}
        if len(rows):
            states = states.take(rows, axis=1)
            for name, own in incomplete(block.take(rows), np.repeat(states == _PRESENT, widths, axis=0)).items():
                values[name][rows] = own
            notes, places = _notes(model, states, values[common.CLUSTER.name][rows] >= 0)
            codes[rows] = places + 1
        return values | {NOTE.name: Coded([None, *notes], codes)}

    return score


def _with_some_level(block: Block) -> Block:
    """Kernels look a code up unchecked. The results of the rows that had none are replaced."""
    if block.codes is None or block.layout is None:
        return block
    first = np.array([[span.start] for span in block.layout.categories], block.codes.dtype)
    return dataclasses.replace(block, codes=np.maximum(block.codes, first))


def _states(block: Block, design: Design, unseen: Flags) -> np.ndarray:
    """By term and row."""
    states, dense, category = np.empty((len(design.terms), block.n), np.int8), 0, 0
    for out, term in zip(states, design.terms, strict=True):
        if term.coded and block.codes is not None:
            codes = block.codes[category]
            out[:] = np.where((codes == NO_LEVEL) | unseen[codes], _UNSEEN, _PRESENT)
            out[block.tags[null_tag(category)]] = _MISSING
            category += 1
        else:
            out[:] = np.isnan(block.dense[dense, : block.n])
            dense += term.width
    return states


def _notes(model: Model, states: np.ndarray, scored: Flags) -> tuple[list[str], Ints]:
    """A note for each pattern of gaps, and each row's place among them."""
    first, inverse = collapse(np.ascontiguousarray(np.vstack([states, scored]).T, np.float64))

    def note(row: int) -> str:
        gaps = zip(model.features, states[:, row].tolist(), strict=True)
        listed = ", ".join(f"{term.label} ({_REASONS[state]})" for term, state in gaps if state != _PRESENT)
        return f"scored without {listed}" if scored[row] else f"no cluster: too little is left without {listed}"

    return [note(row) for row in first], inverse

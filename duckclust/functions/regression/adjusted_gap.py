"""The adjusted gap: log pay on the terms of `adjust` and then the levels of `split`, with the tests of `regress`."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.data.block import NO_LEVEL, Block
from duckclust.core.regression import ols
from duckclust.core.regression.variance import variance
from duckclust.core.stats.inference import t_tests
from duckclust.design.terms import Vector
from duckclust.errors import NotEstimable
from duckclust.functions.regression import equation
from duckclust.spec import Group

CONFIDENCE = 0.95


class Adjusted(NamedTuple):
    """By level of the split."""

    n: Ints
    figures: Floats  # (4, levels): the gap, the ends of its interval, and its p-value.
    notes: np.ndarray


def adjusted(group: Group, tag: str, baseline: int, wanted: Flags, least: int) -> Adjusted:
    """For the `wanted` levels, if `least` rows on each side have all that the fit needs."""
    k = len(wanted)
    found = Adjusted(np.zeros(k, np.int64), np.full((4, k), np.nan), np.full(k, None))
    others = np.delete(np.arange(k), baseline)
    logged = _logged(group, tag, others)
    if logged.n:
        found.n[:] = logged.rows.reduce(lambda block: np.bincount(block.tags[tag], minlength=k))
    enough = wanted & (np.minimum(found.n, found.n[baseline]) >= least)
    found.notes[wanted & ~enough] = f"no adjusted gap: it would have under {least:,} people on one side"
    if enough.any():
        terms = 1 + group.design.width + np.flatnonzero(enough[others])  # After the intercept and the other terms.
        try:
            _estimate(found, equation.estimate(logged, ols.fit).fit, np.flatnonzero(enough), terms)
        except NotEstimable as problem:
            found.notes[enough] = f"no adjusted gap: {str(problem).removesuffix('.')}"
    return found


def _estimate(found: Adjusted, fit: ols.Ols, levels: Ints, terms: Ints) -> None:
    """The split comes last, so that it is what gives way if the other terms repeat it."""
    is_apart = fit.kept[terms] & ~fit.aliased[terms]
    found.notes[levels[~is_apart]] = "no adjusted gap: the terms of adjust tell the two sides apart completely"
    levels, terms = levels[is_apart], terms[is_apart]
    if not len(levels):
        return
    errors = variance(fit, contrasts=(terms[:, None] == np.arange(len(fit.coef))).astype(np.float64))
    tests, is_alone = t_tests(fit.coef[terms], errors.std_error, errors.df, CONFIDENCE), np.isnan(errors.std_error)
    gaps = -np.expm1([fit.coef[terms], tests.conf_high, tests.conf_low]) + 0.0
    found.figures[:, levels] = np.where(is_alone, np.nan, [*gaps, tests.p_value])
    found.notes[levels[errors.std_error == 0]] = "no p-value: the terms explain all differences in pay"
    found.notes[levels[is_alone]] = "no adjusted gap: it would rest on one person"


def _logged(group: Group, tag: str, levels: Ints) -> Group:
    """The complete rows with pay above zero, with log pay for their outcome and an indicator for each level last."""
    indicators = Vector(group.design.keys[tag].column, len(levels))
    design = dataclasses.replace(group.design, terms=[*group.design.terms, indicators], keeps_gaps=False)
    step = functools.partial(_with_indicators, tag=tag, levels=levels)
    rows = group.rows_with_gaps.view(step, design.width).where(_is_complete)
    return dataclasses.replace(group, design=design, parts=rows.parts if rows else None, n=rows.n if rows else 0)


def _with_indicators(block: Block, tag: str, levels: Ints) -> Block:
    logged = block.replace(y=np.log(np.where(block.y > 0, block.y, np.nan)))
    return functools.reduce(Block.beside, block.tags[tag] == levels[:, None], logged)


def _is_complete(block: Block) -> Flags:
    has_numbers = ~(np.isnan(block.y) | np.isnan(block.dense[:, : block.n]).any(axis=0))
    return has_numbers if block.codes is None else has_numbers & (block.codes != NO_LEVEL).all(axis=0)

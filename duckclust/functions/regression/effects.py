"""What `absorb` adds to the regression functions: its parameter, singletons, the table of effects and their model."""

import dataclasses
from collections.abc import Callable

import msgspec
import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.data.rows import Rows
from duckclust.core.kernels import exact
from duckclust.core.regression import ols
from duckclust.core.regression.absorb import within
from duckclust.core.regression.absorb.factors import without_singletons
from duckclust.core.regression.absorb.within import Within
from duckclust.core.stats.linear import Linear
from duckclust.design.design import Design
from duckclust.design.terms import Categorical
from duckclust.errors import listing
from duckclust.functions.regression import equation
from duckclust.models.linear import Regress
from duckclust.spec import (
    BIGINT,
    DOUBLE,
    N_SKIPPED,
    NOTE,
    ORDINAL,
    TEXT,
    Args,
    Column,
    Group,
    Names,
    Param,
    Role,
    Values,
)
from duckclust.spec.roles import key_tag
from duckclust.sqltext import fold

MOST_STORED = 100_000  # Absorbed levels in the models of one call. Each group's model lists those of all.

ABSORB = Param("absorb", Names(), "Give each level of these columns a fixed effect.", role=Role.KEY)

EFFECT_COLUMNS = (
    Column("factor", TEXT, "A column of `absorb`."),
    Column("level", TEXT, "One of its values."),
    Column("effect", DOUBLE, "The level's fixed effect."),
    Column("n", BIGINT, "Its rows."),
    Column(
        "component", ORDINAL, "Its connected set, from the one with the most rows. Compare effects only within one."
    ),
    N_SKIPPED,
    NOTE,
)
MODEL_COLUMNS = (
    Column(
        "within_r_squared",
        DOUBLE,
        "With `absorb` only: the share that the terms explain of what the effects leave.",
        shown=lambda args: bool(args.absorb),
    ),
    Column(
        "n_singletons",
        BIGINT,
        "With `absorb` only: the singletons among the skipped rows.",
        of_group=lambda group: group.n_set_aside,
        shown=lambda args: bool(args.absorb),
    ),
)


def drop_singletons(group: Group, args: Args) -> Group:
    if not args.absorb or not group.n:
        return group
    return group.keeping(without_singletons(group.rows, _tags(args)), ": the complete ones are singletons of absorb")


def estimator(args: Args) -> Callable[[Rows, Flags, bool], ols.Ols]:
    """The effects are the intercept. Their leverage is found only if the result has errors that use it."""
    if not args.absorb:
        return ols.fit
    has_errors = getattr(args, "output", None) not in ("model", "rows", "effects")
    clusters = equation.cluster_tags(args) if has_errors else ()
    adjusted = has_errors and args.se in (None, "cr2", "hc2", "hc3")
    return lambda rows, wanted, _: within.fit(rows, wanted, _tags(args), clusters, adjusted)


def table(group: Group, fit: ols.Ols, args: Args) -> Values:
    """The values of `EFFECT_COLUMNS`. The first factor that the call lists carries the constant."""
    assert isinstance(fit, Within)
    effects, keys = fit.effects, group.design.keys
    order = [[factor.tag for factor in effects.factors].index(tag) for tag in _tags(args)]
    factors, values = [effects.factors[f] for f in order], list(effects.values)
    mean = _mean(values[0], effects.weights[0])  # The others' means are zero already.
    values[0] = values[0] - mean
    values[order[0]] = values[order[0]] + (fit.constant + mean)
    ambiguous = [keys[factor.tag].column for factor in effects.ambiguous]
    return {
        "factor": np.repeat(np.array([keys[own.tag].column for own in factors], object), [len(own) for own in factors]),
        "level": np.concatenate([keys[own.tag].texts_of(own.codes) for own in factors]),
        "effect": np.concatenate([values[f] for f in order]),
        "n": np.concatenate([own.n for own in factors]),
        "component": np.concatenate([effects.components[f] for f in order]),
        "note": f"the effects of {listing(ambiguous)} are collinear: only their sum is determined"
        if ambiguous
        else None,
    }


def too_many_to_store(design: Design, args: Args) -> str | None:
    """The note that stands in for the model, if one must."""
    levels = design.groups.size * sum(len(design.keys[tag]) for tag in _tags(args))
    if levels <= MOST_STORED:
        return None
    return f"no model: it would list {levels:,} absorbed levels, and the limit is {MOST_STORED:,}"


def model(group: Group, fit: Within) -> Regress:
    """Each factor becomes a category among the features. A term that is just such a column gives way to it."""
    design, effects = group.design, fit.effects
    keys = [design.keys[factor.tag] for factor in effects.factors]
    categories = {key.column: Categorical(key.column, tuple(key.texts), key.domain) for key in keys}
    stays = [fold(term.label) not in map(fold, categories) for term in design.terms]
    own = np.repeat(stays, [term.width for term in design.terms])
    order = sorted(range(len(keys)), key=lambda f: effects.factors[f].tag)  # The same in every group.

    def columns(terms: np.ndarray, levels: list[Floats], blank: float = 0) -> np.ndarray:
        spread = [np.full(len(key), blank, terms.dtype) for key in keys]
        for out, factor, values in zip(spread, effects.factors, levels, strict=True):
            out[factor.codes] = values
        return np.concatenate([terms[own], *(spread[f] for f in order)])

    zeros = [np.zeros(len(factor)) for factor in effects.factors]
    terms = [term for term, kept in zip(design.terms, stays, strict=True) if kept]
    weights = columns(fit.coef[1:], list(effects.raw))
    assert design.outcome
    return Regress.fitted(
        dataclasses.replace(design, terms=[*terms, *(categories[keys[f].column] for f in order)]),
        group.code,
        columns(group.unseen, zeros, blank=True),
        **Regress.fields(Linear(columns(fit.predictor.center, zeros), weights[None], fit.predictor.offset)),
        y=design.outcome.label,
        null=columns(np.zeros(design.width), effects.null).tolist() if effects.null else msgspec.UNSET,
    )


def _tags(args: Args) -> list[str]:
    return [key_tag(ABSORB.name, i) for i in range(len(args.absorb))]


def _mean(values: Floats, weights: Floats) -> float:
    together = np.zeros(len(values), np.int64)
    return float(exact.sums_by(together, values * (weights / exact.sums_by(together, weights, 1)), 1)[0])

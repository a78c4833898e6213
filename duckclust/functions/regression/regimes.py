"""The tables of terms of `regress_mixture`: those of each class's equation, and those of the class equation."""

import dataclasses
from collections.abc import Mapping

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.mixture.sandwich import Errors
from duckclust.core.regression import ols
from duckclust.core.stats.inference import t_tests
from duckclust.design import contrasts, formula
from duckclust.design.design import Design
from duckclust.design.terms import Base, Transformed
from duckclust.errors import NotEstimable, count
from duckclust.functions.regression import term_notes
from duckclust.functions.regression.equation import Equation
from duckclust.spec import Group, Values

_UNTESTED = "no valid test: it rests on too few rows or on ties, or the likelihood is flat along it"


def pooled(group: Group, texts: list[str]) -> Equation[ols.Ols]:
    """Least squares on just these of the design's terms, which are those of both `x` and `membership`."""
    own, rows = _contrasts(group, texts), group.rows
    wanted = own.wanted & ~group.unseen
    if rows.n < (terms := int(np.count_nonzero(wanted & ~rows.extent.constant)) + 1) + 1:
        raise NotEstimable(f"{count(rows.n, 'row')} cannot fit {count(terms, 'term')} and a sigma.")
    return Equation(group, own, ols.fit(rows, wanted), True)


def table(
    terms: Equation[ols.Ols], coef: Floats, errors: Errors, notes: Mapping[int, str | None], level: float
) -> Values:
    """The values of the class and `TERM_COLUMNS`, for the classes that `notes` has."""
    classes, shown = list(notes), np.flatnonzero(terms.shown)
    cells, kept, own_notes = np.ix_(np.array(classes), shown), terms.fit.kept[shown], terms.notes[shown]
    estimate, std_error, df = (np.where(kept, own[cells], np.nan) for own in (coef, errors.std_error, errors.df))
    tests = t_tests(estimate, std_error, df, level)
    said = [
        term_notes.join_notes(own, _UNTESTED if untested else None, notes[c])
        for c, lacking in zip(classes, kept & np.isnan(std_error), strict=True)
        for own, untested in zip(own_notes, lacking, strict=True)
    ]
    numbers = {"estimate": estimate, "std_error": std_error, "df": df, **dataclasses.asdict(tests)}
    return {
        "{name}": np.repeat(classes, len(shown)),
        "term": np.tile(terms.names[shown], len(classes)),
        **{name: values.ravel() for name, values in numbers.items()},
        "note": np.array(said, object),
        "reference": np.tile(np.append(np.array(None), terms.contrasts.reference)[shown], len(classes)),
    }


def _contrasts(group: Group, texts: list[str]) -> contrasts.Contrasts:
    """Those of these terms alone, spread over the columns of the whole design."""
    design = group.design
    names = formula.Columns(column for term in design.terms for column in term.columns)
    named = {frozenset(product) for text in texts for product in formula.products(text, names)}
    chosen = [i for i, term in enumerate(design.terms) if frozenset(map(_as_named, term.factors)) in named]
    places = np.array([j for i in chosen for j in range(design.width)[design.spans[i]]], np.int64)
    own = contrasts.treatment(Design([design.terms[i] for i in chosen]), group.unseen[places])
    wanted, shown, rebased = np.zeros((3, design.width), np.bool_)
    reference = np.full(design.width, None)
    wanted[places], shown[places], rebased[places], reference[places] = (
        own.wanted,
        own.shown,
        own.rebased,
        own.reference,
    )
    stand_ins = [(slice(places[span][0], places[span][-1] + 1), *levels) for span, *levels in own.stand_ins]
    return contrasts.Contrasts(wanted, shown, rebased, reference, stand_ins)  # type: ignore[arg-type]


def _as_named(factor: Base) -> formula.Factor:
    [column] = factor.columns
    return (
        formula.Factor(column, factor.log, factor.power) if isinstance(factor, Transformed) else formula.Factor(column)
    )

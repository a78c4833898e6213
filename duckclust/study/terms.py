"""The terms of the study's equations: the user's, and those of the curved equation that segments must beat."""

import itertools
import math
from collections.abc import Iterable

from duckclust.design import formula
from duckclust.design.formula import Factor, Product
from duckclust.study.variables import Variable

_ROWS_A_TERM = 10
_MOST_ADDED = 150


def parse(texts: Iterable[str], columns: Iterable[str]) -> list[Product]:
    known = formula.Columns(columns)
    return formula.without_repeats(term for text in texts for term in formula.products(text, known))


def plain(columns: Iterable[str]) -> list[Product]:
    return [(Factor(name),) for name in columns]


def columns_of(terms: Iterable[Product]) -> list[str]:
    return list(dict.fromkeys(factor.column for term in terms for factor in term))


def label(term: Product) -> str:
    return ":".join(map(_spelled, term))


def labels(terms: Iterable[Product]) -> list[str]:
    return [label(term) for term in formula.without_repeats(terms)]


def powers(variables: Iterable[Variable]) -> list[Product]:
    """The squares and then the cubes of the numbers. A number with a long tail bends through its log."""
    bases = [(_base(own), own.distinct) for own in variables if own.is_measure]
    raised = (base._replace(power=power) for power in (1, 2, 3) for base, values in bases if power + base.log < values)
    return [(factor,) for factor in raised if not factor.is_plain]


def products(variables: Iterable[Variable]) -> list[Product]:
    """Of every two, the narrowest first."""
    pairs = itertools.combinations([own for own in variables if own.is_narrow], 2)
    return [(_base(a), _base(b)) for a, b in sorted(pairs, key=lambda pair: pair[0].width * pair[1].width)]


def affordable(terms: list[Product], variables: dict[str, Variable], rows: int) -> list[Product]:
    """As many of the first terms as these rows can fit."""
    widths = itertools.accumulate(width(term, variables) for term in terms)
    most = min(rows // _ROWS_A_TERM, _MOST_ADDED)
    return [term for term, used in zip(terms, widths, strict=True) if used <= most]


def width(term: Product, variables: dict[str, Variable]) -> int:
    return math.prod(variables[factor.column].width for factor in term)


def is_within(term: Product, other: Product) -> bool:
    """Whether an equation with `other` should keep `term`, as one with a cube keeps the square."""
    return term != other and all(
        any((own.column, own.log) == (its.column, its.log) and own.power <= its.power for its in other) for own in term
    )


def _base(variable: Variable) -> Factor:
    return Factor(variable.name, log=variable.is_measure and variable.distinct > 4 and variable.has_long_tail)


def _spelled(factor: Factor) -> str:
    base = f"ln({factor.column})" if factor.log else factor.column
    return base if factor.power == 1 else f"{base}^{factor.power}"

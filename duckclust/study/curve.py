"""Cuts the curved equation down to the terms that matter, to suggest them as regressors."""

import math
import re

import numpy as np

from duckclust.design.formula import Product, without_repeats
from duckclust.study import terms
from duckclust.study.held_out import Equation
from duckclust.study.queries import Queries


def needed(q: Queries, equation: Equation) -> list[Product]:
    """Backward elimination by Wald tests, with BIC's penalty. A term stays while a higher one needs it."""
    added = [term for term in without_repeats(equation.terms) if term not in q.regressors]
    if not added:
        return []
    owners, z, correlation = _estimates(q, equation, added)

    def wald(dropped: list[Product]) -> float:
        own = [i for i, owner in enumerate(owners) if owner in dropped]
        return float(z[own] @ np.linalg.pinv(correlation[np.ix_(own, own)], hermitian=True) @ z[own]) if own else 0.0

    dropped: list[Product] = []
    while free := [term for term in added if not any(terms.is_within(term, other) for other in added)]:
        costs = {term: wald([*dropped, term]) - owners.count(term) * math.log(q.sampled) for term in free}
        weakest = min(costs, key=costs.__getitem__)
        if costs[weakest] > wald(dropped):
            break
        added.remove(weakest)
        dropped.append(weakest)
    return added


def _estimates(q: Queries, equation: Equation, added: list[Product]) -> tuple[list[Product], np.ndarray, np.ndarray]:
    """For each estimated column of the added terms: its term, its t statistic, and their correlations."""
    model = "sample", q.names.outcome, equation.terms
    options = {"categorical": equation.categories, "se": "hc1" if q.design.unit else "hc3"}  # Cubes have high leverage.
    q.make("curve", "The curved equation.", f"FROM {q.regression('regress', *model, **options)}")
    q.make("curve_covariances", "Its covariances.", f"FROM {q.regression('regress', *model, **options, output='vcov')}")
    fitted = q.fetch("SELECT term, statistic, std_error FROM curve WHERE statistic NOT NULL")
    every = without_repeats(equation.terms)
    owners = {name: owner for name, *_ in fitted if (owner := _owner(name, every)) and owner in added}
    kept = [row for row in fitted if row[0] in owners]
    covariances = {(a, b): value for a, b, value in q.fetch("SELECT term_a, term_b, covariance FROM curve_covariances")}
    correlation = [[covariances[a, b] / (error * other) for b, _, other in kept] for a, _, error in kept]
    return list(owners.values()), np.array([statistic for _, statistic, _ in kept]), np.array(correlation)


def _owner(name: str, every: list[Product]) -> Product | None:
    """The term that has a column of this name, such as `education:sex` for `education:sex=male`."""

    def has(term: Product) -> bool:
        return bool(re.fullmatch(":".join(re.escape(terms.label((own,))) + "(=.*)?" for own in term), name, re.DOTALL))

    return max(filter(has, every), key=len, default=None)

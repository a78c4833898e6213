"""Treatment contrasts: which level each column of a regression is measured from.

As in R, a category drops its reference level from a term if the model also has the term without that category
(Chambers and Hastie, 1992, section 2.4). For a category on its own, that is the intercept.
"""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags
from duckclust.design.design import Design
from duckclust.design.terms import Base, Categorical


@dataclass(frozen=True)
class Contrasts:
    """By column of the design, in one group."""

    wanted: Flags  # Those to fit: all but the reference levels of this group.
    shown: Flags  # Those that a table lists: all but the reference levels of the source.
    rebased: Flags  # Those with another reference than the source's, since the group has no row of that.
    reference: np.ndarray  # The level or levels that each is measured from, or None.
    stand_ins: list[tuple[slice, str, str]]  # For each such term: its columns, the absent level and the one used.


def treatment(design: Design, unseen: Flags, intercept: bool = True) -> Contrasts:
    """With no intercept, the first category keeps all its levels."""
    wanted, shown, rebased = (np.full(design.width, value) for value in (True, True, False))
    found = Contrasts(wanted, shown, rebased, np.full(design.width, None), [])
    if not design.has_level.any():
        return found
    spans = {frozenset(term.factors): span for term, span in zip(design.terms, design.spans, strict=True)}
    margins = set(spans)
    if intercept:
        margins.add(frozenset())
    first_seen = {category: int(np.argmin(unseen[span])) for category, span in design.categories}
    for term, span in zip(design.terms, design.spans, strict=True):
        levels = np.indices([factor.width for factor in term.factors]).reshape(len(term.factors), -1)
        for factor, level in zip(term.factors, levels, strict=True):
            if factor.coded and _margin(term, factor) in margins:
                seen = level[~unseen[span]]
                reference = first_seen.get(factor.coded, seen.min() if len(seen) else 0)
                _drop(found, span, factor.coded, level, reference)
                if reference:  # The term without this category is then the effect at the level that stands in.
                    for moved in filter(None, (span, spans.get(_margin(term, factor)))):
                        found.rebased[moved] = True
                        found.stand_ins.append((moved, factor.coded.names[0], factor.coded.names[reference]))
        if term.coded:
            margins.add(frozenset())  # Its indicators add up to a constant.
    return found


def _margin(term: Base, factor: Base) -> frozenset[Base]:
    return frozenset(term.factors) - {factor}


def _drop(found: Contrasts, span: slice, category: Categorical, level: np.ndarray, reference: int) -> None:
    found.wanted[span] &= level != reference
    found.shown[span] &= (level != 0) | (category.width == 1)  # A lone level stands for its column.
    earlier, own = found.reference[span.start], category.levels[reference]
    found.reference[span] = own if earlier is None else f"{earlier}:{own}"

"""The design of a call: its terms, outcome, weights, groups and keys, and where each term lies in the matrix."""

import itertools
from dataclasses import dataclass, field

import numpy as np

from duckclust.core.arrays import Flags
from duckclust.core.data.block import Layout
from duckclust.core.lazy import lazy
from duckclust.design.keys import Grouping, Key
from duckclust.design.terms import Categorical, Numeric, Term

ROW = "row"  # The tag that holds each row's position in the source.
WEIGHT = "row weight"  # The tag that holds a scored row's weight, which may be zero.


def null_tag(category: int) -> str:
    """Where scored rows keep their gaps: the tag that tells a NULL from a level that the design lacks."""
    return f"null[{category}]"


@dataclass(frozen=True)
class Design:
    terms: list[Term]
    outcome: Term | None = None
    weights: Numeric | None = None
    groups: Grouping = field(default_factory=Grouping)
    numbers: dict[str, Term] = field(default_factory=dict)  # Tags of doubles.
    keys: dict[str, Key] = field(default_factory=dict)  # Tags of codes.
    optional: frozenset[str] = frozenset()  # The tags that a row may miss, with NaN or -1, and still take part.
    keeps_gaps: bool = False  # Whether the same holds for the terms.
    subjects: dict[str, list[str]] = field(default_factory=dict)  # For rules: each term's SQL, by its label.

    @lazy
    def spans(self) -> list[slice]:
        """Each term's columns."""
        ends = [0, *itertools.accumulate(term.width for term in self.terms)]
        return [slice(*pair) for pair in itertools.pairwise(ends)]

    @lazy
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @lazy
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names]

    @lazy
    def categories(self) -> list[tuple[Categorical, slice]]:
        return [(term.coded, span) for term, span in zip(self.terms, self.spans, strict=True) if term.coded]

    @lazy
    def indicator(self) -> Flags:
        """The columns that are a level of a category."""
        return self._by_column([term.coded is not None for term in self.terms])

    @lazy
    def has_level(self) -> Flags:
        """Those, and the columns of interactions that have such a factor."""
        return self._by_column([any(factor.coded for factor in term.factors) for term in self.terms])

    @lazy
    def layout(self) -> Layout:
        return Layout(self.width, np.flatnonzero(~self.indicator), tuple(span for _, span in self.categories))

    def _by_column(self, by_term: list[bool]) -> Flags:
        return np.repeat(np.array(by_term, np.bool_), [term.width for term in self.terms])

"""What the regression functions share: their parameters, and a fit with named terms."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Ints
from duckclust.core.regression import ols
from duckclust.core.regression.ols import Regression, Vcov
from duckclust.engine.grouping import Group
from duckclust.errors import DuckclustError, NotEstimable, count
from duckclust.functions import common
from duckclust.spec.columns import DOUBLE, TEXT, Column
from duckclust.spec.function import Args
from duckclust.spec.params import Choice, Names, Param, Role
from duckclust.sqltext import fold

Y = common.column("y", "The outcome.", Role.OUTCOME, required=True)
X = Param(
    "x",
    Names(),
    "The regressors. A category gives a term for each level but the first.",
    required=True,
    role=Role.FEATURES,
)
SE = Param("se", Choice(ols.ERRORS), "The kind of standard errors.", "hc1")
SE_CLUSTER = common.column(ols.SE_CLUSTER, "Cluster the errors by this column.", Role.KEY)

TERM = Column("term", TEXT, "`(intercept)`, a column, or `column=level`.")
ESTIMATE = Column("estimate", DOUBLE, "The estimate.")
STD_ERROR = Column("std_error", DOUBLE, "Its standard error.")
INTERCEPT = "(intercept)"


def check(args: Args) -> None:
    if fold(args.y) in map(fold, args.x):
        raise DuckclustError(f"y is {args.y!r}, which cannot also be in x.")
    if getattr(args, "se_cluster", None) and args.se not in ("hc0", "hc1"):
        raise DuckclustError(f"with se_cluster, se must be 'hc1' or 'hc0', but is {args.se!r}.")


@dataclass(frozen=True)
class Terms:
    """A group's fit. Arrays run over the intercept and then every feature; `shown` picks the terms."""

    group: Group
    fit: Regression
    names: np.ndarray
    shown: Flags
    notes: np.ndarray
    rebased: Flags  # Terms that are measured from another level than the source's reference.

    def uncertainty(self, args: Args) -> Vcov:
        return self.fit.uncertainty(args.se, clustered=bool(args.se_cluster))

    def support(self, args: Args) -> Ints:
        """How many rows each term's robust error rests on, up to `AMPLE_ROWS`. Classical errors use all rows."""
        if args.se == "classical":
            return np.full(len(self.names), ols.AMPLE_ROWS)
        above, below = ols.rows_behind(self.group.rows)[:, :-1]
        support = np.concatenate([[self.group.n], np.where(above > 0, np.minimum(above, below), self.group.n)])
        for _, span in self.group.layout.categories[not self.fit.intercept :]:
            own, reference = (
                slice(span.start + 1, span.stop + 1),
                above[span.start + np.argmin(self.group.unseen[span])],
            )
            if reference:  # The intercept and the other levels are measured from this one.
                support[0], support[own] = min(support[0], reference), np.minimum(support[own], reference)
        return np.minimum(support, ols.AMPLE_ROWS)


def fit(group: Group, intercept: bool = True) -> Terms:
    """With no intercept, the first category keeps all its levels, as in R."""
    layout, rows = group.layout, group.rows
    wanted = group.without_references(keep_first=not intercept) & ~group.unseen
    constant = (rows.extent.low == rows.extent.high)[:-1]
    needed = intercept + int((wanted & ~constant).sum())
    if rows.n < max(needed, 2):
        raise NotEstimable(
            f"{count(rows.n, 'row')} cannot fit {count(max(needed, intercept + int(wanted.sum())), 'term')}."
        )
    found = Regression(rows, wanted, intercept)
    names = np.array([INTERCEPT, *layout.names], object)
    shown, rebased = np.ones(len(names), np.bool_), np.zeros(len(names), np.bool_)
    notes = np.full(len(names), None)
    for j in np.flatnonzero(~found.kept[1:]):
        cause = (
            "no row has this level"
            if group.unseen[j]
            else "constant"
            if constant[j]
            else "collinear with earlier terms"
        )
        notes[j + 1] = f"not estimated: {cause}"
    shown[0] = intercept
    for _, span in layout.categories[not intercept :]:
        first, stand_in = span.start + 1, span.start + 1 + int(np.argmin(group.unseen[span]))
        shown[first] = span.stop - span.start == 1  # A lone level stands for its column, with the note.
        if stand_in != first:
            moved = [0, stand_in, *(first + np.flatnonzero(found.kept[first : span.stop + 1]))]
            rebased[0] = rebased[first : span.stop + 1] = True
            notes[stand_in] = None
            note = f"no row has {names[first]}, so {names[stand_in]} stands in as the reference"
            notes[moved] = [join_notes(old, note) for old in notes[moved]]
    return Terms(group, found, names, shown, notes, rebased)


def join_notes(*notes: Any) -> str | None:
    return "; ".join(filter(None, notes)) or None

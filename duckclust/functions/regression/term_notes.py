"""What a table of terms says beside a term: why it has no estimate, or why its test cannot be trusted."""

from typing import Any, NamedTuple

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.regression.fit import Fit
from duckclust.core.regression.ols import Solution
from duckclust.core.regression.variance import SMALL_SAMPLE, Variance
from duckclust.design.contrasts import Contrasts
from duckclust.design.design import Design
from duckclust.errors import count, listing
from duckclust.spec import Args

# Doubts about a test. Zero is none, and a positive one counts the few rows or clusters that the test rests on.
_NO_RESIDUAL, _ONE_CLUSTER, _ALONE, _NEGATIVE = -1, -2, -3, -4


class State(NamedTuple):
    """All that the notes on one group's estimates depend on."""

    unseen: Flags  # By column of the design.
    constant: Flags
    kept: Flags  # By term, from the intercept.
    aliased: Flags


def on_estimates(design: Design, contrasts: Contrasts, state: State, swallowed: Flags | None = None) -> np.ndarray:
    """By term. With fixed effects, `swallowed` has the columns that they explain."""
    notes = np.full(len(state.kept), None)
    for j in np.flatnonzero(~state.kept[1:]).tolist():
        notes[j + 1] = f"not estimated: {_cause(j, state, swallowed)}"
    if _lacks_a_cell(design, contrasts, state):
        notes[state.aliased & state.kept] = "it also carries the effect of a term that is not estimated"
    said: set[str] = set()  # On the intercept's row.
    for span, absent, used in contrasts.stand_ins:
        own, seen = np.arange(span.start, span.stop), ~state.unseen[span]
        notes[1 + own[~contrasts.wanted[span] & seen]] = None
        note = f"no row has {absent}, so {used} stands in as the reference"
        moved = 1 + own[seen] if absent in said else np.append(0, 1 + own[seen])
        notes[moved] = [join_notes(old, note) for old in notes[moved]]
        said.add(absent)
    return notes


def _cause(j: int, state: State, swallowed: Flags | None) -> str:
    if state.unseen[j]:
        return "no row has this level"
    if state.constant[j]:
        return "constant"
    if swallowed is None:
        return "collinear with earlier terms"
    return "absorbed by the fixed effects" if swallowed[j] else "collinear with earlier terms and the effects"


def _lacks_a_cell(design: Design, contrasts: Contrasts, state: State) -> bool:
    """Whether an interaction lost a column that has rows, as it does when a cell at a reference level has none."""
    dropped = contrasts.wanted & ~state.unseen & ~state.kept[1:]
    if not dropped.any():
        return False
    measured = dropped & np.not_equal(contrasts.reference, np.array(None))
    spans = (span for term, span in zip(design.terms, design.spans, strict=True) if len(term.factors) > 1)
    return any(measured[span].any() for span in spans)


def not_estimated(names: np.ndarray) -> str | None:
    return f"not estimated: {listing(names)}" if len(names) else None


def doubts(fit: Fit | Solution, errors: Variance, std_error: Floats, args: Args) -> Ints:
    """By term: a code for why it has no error, or one that cannot be trusted."""
    is_textbook = args.se not in (*SMALL_SAMPLE, "classical")
    doubted = fit.kept & (np.isnan(std_error) | is_textbook & errors.thin) & (std_error != 0)
    if not doubted.any():
        return np.zeros(doubted.shape, np.int64)
    causes = {
        0: ~doubted,
        _NO_RESIDUAL: np.asarray(fit.df_residual == 0)[..., None],
        _ONE_CLUSTER: np.asarray(errors.units < 2)[..., None],
        _ALONE: errors.alone,
        _NEGATIVE: np.diagonal(errors.scaled, 0, -2, -1) < 0,
    }
    return np.select(list(causes.values()), list(causes), np.rint(errors.effective)).astype(np.int64)


def doubt(code: int, args: Args) -> str | None:
    columns = _cluster_columns(args)
    if code > 0:
        behind = count(code, "cluster" if columns else "row")
        return f"its test is unreliable: it rests on about {behind}, so leave se out"
    return {
        _NO_RESIDUAL: "no standard errors: as many terms as rows",
        _ONE_CLUSTER: f"no standard errors: only one value of {columns}",
        _ALONE: f"no valid test: it {rests_on_one(args)}",
        _NEGATIVE: "no standard error: its two-way variance is negative, so leave se out",
    }.get(code)


def rests_on_one(args: Args) -> str:
    columns = _cluster_columns(args)
    return f"rests on one value of {columns}" if columns else "rests on one row"


def dominated(args: Args) -> str:
    return f"a few values of {_cluster_columns(args)} dominate it, so its test allows for their shocks"


def _cluster_columns(args: Args) -> str:
    named = getattr(args, "se_cluster", None)
    return named if isinstance(named, str) else " or ".join(named or ())


def join_notes(*notes: Any) -> str | None:
    return "; ".join(filter(None, notes)) or None

"""Wald tests that coefficients are equal across groups."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.regression import Uncertainty
from duckclust.core.rows import Rows
from duckclust.errors import DuckclustError

FEWEST_ROWS = 5  # Robust errors of a term that rests on fewer rows are far too small.
MOST_CELLS = 200_000_000  # Estimates times clusters, when errors are clustered.
_SINGULAR = 1e-9


@dataclass(frozen=True)
class Wald:
    statistic: float = np.nan
    df: int = -1
    p_value: float = np.nan


def equality(estimates: Floats, errors: list[Uncertainty], used: Flags) -> Wald:
    """Test the `used` cells of a table of estimates, one row a group: each column holds one value."""
    df = int(used.sum() - used.any(axis=0).sum())
    if df == 0:
        return Wald()
    # Measuring from one group's estimates keeps the digits of the differences.
    apart = estimates - estimates[used.argmax(axis=0), np.arange(used.shape[1])]
    if errors[0].clusters is not None:
        return _correlated(apart, errors, used, df)
    statistic = _independent(apart, errors, used)
    return Wald(statistic, df, float(special.chdtrc(df, statistic)))


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, over the values that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1.0)
    return adjusted


def rows_behind(rows: Rows) -> tuple[Ints, Ints]:
    """For each column, how many rows are above its least value and how many below its greatest."""
    low, high = rows.extent.low[:, None], rows.extent.high[:, None]
    above, below = rows.reduce(lambda b: np.count_nonzero([b.x[:, : b.n] > low, b.x[:, : b.n] < high], axis=2))
    return above, below


def _independent(apart: Floats, errors: list[Uncertainty], used: Flags) -> float:
    """The misfit of the best common coefficients, by generalised least squares: linear in the groups."""
    terms, systems = np.eye(used.shape[1])[:, used.any(axis=0)], []
    for g in np.flatnonzero(used.any(axis=1)):
        size = errors[g].std_error[used[g], None]
        system = np.column_stack([terms[used[g]], apart[g, used[g]]]) / size
        if len(size) > 1:
            turn, lengths, _ = np.linalg.svd(errors[g].root[used[g]] / size, full_matrices=False)
            system = turn.T @ system / np.maximum(lengths, _SINGULAR)[:, None]
        systems.append(system)
    return float(np.diagonal(np.linalg.qr(np.concatenate(systems), mode="r"))[-1] ** 2)


def _correlated(apart: Floats, errors: list[Uncertainty], used: Flags, df: int) -> Wald:
    """Groups that share clusters have correlated estimates. The test is then F, on the clusters' degrees of freedom."""
    groups, terms = np.nonzero(used)
    codes = {g: own for g in np.unique(groups) if (own := errors[g].clusters) is not None}
    clusters = np.unique(np.concatenate(list(codes.values())))
    if df >= len(clusters):
        return Wald()
    if len(groups) * len(clusters) > MOST_CELLS:
        raise DuckclustError(
            f"{len(groups):,} estimates by {len(clusters):,} clusters exceed the limit of {MOST_CELLS:,}."
        )
    root = np.zeros((len(groups), len(clusters)))
    for i, (g, term) in enumerate(zip(groups, terms, strict=True)):
        root[i, np.searchsorted(clusters, codes[g])] = errors[g].root[term]
    first = np.argmax(terms[:, None] == np.arange(used.shape[1]), axis=0)[terms]
    later = first != np.arange(len(groups))
    contrasts = (root - root[first])[later]
    size = np.abs(contrasts).max(axis=1, initial=1e-300)
    turn, lengths, _ = np.linalg.svd(contrasts / size[:, None], full_matrices=False)
    if lengths[-1] <= _SINGULAR * lengths[0]:
        return Wald()
    statistic = float(((turn.T @ (apart[used][later] / size) / lengths) ** 2).sum())
    return Wald(statistic, df, float(special.fdtrc(df, len(clusters) - 1, statistic / df)))

"""Wald tests that coefficients are equal across groups."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.regression.vcov import AMPLE_ROWS, Vcov
from duckclust.errors import DuckclustError

MOST_CELLS = 200_000_000  # Estimates times clusters, when errors are clustered.
_SINGULAR = 1e-9
_ROBUST_NOISE = 3.0  # A robust variance is about this much noisier than a classical one, by simulation.
_TOLERATED = 0.2


@dataclass(frozen=True)
class Wald:
    statistic: float = np.nan
    df: int | None = None
    p_value: float = np.nan
    corrected: bool = False


def equality(estimates: Floats, errors: list[Vcov], used: Flags, support: Ints | None) -> Wald:
    """Test the `used` cells of a table of estimates, one row a group: each column holds one value.

    For robust errors, `support` has the number of rows behind each estimate.
    """
    df = int(used.sum() - used.any(axis=0).sum())
    if df == 0:
        return Wald()
    # Measuring from one group's estimates keeps the digits of the differences.
    apart = estimates - estimates[used.argmax(axis=0), np.arange(used.shape[1])]
    if errors[0].clusters is not None:
        return _correlated(apart, errors, used, df)
    statistic, johansen_a, shares = _independent(apart, errors, used)
    if support is not None:  # The variance of a rare level comes from its own few rows.
        rare = support < np.minimum(AMPLE_ROWS, np.array([error.df for error in errors])[:, None] / 4)
        johansen_a = _ROBUST_NOISE * (johansen_a + float(shares**2 @ (rare[used] / (support[used] - 1))))
    if 2 * johansen_a < _TOLERATED * np.sqrt(2 * df):  # The statistic's upward bias, against its deviation.
        return Wald(statistic, df, float(special.chdtrc(df, statistic)))
    scaled = statistic / (df + 2 * johansen_a - 6 * johansen_a / (df + 2))
    return Wald(statistic, df, float(special.fdtrc(df, df * (df + 2) / (3 * johansen_a), scaled)), corrected=True)


def holm(p_values: Floats) -> Floats:
    """Holm's step-down correction, over the values that are not NaN."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)), 1.0)
    return adjusted


def _independent(apart: Floats, errors: list[Vcov], used: Flags) -> tuple[float, float, Floats]:
    """The misfit of the best common coefficients, by generalised least squares: linear in the groups.

    Also Johansen's (1980) A, which measures how much the errors' own noise inflates that misfit, and each
    estimate's share in it.
    """
    terms, systems = np.eye(used.shape[1])[:, used.any(axis=0)], []
    for g in np.flatnonzero(used.any(axis=1)):
        size = errors[g].std_error[used[g], None]
        system = np.column_stack([terms[used[g]], apart[g, used[g]]]) / size
        if len(size) > 1:
            turn, lengths, _ = np.linalg.svd(errors[g].root[used[g]] / size, full_matrices=False)
            system = turn.T @ system / np.maximum(lengths, _SINGULAR)[:, None]
        systems.append(system)
    basis, triangle = np.linalg.qr(np.concatenate(systems))
    # Each group's block of the projection that leaves the misfit, by its two traces.
    sizes, taking_part = used.sum(axis=1), used.any(axis=1)
    starts = (np.cumsum(sizes) - sizes)[taking_part]
    inner = np.array([own.T @ own for own in np.split(basis[:, :-1], starts[1:])])
    taken = np.trace(inner, axis1=1, axis2=2)
    traces = (sizes[taking_part] - taken) ** 2 + sizes[taking_part] - 2 * taken + (inner**2).sum(axis=(1, 2))
    dfs = np.array([error.df for error in errors])[taking_part]
    return float(triangle[-1, -1] ** 2), float((traces / (2 * dfs)).sum()), 1 - (basis[:, :-1] ** 2).sum(axis=1)


def _correlated(apart: Floats, errors: list[Vcov], used: Flags, df: int) -> Wald:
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

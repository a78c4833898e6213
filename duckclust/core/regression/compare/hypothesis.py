"""What it means for groups to agree, and the best fit in which they do."""

from dataclasses import dataclass

import numpy as np

from duckclust.core.arrays import Flags, Floats
from duckclust.core.regression.compare.side import Side
from duckclust.core.stats.ldl import COLLINEAR
from duckclust.errors import DuckclustError

MOST_CELLS = 200_000_000  # Estimates times clusters.

_ROUNDS = 4  # Of weighting the groups by their variances under the null.


@dataclass(frozen=True)
class Hypothesis:
    """estimate[g] is design[g] @ b plus an error, for one b. Groups with fewer estimates are padded with zeros."""

    sides: list[Side]
    estimate: Floats  # (groups, k), with classical errors of 1.
    design: Floats  # (groups, k, r), orthonormal when the groups are stacked.
    present: Flags  # (groups, k)

    @classmethod
    def of_slopes(cls, sides: list[Side]) -> "Hypothesis":
        sizes = np.array([len(side.slopes.contrasts) for side in sides])
        present = np.arange(sizes.max()) < sizes[:, None]
        contrasts = np.zeros((*present.shape, len(sides[0].shown)))
        contrasts[present] = np.vstack([side.slopes.contrasts for side in sides])
        coefs = np.array([side.fit.coef for side in sides])
        estimate = _times(contrasts, coefs - coefs[0])  # Measuring from one group keeps the digits of differences.
        size = np.abs(contrasts).max(axis=(0, 1))
        basis, lengths, _ = np.linalg.svd(contrasts[present][:, size > 0] / size[size > 0], full_matrices=False)
        rank = max(np.count_nonzero(lengths > COLLINEAR * lengths[0]), sizes.max())
        design = np.zeros((*present.shape, rank))
        design[present] = basis[:, :rank]
        return cls(sides, estimate, design, present)

    @classmethod
    def of_term(cls, sides: list[Side], j: int) -> "Hypothesis":
        coefs, errors = np.array([(side.fit.coef[j], side.terms[1][j]) for side in sides]).T
        design = _orthonormal((errors.min() / errors)[:, None, None])
        return cls(sides, ((coefs - coefs[0]) / errors)[:, None], design, np.ones((len(sides), 1), np.bool_))

    @property
    def df(self) -> int:
        """The number of equalities."""
        return int(self.present.sum()) - self.design.shape[2]

    def turned(self, turn: Floats) -> "Hypothesis":
        """With each group's estimates multiplied by its own invertible matrix."""
        return Hypothesis(self.sides, _times(turn, self.estimate), _orthonormal(turn @ self.design), self.present)

    @property
    def misfit(self) -> Floats:
        """The estimates less their least-squares fit."""
        return self.estimate - self.design @ np.tensordot(self.estimate, self.design, 2)

    @property
    def projections(self) -> Floats:
        """Each group's block on the diagonal of the projection that leaves the misfit."""
        return np.eye(self.present.shape[1]) * self.present[:, None] - self.design @ self.design.mT

    def restricted(self) -> tuple["Hypothesis", Floats]:
        """In units of each group's residual deviation under the null, with those deviations over the fits' own.

        The fits' own would give most weight to a small group just when its estimates are furthest off.
        """
        df, rmse = np.array([(side.fit.df_residual, side.fit.rmse) for side in self.sides]).T
        deviation, one = rmse.max() / rmse, np.eye(self.present.shape[1])
        for _ in range(_ROUNDS):
            weighted = self.turned(one / deviation[:, None, None])
            squares = df + (weighted.misfit**2).sum(axis=1) * deviation**2
            tested = self.present.sum(axis=1) - (weighted.design**2).sum(axis=(1, 2))
            deviation = np.sqrt(squares / (df + tested))
        return self.turned(one / deviation[:, None, None]), deviation

    def padded(self, matrices: list[Floats]) -> Floats:
        """A square matrix for each group's estimates, as one array."""
        found = np.zeros((*self.present.shape, self.present.shape[1]))
        for place, own in zip(found, matrices, strict=True):
            place[: len(own), : len(own)] = own
        return found

    def by_cluster(self, influences: list[Floats]) -> Floats:
        """From each group's (k, its clusters) to (all clusters, all estimates), less the fit of a common b."""
        codes, design, start = np.unique(np.concatenate([side.codes for side in self.sides])), self.design, 0
        estimates = int(self.present.sum())
        if len(codes) * estimates > MOST_CELLS:
            raise DuckclustError(
                f"{estimates:,} estimates by {len(codes):,} clusters exceed the limit of {MOST_CELLS:,}."
            )
        found = np.zeros((len(codes), estimates))
        for side, own in zip(self.sides, influences, strict=True):
            found[np.searchsorted(codes, side.codes), start : start + len(own)] = own.T
            start += len(own)
        return found - found @ design[self.present] @ design[self.present].T


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return (matrices @ vectors[:, :, None])[:, :, 0]


def _orthonormal(design: Floats) -> Floats:
    return np.linalg.qr(design.reshape(-1, design.shape[2]))[0].reshape(design.shape)

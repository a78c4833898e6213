"""Models that give a row the nearest of their centres."""

from typing import Any

import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.cluster.centers import Centers
from duckclust.core.kernels.distance import METRICS, TIE
from duckclust.core.lazy import lazy
from duckclust.core.stats.scaling import Scaling
from duckclust.errors import listing
from duckclust.models.base import Model, array, kind, need
from duckclust.models.expressions import Expressions, less, number


class Clustering(Model, frozen=True):
    metric: str
    shift: list[float]
    divisor: list[float]
    centers: list[list[float]]

    @staticmethod
    def fields(fit: Centers) -> dict[str, Any]:
        return {
            "metric": fit.scaling.metric.name,
            "shift": fit.scaling.shift.tolist(),
            "divisor": fit.scaling.divisor.tolist(),
            "centers": fit.centers.tolist(),
        }

    @property
    def size(self) -> int:
        return len(self.centers)

    @lazy
    def fit(self) -> Centers:
        d = self.design.width
        scaling = Scaling(array("shift", self.shift, d), array("divisor", self.divisor, d), METRICS[self.metric])
        return Centers(scaling, array("centers", self.centers, -1, d + 1 if self.metric == "cosine" else d))

    def check(self, d: int) -> None:
        need(self.metric in METRICS, f"'metric' must be one of {listing(METRICS)}")
        need(self.fit, "it has no centres")

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        measure = self._cosine_distance if self.metric == "cosine" else self._summed_distance
        distances = [measure(x, center) for center in self.fit.centers]
        ranked = [f"{own} * {number(TIE**i)}" for i, own in enumerate(distances)]  # A near tie goes to the first.
        label = f"CASE {_least(ranked)} {' '.join(f'WHEN {own} THEN {i + 1}' for i, own in enumerate(ranked))} END"
        least = f"SQRT({_least(distances)})" if self.fit.scaling.metric.root else _least(distances)
        return {name or "cluster": label, f"{name or 'cluster'}_distance": least}

    def _summed_distance(self, x: Expressions, center: Floats) -> str:
        """The sum of absolute or squared differences."""
        template, size = ("ABS({})", np.abs) if self.fit.scaling.metric.l1 else ("POWER({}, 2)", np.square)
        return x.sum(
            lambda j, value: template.format(less(self._scaled(j, value), center[j])),
            lambda span: size(self._scaled_levels(span) - center[span]).sum(axis=1),
        )

    def _cosine_distance(self, x: Expressions, center: Floats) -> str:
        """1 - cos. The centre has length sqrt(1/2), and one more axis for a row of zeros."""
        unit = center * np.sqrt(2)
        squares = x.sum(
            lambda j, value: f"POWER({self._scaled(j, value)}, 2)",
            lambda span: (self._scaled_levels(span) ** 2).sum(axis=1),
        )
        along = x.sum(
            lambda j, value: f"{self._scaled(j, value)} * {number(unit[j])}",
            lambda span: self._scaled_levels(span) @ unit[span],
        )
        return f"GREATEST(1 - COALESCE({along} / NULLIF(SQRT({squares}), 0), {number(unit[-1])}), 0)"

    def _scaled(self, j: int, value: str) -> str:
        return f"{less(value, self.shift[j])} / {number(self.divisor[j])}" if self.divisor[j] else "0"

    def _scaled_levels(self, span: slice) -> Floats:
        """A category's scaled columns, a row for each of its levels."""
        shift, divisor = self.fit.scaling.shift[span], self.fit.scaling.divisor[span]
        return (np.eye(len(shift)) - shift) / np.where(divisor != 0, divisor, np.inf)


@kind("kmeans")
class KMeans(Clustering, frozen=True):
    pass


@kind("kmedoids")
class KMedoids(Clustering, frozen=True):
    pass


@kind("fuzzy_cmeans")
class FuzzyCMeans(Clustering, frozen=True):
    m: float

    def check(self, d: int) -> None:
        super().check(d)
        need(self.m > 1, "m must be above 1")


def _least(items: list[str]) -> str:
    return f"LEAST({', '.join(items)})" if len(items) > 1 else items[0]

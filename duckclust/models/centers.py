"""Models that give a row the nearest of their centres."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from duckclust.core.arrays import Flags, Floats, Ints
from duckclust.core.cluster import partial
from duckclust.core.cluster.centers import Centers
from duckclust.core.data.block import Block
from duckclust.core.kernels import sphere
from duckclust.core.kernels.distance import METRICS, TIE
from duckclust.core.lazy import lazy
from duckclust.core.stats.scaling import Scaling
from duckclust.design.design import Design
from duckclust.errors import listing
from duckclust.models.base import Model, kind, need, need_shape, stacked
from duckclust.models.expressions import Expressions, chain, least_of, less, number


class Clustering(Model, frozen=True):
    metric: str
    shift: list[float]
    divisor: list[float]
    centers: list[list[float]]

    has_clusters = True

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
        shift, divisor, centers = (np.array(own, np.float64) for own in (self.shift, self.divisor, self.centers))
        return Centers(Scaling(shift, divisor, METRICS[self.metric]), centers)

    @staticmethod
    def fits(models: Sequence["Clustering"]) -> Centers | None:
        """Those of all these models, with a leading axis, if they have one metric."""
        if len({own.metric for own in models}) > 1:
            return None
        scaling = Scaling(stacked(models, "shift"), stacked(models, "divisor"), METRICS[models[0].metric])
        return Centers(scaling, stacked(models, "centers"))

    def check(self, d: int) -> None:
        if self.metric not in METRICS:
            raise ValueError(f"'metric' must be one of {listing(METRICS)}")
        need(self.metric != "haversine" or (d == 2 and not self.design.categories), "a place is two numbers")
        need_shape("shift", self.shift, d)
        need_shape("divisor", self.divisor, d)
        need_shape("centers", self.centers, -1, METRICS[self.metric].width(d))

    def label(self, block: Block) -> Ints:
        return self.fit.assign(block)[0]

    def assign_partly(self, block: Block, present: Flags) -> tuple[Ints, Floats]:
        """By the columns that each row has. A category counts as one feature."""
        counted = np.flatnonzero(~self.design.indicator).tolist() + [span.start for _, span in self.design.categories]
        return partial.assign(self.fit, block, present, present[counted].mean(axis=0))

    def hint(self, name: str) -> str:
        if self.metric in ("cosine", "haversine"):
            return ""
        values = self.fit.scaling.undo(self.fit.centers)[:, self.design.names.index(name)]
        return f". Its centres run from {values.min():,.6g} to {values.max():,.6g}"

    def carried_to(self, design: Design) -> Centers:
        """For a design with the same terms, whose levels may differ. No centre has a share in a new level."""
        old, places = self.fit, np.empty(design.width, np.int64)  # Each column's place in the model, or -1.
        places[design.layout.dense] = self.design.layout.dense
        for (category, span), (stored, stored_span) in zip(design.categories, self.design.categories, strict=True):
            found = category.domain.places(category.levels, stored.levels)
            places[span] = np.where(found < 0, -1, stored_span.start + found)
        scaled_as = np.where(places < 0, self.design.indicator.argmax(), places)  # Every level is scaled alike.
        scaling = Scaling(old.scaling.shift[scaled_as], old.scaling.divisor[scaled_as], old.scaling.metric)
        centers = np.column_stack(
            [np.where(places < 0, 0.0, old.centers[:, places]), old.centers[:, self.design.width :]]
        )
        return Centers(scaling, np.ascontiguousarray(centers))

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        measure = {"cosine": self._cosine_distance, "haversine": _squared_chord}.get(self.metric, self._summed_distance)
        distances = [measure(x, center) for center in self.fit.centers]
        ranked = [f"{own} * {number(TIE**i)}" for i, own in enumerate(distances)]  # A near tie goes to the first.
        label = f"CASE {least_of(ranked)} {' '.join(f'WHEN {own} THEN {i + 1}' for i, own in enumerate(ranked))} END"
        least = f"SQRT({least_of(distances)})" if self.fit.scaling.metric.root else least_of(distances)
        if self.fit.scaling.metric.arc:
            least = f"{number(2 * sphere.RADIUS)} * ASIN(LEAST(SQRT({least}) / 2, 1))"
            label, least = (f"CASE WHEN {_is_place(x)} THEN {value} END" for value in (label, least))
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


def _squared_chord(x: Expressions, center: Floats) -> str:
    latitude, longitude = (f"{value} * {number(np.pi / 180)}" for value in x.values)
    point = f"COS({latitude}) * COS({longitude})", f"COS({latitude}) * SIN({longitude})", f"SIN({latitude})"
    return chain([f"POWER({less(own, value)}, 2)" for own, value in zip(point, center, strict=True)], "+")


def _is_place(x: Expressions) -> str:
    ranges = zip(x.values, (sphere.LATITUDES, sphere.LONGITUDES), strict=True)
    return " AND ".join(f"{value} BETWEEN {low:g} AND {high:g}" for value, (low, high) in ranges)

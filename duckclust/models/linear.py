"""Models that are a linear map of the features: axes and regressions."""

from collections.abc import Collection, Hashable, Sequence
from typing import Any, ClassVar

import msgspec
import numpy as np

from duckclust.core.arrays import Floats
from duckclust.core.data.block import Block
from duckclust.core.lazy import lazy
from duckclust.core.regression.absorb.effects import UNDETERMINED
from duckclust.core.stats.linear import Linear
from duckclust.models.base import Model, array, kind, kinds_of, need, need_shape, stacked
from duckclust.models.expressions import Expressions, double, less, number


class LinearModel(Model, frozen=True):
    center: list[float]
    weights: list[list[float]]
    offset: list[float]

    @staticmethod
    def fields(fit: Linear) -> dict[str, Any]:
        return {"center": fit.center.tolist(), "weights": fit.weights.tolist(), "offset": fit.offset.tolist()}

    @property
    def size(self) -> int:
        return len(self.offset)

    @lazy
    def fit(self) -> Linear:
        return Linear(*(np.array(own, np.float64) for own in (self.center, self.weights, self.offset)))

    @staticmethod
    def fits(models: Sequence["LinearModel"]) -> Linear:
        """Those of all these models, with a leading axis."""
        return Linear(stacked(models, "center"), stacked(models, "weights"), stacked(models, "offset"))

    def check(self, d: int) -> None:
        need_shape("weights", self.weights, -1, d)
        need_shape("center", self.center, d)
        need_shape("offset", self.offset, len(self.weights))


def linear_sql(linear: Linear, x: Expressions, output: int = 0) -> str:
    center, weights = linear.center, linear.weights[output]
    return x.sum(
        lambda j, value: f"{less(value, center[j])} * {number(weights[j])}" if weights[j] else None,
        lambda span: weights[span] - weights[span] @ center[span],
        double(linear.offset[output]),
    )


class Projection(LinearModel, frozen=True):
    """What `project` scores."""

    axis: ClassVar[str]  # What its axes are called by default.
    row_has: ClassVar[frozenset[str]]  # Columns of the model's row, by which a query knows that while it is bound.

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        return {f"{name or self.axis}{i + 1}": linear_sql(self.fit, x, i) for i in range(self.size)}


@kind("lda")
class Lda(Projection, frozen=True):
    axis = "ld"
    row_has = frozenset({"eigenvalues", "classes"})


@kind("pca")
class Pca(Projection, frozen=True):
    axis = "pc"
    row_has = frozenset({"eigenvalues"})


def axis_names() -> list[str]:
    return [cls.axis for cls in kinds_of(Projection).values()]


def axis_name(row: Collection[str]) -> str:
    """That of the kind whose row best matches these columns, or else of the first."""
    matching = [cls for cls in kinds_of(Projection).values() if cls.row_has <= set(row)]
    return max(matching, key=lambda cls: len(cls.row_has)).axis if matching else axis_names()[0]


class Predictor(LinearModel, frozen=True):
    """What `predict` scores."""

    y: str

    def check(self, d: int) -> None:
        super().check(d)
        need(self.size == 1, "'weights' has the wrong shape for its features")

    @property
    def is_linear(self) -> bool:
        """Whether `predict` is known to give just the linear map."""
        return False

    def predict(self, block: Block) -> Floats:
        return self.fit(block)[0]

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        return {f"{name}_fitted" if name else "fitted": linear_sql(self.fit, x)}


@kind("regress")
class Regress(Predictor, frozen=True):
    """With several absorbed factors, the fit determines a row's value only if `null` times its features is zero."""

    null: list[float] | msgspec.UnsetType = msgspec.UNSET

    @property
    def shape(self) -> Hashable:
        return self.null is msgspec.UNSET

    @property
    def is_linear(self) -> bool:
        return self.null is msgspec.UNSET

    @lazy
    def null_map(self) -> Linear | None:
        if self.null is msgspec.UNSET:
            return None
        d = self.design.width
        return Linear(np.zeros(d), array("null", self.null, d)[None], np.zeros(1))

    def check(self, d: int) -> None:
        super().check(d)
        need(self.null is msgspec.UNSET or self.null_map, "'null' must be a list of numbers")

    def predict(self, block: Block) -> Floats:
        fitted = super().predict(block)
        return np.where(np.abs(self.null_map(block)[0]) < UNDETERMINED, fitted, np.nan) if self.null_map else fitted

    def export(self, x: Expressions, name: str | None) -> dict[str, str]:
        [(column, fitted)] = super().export(x, name).items()
        if self.null_map:
            fitted = f"CASE WHEN ABS({linear_sql(self.null_map, x)}) < {number(UNDETERMINED)} THEN {fitted} END"
        return {column: fitted}


@kind("regress_quantile")
class RegressQuantile(Predictor, frozen=True):
    quantile: float

    @property
    def is_linear(self) -> bool:
        return True

    @property
    def variant(self) -> str:
        return f"quantile = {self.quantile}"

    def check(self, d: int) -> None:
        super().check(d)
        need(0 < self.quantile < 1, "'quantile' must be between 0 and 1")

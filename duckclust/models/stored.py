"""Models as versioned JSON, written and read. docs/models.md describes the format."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from duckclust.core.arrays import Flags, Floats
from duckclust.core.cluster.centers import Centers
from duckclust.core.kernels.distance import METRICS
from duckclust.core.stats.linear import Linear
from duckclust.core.stats.scaling import Scaling
from duckclust.design import arrow
from duckclust.design.terms import Field, Levels, Vector
from duckclust.engine.grouping import Group
from duckclust.errors import DuckclustError, listing
from duckclust.sqltext import fold

FORMAT = "duckclust"
VERSION = 1
CENTER_KINDS = ("kmeans", "fuzzy_cmeans", "kmedoids")
AXIS_NAMES = {"lda": "ld", "pca": "pc"}


@dataclass(frozen=True)
class Feature:
    column: str
    type: str  # number, boolean, vector or category.
    width: int = 1
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Per:
    column: str
    type: str  # number or text.


@dataclass(frozen=True)
class Model:
    kind: str
    features: tuple[Feature, ...]
    unseen: Flags  # The indicators of levels that this group had no rows of.
    scorer: Centers | Linear
    per: Per | None
    group: str | None
    m: float | None  # The fuzzifier.


def dump(kind: str, group: Group, scorer: Centers | Linear, **extra: Any) -> str:
    layout, per = group.layout, None
    if layout.group:
        numeric = arrow.is_number(layout.group.values.type) and not pa.types.is_boolean(layout.group.values.type)
        value = layout.group.texts[group.code].as_py()
        per = {"column": layout.group.column, "type": "number" if numeric else "text", "value": value}
    features = [_describe(f, group.unseen[span]) for f, span in zip(layout.features, layout.spans, strict=False)]
    head = {"format": FORMAT, "version": VERSION, "kind": kind, "per": per, "features": features}
    return json.dumps(head | _numbers(scorer) | extra, ensure_ascii=False, allow_nan=False)


def load_all(texts: list[str | None]) -> list[Model]:
    """The models of one call. The NULL of a group that could not be fitted is passed over."""
    models = [load(text) for text in texts if text is not None]
    if not models:
        raise DuckclustError("there is no model: pass the rows of a call with output := 'model'.")
    if len({(model.kind, model.features, model.per, _outputs(model)) for model in models}) > 1:
        raise DuckclustError("the models differ in kind, size or columns. Pass the rows of one call.")
    if len({model.group for model in models}) < len(models):
        raise DuckclustError(
            f"there are {len(models)} models, but only one can apply to each row. Pass the rows of one call."
        )
    return models


def load(text: str) -> Model:
    try:
        return _read(json.loads(text))
    except DuckclustError:
        raise
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
        problem = f"it has no entry {error}" if isinstance(error, KeyError) else error
        raise DuckclustError(
            f"the model that starts {text[:30]!r} is not a valid duckclust model: {problem}."
        ) from None


def _describe(field: Field, unseen: Flags) -> dict[str, Any]:
    if isinstance(field, Levels):
        levels = field.texts.to_pylist()
        absent = [level for level, lacking in zip(levels, unseen, strict=True) if lacking]
        return {"column": field.column, "type": "category", "levels": levels, "unseen": absent}
    if isinstance(field, Vector):
        return {"column": field.column, "type": "vector", "length": field.length}
    return {"column": field.column, "type": "boolean" if field.boolean else "number"}


def _numbers(scorer: Centers | Linear) -> dict[str, Any]:
    if isinstance(scorer, Linear):
        return {name: values.tolist() for name, values in vars(scorer).items()}
    arrays = {"shift": scorer.scaling.shift, "divisor": scorer.scaling.divisor, "centers": scorer.centers}
    return {"metric": scorer.scaling.metric.name} | {name: values.tolist() for name, values in arrays.items()}


def _outputs(model: Model) -> int:
    return len(model.scorer.offset if isinstance(model.scorer, Linear) else model.scorer.centers)


def _read(data: Any) -> Model:
    _need(isinstance(data, dict) and data["format"] == FORMAT, f"its format is not {FORMAT!r}")
    _need(type(data["version"]) is int and data["version"] >= 1, "its version is not a whole number from 1")
    if data["version"] > VERSION:
        raise DuckclustError(
            f"the model has format version {data['version']}, and this release reads up to {VERSION}. Please upgrade."
        )
    kind, features = (
        _one_of(data, "kind", (*CENTER_KINDS, *AXIS_NAMES, "regress")),
        tuple(map(_feature, data["features"])),
    )
    _need(0 < len({fold(f.column) for f in features}) == len(features), "its features must be different columns")
    d = sum(f.width for f in features)
    scorer = _centers(data, d) if kind in CENTER_KINDS else _linear(data, d, 1 if kind == "regress" else -1)
    absent = [set(given["unseen"]) if f.levels else set() for f, given in zip(features, data["features"], strict=True)]
    unseen = [
        level in lacking for f, lacking in zip(features, absent, strict=True) for level in f.levels or [None] * f.width
    ]
    m = float(_array(data, "m")) if kind == "fuzzy_cmeans" else None
    _need(m is None or m > 1, "m must be above 1")
    per = data["per"] and Per(_text(data["per"]["column"]), _one_of(data["per"], "type", ("number", "text")))
    group = _text(data["per"]["value"]) if per else None
    _need(not per or per.type == "text" or np.isfinite(float(str(group))), "its group is not a number")
    return Model(kind, features, np.array(unseen), scorer, per or None, group, m)


def _feature(data: Any) -> Feature:
    column, kind = _text(data["column"]), _one_of(data, "type", ("number", "boolean", "vector", "category"))
    if kind == "category":
        levels = tuple(map(_text, data["levels"]))
        _need(0 < len(set(levels)) == len(levels), f"the levels of {column!r} must be different")
        return Feature(column, kind, len(levels), levels)
    width = data["length"] if kind == "vector" else 1
    _need(type(width) is int and width > 0, f"the length of {column!r} must be a whole number from 1")
    return Feature(column, kind, width)


def _centers(data: Any, d: int) -> Centers:
    metric = METRICS[_one_of(data, "metric", tuple(METRICS))]
    scaling = Scaling(_array(data, "shift", d), _array(data, "divisor", d), metric)
    return Centers(scaling, _array(data, "centers", -1, d + (metric.name == "cosine")))


def _linear(data: Any, d: int, outputs: int) -> Linear:
    weights = _array(data, "weights", outputs, d)
    return Linear(_array(data, "center", d), weights, _array(data, "offset", len(weights)))


def _array(data: Any, key: str, *shape: int) -> Floats:
    """Kernels trust shapes, so this is what keeps a damaged model from reading out of bounds. -1 is any size."""
    values = np.array(data[key])
    fits = values.ndim == len(shape) and all(want in (got, -1) for got, want in zip(values.shape, shape, strict=True))
    _need(fits and values.size > 0, f"{key!r} has the wrong shape for its features")
    _need(values.dtype.kind in "if" and np.isfinite(values).all(), f"{key!r} must hold finite numbers")
    return values.astype(np.float64)


def _one_of(data: Any, key: str, options: tuple[str, ...]) -> str:
    _need(data[key] in options, f"{key!r} must be one of {listing(options)}")
    return str(data[key])


def _text(value: Any) -> str:
    _need(isinstance(value, str), f"{value!r} must be text")
    return str(value.encode().decode())  # JSON can spell half a character, which UTF-8 cannot.


def _need(holds: Any, problem: str) -> None:
    if not holds:
        raise ValueError(problem)

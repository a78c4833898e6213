"""A stored model as a fitted scikit-learn pipeline.

It runs the scorers that the SQL functions declare, on the frame's own memory and with no connection. So it gives
their results to the last bit, and takes any kind of model that one of them does.
"""

import functools
import os
from typing import Any

import numpy as np
import pyarrow as pa
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from duckclust.core.arrays import Floats
from duckclust.core.kernels import threads
from duckclust.design import arrow
from duckclust.design.formula import Columns
from duckclust.design.reading import Shard
from duckclust.engine import scoring
from duckclust.errors import DuckclustError, listing
from duckclust.functions import FUNCTIONS
from duckclust.functions.score.assign import MEMBERSHIP
from duckclust.integrations import frames
from duckclust.models import stored
from duckclust.models.base import Model
from duckclust.spec import DOUBLE, DOUBLES, ORDINAL, RAGGED, Applied, Column, Function
from duckclust.spec.function import Call, require_columns

NO_CLUSTER = -1  # As scikit-learn marks noise.

_PREFERRED = "predict", "project", "assign"  # For a model that several functions score.
_OPTIONS = "partial", "components", "name"


def pipeline(model: Any, options: dict[str, Any]) -> Pipeline:
    texts = _texts(model)
    call = _call(texts, options)
    step = {"assign": Assign, "project": Project, "predict": Predict}[call.function.name](texts, options)
    _output(call).scorers({0: _models(texts)[0]}, call.args)  # It may refuse the options.
    return Pipeline([("columns", SelectColumns(_models(texts)[0].columns)), (call.function.name, step)])


class _Fitted(BaseEstimator):
    """The stored fit is a parameter, so it survives `clone` and pickling, and `fit` leaves it alone."""

    def fit(self, X: Any, y: Any = None) -> "_Fitted":
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit, tags.input_tags.allow_nan, tags.input_tags.string = False, True, True
        return tags


class SelectColumns(TransformerMixin, _Fitted, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The model's columns of a pandas or Polars DataFrame or an Arrow table, in the same kind of frame."""

    def __init__(self, columns: list[str]) -> None:
        self.columns = columns

    @property
    def feature_names_in_(self) -> np.ndarray:
        return np.array(self.columns, object)

    def transform(self, X: Any) -> Any:
        names = frames.names(X)
        require_columns("X", dict.fromkeys(self.columns, "the model"), names)
        return frames.select(X, list(map(Columns(names).spelled, self.columns)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return self.feature_names_in_

    def set_output(self, *, transform: str | None = None) -> "SelectColumns":
        return self


class _Scorer(TransformerMixin, _Fitted):
    def __init__(self, models: tuple[str | None, ...], options: dict[str, Any]) -> None:
        self.models, self.options = models, options

    def transform(self, X: Any) -> Floats:
        """The columns of numbers that the SQL function adds, with NaN for NULL."""
        call = _call(self.models, self.options)
        return np.hstack(self._score(X, call, _numeric(call)))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        call = _call(self.models, self.options)
        return np.array([name for column in _numeric(call) for name in call.names(column)], object)

    def _first(self, X: Any) -> Floats:
        call = _call(self.models, self.options)
        return self._score(X, call, _numeric(call)[:1])[0][:, 0]

    def _score(self, X: Any, call: Call, wanted: list[Column]) -> list[Floats]:
        """A matrix for each of these columns."""
        models = _models(self.models)
        size = getattr(call.args, "components", max(model.size for model in models))
        widths = [size if own.type in (DOUBLES, RAGGED) else 1 for own in wanted]
        found = [np.empty((len(X), width)) for width in widths]
        if not len(X):
            return found
        with threads.working(threads.Work(os.cpu_count() or 1)), np.errstate(all="ignore"):
            source = frames.source(X)
            design, matched = scoring.match(source, models, call.output.takes_gaps(call.args))
            scorers = _output(call).scorers(matched, call.args)

            def score(shard: Shard) -> None:
                added = scoring.score(shard, design, scorers, call.output.columns)
                for out, column in zip(found, wanted, strict=True):
                    _fill(out[shard.start : shard.start + shard.n], added.field(column.name))

            source.shards.map(score)
        return found


class Assign(_Scorer):
    def predict(self, X: Any) -> np.ndarray:
        """Each row's cluster, from 1 as in SQL, or -1."""
        return np.nan_to_num(self._first(X), copy=False, nan=NO_CLUSTER).astype(np.int64)

    @available_if(lambda self: _with_memberships(self.models, self.options))
    def predict_proba(self, X: Any) -> Floats:
        """Each row's share in each cluster."""
        [call] = _with_memberships(self.models, self.options)
        return self._score(X, call, [own for own in call.shown if own.name == MEMBERSHIP.name])[0]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "clusterer"
        return tags


class Project(_Scorer):
    pass


class Predict(RegressorMixin, _Scorer):
    def predict(self, X: Any) -> Floats:
        """Each row's fitted value, or NaN."""
        return self._first(X)


def _texts(model: Any) -> tuple[str | None, ...]:
    if isinstance(model, str):
        return (model,)
    if hasattr(model, "columns"):
        rows = frames.table(model)
        require_columns("model", {"model": ""}, rows.column_names)
        model = rows[Columns(rows.column_names).spelled("model")].to_pylist()
    texts = tuple(text if text == text else None for text in model)  # pandas has NaN for NULL.
    if not all(isinstance(text, str | None) for text in texts):
        raise DuckclustError("model must be the rows of a call with output := 'model', or the text of their model.")
    return texts


@functools.lru_cache(16)
def _models(texts: tuple[str | None, ...]) -> list[Model]:
    return stored.load_all(list(texts))


def _calls(texts: tuple[str | None, ...]) -> list[tuple[Function, str]]:
    """The functions and outputs that score these models, the default first."""
    functions = sorted((own for own in FUNCTIONS if own.name in _PREFERRED), key=lambda own: _PREFERRED.index(own.name))
    return [
        (function, name)
        for function in functions
        for name, output in function.outputs.items()
        if isinstance(output, Applied) and isinstance(_models(texts)[0], output.family)
    ]


def _call(texts: tuple[str | None, ...], options: dict[str, Any], output: str | None = None) -> Call:
    function, default = _calls(texts)[0]
    allowed, model = [param.name for param in function.params if param.name in _OPTIONS], _models(texts)[0]
    for name in options.keys() - allowed:
        raise DuckclustError(f"{name!r} is no option for a model from {model.kind}, which takes {listing(allowed)}.")
    given = {
        "source": "X",
        "model": "model",
        "by_unit": True,
        "components": model.size,
        "name": getattr(model, "axis", None),
    }
    return function.call(given | options | {"output": output or default})


def _with_memberships(texts: tuple[str | None, ...], options: dict[str, Any]) -> list[Call]:
    """The call that gives them, if any does."""
    names = [name for own, name in _calls(texts) if MEMBERSHIP.name in (c.name for c in own.outputs[name].columns)]
    return [_call(texts, options, name) for name in names[:1]]


def _output(call: Call) -> Applied:
    assert isinstance(call.output, Applied)
    return call.output


def _numeric(call: Call) -> list[Column]:
    return [column for column in call.shown if column.type in (ORDINAL, DOUBLE) or column.numbered]


def _fill(out: Floats, added: pa.Array) -> None:
    """From a column of numbers, or of lists, whose items are kept also where a list is NULL."""
    if not arrow.is_vector(added.type):
        out[:, 0] = arrow.numbers(added)
    elif added.null_count == len(added):
        out[:] = np.nan
    elif len(added.values) == out.size:
        out[:] = arrow.numbers(added.values).reshape(out.shape)
    else:  # Mixtures whose groups differ in k. A class that a group lacks has no share.
        sizes = np.diff(arrow.raw(added.offsets))[:, None]
        out[:] = np.where(sizes > 0, 0.0, np.nan)
        out[np.arange(out.shape[1]) < sizes] = arrow.numbers(added.values)

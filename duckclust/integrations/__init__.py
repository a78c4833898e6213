"""Adapters for scikit-learn, and for the tools that query on cursors, where temporary macros are invisible."""

from typing import Any


def to_sklearn(model: Any, **options: Any) -> Any:
    """A fitted scikit-learn pipeline that takes a raw DataFrame, and scores as `assign`, `project` or `predict` do.

    `model` is the rows of a call with `output := 'model'` (a relation, a DataFrame or an Arrow table), or the text of
    their `model` column. `options` are the SQL function's: `partial`, `components` or `name`.
    """
    from duckclust.integrations import scikit_learn  # Slow to import.

    return scikit_learn.pipeline(model, options)

"""Clustering and per-cluster regression as SQL table functions in DuckDB."""

from duckclust.connection import connect, register
from duckclust.errors import DuckclustError
from duckclust.integrations import to_sklearn

__all__ = ["DuckclustError", "connect", "register", "to_sklearn"]

"""Clustering and per-cluster regression as SQL table functions in DuckDB."""

from duckclust.connection import connect, register
from duckclust.errors import DuckclustError

__all__ = ["DuckclustError", "connect", "register"]

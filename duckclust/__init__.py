"""Clustering and per-cluster regression as SQL table functions in DuckDB."""

from duckclust.connection import connect, load_extension, register
from duckclust.errors import DuckclustError
from duckclust.integrations import to_sklearn
from duckclust.transport.native import link

__all__ = ["DuckclustError", "connect", "register", "to_sklearn"]

link.link(load_extension)

"""Stored fits. Each kind stores, scores and exports itself."""

from duckclust.models import centers, linear, mixture

__all__ = ["centers", "linear", "mixture"]  # Importing them registers their kinds.

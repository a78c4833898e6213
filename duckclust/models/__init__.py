"""Stored fits. Each kind stores, scores and exports itself."""

from duckclust.models import centers, linear

__all__ = ["centers", "linear"]  # Importing them registers their kinds.

"""Rows in blocks, wherever they live: in memory, on disk or on a cluster."""

"""Quantile regression (Koenker and Bassett, 1978)."""

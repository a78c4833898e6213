"""Least squares with fixed effects that are absorbed, and never made into columns."""

"""Moments, quantiles, scaling and the linear algebra that methods share."""

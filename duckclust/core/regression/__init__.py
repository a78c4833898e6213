"""Estimators, their variances, and tests."""

"""Functions that make or transform features."""

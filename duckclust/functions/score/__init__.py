"""Functions that apply a stored model."""

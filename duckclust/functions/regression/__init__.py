"""Functions that fit and compare equations."""

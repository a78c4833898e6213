"""Functions that put rows in clusters."""

"""Functions that judge or describe clusters."""

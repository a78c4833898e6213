"""Carries a SQL call to the core and back, applying the rules that all functions share."""

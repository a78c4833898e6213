"""Measures of a clustering, and rules that choose one."""

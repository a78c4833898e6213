"""Hosts the functions of `udfs` as a DuckDB extension, on version 1 of the C API."""

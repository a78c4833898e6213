"""Reads and writes the files of the command line, through the readers of DuckDB and pandas."""

"""Reads data files as people save them, for the command line and for SQL alike, and writes the command line's."""

"""The numeric core: arrays in, frozen results out. Nothing here knows DuckDB or Arrow."""

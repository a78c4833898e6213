"""All that knows DuckDB: the catalog, the planner, and the functions that its SQL calls."""

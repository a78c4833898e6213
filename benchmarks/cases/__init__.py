"""One module for each family of functions. Each has a list, CASES; peers are imported when they run."""

"""The wage study: a complete analysis, made of the public SQL functions alone."""

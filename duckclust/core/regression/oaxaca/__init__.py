"""The two-fold Oaxaca-Blinder decomposition of a gap in means or in quantiles."""

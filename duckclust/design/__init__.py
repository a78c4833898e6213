"""What a call's columns mean: terms, keys, and the design matrix that they make."""

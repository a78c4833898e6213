"""k-means: search on a sample, then finish with Lloyd's iterations on all rows."""

"""k-medoids: k of the rows, chosen so that the summed distance to the nearest of them is least."""

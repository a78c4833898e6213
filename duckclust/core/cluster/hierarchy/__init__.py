"""Hierarchical clustering: the linkages, and the tree that they all produce."""

"""Linear axes through the features."""

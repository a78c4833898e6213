"""What a function's author declares with."""

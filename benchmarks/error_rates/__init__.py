"""How often the default tests reject what is true, and what is false: python -m benchmarks.error_rates."""

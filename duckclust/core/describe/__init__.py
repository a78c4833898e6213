"""What sets each cluster apart: rules and traits, found on binned weights."""

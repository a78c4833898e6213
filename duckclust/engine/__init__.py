"""Runs a call: Arrow batches in, finished Arrow results out. It knows no SQL."""

"""Stored fits. Each kind stores, scores and exports itself."""

"""Adapters for the tools that query on cursors of their own, where temporary macros are invisible."""

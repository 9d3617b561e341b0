"""Runs the core against a virtual clock and virtual workers."""

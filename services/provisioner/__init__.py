"""Starts and stops the workers of elastic agents."""

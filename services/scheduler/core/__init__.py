"""The scheduling decisions: no I/O, no clock, no randomness."""

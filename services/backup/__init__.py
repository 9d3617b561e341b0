"""`ontick backup` and `ontick restore`."""

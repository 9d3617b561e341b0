"""The scheduler's real core, against a virtual clock and virtual workers."""

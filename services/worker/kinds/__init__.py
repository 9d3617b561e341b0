"""A module for each kind of job, each with `execute(execution) -> Outcome`."""

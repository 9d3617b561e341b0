"""A sample shop, and a tour of every kind of job on its data."""

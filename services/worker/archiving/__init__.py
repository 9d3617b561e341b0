"""Archives: rows are copied in batches, each is verified, and only then are they all marked."""

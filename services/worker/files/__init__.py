"""Loading files: finding them in a place, reading them exactly, and loading each once."""

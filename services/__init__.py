"""The roles that an ontick process can play."""

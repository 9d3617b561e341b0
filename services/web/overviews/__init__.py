"""Answers that are put together from several views. The console and the API both give them."""

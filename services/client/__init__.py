"""The Python client, which the command line and the web role use too."""

from .client import Client, NoAnswer

__all__ = ["Client", "NoAnswer"]

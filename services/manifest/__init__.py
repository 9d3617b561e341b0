"""Apply files: an org's settings, agents, queries and jobs, as JSON or YAML."""

from .documents import Document, read_documents
from .manifest import Item, load, read_items

__all__ = ["Document", "Item", "load", "read_documents", "read_items"]

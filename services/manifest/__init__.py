"""Apply files: an org's settings, agents, queries and jobs, as JSON or YAML."""

from .documents import Document, read_documents
from .manifest import load

__all__ = ["Document", "load", "read_documents"]

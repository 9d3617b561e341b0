"""Reads a project: an org's settings, agents, queries and jobs, in YAML, JSON and SQL files."""

from .documents import ParsedDocument, read_documents
from .project import load

__all__ = ["ParsedDocument", "load", "read_documents"]

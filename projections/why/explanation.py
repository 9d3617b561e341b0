"""Puts an answer together."""

from datetime import datetime

from ...infra.postgres import Connection
from .answer import Explanation


async def explain(
    connection: Connection, org: str, job_id: str, at: datetime | None = None
) -> Explanation:
    """Always answers: an id that never existed has the cause `no_such_job`."""
    raise NotImplementedError

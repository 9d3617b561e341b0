"""Which runs may pass an open session or file on, because opening one costs more than they do."""

import re

from ....events.jobs import BaseJob, QueryJob
from ....events.sql import UnclosedSql, split_statements
from ..execution import Execution

_FIRST_WORDS = {"SELECT", "FROM", "WITH", "VALUES", "TABLE", "INSERT", "UPDATE", "DELETE", "MERGE"}
# These leave something in a PostgreSQL session that DISCARD ALL does not remove.
_LASTING_FUNCTIONS = re.compile("set_config|dblink", re.IGNORECASE)


def is_plain_query(execution: Execution[BaseJob]) -> bool:
    """Whether it is of a query job whose SQL only reads and writes rows."""
    if not isinstance(execution.job, QueryJob):
        return False
    script = execution.job.sql or execution.assignment.query_sql or ""
    try:
        first_words = {statement.words[0] for statement in split_statements(script)}
    except UnclosedSql:
        return False
    return first_words <= _FIRST_WORDS and not _LASTING_FUNCTIONS.search(script)

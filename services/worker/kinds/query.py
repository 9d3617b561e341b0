"""Runs a query job's SQL, verbatim."""

from ....events.jobs import QueryJob
from ..databases import job_query, open_database
from ..execution import Execution, Outcome


def execute(execution: Execution[QueryJob]) -> Outcome:
    sql, connection = job_query(execution)
    with open_database(execution, connection) as database:
        return Outcome(row_count=database.run_script(sql) or 0)

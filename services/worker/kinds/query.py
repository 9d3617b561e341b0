"""Runs a query job's SQL as it was written, but for the run's dates and parameters."""

from ....events.jobs import QueryJob
from ..databases import job_query, open_database
from ..execution import Execution, Outcome


def execute(execution: Execution[QueryJob]) -> Outcome:
    sql, connection = job_query(execution)
    with open_database(execution, connection) as database:
        script = database.bound(sql, execution)
        count = database.run_script(script, transaction=execution.job.transaction)
    return Outcome(row_count=count or 0)

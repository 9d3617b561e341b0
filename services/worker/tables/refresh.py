"""A dataset's or a model's run: a full, an incremental, a merge or a snapshot refresh."""

from ....events.jobs import DatasetJob, ModelJob
from ....events.sql import uses_dates
from ..databases import open_database
from ..execution import Execution, Outcome
from .incremental import IncrementalRefresh
from .merge_refresh import MergeRefresh
from .replace import replace
from .snapshot import append_snapshot

_NO_SNAPSHOT_OF_THE_PAST = (
    "No snapshot was taken: the run is for another date, and the SQL does not use ${rd}, so it "
    "would only have repeated today's rows"
)


def refresh(execution: Execution[DatasetJob | ModelJob]) -> Outcome:
    job, assignment = execution.job, execution.assignment
    if job.refresh == "snapshot" and assignment.historical and not uses_dates(job.sql):
        return Outcome(0, _NO_SNAPSHOT_OF_THE_PAST)
    with open_database(execution, job.connection) as database:
        tables = database.tables
        query = database.enclosed(job.sql, execution)
        table = tables.named(job.table_name)
        with tables.writing(table):
            result = database.aliased(query)
            select = f"SELECT * FROM {result}"
            if job.refresh == "snapshot":
                return append_snapshot(tables, table, result, assignment)
            if job.refresh == "merge":
                return MergeRefresh(tables, table, select, execution).run()
            if job.refresh == "incremental" and not assignment.full_refresh:
                return IncrementalRefresh(tables, table, select, execution).run()
            return replace(tables, table, select, assignment)

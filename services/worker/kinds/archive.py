"""Copies old rows to the warehouse, verifies the copy, and only then marks them at the source."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from ....events.jobs import ArchiveJob
from ....events.times import DAY, midnight
from ..archiving.duck import DuckSource, DuckTarget
from ..archiving.postgres import PostgresSource, PostgresTarget
from ..archiving.source import Source
from ..archiving.target import Target
from ..databases import open_database
from ..execution import Execution, Outcome, RunFailed


def execute(execution: Execution[ArchiveJob]) -> Outcome:
    with ExitStack() as stack:
        try:
            source, target = _open(execution, stack)
            copied = _copy(source, target)
        except RunFailed as failure:
            # Whatever became of a commit so far, no row has been marked.
            failure.in_doubt = False
            raise
        marked = source.mark() if copied else 0
    notes = []
    if marked < copied:
        notes.append(f"Changed during the copy, and left unmarked: {copied - marked:,}")
    if target.superseded:
        notes.append(f"Older copies moved to {target.table}_superseded: {target.superseded:,}")
    return Outcome(marked, ". ".join(notes) or None)


def _open(execution: Execution[ArchiveJob], stack: ExitStack) -> tuple[Source, Target]:
    job, assignment = execution.job, execution.assignment
    cutoff = assignment.cutoff or midnight(assignment.created_at) - job.keep_days * DAY
    origin = stack.enter_context(open_database(execution, job.source))
    source = (DuckSource if origin.dialect == "duckdb" else PostgresSource)(origin, job, cutoff)
    warehouse = stack.enter_context(open_database(execution, job.connection))
    table = warehouse.table(job.table_name)
    fold = str.lower if warehouse.dialect == "duckdb" else str
    if fold(str(table)) == fold(str(source.table)) and origin.shares_database(warehouse):
        raise RunFailed(f"{table} cannot be its own archive: give the job another table")
    target = (DuckTarget if warehouse.dialect == "duckdb" else PostgresTarget)(
        warehouse, table, source
    )
    stack.enter_context(target.opened())
    return source, target


def _copy(source: Source, target: Target) -> int:
    copied = 0
    with source.reading() as (due, batches), ThreadPoolExecutor(1) as reader:
        # The source produces the next batch while the target takes this one.
        coming = reader.submit(next, batches, None)
        while batch := coming.result():
            coming = reader.submit(next, batches, None)
            copied += target.store(batch)
    if copied != due:
        raise RunFailed(f"Verification failed: {due:,} rows were due, but {copied:,} arrived")
    return copied

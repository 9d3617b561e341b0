"""Copies old rows to the warehouse, verifies the copy, and only then marks them at the source."""

from contextlib import ExitStack

from ....events.jobs import ArchiveJob
from ....events.times import DAY, midnight
from ..archiving.source import ArchiveSource
from ..archiving.target import ArchiveTarget
from ..databases import open_database
from ..execution import Execution, Outcome, RunFailed


def execute(execution: Execution[ArchiveJob]) -> Outcome:
    with ExitStack() as stack:
        try:
            source, target = _open(execution, stack)
            with target.opened():
                copied = _copy(source, target)
        except RunFailed as failure:
            # Whether or not a commit took effect so far, no row has been marked.
            failure.in_doubt = False
            raise
        marked = source.mark() if copied else 0
    notes = []
    if marked < copied:
        notes.append(f"Changed during the copy, and left unmarked: {copied - marked:,}")
    if target.superseded:
        notes.append(f"Older copies moved to {target.table}_superseded: {target.superseded:,}")
    return Outcome(marked, ". ".join(notes) or None)


def _open(
    execution: Execution[ArchiveJob], stack: ExitStack
) -> tuple[ArchiveSource, ArchiveTarget]:
    job, assignment = execution.job, execution.assignment
    cutoff = assignment.cutoff or midnight(assignment.created_at) - job.keep_days * DAY
    origin = stack.enter_context(open_database(execution, job.source))
    stack.enter_context(origin.keeping_temporary_tables())
    source = ArchiveSource(origin, execution, cutoff)
    warehouse = stack.enter_context(open_database(execution, job.connection))
    table = warehouse.tables.named(job.table_name)
    same_name = warehouse.tables.same_name(str(table), str(source.table))
    if same_name and warehouse.copier.shares_database(source.copier):
        raise RunFailed(f"{table} cannot be its own archive: give the job another table")
    return source, ArchiveTarget(warehouse, table, source)


def _copy(source: ArchiveSource, target: ArchiveTarget) -> int:
    with source.reading() as (due, batches):
        copied = sum(map(target.store, batches))
    if copied != due:
        raise RunFailed(f"Verification failed: {due:,} rows were due, but {copied:,} arrived")
    return copied

"""Works out from their SQL which jobs read the tables of which."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...events.commands import QueryDefinition
from ...events.jobs import GraphJob, Job, LoadJob, QualityJob, SavedOrInline, TableJob
from ...events.quality import PredicateRule
from .sql_reads import TableName, Unparsable, table_named, tables_read
from .syntax import Steps


class Read(NamedTuple):
    """A table that a job reads, and the field whose SQL does so."""

    table: TableName
    path: Steps


class TableIndex:
    """One org's jobs, by the tables that they write."""

    def __init__(self, jobs: Mapping[str, Job], queries: Mapping[str, QueryDefinition]) -> None:
        self._queries = queries
        self._writers: dict[tuple[str, TableName], dict[str, None]] = {}
        for job in jobs.values():
            if isinstance(job, TableJob):
                schema, name = table_named(job.table_name)
                for suffix in ("_nodes", "_edges") if isinstance(job, GraphJob) else ("",):
                    table = TableName(schema, name + suffix)
                    self._writers.setdefault((job.connection, table), {})[job.id] = None

    def writers_read_by(self, job: Job) -> dict[str, Read]:
        """The other jobs whose tables this one reads, on the connection that it reads from."""
        found: dict[str, Read] = {}
        if not self._writers:
            return found
        texts, connection = dict(sql_of(job)), vars(job).get("connection")
        if isinstance(job, SavedOrInline) and (query := self._queries.get(job.query or "")):
            texts["query",], connection = query.sql, connection or query.connection
        reads = {path: tables_read(sql) for path, sql in texts.items()}
        if isinstance(job, LoadJob):
            connection = job.source
            if job.source_table:
                reads["source_table",] = (table_named(job.source_table),)
        for path, tables in reads.items():
            for table in () if isinstance(tables, Unparsable) else tables:
                writers = self._writers.get((connection or "default", table), {})
                # A job may read its own table. That gives it no order among the table's writers.
                for writer in () if job.id in writers else writers:
                    found.setdefault(writer, Read(table, path))
        return found


def sql_of(job: Job) -> Iterator[tuple[Steps, str]]:
    """Each piece of the job's own SQL as a statement, with the path of its field."""
    for field in ("sql", "nodes_sql", "edges_sql"):
        if (sql := vars(job).get(field)) is not None:
            yield (field,), sql
    for index, rule in enumerate(job.rules if isinstance(job, QualityJob) else ()):
        if isinstance(rule, PredicateRule):
            yield ("rules", index, "sql"), f"select {rule.sql}"

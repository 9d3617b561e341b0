"""Users' databases, as the job kinds see them.

    sql, name = job_query(execution)
    with open_database(execution, name) as database:
        with database.stream(database.bound(sql, execution)) as result:
            for rows in result.batches: ...

All that differs between databases is in an adapter: a package here, listed in `connections.py`,
that nothing else imports. An adapter implements `Database`, which is enough to read. To be written
to, it also implements `TableStore`; to be a load's source, `CopySource`; and to be a load's target
or take part in archives, `Copier`. The interface is private, and
tests/warehouse/test_conformance.py holds every adapter to it.
"""

from .base import Database, RowStream
from .connections import job_query, open_database
from .copying import CopiedColumn, Copier, CopySource
from .names import Column, Table, find_column, listed
from .tables import OUR_COMMENT, Staged, TableStore
from .user_sql import enclosed

__all__ = [
    "OUR_COMMENT",
    "Column",
    "CopiedColumn",
    "Copier",
    "CopySource",
    "Database",
    "RowStream",
    "Staged",
    "Table",
    "TableStore",
    "enclosed",
    "find_column",
    "job_query",
    "listed",
    "open_database",
]

"""Users' databases, DuckDB and PostgreSQL, as the job kinds see them.

sql, name = job_query(execution)
with open_database(execution, name) as database, database.stream(sql) as result:
    for rows in result.batches: ...
"""

from .base import Column, Database, Result
from .connections import job_query, open_database
from .user_sql import bind_dates

__all__ = ["Column", "Database", "Result", "bind_dates", "job_query", "open_database"]

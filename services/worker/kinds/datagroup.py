"""Reads a datagroup's one value, or lists its files. The scheduler compares that with the last."""

import hashlib

from ....events.jobs import DatagroupJob
from ..databases import open_database
from ..execution import Execution, Outcome, RunFailed
from ..files.places import open_place, pattern_of

MAX_VALUE_CHARACTERS = 1000


def execute(execution: Execution[DatagroupJob]) -> Outcome:
    if execution.job.files:
        return _listing(execution)
    with open_database(execution, execution.job.connection) as database:
        query = database.enclosed(execution.job.sql or "", execution)
        columns = database.columns(query)
        if len(columns) != 1:
            raise RunFailed(f"The SQL must give one value, but it has {len(columns)} columns")
        text = database.as_text(columns[0].sql)
        rows = database.rows(f"SELECT {text} FROM {database.aliased(query)} LIMIT 2")
    if len(rows) != 1:
        gave = "more than one row" if rows else "no row"
        raise RunFailed(f"The SQL must give one value, but it gave {gave}")
    [(value,)] = rows
    if value is not None and (len(value) > MAX_VALUE_CHARACTERS or "\0" in value):
        # Cutting it short would hide a change near its end.
        value = f"sha256:{hashlib.sha256(value.encode()).hexdigest()}"
    return Outcome(row_count=1, value=value)


def _listing(execution: Execution[DatagroupJob]) -> Outcome:
    with open_place(execution) as place:
        files = place.listing(pattern_of(execution))
    digest = hashlib.sha256(repr([(file.name, file.version) for file in files]).encode())
    return Outcome(row_count=len(files), value=f"sha256:{digest.hexdigest()}")

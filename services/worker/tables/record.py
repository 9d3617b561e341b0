"""What ontick remembers about a table between runs.

It is kept in the table's comment, so it commits with the rows, and ends when the table is dropped.
A comment that a user wrote is never replaced: that table then has no record.
"""

from datetime import datetime

import msgspec

from ..databases import OUR_COMMENT, Column, Table, TableStore


class CursorPosition(msgspec.Struct, omit_defaults=True, frozen=True):
    """How far a load has read. Values of the cursor are in the source's own text."""

    # A digest of what was read: the source, its columns, the key and the cursor.
    scope: str
    newest: str | None = None
    look_back_seconds: float = 0
    # No row up to this value can still be waiting for its commit.
    settled: str | None = None
    # The next value to settle, and when it was first seen.
    settling: tuple[str, datetime] | None = None
    # For a cursor that is a number: the count and the sum of its values from `settled` to `newest`.
    tally: str | None = None


class TableRecord(msgspec.Struct, omit_defaults=True, frozen=True):
    # The names of the columns that ontick made. It drops no others.
    columns: tuple[str, ...]
    # Set by a historical run, until the next live one: the newest time that the table held before.
    newest_before_backfill: datetime | None = None
    # By the id of each load that has a cursor.
    positions: dict[str, CursorPosition] = {}


def read_record(
    tables: TableStore, table: Table, present: list[Column], *, has_succeeded: bool
) -> TableRecord:
    comment, has_constraints = tables.facts(table)
    if comment and comment.startswith(OUR_COMMENT):
        try:
            return msgspec.json.decode(comment.removeprefix(OUR_COMMENT), type=TableRecord)
        except msgspec.DecodeError:
            return TableRecord(())
    # Release 0.1.0 kept no record. Its tables are known by their job's success, and by having
    # nothing that a person would have added.
    is_ours = has_succeeded and not has_constraints and not comment
    return TableRecord(tuple(column.name for column in present) if is_ours else ())


def write_record(tables: TableStore, table: Table, record: TableRecord) -> None:
    comment, wanted = tables.facts(table).comment, msgspec.json.encode(record).decode()
    if comment != OUR_COMMENT + wanted and (not comment or comment.startswith(OUR_COMMENT)):
        tables.set_comment(table, OUR_COMMENT + wanted)

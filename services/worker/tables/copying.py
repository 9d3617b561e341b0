"""Copying rows from one database to another, in bounded memory and with no value changed."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from ..databases import Column, CopiedColumn, Copier, CopySource, Database, Staged, Table

BATCH_BYTES = 8 * 2**20


def copy_rows(
    source: Database,
    columns: Sequence[Column],
    rows: str,
    target: Database,
    into: Table | None = None,
) -> Staged:
    """Makes a table of the rows: `into`, or a temporary one. `rows` is a query from its FROM on."""
    tables, copier = target.tables, target.copier
    copied = copied_columns(source.copy_source, columns, copier)
    empty = no_rows([column.target for column in copied])
    made = tables.create(into, empty) if into else tables.stage("incoming", empty)
    with read_batches(source.copy_source, columns, rows) as batches:
        count = sum(copier.load(made.table, copied, batch) for batch in batches)
    return made._replace(row_count=count)


def copied_columns(
    source: CopySource, columns: Sequence[Column], target: Copier
) -> list[CopiedColumn]:
    return [CopiedColumn(column, target.column_for(column, source)) for column in columns]


def no_rows(columns: Sequence[Column]) -> str:
    """A query from which to make an empty table with these columns."""
    nulls = ", ".join(f"CAST(NULL AS {column.type}) AS {column.sql}" for column in columns)
    return f"SELECT {nulls} LIMIT 0"


@contextmanager
def read_batches(
    source: CopySource, columns: Sequence[Column], rows: str
) -> Iterator[Iterator[bytearray]]:
    """The source produces each batch on another thread, while the target takes the one before."""
    batches = source.read(columns, rows, BATCH_BYTES)

    def read_ahead() -> Iterator[bytearray]:
        coming = reader.submit(next, batches, None)
        while batch := coming.result():
            coming = reader.submit(next, batches, None)
            yield batch

    with ThreadPoolExecutor(1) as reader:
        yield read_ahead()

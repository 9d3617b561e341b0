"""DuckDB at either end of a copy."""

import io
import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import duckdb
import pyarrow
import pyarrow.csv

from ...execution import RunFailed
from ..copying import CopiedColumn, Copier, CopySource, NeedsMemory
from ..names import Column, Table
from .files import SCRIPTS
from .session import DuckDatabase
from .tables import DuckTableStore

_NO_HEADER = pyarrow.csv.WriteOptions(include_header=False)
_FROM_PORTABLE = {
    "smallint": "SMALLINT",
    "integer": "INTEGER",
    "bigint": "BIGINT",
    "real": "FLOAT",
    "double precision": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "timestamp without time zone": "TIMESTAMP",
    "timestamp with time zone": "TIMESTAMP WITH TIME ZONE",
    "time without time zone": "TIME",
    "time with time zone": "TIME WITH TIME ZONE",
    "interval": "INTERVAL",
    "uuid": "UUID",
    "bytea": "BLOB",
    "json": "JSON",
}
_TO_PORTABLE = {ours: portable for portable, ours in _FROM_PORTABLE.items()} | {
    "TINYINT": "smallint",
    "UTINYINT": "smallint",
    "USMALLINT": "integer",
    "UINTEGER": "bigint",
    **dict.fromkeys(("UBIGINT", "HUGEINT", "UHUGEINT", "BIGNUM"), "numeric"),
    **dict.fromkeys(("TIMESTAMP_S", "TIMESTAMP_MS"), "timestamp without time zone"),
}
_MAX_DECIMAL_DIGITS = 38
# DuckDB writes a batch of just this size straight to the file, without copying it again.
_ROW_GROUP_ROWS = 122_880
# An enum may gain values, and a column of NULLs has yet to get a type. A union or a variant cannot
# be read back from its text, which does not say what type the value had.
_KEPT_AS_TEXT = re.compile(r'^ENUM|^"NULL"|\bUNION\(|\bVARIANT\b')


class DuckCopier(Copier):
    def __init__(self, database: DuckDatabase) -> None:
        self._database = database
        self._tables = DuckTableStore(database)

    def portable_type(self, column: Column) -> str:
        if column.family == "number" and column.type.startswith("DECIMAL"):
            return column.type.replace("DECIMAL", "numeric")
        return _TO_PORTABLE.get(column.type, "text")

    def read(self, columns: Sequence[Column], rows: str, batch_bytes: int) -> Iterator[bytearray]:
        batch = bytearray()
        for records in self._database.arrow_batches(f"SELECT {_texts(columns)} {rows}"):
            text = io.BytesIO()
            pyarrow.csv.write_csv(records, text, _NO_HEADER)
            batch += text.getbuffer()
            if len(batch) >= batch_bytes:
                yield batch
                batch = bytearray()
        if batch:
            yield batch

    def is_unique(self, table: Table, column: Column) -> bool:
        match = self._tables.match(table)
        name, quoted = map(self._database.literal, (column.name, column.sql))
        return bool(
            self._database.rows(
                f"SELECT 1 FROM duckdb_constraints() WHERE {match}"
                " AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
                f" AND constraint_column_names = [{name}]"
                f" UNION ALL SELECT 1 FROM duckdb_indexes() WHERE {match} AND is_unique"
                " AND list_transform(TRY_CAST(expressions AS VARCHAR[]), lambda e: lower(e))"
                f" IN ([lower({name})], [lower({quoted})])"
            )
        )

    def row_version(self, table: Table, columns: Sequence[Column]) -> str:
        return f"md5_number(to_json([{_texts(columns)}]))"

    @contextmanager
    def marking(self, table: Table, ledger: Table) -> Iterator[None]:
        # To DuckDB, updates of different columns of one row do not conflict. Only this worker's
        # other runs can be writing to the file, so they are kept out instead.
        database = self._database
        with (
            database.file.locked(str(table), database.stop),
            database.file.locked(SCRIPTS, database.stop),
            database.transaction(),
        ):
            yield

    def shares_database(self, other: CopySource) -> bool:
        return isinstance(other, DuckCopier) and other._database.file is self._database.file

    def column_for(self, column: Column, source: CopySource) -> Column:
        if isinstance(source, DuckCopier):
            type = "VARCHAR" if _KEPT_AS_TEXT.search(column.type) else column.type
        else:
            type = _from_portable(source.portable_type(column))
        return self._database.column(column.name, type, column.family)

    @contextmanager
    def receiving(self, table: Table) -> Iterator[None]:
        file = self._database.file
        with self._tables.locked(table):
            if str(table) in file.wide_tables:
                yield
                return
            try:
                with file.low_memory():
                    yield
            except RunFailed as error:
                if "Out of Memory Error" not in str(error) or error.in_doubt:
                    raise
                file.wide_tables.add(str(table))
                raise NeedsMemory(str(error)) from None

    def add_key(self, table: Table, column: Column) -> None:
        """No index is made: it would have to fit in memory, and DuckDB's zone maps do as well."""

    def load(self, table: Table, columns: Sequence[CopiedColumn], batch: bytearray) -> int:
        database = self._database
        names = [column.target.name for column in columns]
        # With an empty line first, a value that starts with a byte order mark keeps it.
        batch[:0] = b"\n"
        texts = pyarrow.csv.read_csv(
            pyarrow.py_buffer(batch),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=1, block_size=len(batch) + 1, use_threads=False
            ),
            # An empty line is a row that is one NULL.
            pyarrow.csv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        values = ", ".join(_parsed(column.target) for column in columns)
        # DuckDB keeps what was registered until the transaction ends. Unlike a table, a stream
        # holds no memory once it has been read.
        stream = pyarrow.RecordBatchReader.from_batches(texts.schema, iter(texts.to_batches()))
        with database.guarded():
            database.session.register("ontick_texts", stream)
        try:
            return database.execute(f"INSERT INTO {table.sql} SELECT {values} FROM ontick_texts")
        except RunFailed:
            self._name_the_unfit_column(columns, texts)
            raise

    def _name_the_unfit_column(self, columns: Sequence[CopiedColumn], texts: pyarrow.Table) -> None:
        # In a session of its own, because the error has ended this one's transaction.
        with self._database.guarded(), closing(self._database.session.cursor()) as other:
            other.register("ontick_texts", texts)
            for source, target in columns:
                try:
                    other.execute(f"SELECT count({_parsed(target)}) FROM ontick_texts").fetchall()
                except (duckdb.DataError, duckdb.InvalidInputException) as error:
                    reason = str(error).partition("\n")[0]
                    raise RunFailed(
                        f"{source.name} has a value that {target.type} cannot hold. {reason}"
                    ) from None

    def streamed(self, source: CopySource, query: str) -> str | None:
        if not isinstance(source, DuckCopier):
            return None
        with source._database.guarded():
            rows = source._database.session.sql(query).to_arrow_reader(_ROW_GROUP_ROWS)
        with self._database.guarded():
            self._database.session.register("ontick_stream", rows)
        return "ontick_stream"

    def clear(self, table: Table) -> None:
        self._database.file.drop_cache()
        self._database.execute(f"TRUNCATE {table.sql}")

    def same_value(self, column: CopiedColumn, held: Column, stored: str, sent: str) -> str:
        stored = f"CAST({stored} AS {column.target.type})"
        if column.source.family == "number" and column.target.type == "VARCHAR" != held.type:
            # The user chose a type for numbers of any size. In it, 1.5 may rightly be 1.50.
            stored, sent = (
                rf"regexp_replace({text}, '(\.\d*[1-9])0+$|\.0+$', '\1')" for text in (stored, sent)
            )
        return f"{stored} IS NOT DISTINCT FROM {sent}"


def _texts(columns: Sequence[Column]) -> str:
    return ", ".join(
        rf"'\x' || hex({column.sql})" if column.type == "BLOB" else f"{column.sql}::VARCHAR"
        for column in columns
    )


def _from_portable(type: str) -> str:
    decimal = re.fullmatch(r"numeric\((\d+),(\d+)\)", type)
    if decimal and int(decimal[2]) <= int(decimal[1]) <= _MAX_DECIMAL_DIGITS:
        return type.replace("numeric", "DECIMAL")
    return _FROM_PORTABLE.get(type, "VARCHAR")


def _parsed(column: Column) -> str:
    """SQL for the value of a column that holds its text, in a batch's spelling or in DuckDB's."""
    text = column.sql
    if column.type == "BLOB":
        text = f"unhex({text}[3:])"
    elif column.type == "INTERVAL":
        text = f"replace({text}, '+', '')"
    elif column.family == "time":
        # DuckDB takes a trailing BC for a time zone, and drops it.
        moved = rf"regexp_replace({text}, '^(\S+)(.*) BC$', '\1 (BC)\2')"
        text = f"CASE WHEN suffix({text}, 'C') THEN {moved} ELSE {text} END"
    return f"CAST({text} AS {column.type})"

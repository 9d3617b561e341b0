"""DuckDB at either end of an archive."""

import io
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

import pyarrow
import pyarrow.csv

from ..databases import Column
from ..databases.duck import SCRIPTS, DuckDatabase
from ..databases.quoting import literal
from ..tables.catalog import duckdb_match
from . import source
from .target import Target
from .types import Field

_NO_HEADER = pyarrow.csv.WriteOptions(include_header=False)


class DuckSource(source.Source):
    database: DuckDatabase

    def _key_is_unique(self) -> bool:
        table = duckdb_match(self.table, "database_name", "schema_name")
        name = self.key.name
        return bool(
            self.database.rows(
                f"SELECT 1 FROM duckdb_constraints() WHERE {table}"
                " AND constraint_type IN ('PRIMARY KEY', 'UNIQUE')"
                f" AND constraint_column_names = [{literal(name)}]"
                f" UNION ALL SELECT 1 FROM duckdb_indexes() WHERE {table} AND is_unique"
                " AND list_transform(TRY_CAST(expressions AS VARCHAR[]), lambda e: lower(e))"
                f" IN ([lower({literal(name)})], [lower({literal(self.key.sql)})])"
            )
        )

    def _begin_snapshot(self) -> None:
        """Every DuckDB transaction is one."""

    def _version(self) -> str:
        return f"md5_number(to_json([{self._texts()}]))"

    def _texts(self) -> str:
        return ", ".join(
            rf"'\x' || hex({column.sql})" if column.type == "BLOB" else f"{column.sql}::VARCHAR"
            for column in self.columns
        )

    def _batches(self, rows: str) -> Iterator[bytearray]:
        batch = bytearray()
        for records in self.database.arrow_batches(f"SELECT {self._texts()} {rows}"):
            text = io.BytesIO()
            pyarrow.csv.write_csv(records, text, _NO_HEADER)
            batch += text.getbuffer()
            if len(batch) >= source.BATCH_BYTES:
                yield batch
                batch = bytearray()
        if batch:
            yield batch

    @contextmanager
    def _marking(self) -> Iterator[None]:
        # To DuckDB, updates of different columns of one row do not conflict. Only this worker's
        # other runs can be writing to the file, so they are kept out instead.
        database = self.database
        with database.exclusive(str(self.table)), database.exclusive(SCRIPTS):  # noqa: SIM117
            with database.transaction():
                yield


class DuckTarget(Target):
    database: DuckDatabase

    def store(self, batch: bytearray) -> int:
        self.database.file.drop_cache()
        return super().store(batch)

    def _writing(self) -> AbstractContextManager[None]:
        return self.database.file.frugal()

    def _index(self) -> None:
        """None: it would have to fit in memory, and the ranges that DuckDB keeps do as well."""

    def _load(self, batch: bytearray) -> int:
        names = [f"c{index}" for index in range(len(self._fields))]
        # With an empty line first, a value that starts with a byte order mark keeps it.
        batch[:0] = b"\n"
        texts = pyarrow.csv.read_csv(
            pyarrow.py_buffer(batch),
            pyarrow.csv.ReadOptions(
                column_names=names, skip_rows=1, block_size=len(batch) + 1, use_threads=False
            ),
            pyarrow.csv.ParseOptions(newlines_in_values=True),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.string()),
                null_values=[""],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
        values = ", ".join(
            f"CAST({field.parse.format(name)} AS {field.kept.type})"
            for field, name in zip(self._fields, names, strict=True)
        )
        database = self.database
        with database.guarded():
            database.session.register("ontick_texts", texts)
        return database.execute(
            f"INSERT INTO {self._incoming.sql} SELECT {values} FROM ontick_texts"
        )

    def _equal(self, field: Field, held: Column, stored: str, sent: str) -> str:
        stored = f"CAST({stored} AS {field.kept.type})"
        if field.source.family == "number" and field.kept.type == "VARCHAR" != held.type:
            # The user chose a type for numbers of any size. In it, 1.5 may rightly be 1.50.
            stored, sent = (
                rf"regexp_replace({text}, '(\.\d*[1-9])0+$|\.0+$', '\1')" for text in (stored, sent)
            )
        return f"{stored} IS NOT DISTINCT FROM {sent}"

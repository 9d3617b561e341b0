"""Keeping tables in DuckDB."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress

import duckdb

from ..names import Column, Table
from ..tables import OUR_COMMENT, Staged, TableFacts, TableStore
from .session import DuckDatabase

# The most digits after the point that a DOUBLE of everyday size has.
_FLOAT_SCALE = 18


class DuckTableStore(TableStore):
    database: DuckDatabase

    def locate(self, schema: str | None, name: str) -> Table:
        [(catalog, usual)] = self.database.rows("SELECT current_database(), current_schema()")
        # To DuckDB, the file's own name before a table means the main schema.
        if schema is None or self.same_name(schema, catalog):
            schema = usual
        return Table(schema, name, ".".join(map(self.database.quote, (catalog, schema, name))))

    def same_name(self, one: str, other: str) -> bool:
        # DuckDB ignores the case of ASCII letters only, as bytes.lower does.
        return one.encode().lower() == other.encode().lower()

    def facts(self, table: Table) -> TableFacts:
        match = self.match(table)
        [(comment, has_constraints)] = self.database.rows(
            f"SELECT comment, EXISTS (FROM duckdb_constraints() WHERE {match})"
            f" OR EXISTS (FROM duckdb_columns() WHERE {match} AND column_default IS NOT NULL)"
            f" FROM duckdb_tables() WHERE {match}"
        )
        return TableFacts(comment, has_constraints)

    def _is_table(self, table: Table) -> bool | None:
        found = self.database.rows(
            "SELECT table_type = 'BASE TABLE' FROM information_schema.tables"
            f" WHERE {self.match(table, 'table_catalog', 'table_schema')}"
        )
        return found[0][0] if found else None

    def match(
        self, table: Table, catalog: str = "database_name", schema: str = "schema_name"
    ) -> str:
        """A condition that finds the table in one of DuckDB's lists, by these of its columns."""
        literal = self.database.literal
        return (
            f"{catalog} = current_database() AND {schema} COLLATE NOCASE = {literal(table.schema)}"
            f" AND table_name COLLATE NOCASE = {literal(table.name)}"
        )

    @contextmanager
    def writing(self, *tables: Table) -> Iterator[None]:
        # The locks come first, because a transaction sees nothing that is committed after it began.
        with self.locked(*tables), self.database.transaction():
            yield

    @contextmanager
    def locked(self, *tables: Table) -> Iterator[None]:
        """Only this process has the file open, so a lock in its memory keeps out every writer."""
        database = self.database
        with ExitStack() as locks:
            for table in sorted(tables):
                locks.enter_context(database.file.locked(str(table), database.stop))
                schema = table.sql.removesuffix(f".{database.quote(table.name)}")
                with database.file.locked(f".schema {table.schema}", database.stop):
                    database.execute(f"CREATE SCHEMA IF NOT EXISTS {schema}")
            yield

    def stage(self, name: str, select: str) -> Staged:
        table = Table("main", f"ontick_{name}", f"temp.main.ontick_{name}")
        count = self.database.execute(f"CREATE OR REPLACE TEMPORARY TABLE {table.sql} AS {select}")
        return Staged(table, self.database.columns(table.sql), count)

    def stage_together(self, selects: Mapping[str, str]) -> list[Staged]:
        return [self.stage(name, select) for name, select in selects.items()]

    def replace(self, table: Table, select: str, kept: Collection[Column]) -> int:
        if self._has_users_additions(table, kept):
            return self.replace_staged(table, self.stage("rows", select), kept)
        # Readers keep their snapshot, and views find a table by its name.
        return self.database.execute(f"CREATE OR REPLACE TABLE {table.sql} AS {select}")

    def replace_staged(self, table: Table, staged: Staged, kept: Collection[Column]) -> int:
        if not self._has_users_additions(table, kept):
            return self.replace(table, f"SELECT * FROM {staged.table.sql}", kept)
        self.change_types(table, self._empty_and_reshape(table, staged.columns, kept))
        return self.insert(table, staged)

    def _has_users_additions(self, table: Table, kept: Collection[Column]) -> bool:
        comment, has_constraints = self.facts(table)
        return bool(kept or has_constraints or (comment and not comment.startswith(OUR_COMMENT)))

    def common_types(self, old: Column, new: Column) -> list[str]:
        types = []
        # In a session of its own, because an error would end this one's transaction.
        with closing(self.database.session.cursor()) as other, suppress(duckdb.Error):
            union = f"SELECT CAST(NULL AS {old.type}) UNION ALL SELECT CAST(NULL AS {new.type})"
            types.append(str(other.sql(union).types[0]))
        if old.family not in ("number", "float"):
            return types
        # DuckDB's own choice for numbers may be a float, or a decimal with too few digits.
        decimal = f"DECIMAL(38,{max(_scale(old), _scale(new))})"
        if old.family == "float":
            return [old.type, "DOUBLE", decimal]
        exact = [type for type in types if type not in ("FLOAT", "DOUBLE")]
        return [*exact, old.type, new.type if new.family == "number" else decimal, decimal]

    def holds_throughout(self, table: Table, condition: str) -> bool:
        return not self.database.rows(f"FROM {table.sql} WHERE ({condition}) IS NOT TRUE LIMIT 1")

    def checked_cast(self, expression: str, type: str) -> str:
        return f"TRY_CAST({expression} AS {type})"


def _scale(column: Column) -> int:
    if column.family == "float":
        return _FLOAT_SCALE
    found = re.fullmatch(r"DECIMAL\(\d+,(\d+)\)", column.type)
    return int(found[1]) if found else 0

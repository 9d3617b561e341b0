"""Keeping tables in PostgreSQL, where views, grants and indexes belong to a table, not its name.

Overwriting its rows keeps them all and blocks no reader, but writes each row twice and leaves the
old ones to be vacuumed. So a large table is built anew and swapped in, if nothing would be lost.
"""

import hashlib
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager

from ...execution import RunFailed
from ..names import Column, Table, listed
from ..tables import Staged, TableFacts, TableStore
from . import dependents, swap
from .dependents import oid
from .session import MAX_NAME_BYTES, PostgresDatabase


class PostgresTableStore(TableStore):
    database: PostgresDatabase

    def locate(self, schema: str | None, name: str) -> Table:
        database = self.database
        # PostgreSQL would cut the name short, and two jobs could then share a table.
        if any(len(part.encode()) > MAX_NAME_BYTES for part in (schema or "", name)):
            raise RunFailed(f"The table name {name!r} is over PostgreSQL's {MAX_NAME_BYTES} bytes")
        schema = schema or database.value(
            "SELECT coalesce((SELECT nspname FROM pg_class JOIN pg_namespace n"
            " ON n.oid = relnamespace"
            f" WHERE pg_class.oid = to_regclass({database.literal(database.quote(name))})),"
            " current_schema(), 'public')"
        )
        return Table(schema, name, f"{database.quote(schema)}.{database.quote(name)}")

    def same_name(self, one: str, other: str) -> bool:
        return one == other

    def facts(self, table: Table) -> TableFacts:
        [(comment, has_constraints)] = self.database.rows(
            "SELECT obj_description(id, 'pg_class'),"
            " EXISTS (SELECT FROM pg_constraint WHERE conrelid = id) OR EXISTS"
            " (SELECT FROM pg_attribute WHERE attrelid = id AND attnum > 0"
            " AND (attnotnull OR atthasdef) AND NOT attisdropped)"
            f" FROM {oid(self.database, table)} id"
        )
        return TableFacts(comment, has_constraints)

    def _is_table(self, table: Table) -> bool | None:
        found = self.database.rows(
            f"SELECT relkind IN ('r', 'p') FROM pg_class WHERE oid = {oid(self.database, table)}"
        )
        return found[0][0] if found else None

    @contextmanager
    def writing(self, *tables: Table) -> Iterator[None]:
        for table in tables:
            self._make_schema(table.schema)
        with self.database.transaction():
            for table in sorted(tables):
                self._lock(str(table))
                self._refuse_cascading_deletes(table)
            yield

    def _lock(self, name: str) -> None:
        """Until the transaction ends. Workers of every version must derive the same key."""
        key = int.from_bytes(hashlib.sha256(f"ontick {name}".encode()).digest()[:7])
        self.database.execute(f"SELECT pg_advisory_xact_lock({key})")

    def _make_schema(self, schema: str) -> None:
        database = self.database
        # PostgreSQL asks for the right to create a schema even when it is there already.
        missing = f"SELECT to_regnamespace({database.literal(database.quote(schema))}) IS NULL"
        if database.value(missing):
            with database.transaction():
                self._lock(f".schema {schema}")
                # Unlike IF NOT EXISTS, this is sure to see one that was made during the wait.
                named = f"SELECT FROM pg_namespace WHERE nspname = {database.literal(schema)}"
                if not database.rows(named):
                    database.execute(f"CREATE SCHEMA {database.quote(schema)}")

    def _refuse_cascading_deletes(self, table: Table) -> None:
        for (other,) in self.database.rows(
            "SELECT conrelid::regclass::text FROM pg_constraint"
            f" WHERE confrelid = {oid(self.database, table)} AND confdeltype IN ('c', 'n', 'd')"
        ):
            raise RunFailed(
                f"Replacing rows of {table} would change {other}, through its foreign key"
            )

    def stage(self, name: str, select: str) -> Staged:
        database = self.database
        table = Table("pg_temp", f"ontick_{name}", f"pg_temp.ontick_{name}")
        ending = "" if database.keeps_temporary_tables else "ON COMMIT DROP"
        database.execute(f"DROP TABLE IF EXISTS {table.sql}")
        count = database.execute(f"CREATE TEMPORARY TABLE {table.sql} {ending} AS {select}")
        return Staged(table, database.columns(table.sql), count)

    def stage_together(self, selects: Mapping[str, str]) -> list[Staged]:
        # One statement sees one moment. So would a REPEATABLE READ transaction, but that moment
        # would be before its wait for the locks, and it would miss what the last writer did.
        empty = [self.stage(name, f"{select} WITH NO DATA") for name, select in selects.items()]
        inserts = ", ".join(
            f"ontick_{index} AS (INSERT INTO {staged.table.sql} {select})"
            for index, (staged, select) in enumerate(zip(empty, selects.values(), strict=True))
        )
        self.database.execute(f"WITH {inserts} SELECT")
        return [
            staged._replace(
                row_count=self.database.value(f"SELECT count(*) FROM {staged.table.sql}")
            )
            for staged in empty
        ]

    def replace(self, table: Table, select: str, kept: Collection[Column]) -> int:
        database = self.database
        old, new = database.columns(table.sql), database.columns(f"({select})")
        size = database.value(f"SELECT pg_relation_size({oid(database, table)})")
        worthwhile = size >= swap.SWAP_FROM_BYTES or new != old
        if kept or not (worthwhile and swap.is_possible(database, table, old, new)):
            return self.replace_staged(table, self.stage("rows", select), kept)
        built = self.create(self.locate(table.schema, f"ontick_{secrets.token_hex(8)}"), select)
        if not swap.swap_in(database, table, old, built):
            self.replace_staged(table, built, kept)
            database.execute(f"DROP TABLE {built.table.sql}")
        return built.row_count

    def replace_staged(self, table: Table, staged: Staged, kept: Collection[Column]) -> int:
        changes = self._empty_and_reshape(table, staged.columns, kept)
        moved = [] if kept else self._columns_to_move(table, staged.columns)
        database = self.database
        # The rows go in first, so that a materialized view is made again with them.
        with dependents.views_set_aside(database, table, [*changes, *moved]):
            self.change_types(table, changes)
            with dependents.indexes_set_aside(database, table, moved):
                for column in moved:
                    database.execute(
                        f"ALTER TABLE {table.sql} DROP {column.sql}, ADD {column.sql} {column.type}"
                    )
            return self.insert(table, staged)

    def _columns_to_move(self, table: Table, wanted: Sequence[Column]) -> Sequence[Column]:
        """Those to add again at the end, to put the table in the order of `wanted`, if safe."""
        in_place = 0
        for column in self.database.columns(table.sql):
            in_place += in_place < len(wanted) and column.name == wanted[in_place].name
        moved = wanted[in_place:]
        return moved if moved and dependents.can_move(self.database, table, moved) else []

    def analyze(self, table: Table, columns: Sequence[Column]) -> None:
        self.database.execute(f"ANALYZE {table.sql} ({listed(columns)})")

    def index(self, table: Table, key: Sequence[Column]) -> None:
        self.database.execute(f"CREATE INDEX ON {table.sql} ({listed(key)})")

    def equal_or_both_null(self, one: str, other: str) -> str:
        # PostgreSQL would try IS NOT DISTINCT FROM on every pair of rows. It can hash arrays, in
        # which NULLs are equal. The second part tells a NULL array from an empty one.
        return f"ARRAY[{one}] = ARRAY[{other}] AND ({one} IS NULL) = ({other} IS NULL)"

    def set_comment(self, table: Table, comment: str) -> None:
        # Only its owner may, and an account that does not own a table cannot drop its columns.
        if self.database.value(
            "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class"
            f" WHERE oid = {oid(self.database, table)}"
        ):
            super().set_comment(table, comment)

    def common_types(self, old: Column, new: Column) -> list[str]:
        if old.family == "float":
            return [old.type, "double precision", "numeric"]
        if new.family == "float":
            return ["numeric"]
        union = f"(SELECT CAST(NULL AS {old.type}) UNION ALL SELECT CAST(NULL AS {new.type}))"
        if self.database.try_rows(union) is None:
            return []
        return [column.type for column in self.database.columns(union)]

    def holds_throughout(self, table: Table, condition: str) -> bool:
        breaking = f"SELECT FROM {table.sql} WHERE ({condition}) IS NOT TRUE LIMIT 1"
        return self.database.try_rows(breaking) == []

    def checked_cast(self, expression: str, type: str) -> str:
        return f"CAST({expression} AS {type})"

    def _dependents_set_aside(
        self, table: Table, columns: Sequence[Column]
    ) -> AbstractContextManager[None]:
        return dependents.views_set_aside(self.database, table, columns)

"""Replacing a PostgreSQL table, whose views, grants and indexes belong to it and not to its name.

Overwriting its rows keeps them all and blocks no reader, but writes each row twice and leaves the
old ones to be vacuumed. So a large table is built anew and swapped in, if nothing would be lost.
"""

import secrets
from contextlib import suppress

import psycopg

from ..databases import Column, Database
from ..databases.postgres import PostgresDatabase
from ..databases.quoting import Table, quote
from .catalog import Staged, add_missing_columns, create, insert, oid, stage
from .postgres_views import direct_views, grants, regrant, views_set_aside

SWAP_FROM_BYTES = 16 * 2**20
_SWAP_TRIES = 3

# True if the table is ours, and has nothing but grants and our own plain views attached.
_SWAPPABLE = """
    SELECT relkind = 'r' AND relpersistence = 'p' AND NOT relispartition AND NOT relrowsecurity
        AND relreplident = 'd' AND reloptions IS NULL AND reltablespace = 0
        AND relowner = to_regrole(quote_ident(current_user))
        AND has_schema_privilege(relnamespace, 'CREATE')
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid)
        AND NOT EXISTS (SELECT FROM pg_description WHERE objoid = t.oid)
        AND NOT EXISTS (SELECT FROM pg_publication_tables
            WHERE schemaname = n.nspname AND tablename = t.relname)
        AND NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = t.oid AND attnum > 0
            AND (attnotnull OR attacl IS NOT NULL))
        AND NOT EXISTS (SELECT FROM pg_depend d
            WHERE (refclassid, refobjid)
                IN (('pg_class'::regclass, t.oid), ('pg_type'::regclass, t.reltype))
            AND deptype <> 'i'
            AND NOT EXISTS (SELECT FROM pg_rewrite r JOIN pg_class v ON v.oid = r.ev_class
                WHERE d.classid = 'pg_rewrite'::regclass AND r.oid = d.objid
                AND r.rulename = '_RETURN' AND v.relkind = 'v' AND v.relpersistence = 'p'
                AND pg_has_role(v.relowner, 'USAGE')
                AND has_schema_privilege(v.relnamespace, 'CREATE')))
    FROM pg_class t JOIN pg_namespace n ON n.oid = relnamespace WHERE t.oid = {table}
"""


def replace(database: Database, table: Table, old: list[Column], select: str) -> int:
    assert isinstance(database, PostgresDatabase)
    new = database.columns(f"({select})")
    large = database.value(f"SELECT pg_relation_size({oid(table)})") >= SWAP_FROM_BYTES
    if not ((large or new != old) and _swappable(database, table, old, new)):
        return overwrite(database, table, old, stage(database, "rows", select))
    built = create(database, Table(table.schema, f"ontick_{secrets.token_hex(8)}"), select)
    if not _swap(database, table, old, built):
        overwrite(database, table, old, built)
        database.execute(f"DROP TABLE {built.table.sql}")
    return built.row_count


def overwrite(database: Database, table: Table, old: list[Column], staged: Staged) -> int:
    database.execute(f"DELETE FROM {table.sql}")
    add_missing_columns(database, table, old, staged.columns)
    new = {column.name: column for column in staged.columns}
    for column in old:
        if column.name not in new:
            database.execute(f"ALTER TABLE {table.sql} DROP COLUMN {column.sql}")
    changed = [new[column.name] for column in old if new.get(column.name, column) != column]
    with views_set_aside(database, table, changed):
        for column in changed:
            database.execute(
                f"ALTER TABLE {table.sql} ALTER COLUMN {column.sql} TYPE {column.type} USING NULL"
            )
        return insert(database, table, staged)


def _swappable(database: Database, table: Table, old: list[Column], new: list[Column]) -> bool:
    if not database.value(_SWAPPABLE.format(table=oid(table))):
        return False
    return set(old) <= set(new) or not direct_views(database, table)


def _swap(database: PostgresDatabase, table: Table, old: list[Column], built: Staged) -> bool:
    """False if readers would not let go, or if something was attached during the build."""
    database.execute("SAVEPOINT swap")
    for _ in range(_SWAP_TRIES):
        with database.guarded(), suppress(psycopg.errors.LockNotAvailable):
            if _try_swap(database, table, old, built):
                return True
        database.execute("ROLLBACK TO swap")
        database.stop.sleep(0.1)
    return False


def _try_swap(database: PostgresDatabase, table: Table, old: list[Column], built: Staged) -> bool:
    send = database.connection.execute
    # Autovacuum yields only to a wait of deadlock_timeout, a second. This one holds up no reader.
    send("SET LOCAL lock_timeout = '3s'")
    send(f"LOCK TABLE {table.sql} IN SHARE UPDATE EXCLUSIVE MODE")
    # New readers queue behind this wait. It also ends before a deadlock could pick one of them.
    send("SET LOCAL lock_timeout = '300ms'")
    # Readers lock a view before its table, so this does too: replacing one unchanged locks it.
    for definition in direct_views(database, table):
        send(definition)
    send(f"LOCK TABLE {table.sql}")
    if not _swappable(database, table, old, built.columns):
        return False
    views, granted = direct_views(database, table), grants(database, oid(table))
    retired = Table(table.schema, f"{built.table.name}_old")
    send(f"ALTER TABLE {table.sql} RENAME TO {quote(retired.name)}")
    send(f"ALTER TABLE {built.table.sql} RENAME TO {quote(table.name)}")
    for definition in views:
        send(definition)
    send(f"DROP TABLE {retired.sql}")
    regrant(database, table.sql, granted)
    return True

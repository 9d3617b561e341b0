"""Putting a table that was built beside another in its place, without holding up readers."""

from contextlib import suppress

import psycopg

from ..names import Column, Table
from ..tables import OUR_COMMENT, Staged
from .dependents import direct_views, grants, oid, regrant
from .session import PostgresDatabase

SWAP_FROM_BYTES = 16 * 2**20
_SWAP_TRIES = 3

# True if the table is ours, and has nothing but grants and our own plain views attached.
_SWAPPABLE = """
    SELECT relkind = 'r' AND relpersistence = 'p' AND NOT relispartition AND NOT relrowsecurity
        AND relreplident = 'd' AND reloptions IS NULL AND reltablespace = 0
        AND relowner = to_regrole(quote_ident(current_user))
        AND has_schema_privilege(relnamespace, 'CREATE')
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = t.oid)
        AND NOT EXISTS (SELECT FROM pg_description WHERE objoid = t.oid
            AND NOT (objsubid = 0 AND starts_with(description, {ours})))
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


def is_possible(
    database: PostgresDatabase, table: Table, old: list[Column], new: list[Column]
) -> bool:
    query = _SWAPPABLE.format(table=oid(database, table), ours=database.literal(OUR_COMMENT))
    if not database.value(query):
        return False
    return set(old) <= set(new) or not direct_views(database, table)


def swap_in(database: PostgresDatabase, table: Table, old: list[Column], built: Staged) -> bool:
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
    # Autovacuum gives up its lock only after someone has waited a second (deadlock_timeout) for it.
    # Readers do not queue behind a wait for this weaker lock, so the wait can be that long.
    send("SET LOCAL lock_timeout = '3s'")
    send(f"LOCK TABLE {table.sql} IN SHARE UPDATE EXCLUSIVE MODE")
    # New readers queue behind the next waits, so those are short. They also end before PostgreSQL
    # looks for a deadlock, which it might resolve by failing a reader.
    send("SET LOCAL lock_timeout = '300ms'")
    # Readers lock a view before its table, so the same order avoids a deadlock. Replacing a view
    # with its own definition is the way to lock it alone.
    for definition in direct_views(database, table):
        send(definition)
    send(f"LOCK TABLE {table.sql}")
    if not is_possible(database, table, old, built.columns):
        return False
    views, granted = direct_views(database, table), grants(database, oid(database, table))
    retired, quote = database.tables.sibling(built.table, "_old"), database.quote
    send(f"ALTER TABLE {table.sql} RENAME TO {quote(retired.name)}")
    send(f"ALTER TABLE {built.table.sql} RENAME TO {quote(table.name)}")
    for definition in views:
        send(definition)
    send(f"DROP TABLE {retired.sql}")
    regrant(database, table.sql, granted)
    return True

"""Keeping users' views, indexes and grants through changes that would be refused or drop them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ...execution import RunFailed
from ..base import Database
from ..names import Column, Table

_KIND = "CASE v.relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END"
_DEFINITION = """format('%s %s AS %s', v.oid::regclass,
    'WITH (' || array_to_string(v.reloptions, ', ') || ')', rtrim(pg_get_viewdef(v.oid), ';'))"""
_READERS = """pg_depend d JOIN pg_rewrite r ON d.classid = 'pg_rewrite'::regclass
    AND r.oid = d.objid AND r.rulename = '_RETURN' AND d.refclassid = 'pg_class'::regclass
    AND r.ev_class <> d.refobjid"""
_GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"

# The views on some columns, and the views on those, each after all that it reads.
_DEPENDENTS = f"""
    WITH RECURSIVE found(id, depth) AS (
        SELECT r.ev_class, 1 FROM {_READERS}
        JOIN pg_attribute a ON (a.attrelid, a.attnum) = (d.refobjid, d.refobjsubid)
        WHERE d.refobjid = {{table}} AND a.attname IN ({{columns}})
        UNION
        SELECT r.ev_class, depth + 1 FROM {_READERS} JOIN found ON d.refobjid = found.id
        WHERE depth < 100
    )
    SELECT v.oid, {_KIND}, v.oid::regclass::text, {_DEFINITION}, v.relispopulated
    FROM pg_class v JOIN (SELECT id, max(depth) AS depth FROM found GROUP BY id) f ON f.id = v.oid
    ORDER BY depth
"""
# Statements that give a view its owner, comments, indexes, triggers and rules again.
_ATTACHED = f"""
    SELECT format('ALTER %s %s OWNER TO %s', {_KIND}, v.oid::regclass, v.relowner::regrole)
    FROM pg_class v WHERE v.oid = {{view}}
    UNION ALL
    SELECT CASE objsubid
        WHEN 0 THEN format('COMMENT ON %s %s IS %L', {_KIND}, v.oid::regclass, description)
        ELSE format('COMMENT ON COLUMN %s.%I IS %L', v.oid::regclass, attname, description) END
    FROM pg_description JOIN pg_class v ON v.oid = objoid AND classoid = 'pg_class'::regclass
    LEFT JOIN pg_attribute ON (attrelid, attnum) = (objoid, objsubid) WHERE v.oid = {{view}}
    UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = {{view}}
    UNION ALL SELECT pg_get_triggerdef(oid) FROM pg_trigger WHERE tgrelid = {{view}}
    UNION ALL SELECT pg_get_ruledef(oid) FROM pg_rewrite
    WHERE ev_class = {{view}} AND rulename <> '_RETURN'
"""
_GRANTS = f"""
    SELECT format('GRANT %s %s ON %s TO %s %s', privilege_type, '(' || quote_ident(attname) || ')',
        id::regclass, {_GRANTEE}, CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (
        SELECT oid AS id, NULL AS attname, relacl AS acl FROM pg_class WHERE oid = {{relation}}
        UNION ALL SELECT attrelid, attname::text, attacl FROM pg_attribute
        WHERE attrelid = {{relation}} AND NOT attisdropped
    ) lists, aclexplode(acl)
"""
_COLUMN_USERS = """pg_attribute a JOIN pg_depend d ON d.refclassid = 'pg_class'::regclass
    AND (d.refobjid, d.refobjsubid) = (a.attrelid, a.attnum)"""
_INDEXES = f"""
    SELECT DISTINCT pg_get_indexdef(indexrelid) FROM {_COLUMN_USERS}
    JOIN pg_index ON d.classid = 'pg_class'::regclass AND indexrelid = d.objid
    WHERE a.attrelid = {{table}} AND a.attname IN ({{columns}})
"""
# True if these columns have nothing attached but plain indexes and views that we can make again.
_MOVABLE = f"""
    SELECT pg_has_role(relowner, 'USAGE') AND has_schema_privilege(relnamespace, 'CREATE')
        AND relkind = 'r'
        AND NOT EXISTS (SELECT FROM pg_inherits WHERE t.oid IN (inhrelid, inhparent))
        AND NOT EXISTS (SELECT FROM pg_attribute a JOIN pg_type y ON y.oid = atttypid
            WHERE attrelid = t.oid AND attname IN ({{columns}})
            AND (attnotnull OR attacl IS NOT NULL OR attcollation <> typcollation
                OR col_description(t.oid, attnum) IS NOT NULL))
        AND NOT EXISTS (SELECT FROM {_COLUMN_USERS}
            WHERE a.attrelid = t.oid AND a.attname IN ({{columns}})
            AND NOT EXISTS (SELECT FROM pg_rewrite r WHERE d.classid = 'pg_rewrite'::regclass
                AND r.oid = d.objid AND r.rulename = '_RETURN')
            AND NOT EXISTS (SELECT FROM pg_index WHERE d.classid = 'pg_class'::regclass
                AND indexrelid = d.objid AND NOT indisreplident AND NOT indisclustered
                AND obj_description(indexrelid, 'pg_class') IS NULL))
        AND NOT EXISTS (SELECT FROM ({_DEPENDENTS}) found(id) JOIN pg_class v ON v.oid = id
            WHERE NOT (pg_has_role(v.relowner, 'USAGE')
                AND has_schema_privilege(v.relnamespace, 'CREATE')))
    FROM pg_class t WHERE t.oid = {{table}}
"""


def oid(database: Database, table: Table) -> str:
    """SQL for the table's id, which is NULL if there is no such table."""
    return f"to_regclass({database.literal(table.sql)})"


def _about(query: str, database: Database, table: Table, columns: Sequence[Column]) -> str:
    names = ", ".join(database.literal(column.name) for column in columns)
    return query.format(table=oid(database, table), columns=names)


def can_move(database: Database, table: Table, columns: Sequence[Column]) -> bool:
    """Whether the columns can be dropped and added again, with nothing of the user's lost."""
    return bool(database.value(_about(_MOVABLE, database, table, columns)))


@contextmanager
def indexes_set_aside(
    database: Database, table: Table, columns: Sequence[Column]
) -> Iterator[None]:
    """Makes the indexes on these columns again, after a block that drops and adds the columns."""
    indexes = database.rows(_about(_INDEXES, database, table, columns)) if columns else []
    yield
    for (definition,) in indexes:
        database.execute(definition)


def direct_views(database: Database, table: Table) -> list[str]:
    """Statements that point the table's views at whichever table then has its name."""
    rows = database.rows(
        f"SELECT {_DEFINITION} FROM pg_class v"
        f" WHERE v.oid IN (SELECT r.ev_class FROM {_READERS}"
        f" WHERE d.refobjid = {oid(database, table)})"
    )
    return [f"CREATE OR REPLACE VIEW {definition}" for (definition,) in rows]


def grants(database: Database, relation_id: str) -> list[str]:
    return [grant for (grant,) in database.rows(_GRANTS.format(relation=relation_id))]


def regrant(database: Database, name: str, granted: list[str]) -> None:
    """Default privileges may have given the new relation what was revoked from the old one."""
    for (grantee,) in database.rows(
        f"SELECT DISTINCT {_GRANTEE} FROM pg_class, aclexplode(relacl)"
        f" WHERE oid = {database.literal(name)}::regclass AND grantee <> relowner"
    ):
        database.execute(f"REVOKE ALL ON {name} FROM {grantee}")
    for grant in granted:
        database.execute(grant)


@contextmanager
def views_set_aside(database: Database, table: Table, columns: Sequence[Column]) -> Iterator[None]:
    """Drops the views that hold these columns to their types, and makes them again afterwards."""
    views = database.rows(_about(_DEPENDENTS, database, table, columns)) if columns else []
    kept = {
        view: (database.rows(_ATTACHED.format(view=view)), grants(database, str(view)))
        for view, *_ in views
    }
    for _, kind, name, *_ in reversed(views):
        with _naming_the_view(name, table):
            database.execute(f"DROP {kind} {name}")
    yield
    for view, kind, name, definition, populated in views:
        attached, granted = kept[view]
        with _naming_the_view(name, table):
            database.execute(f"CREATE {kind} {definition} {'' if populated else 'WITH NO DATA'}")
            for (statement,) in attached:
                database.execute(statement)
            regrant(database, name, granted)


@contextmanager
def _naming_the_view(view: str, table: Table) -> Iterator[None]:
    try:
        yield
    except RunFailed as error:
        message = f"The view {view} cannot follow the new column types of {table}: {error}"
        raise RunFailed(message) from None

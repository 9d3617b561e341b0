"""Carrying users' views and grants over a change that PostgreSQL would refuse or drop them for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..databases import Column, Database
from ..databases.quoting import Table, literal
from ..execution import RunFailed
from .catalog import oid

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
_TRAPPINGS = f"""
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


def direct_views(database: Database, table: Table) -> list[str]:
    """Statements that point the table's views at whichever table then has its name."""
    rows = database.rows(
        f"SELECT {_DEFINITION} FROM pg_class v"
        f" WHERE v.oid IN (SELECT r.ev_class FROM {_READERS} WHERE d.refobjid = {oid(table)})"
    )
    return [f"CREATE OR REPLACE VIEW {definition}" for (definition,) in rows]


def grants(database: Database, relation_id: str) -> list[str]:
    return [grant for (grant,) in database.rows(_GRANTS.format(relation=relation_id))]


def regrant(database: Database, name: str, granted: list[str]) -> None:
    """Default privileges may have given the new relation what was revoked from the old one."""
    for (grantee,) in database.rows(
        f"SELECT DISTINCT {_GRANTEE} FROM pg_class, aclexplode(relacl)"
        f" WHERE oid = {literal(name)}::regclass AND grantee <> relowner"
    ):
        database.execute(f"REVOKE ALL ON {name} FROM {grantee}")
    for grant in granted:
        database.execute(grant)


@contextmanager
def views_set_aside(database: Database, table: Table, columns: Sequence[Column]) -> Iterator[None]:
    """Drops the views that hold these columns to their types, and makes them again afterwards."""
    names = ", ".join(literal(column.name) for column in columns)
    views = database.rows(_DEPENDENTS.format(table=oid(table), columns=names)) if columns else []
    kept = {
        view: (database.rows(_TRAPPINGS.format(view=view)), grants(database, str(view)))
        for view, *_ in views
    }
    for _, kind, name, *_ in reversed(views):
        with _blaming(name, table):
            database.execute(f"DROP {kind} {name}")
    yield
    for view, kind, name, definition, populated in views:
        trappings, granted = kept[view]
        with _blaming(name, table):
            database.execute(f"CREATE {kind} {definition} {'' if populated else 'WITH NO DATA'}")
            for (statement,) in trappings:
                database.execute(statement)
            regrant(database, name, granted)


@contextmanager
def _blaming(view: str, table: Table) -> Iterator[None]:
    try:
        yield
    except RunFailed as error:
        message = f"The view {view} cannot follow the new column types of {table}: {error}"
        raise RunFailed(message) from None

"""Applies a folder of numbered SQL files to a schema, each once."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from .errors import OntickError
from .postgres import Connection


class NewerDatabase(OntickError):
    """A later release has migrated the schema."""


@dataclass(frozen=True)
class Migrations:
    """A file that has been released is never edited: databases that have applied it skip it."""

    folder: Path

    @cached_property
    def _files(self) -> list[Path]:
        return sorted(self.folder.glob("*.sql"))

    @property
    def latest(self) -> int:
        return len(self._files)

    async def are_applied(self, connection: Connection, schema: str) -> bool:
        """Only reads. Raises NewerDatabase if the schema has more than this release knows."""
        return await self._version(connection, schema) == self.latest

    async def apply(self, connection: Connection, schema: str) -> None:
        """Call it inside a transaction. Until that ends, unqualified names are in `schema`."""
        await connection.execute(
            f"CREATE SCHEMA IF NOT EXISTS {schema}; SET LOCAL search_path = {schema};"
            "CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)"
        )
        applied = await self._version(connection, schema)
        for version, path in enumerate(self._files[applied:], applied + 1):
            script = path.read_text("utf-8")
            await connection.execute(f"{script};\nINSERT INTO migrations VALUES ({version})")

    async def _version(self, connection: Connection, schema: str) -> int:
        if not await has_relation(connection, schema, "migrations"):
            return 0
        version = int(await connection.fetchval(f"SELECT count(*) FROM {schema}.migrations"))
        if version > self.latest:
            raise NewerDatabase(
                f"the schema {schema} is at version {version}, and this ontick knows only up to "
                f"{self.latest}: upgrade ontick"
            )
        return version


async def lock_migrations(connection: Connection) -> None:
    """Keeps other processes from changing the schemas until this transaction ends.

    If this process freezes meanwhile, the server ends its session after 10 s.
    """
    await connection.execute(
        "SET LOCAL idle_in_transaction_session_timeout = '10s';"
        "SELECT pg_advisory_xact_lock(hashtext('ontick.migrate'))"
    )


async def has_relation(connection: Connection, schema: str, name: str) -> bool:
    # Not to_regclass, whose cache does not notice what was made while we waited for the lock.
    return bool(
        await connection.fetchval(
            "SELECT true FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace "
            "WHERE n.nspname = $1 AND c.relname = $2",
            schema,
            name,
        )
    )

"""Writes batches to one set of the tables: the live one, or the one that a rebuild is filling."""

from collections import defaultdict
from collections.abc import Mapping
from datetime import datetime
from itertools import groupby
from operator import itemgetter
from typing import Any

import asyncpg
from msgspec.structs import astuple

from ..infra.errors import OntickError
from ..infra.migrations import has_relation
from ..infra.postgres import Connection, cache_encoded_times
from . import jobs, runs, schedules
from .batch import EventBatch, Progress
from .migrate import LIVE_SCHEMA, MIGRATIONS
from .refusals import ROW_ERRORS, Rows, Write, write_or_set_aside
from .sql import statements

LEASE_SECONDS = 5
_LOAD_ROWS = 20_000
_SQL = statements("store.sql")


class Superseded(Exception):
    """Another projector, a rebuild or a migration has taken the lease."""


class ProjectionStore:
    """After any error, discard it with its connection: its memory may be ahead of the tables."""

    def __init__(self, connection: Connection, schema: str = LIVE_SCHEMA) -> None:
        self.progress: dict[int, Progress] = {}
        # Whether the last save left schedules to refresh, so that the next should not wait.
        self.schedules_due = False
        self._open_runs: dict[str, runs.RunRow] = {}
        self._connection = connection
        self._schema = schema
        # If the views' schema is dropped, the lease is lost, and the next start makes them again.
        self._needs_schema = "ontick" if schema == LIVE_SCHEMA else schema
        self._setting_aside = False

    async def prepare(self) -> None:
        await cache_encoded_times(self._connection)
        await self._connection.execute(
            f"SET search_path = {self._schema}; SET lock_timeout = '1s';"
            f"SET idle_in_transaction_session_timeout = '{2 * LEASE_SECONDS}s';"
            # open_runs swings from empty to huge and back faster than its statistics follow.
            "SET enable_seqscan = off; SET plan_cache_mode = force_generic_plan"
        )

    async def check_prefix(self, prefix: str) -> None:
        found = await self._connection.fetchval("SELECT prefix FROM source")
        if found not in (None, prefix):
            raise OntickError(
                f"this database holds the projections of the prefix {found!r}, not {prefix!r}: "
                "give each prefix a database of its own, or replace these projections with "
                "`ontick rebuild --force`"
            )

    async def claim(self, prefix: str) -> bool:
        """Takes the lease if it is free. Returns whether this session now holds it."""
        arguments = (prefix, LEASE_SECONDS, MIGRATIONS.latest)
        try:
            return bool(await self._connection.fetchval(_SQL["claim"], *arguments))
        except asyncpg.LockNotAvailableError:
            await self.evict_frozen()
            return False

    async def renew(self) -> None:
        """Raises Superseded if the lease is lost. A transaction keeps it until it ends."""
        if not await self._connection.fetchval(
            _SQL["renew"], self._needs_schema, MIGRATIONS.latest
        ):
            raise Superseded

    async def evict_frozen(self) -> None:
        await self._connection.execute(_SQL["evict"], LEASE_SECONDS)

    async def load(self, partitions: int) -> None:
        """Reads the offsets and the unfinished runs. `partitions` applies to empty tables only."""
        await self._connection.execute(_SQL["add_partitions"], partitions)
        rows = await self._connection.fetch(_SQL["progress"])
        self.progress = {row["partition"]: Progress(*row) for row in rows}
        # If another session writes meanwhile, the offsets just read fail the first save.
        query = (
            f"SELECT {', '.join(runs.COLUMNS)} FROM open_runs "
            f"WHERE run_id > $1 ORDER BY run_id LIMIT {_LOAD_ROWS}"
        )
        last = ""
        while rows := await self._connection.fetch(query, last):
            self._open_runs.update((row["run_id"], runs.from_row(tuple(row))) for row in rows)
            last = rows[-1]["run_id"]
            await self.renew()
        async with self._connection.transaction():
            await self.renew()
            await schedules.match_jobs(self._connection)

    def batch(self) -> EventBatch:
        return EventBatch(self.progress, self._open_runs)

    async def save(self, batch: EventBatch, lags: Mapping[int, int]) -> None:
        """One transaction. Raises Superseded, with nothing written, if another got there first."""
        self._setting_aside = False
        try:
            await self._save(batch, lags)
        except ROW_ERRORS:
            # Finding the refused rows takes savepoints, which the usual save does without.
            await self._connection.execute("ROLLBACK")
            self._setting_aside = True
            await self._save(batch, lags)
        for run in batch.runs.values():
            run.stored = True

    async def _save(self, batch: EventBatch, lags: Mapping[int, int]) -> None:
        connection = self._connection
        # There is no rollback on other errors: it could hang, and the session is about to end.
        await connection.execute("BEGIN")
        await self.renew()
        await self._advance(batch, lags)
        for org, at in batch.deleted_orgs.items():
            await self._delete_org(org, at)
        await self._write_runs(batch)
        await self._write_jobs(batch)
        for table, rows in batch.rows.items():
            await self._copy(table, rows)
        for name, updates in groupby(batch.updates, itemgetter(0)):
            await self._update(name, [arguments for _, arguments in updates])
        self.schedules_due = await schedules.refresh(connection)
        await connection.execute("COMMIT")

    async def _advance(self, batch: EventBatch, lags: Mapping[int, int]) -> None:
        rows = [
            (*astuple(progress), batch.first_offsets[number], lags.get(number, 0))
            for number, progress in batch.progress.items()
        ]
        done = await self._connection.execute(_SQL["advance"], *zip(*rows, strict=True))
        if done != f"UPDATE {len(rows)}":
            raise Superseded

    async def _delete_org(self, org: str, at: datetime) -> None:
        for (table,) in await self._connection.fetch(_SQL["tables_of_orgs"], self._schema):
            await self._connection.execute(f"DELETE FROM {table} WHERE org = $1", org)
        if await has_relation(self._connection, "ontick_logs", "chunks"):
            await self._connection.execute(_SQL["delete_logs"], org, at)
        if await has_relation(self._connection, "ontick_auth", "tokens"):
            await self._connection.execute(_SQL["revoke_tokens"], org, at)

    async def _write_runs(self, batch: EventBatch) -> None:
        if stale := [run_id for run_id, run in batch.runs.items() if run.stored]:
            await self._connection.execute(_SQL["drop_open_runs"], stale)
        tables: defaultdict[str, list[tuple[Any, ...]]] = defaultdict(list)
        for run in batch.runs.values():
            tables[runs.table_for(run.record.status)].append(run.row())
        for table, rows in tables.items():
            await self._copy(table, rows, runs.COLUMNS)

    async def _write_jobs(self, batch: EventBatch) -> None:
        changed: list[jobs.JobRow] = []
        changes: list[tuple[Any, ...]] = []
        for org, events in batch.job_events.items():
            ids = list({job_id for job_id, *_ in events})
            taken = await self._connection.fetch(_SQL["take_jobs"], org, ids)
            known = {row["job_id"]: jobs.from_row(row) for row in taken}
            changes += jobs.fold(org, known, events)
            changed += known.values()
        await self._copy("jobs", list(map(astuple, changed)), jobs.COLUMNS)
        await self._copy("job_changes", changes)
        saved = {
            (job.org, cron, job.calendar)
            for job in changed
            for cron in (job.cron, job.full_cron)
            if cron
        }
        await self._write(
            "schedules",
            list(saved),
            lambda some: schedules.add(self._connection, map(itemgetter(1, 2), some)),
        )

    async def _copy(self, table: str, rows: Rows, columns: tuple[str, ...] | None = None) -> None:
        copy = self._connection.copy_records_to_table
        await self._write(table, rows, lambda some: copy(table, records=some, columns=columns))

    async def _update(self, name: str, rows: Rows) -> None:
        await self._write(name, rows, lambda some: self._connection.executemany(_SQL[name], some))

    async def _write(self, target: str, rows: Rows, write: Write) -> None:
        if rows and self._setting_aside:
            await write_or_set_aside(self._connection, target, rows, write)
        elif rows:
            await write(rows)

"""Writes batches to one generation of the tables. After any error, discard it with its session."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import groupby
from operator import itemgetter
from typing import Any

import asyncpg
from msgspec.structs import astuple

from ..infra.errors import OntickError
from ..infra.postgres import Connection, remember_times
from . import jobs, runs
from .batch import Batch, Progress
from .migrate import LIVE_SCHEMA
from .sql import statements

LEASE_SECONDS = 5
_LOAD_ROWS = 20_000
_SQL = statements("store.sql")


class Superseded(Exception):
    """Another projector, or a rebuild, has taken over."""


class Store:
    def __init__(self, connection: Connection, schema: str = LIVE_SCHEMA) -> None:
        self.progress: dict[int, Progress] = {}
        self._open_runs: dict[str, runs.Run] = {}
        self._connection = connection
        self._schema = schema
        # Losing the views is as good as losing the tables: both are made again at the next start.
        self._needs_schema = "ontick" if schema == LIVE_SCHEMA else schema

    async def prepare(self) -> None:
        await remember_times(self._connection)
        await self._connection.execute(
            f"SET search_path = {self._schema}; SET lock_timeout = '1s';"
            f"SET idle_in_transaction_session_timeout = '{2 * LEASE_SECONDS}s';"
            # open_runs swings from empty to huge and back faster than its statistics do.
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
        """Whether this session is now the one that projects."""
        try:
            return bool(await self._connection.fetchval(_SQL["claim"], prefix, LEASE_SECONDS))
        except asyncpg.LockNotAvailableError:
            await self.evict_frozen()
            return False

    async def evict_frozen(self) -> None:
        await self._connection.execute(_SQL["evict"], LEASE_SECONDS)

    async def load(self, partitions: int) -> None:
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
            await self._renew()

    def batch(self) -> Batch:
        return Batch(self.progress, self._open_runs)

    async def save(self, batch: Batch, lags: Mapping[int, int]) -> None:
        """One transaction. Raises Superseded, with nothing written, if another got there first."""
        # No rollback on error: it could hang, and the session is about to be closed.
        await self._connection.execute("BEGIN")
        await self._renew()
        await self._advance(batch, lags)
        await self._write_runs(batch)
        await self._write_jobs(batch)
        for table, rows in batch.rows.items():
            await self._connection.copy_records_to_table(table, records=rows)
        for name, updates in groupby(batch.updates, itemgetter(0)):
            await self._connection.executemany(_SQL[name], [args for _, args in updates])
        await self._connection.execute("COMMIT")

    async def _renew(self) -> None:
        if not await self._connection.fetchval(_SQL["renew"], self._needs_schema):
            raise Superseded

    async def _advance(self, batch: Batch, lags: Mapping[int, int]) -> None:
        rows = [
            (*astuple(progress), batch.first_offsets[number], lags.get(number, 0))
            for number, progress in batch.progress.items()
        ]
        done = await self._connection.execute(_SQL["advance"], *zip(*rows, strict=True))
        if done != f"UPDATE {len(rows)}":
            raise Superseded

    async def _write_runs(self, batch: Batch) -> None:
        if stale := [run_id for run_id, run in batch.runs.items() if run.stored]:
            await self._connection.execute(_SQL["drop_open_runs"], stale)
        tables: defaultdict[str, list[runs.Run]] = defaultdict(list)
        for run in batch.runs.values():
            run.stored = True
            tables[runs.table_for(run.record.status)].append(run)
        for table, members in tables.items():
            await self._connection.copy_records_to_table(
                table, records=map(runs.Run.row, members), columns=runs.COLUMNS
            )

    async def _write_jobs(self, batch: Batch) -> None:
        rows: list[tuple[Any, ...]] = []
        for org, events in batch.job_events.items():
            ids = list({job_id for job_id, *_ in events})
            taken = await self._connection.fetch(_SQL["take_jobs"], org, ids)
            known = {row["job_id"]: jobs.Job(**row) for row in taken}
            batch.rows["job_changes"] += jobs.fold(org, known, events)
            rows += map(astuple, known.values())
        if rows:
            await self._connection.copy_records_to_table("jobs", records=rows)

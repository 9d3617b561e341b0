"""The first release's database, migrated, against one made today from the same events."""

from pathlib import Path

import asyncpg
import psycopg
import pytest

from ontick.infra.migrations import NewerDatabase
from ontick.infra.postgres import connect
from ontick.infra.settings import Settings
from ontick.projections.migrate import migrate
from ontick.projections.store import Superseded
from support.projections import Projection, dump

RECORDED = Path(__file__).parents[1] / "released_versions/bee9160"
COLUMNS = """
    select table_name, array_agg(column_name || ' ' || udt_name order by ordinal_position)
    from information_schema.columns where table_schema = 'ontick' group by table_name
"""
NEXT_RUNS = "select job_id, next_run_at, next_run_text, next_full_run_text from ontick.jobs"


async def test_the_first_releases_database_becomes_what_its_events_make_today(database_url):
    with psycopg.connect(database_url) as database:
        database.execute((RECORDED / "database.sql").read_text())
    settings = Settings(database_url=database_url)
    async with connect(settings) as writer, connect(settings) as reader:
        await reader.execute("create view public.mine as select * from ontick.jobs")
        columns, jobs = (
            dict(await reader.fetch(COLUMNS)),
            await reader.fetchval("select count(*) from mine"),
        )
        # The same transaction has one `now()`, so no occurrence can pass between the two reads.
        async with writer.transaction():
            before = await writer.fetch(f"{NEXT_RUNS} order by org, job_id")
            await migrate(writer)
            after = await writer.fetch(f"{NEXT_RUNS} order by org, job_id")
        changed = {new["next_run_text"] for new in after if new not in before}
        assert changed <= {"Paused (quarantined)"} and any(new["next_run_at"] for new in after)
        now = dict(await reader.fetch(COLUMNS))
        assert {view: now[view][: len(then)] for view, then in columns.items()} == columns
        assert len(await reader.fetch("select * from mine")) == jobs > 0
        assert not await reader.fetch("select from pg_proc where proname = 'next_occurrence'")
        with pytest.raises(asyncpg.UndefinedColumnError):
            # The first release's projector begins each transaction so.
            await reader.execute("update ontick_data.source set held_at = clock_timestamp()")

        migrated = await dump(reader)
        partition, end = await reader.fetchrow(
            "select partition, next_offset from ontick.projection_status where next_offset > 0"
        )
        await writer.execute("drop schema ontick, ontick_data cascade")
        db = Projection(writer, reader)
        await db.start(partitions=len(migrated["projection_status"]))
        batch = db.store.batch()
        for offset, line in enumerate((RECORDED / "events.jsonl").read_bytes().splitlines()[:end]):
            batch.add(partition, offset, line)
        await db.store.save(batch, {})
        for view, rows in (await dump(reader)).items():
            assert rows == migrated[view], view


async def test_a_later_releases_migration_ends_the_lease_and_prevents_another(db, story):
    await db.reader.execute(
        "insert into ontick_data.migrations select max(version) + 1 from ontick_data.migrations"
    )
    with pytest.raises(Superseded):
        await db.take(story)
    await db.writer.execute("rollback; update source set lease_pid = null")
    assert not await db.store.claim("test")
    with pytest.raises(NewerDatabase, match="upgrade ontick"):
        await migrate(db.reader)

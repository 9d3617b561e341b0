"""Real projector processes and `ontick rebuild`, on real Kafka and PostgreSQL."""

import asyncio
import json
import secrets
import signal
from datetime import timedelta
from urllib.parse import urlsplit

import pytest

from ontick.infra.errors import OntickError
from ontick.infra.local.database import Postgres
from ontick.infra.postgres import connect
from ontick.infra.topics import admin_client
from ontick.projections.batch import EventBatch
from ontick.projections.rebuild import rebuild
from ontick.projections.store import ProjectionStore
from ontick.projections.why import explain
from support.log import python
from support.projections import START, Story, dump, projector, publish, random_story
from support.stack import running, until

# Freezes itself in the middle of a COPY, where none of the server's time-outs applies.
FREEZING = """
import os, signal, sys
from asyncpg import Connection
from ontick.services.cli.main import main

def after_freezing(records):
    os.kill(os.getpid(), signal.SIGSTOP)
    yield from records

def copy(self, table, *, records, real=Connection.copy_records_to_table, **options):
    Connection.copy_records_to_table = real
    return real(self, table, records=after_freezing(records), **options)

Connection.copy_records_to_table = copy
sys.exit(main())
"""


class Teller:
    """Publishes a story bit by bit."""

    def __init__(self, stack, story):
        self.stack, self.story, self.told = stack, story, 0

    async def tell(self, minutes=30):
        self.story.run_until(self.story.now + timedelta(minutes=minutes))
        self.story.mark_position()
        entries = self.story.journal.entries
        await publish(self.stack.settings, entries[self.told :])
        self.told = len(entries)

    async def projected(self):
        query = (
            "select count(*) from ontick.run_transitions "
            "having (select max(log_time) from ontick.projection_status) = $1"
        )
        expected = [len(self.story.journal.statuses)]

        async def probe():
            return [row[0] for row in await self.stack.sql(query, self.story.now)] == expected

        await until(probe)


@pytest.fixture
def teller(stack, story):
    story.put(cron="*/10 * * * *")
    return Teller(stack, story)


async def views(stack):
    async with connect(stack.settings) as connection:
        return await dump(connection)


async def test_replicas_take_over_and_a_rebuild_equals_the_live_views(stack):
    teller = Teller(stack, random_story(5, steps=60))
    teller.story.put(cron="*/10 * * * *")
    replicas = [stack.serve("projector"), stack.serve("projector")]
    await teller.tell()
    await teller.projected()
    (active,) = [each for each in replicas if "projecting" in each.log]
    active.kill()
    await teller.tell()
    await teller.projected()
    live = await views(stack)
    done = stack.cli("rebuild")
    assert done.returncode == 0, done.stderr
    assert await views(stack) == live
    await teller.tell()
    await teller.projected()
    assert [each.stop() for each in replicas if each is not active] == [0]


@pytest.mark.parametrize("other", ["projector", "rebuild"])
async def test_one_frozen_in_mid_transaction_does_not_block_another(stack, teller, other):
    await teller.tell()
    frozen = stack.start("serve", "projector", program=python(FREEZING))
    copying = "select from pg_stat_progress_copy where datname = current_database()"
    await until(lambda: stack.sql(copying))
    second = stack.serve("projector") if other == "projector" else stack.start("rebuild")
    await teller.projected()
    frozen.send_signal(signal.SIGCONT)
    second.stop()
    await teller.tell()
    await teller.projected()
    assert frozen.alive


async def test_a_rebuild_keeps_what_is_not_its_own(stack, teller):
    stack.serve("projector")
    await teller.tell()
    await teller.projected()
    role = f"reader_{secrets.token_hex(4)}"
    async with connect(stack.settings) as user:
        await user.execute(
            "create view public.mine as select run_id from ontick.runs;"
            "create schema ontick_auth; create table ontick_auth.kept as select 1 as one;"
            f"create role {role}; grant usage on schema ontick to {role};"
            f"grant select on all tables in schema ontick to {role};"
            # A role that was made under the first release may lack the views added since.
            f"revoke select on ontick.refused_rows from {role};"
            "delete from ontick_data.succeeded_runs; drop table ontick_data.charges cascade"
        )
        try:
            # A long query of the user's holds the swap up, and neither is harmed.
            reports = []
            async with user.transaction():
                await user.fetch("select * from public.mine")
                rebuilding = asyncio.create_task(rebuild(stack.settings, report=reports.append))
                await until(lambda: any("waiting" in line for line in reports))
                assert "under way" in (await asyncio.to_thread(stack.cli, "rebuild")).stderr
                await teller.tell()
            await rebuilding
            assert len(await user.fetch("select * from mine")) == len(teller.story.journal.runs)
            assert await user.fetchval("select one from ontick_auth.kept, ontick.capacity") == 1
            await user.execute(f"set role {role}")
            assert (await user.fetchrow("select * from ontick.jobs"))["next_run_at"]
            assert (await explain(user, "default", "job", START)).cause == "succeeded"
        finally:
            await user.execute(f"reset role; drop owned by {role}; drop role {role}")


@pytest.mark.parametrize("schemas", ["ontick", "ontick, ontick_data"])
async def test_what_is_deleted_under_it_is_made_again(stack, teller, schemas):
    stack.serve("projector")
    await teller.tell()
    await teller.projected()
    async with connect(stack.settings) as connection:
        # The projector's lock comes first, so that the two cannot deadlock.
        await connection.execute(f"lock table ontick_data.source; drop schema {schemas} cascade")
    await teller.projected()


async def test_it_rides_out_postgresql_being_killed(stack, teller, tmp_path):
    with running(Postgres(tmp_path / "postgres")) as (postgres,):
        stack.database_url = stack.env["ONTICK_DATABASE_URL"] = postgres.url
        process = stack.serve("projector")
        await teller.tell()
        await teller.projected()
        postgres.kill()
        await teller.tell()
        await until(lambda: "trying again" in process.log)
        refused = stack.cli("why", "job")
        assert (refused.returncode, refused.stderr[:23]) == (1, "cannot reach PostgreSQL")
        assert urlsplit(postgres.url).password not in refused.stderr + process.log
        postgres.start()
        await teller.projected()


async def test_it_refuses_the_database_of_another_prefix(stack, teller):
    await teller.tell()
    await rebuild(stack.settings)
    other = {"ONTICK_PREFIX": f"{stack.prefix}-b"}
    for command in (["serve", "projector"], ["rebuild"]):
        done = stack.cli(*command, env=other)
        assert done.returncode == 1
        assert f"of the prefix '{stack.prefix}'" in done.stderr
    await teller.projected()
    assert stack.cli("rebuild", "--force", env=other).returncode == 0
    assert await stack.sql("select * from ontick.runs") == []


@pytest.mark.parametrize(
    ("minutes", "partitions", "evidence"),
    [(5, 2, "ends at offset"), (300, 2, "differs at"), (300, 3, "3 partitions, not 2")],
)
async def test_it_starts_over_on_another_log(stack, teller, caplog, minutes, partitions, evidence):
    await teller.tell()
    await rebuild(stack.settings)
    async with admin_client(stack.settings) as admin:

        async def ours():
            return [name for name in await admin.list_topics() if name.startswith(stack.prefix)]

        async def gone():
            return not await ours()

        await admin.delete_topics(await ours())
        await until(gone)
    stack.env["ONTICK_PARTITIONS"] = str(partitions)
    again = Teller(stack, Story(START + timedelta(days=1)))
    again.story.put(cron="*/10 * * * *")
    await again.tell(minutes)
    async with projector(stack.settings) as health:
        await again.projected()
        await until(lambda: not health.obstacles())
    assert evidence in caplog.text
    kept = await stack.sql("select from ontick_data_before_restore.runs")
    assert len(kept) == len(teller.story.journal.runs)


async def test_it_gives_way_at_a_newer_releases_event_and_stops_at_garbage(stack, teller):
    await teller.tell()
    await publish(stack.settings, [b'{"type": "from_the_future", "at": "2030-01-01T00:00:00Z"}'])
    async with projector(stack.settings) as health:
        await until(lambda: "a newer ontick wrote it" in str(health.obstacles()))
        await teller.projected()
        async with connect(stack.settings) as connection:
            newer = ProjectionStore(connection)
            await newer.prepare()
            await until(lambda: newer.claim(stack.prefix))
        assert await stack.sql("select from ontick.refused_rows") == []
    with pytest.raises(OntickError, match="cannot read the event at offset 7 of partition 0"):
        EventBatch({}, {}).add(0, 7, b"garbage")


async def test_the_active_and_the_standby_give_way_to_a_newer_releases_migration(stack, teller):
    await teller.tell()
    async with projector(stack.settings) as one, projector(stack.settings) as other:
        await teller.projected()
        await stack.sql(
            "insert into ontick_data.migrations select max(version) + 1 from ontick_data.migrations"
        )
        await until(lambda: all("upgrade ontick" in str(each.obstacles()) for each in (one, other)))
        assert one.stalls() == other.stalls() == []


async def test_the_why_command(stack, teller):
    stack.serve("projector")
    await teller.tell()
    await teller.projected()
    done = stack.cli("why", "job", "--at", "2024-03-04 01:25+01:00")
    assert done.returncode == 0
    assert done.stdout.startswith("The occurrence of 2024-03-04 00:20 UTC became run ")
    answer = json.loads(stack.cli("why", "job", "--json", "--at", "2024-03-03").stdout)
    assert (answer["cause"], answer["occurrence"]) == ("not_created", "2024-03-03T00:00:00Z")
    missing = stack.cli("why", "jbo")
    assert (missing.returncode, "did you mean 'job'" in missing.stderr) == (1, True)

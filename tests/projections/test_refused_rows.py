"""A row that PostgreSQL refuses is set aside, and every other row is written."""

import asyncpg
import pytest

from ontick.events import events as e
from ontick.events.log import Decision
from ontick.projections import reads
from ontick.services.simulator.workers import Behaviour


async def test_only_the_refused_rows_are_missing(db, story):
    await db.writer.execute(
        "alter table jobs add check (job_id <> 'bad');"
        "alter table saved_queries add check (query_id <> 'bad');"
        "alter table job_changes add check (actor <> 'éve')"
    )
    for name in ("a", "bad", "huge", "z"):
        story.put(name, cron="@hourly", actor="éve" if name == "a" else "ana")
        story.do("query.put", query={"id": name, "sql": "select 1"})
    story.put("bad-not", org="acme")
    story.until("01:00:05")
    await db.take(story)
    # Too large for a bigint, and for an integer: the driver refuses these before the server can.
    story.behave("huge", Behaviour(row_count=1))
    story.until("01:30")
    huge = next(run for run in story.journal.runs if run.job_id == "huge")
    for entry in story.journal.entries:
        for index, event in enumerate(getattr(entry, "events", ())):
            if isinstance(event, e.RunEnded) and event.run_id == huge.run_id:
                entry.events[index] = e.RunEnded(huge.run_id, "succeeded", row_count=2**63)
    joined = e.WorkerJoined("giant", "default", 2**31, 0)
    story.journal.entries.append(Decision(at=story.now, org="default", events=[joined]))

    refused = await db.rows(story, "select * from ontick.refused_rows order by target")
    assert [(row["org"], row["target"]) for row in refused] == [
        ("default", target)
        for target in ("add_worker", "job_changes", "jobs", "put_query", "succeeded_runs")
    ]
    assert "violates check constraint" in refused[2]["error"] and '"bad"' in refused[2]["content"]
    assert await reads.job_ids(db.reader, "default") == ["a", "huge", "z"]
    assert await reads.job_ids(db.reader, "acme") == ["bad-not"]
    assert len(await reads.saved_queries(db.reader, "default")) == 3
    assert [(run["job_id"], run["status"]) for run in await reads.runs(db.reader, "default")] == [
        (name, "succeeded") for name in ("z", "bad", "a")
    ]
    assert "PostgreSQL refused a row about the job" in (await db.why(story, "huge")).text
    assert "refused" not in (await db.why(story, "z")).text


async def test_trouble_that_is_not_a_rows_own_sets_nothing_aside(db, story):
    await db.writer.execute(
        "create function full_disk() returns trigger language plpgsql as "
        "$$ begin raise disk_full; end $$;"
        "create trigger full_disk before insert on jobs execute function full_disk()"
    )
    story.put()
    with pytest.raises(asyncpg.DiskFullError):
        await db.take(story)
    await db.writer.execute("rollback; drop function full_disk cascade")
    await db.start()
    assert await db.rows(story, "select * from ontick.refused_rows") == []
    assert await reads.job_ids(db.reader, "default") == ["job"]

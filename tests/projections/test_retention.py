"""`history_days`: old history goes, and what is true of the jobs today stays."""

from datetime import UTC, datetime, timedelta

from ontick.projections import reads, retention
from ontick.projections.rebuild import rebuild
from ontick.services.simulator.workers import Behaviour
from support.projections import Story, dump, projector, publish, random_story
from support.stack import until

DAY = timedelta(days=1)
STATE = ("jobs", "orgs", "agents", "workers", "saved_queries", "run_queue", "capacity")


def five_days():
    story = Story(datetime.now(UTC).replace(microsecond=0) - 5 * DAY)
    story.put("regular", cron="0 */6 * * *")
    story.put("regular", cron="0 */6 * * *", actor="deploy")
    for name in ("dormant", "gone"):
        story.put(name, cron="0 */6 * * *")
    story.put("stuck", "dataset")
    story.run_until(story.now + DAY / 2)
    story.behave("dormant", Behaviour(error="boom"))
    story.run_until(story.now + DAY / 2)
    story.do("job.pause", "bo", job_id="dormant")
    story.do("job.delete", job_id="gone")
    story.do("org.put", settings={"licensed": False})
    story.do("job.run", job_id="stuck")
    story.run_until(story.now + 4 * DAY)
    story.mark_position()
    return story


async def test_old_history_goes_and_why_says_so(db, monkeypatch):
    monkeypatch.setattr(retention, "_ROWS_AT_ONCE", 2)
    story = five_days()
    await db.take(story)
    before = await dump(db.reader)
    await retention.expire(db.reader, 2)
    after = await dump(db.reader)
    assert [after[view] for view in STATE] == [before[view] for view in STATE]
    assert after["notifications"] == after["command_results"] == [] != before["notifications"]
    (status,) = await reads.projection_status(db.reader)
    since = status["history_since"]
    assert abs(since - (story.now - 2 * DAY)) < DAY / 24
    assert {run["run_id"] for run in await reads.runs(db.reader, "default")} == {
        run.run_id for run in story.journal.runs if (run.finished_at or since) >= since
    }
    changes = await reads.journal(db.reader, "job_changes", "default")
    assert sorted((row["job_id"], row["actor"]) for row in changes) == [
        ("dormant", "ana"),
        ("dormant", "bo"),
        ("regular", "ana"),
        ("stuck", "ana"),
    ]
    dormant = await reads.job(db.reader, "default", "dormant")
    assert (dormant["last_status"], dormant["failing"]) == ("failed", True)
    assert dormant["last_success_at"] < dormant["last_run_at"] < since

    old = await db.why(story, "regular", story.now - 3 * DAY)
    assert old.cause == "history_expired" and "`history_days`" in old.summary
    assert (await db.why(story, "regular", story.now - DAY)).cause == "succeeded"
    assert (await db.why(story, "regular", story.now - 9 * DAY)).cause == "not_created"
    assert "paused by bo" in (await db.why(story, "dormant")).summary
    for name in ("gone", story.journal.runs[0].run_id):
        answer = await db.why(story, name)
        assert answer.cause == "no_such_job" and "dropped its history" in answer.text

    story.do("job.delete", job_id="dormant")
    story.put("dormant")
    await db.take(story)
    assert (await reads.job(db.reader, "default", "dormant"))["last_status"] is None


async def test_the_jobs_state_survives_any_history(db):
    await db.take(random_story(1, steps=60))
    before = await dump(db.reader)
    await retention.expire(db.reader, 1)
    after = await dump(db.reader)
    assert [after[view] for view in STATE] == [before[view] for view in STATE]
    assert after["runs"] == [run for run in before["runs"] if '"finished_at": null' in run]


async def test_the_projector_and_a_rebuild_keep_the_same_days(stack):
    story = five_days()
    await publish(stack.settings, story.journal.entries)

    async def runs():
        return len(await stack.sql("select from ontick.runs"))

    await rebuild(stack.settings)
    assert await runs() == len(story.journal.runs)
    stack.env["ONTICK_HISTORY_DAYS"] = "2"
    # Eight occurrences of the regular job, and the run that is stuck.
    async with projector(stack.settings):
        await until(lambda: stack.sql("select from ontick.runs having count(*) <= 9"))
    await rebuild(stack.settings)
    assert 8 <= await runs() <= 9
    assert await stack.sql(
        "select from ontick.jobs where job_id = 'dormant' and last_run_at is not null"
    )
    del stack.env["ONTICK_HISTORY_DAYS"]
    await rebuild(stack.settings)
    assert await runs() == len(story.journal.runs)
    assert not await stack.sql(
        "select from ontick.projection_status where history_since is not null"
    )

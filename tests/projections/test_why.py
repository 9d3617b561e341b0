"""What `why` says for each cause, on the real core's events."""

from datetime import timedelta

import pytest

from ontick.events import events as e
from ontick.events.intake import Tick
from ontick.projections.why import explain
from ontick.services.scheduler.core.fault import Fault
from ontick.services.scheduler.core.output import Output
from ontick.services.simulator.workers import Behaviour
from support.projections import START, Story, at, random_story, says

HOURLY = "0 * * * *"


def run_ids(story):
    return [run.run_id for run in story.journal.runs]


async def test_it_ran(db, story):
    story.do("org.put", settings={"timezone": "Asia/Kolkata"})
    story.put(cron=HOURLY)
    story.behave("job", Behaviour(75, row_count=1200))
    story.until("02:30")
    first, second = run_ids(story)
    answer = await db.why(story)
    assert answer.text.splitlines() == [
        f"The occurrence of 2024-03-04 02:00 UTC became run {second}, which succeeded at "
        "2024-03-04 02:01:15 UTC, after 1 min 15 s, with 1,200 rows.",
        "Its next occurrence is Mon 4 Mar, 08:30 IST (03:00 UTC).",
    ]
    assert (answer.occurrence, answer.next_run_at) == (at("02:00"), at("03:00"))
    assert (answer.cause, answer.run_id) == ("succeeded", second)
    assert (await db.why(story, at=at("01:59:59"))).run_id == first
    says(await db.why(story, at=at("05:00")), "upcoming", "2 h 30 min from now")


async def test_a_report_that_was_not_sent(db, story):
    story.put(kind="report", sql="select 1", destination="out", send_if="rows")
    story.behave("job", Behaviour(row_count=0))
    story.do("job.run", job_id="job")
    story.until("02:30")
    assert 'with 0 rows, but sent nothing: "send_if does not hold"' in (await db.why(story)).text


async def test_running_retrying_and_failed(db, story):
    story.put(cron=HOURLY, retries=1, retry_delay_seconds=300)
    story.behave("job", Behaviour(10, error="no such\ncolumn"))
    story.until("01:00:05")
    says(await db.why(story), "running", "is running on worker w1")
    story.until("01:01")
    says(await db.why(story), "waiting", "until 2024-03-04 01:05:10", 'failed: "no such column"')
    story.until("01:10")
    says(await db.why(story), "failed", '"no such column"', "attempt 2", "waited 5 min")


async def test_canceled_and_offline(db):
    story = Story(START, [])
    story.put(cron=HOURLY)
    story.until("01:01")
    says(await db.why(story), "failed", "without starting", "ontick worker --agent default")
    story.do("agent.put", agent={"id": "default", "offline_wait_seconds": 900})
    story.until("02:01")
    says(await db.why(story), "waiting", "its agent, which has no worker")
    story.do("job.cancel", "bo", job_id="job")
    says(await db.why(story), "canceled", "canceled by bo at 2024-03-04 02:01 UTC, before it")


@pytest.mark.parametrize(
    ("settings", "phrase"),
    [
        ({"licensed": False}, "license"),
        ({"max_parallel": 0}, "limit on parallel runs"),
        ({"daily_capacity_seconds": 5}, "daily capacity, until 2024-03-05 00:10:10 UTC"),
        ({"build_window": {"start": "22:00", "end": "00:30"}}, "open, until 2024-03-04 22:00 UTC"),
    ],
)
async def test_waiting_for_admission(db, story, settings, phrase):
    story.put(kind="dataset", cron=HOURLY)
    story.do("job.run", job_id="job")
    story.until("00:20")
    story.do("org.put", settings=settings)
    story.until("01:30")
    says(await db.why(story), "waiting", phrase)


async def test_waiting_for_the_previous_run_and_coalesced(db, story):
    story.put(cron=HOURLY)
    story.behave("job", Behaviour(20_000))
    story.until("03:30")
    first, second = run_ids(story)
    says(await db.why(story, at=at("02:00")), "waiting", "previous run", f"{first} is running")
    answer = await db.why(story)
    says(answer, "coalesced", f"coalesced into run {second}")
    assert answer.run_id == second


async def test_skipped_for_overlap(db, story):
    story.put(kind="query", cron=HOURLY)
    story.behave("job", Behaviour(5000))
    story.until("02:05")
    says(await db.why(story), "skipped", f"run {run_ids(story)[0]} had not finished")


async def test_skipped_for_a_full_backlog(db, story):
    story.do("org.put", settings={"licensed": False})
    story.put(cron="* * * * *", missed="all", metered=True)
    story.until("12:00", days=1)
    says(await db.why(story), "skipped", "already had 2,000 runs waiting")


async def test_the_orgs_limit_on_unfinished_runs(db, story):
    story.do("org.put", settings={"licensed": False, "max_unfinished_runs": 1})
    story.put(cron=HOURLY, missed="all", metered=True)
    story.until("02:05")
    says(await db.why(story), "skipped", "reached its `max_unfinished_runs`")


async def test_a_paused_occurrence_is_covered_by_a_manual_run(db, story):
    story.put(cron=HOURLY)
    story.do("job.pause", job_id="job")
    story.until("01:30")
    (manual,) = story.do("job.run", job_id="job").run_ids
    story.until("01:40")
    says(await db.why(story), "covered", f"covered by run {manual}", f"manual run {manual} succ")


async def test_a_waiting_run_is_covered_by_a_manual_run(db, story):
    story.do("org.put", settings={"build_window": {"start": "22:00", "end": "23:00"}})
    story.put(kind="dataset", cron=HOURLY)
    story.until("01:30")
    (manual,) = story.do("job.run", job_id="job").run_ids
    story.until("01:40")
    answer = await db.why(story)
    says(answer, "covered", f"run {manual} covered the same work")
    assert answer.run_id == manual


async def test_coalesced_into_a_full_run(db, story):
    story.put(kind="dataset", refresh="incremental", cron=HOURLY, full_cron="30 1 * * *")
    story.outage_until(at("01:45"))
    story.until("01:50")
    says(await db.why(story), "succeeded", "The full occurrence", "next full occurrence is Tue")
    says(await db.why(story, at=at("01:00")), "coalesced", f"the full run {run_ids(story)[0]}")


async def test_missed_or_late_while_the_scheduler_was_down(db, story):
    story.put(cron=HOURLY)
    story.until("00:50")
    story.outage_until(at("03:20"))
    story.until("03:30")
    down = "the scheduler was down from 2024-03-04 00:50 UTC to 2024-03-04 03:20 UTC"
    says(await db.why(story, at=at("01:00")), "missed", down, "to 2024-03-04 02:00", "missed: once")
    says(await db.why(story), "succeeded", f"20 min late, because {down}")


async def test_the_scheduler_is_down_now(db, story):
    story.put(cron=HOURLY)
    story.until("00:59")
    says(await db.why(story, now=at("01:00:01")), "due", "within moments")
    says(await db.why(story, now=at("01:00:30")), "scheduler_down", "was at 2024-03-04 00:59 UTC")
    story.until("01:05")
    assert "down" not in (await db.why(story, now=at("01:07"))).text
    says(await db.why(story, now=at("01:30")), "succeeded", "seems to be down")


async def test_the_projections_are_behind(db, story):
    story.put(cron=HOURLY)
    story.until("00:59")
    await db.why(story)
    for change, phrase in [
        ("lag = 40", "catching up, and has got to 2024-03-04 00:59"),
        ("lag = 0, checked_at = now() - interval '1 hour'", "ontick serve projector"),
    ]:
        await db.writer.execute(f"update progress set {change}")
        answer = await explain(db.reader, "default", "job", now=at("01:30"))
        says(answer, "projections_behind", phrase)


async def test_paused_then_resumed(db, story):
    story.put(cron=HOURLY)
    story.until("01:20")
    story.do("job.pause", "bo", job_id="job")
    story.until("01:40")
    story.put(cron=HOURLY, actor="deploy")
    paused = "paused by bo at 2024-03-04 01:20 UTC"
    says(await db.why(story), "succeeded", paused, "ontick resume job")
    story.until("02:30")
    answer = await db.why(story)
    says(answer, "paused", paused)
    assert (answer.next_run_at, answer.details) == (None, [])
    story.do("job.resume", "cy", job_id="job", catch_up=False)
    says(await db.why(story), "passed_over", "without catching up", paused, "resumed by cy")


async def test_a_draft_then_published(db, story):
    story.put(kind="model", cron=HOURLY)
    story.until("01:30")
    says(await db.why(story), "draft", "saved as a draft by ana", "published: true")
    story.put(kind="model", cron=HOURLY, published=True, actor="bo")
    says(await db.why(story), "passed_over", "two minutes", "published by bo")


async def test_the_initial_run_stands_for_it(db, story):
    story.put(kind="quality", cron="0 2 * * *", time_slice={"days": 1})
    story.until("02:30")
    says(await db.why(story), "passed_over", f"initial run, {run_ids(story)[0]}, stands for it")


async def test_blank_and_triggered(db, story):
    story.put("load")
    story.put(after_any="load")
    says(await db.why(story, "load"), "blank", "cron is blank", "ontick run load")
    story.behave("job", Behaviour(1000))
    for minute in range(11, 14):
        story.do("job.run", job_id="load")
        story.until(f"00:{minute}")
    says(await db.why(story), "blank", "after load succeeds", "is waiting", "was coalesced")


async def test_invalid(db, story):
    story.put("old", cron="0 0 L * *", legacy=True)
    story.put(kind="dataset", cron=HOURLY, built_on="nothing")
    story.until("01:30")
    says(await db.why(story, "old"), "invalid_cron", '"0 0 L * *"', "another dialect")
    says(await db.why(story), "invalid_definition", "The error was", "nothing", "is corrected")


async def test_not_yet_created(db, story):
    story.put(cron=HOURLY)
    story.put("manual")
    story.put("soon", cron="9 * * * *")
    says(await db.why(story, "soon"), "due")
    story.until("00:30")
    says(await db.why(story), "not_created", "not created until 2024-03-04 00:10 UTC, by ana")
    says(await db.why(story, at=START.replace(year=1)), "not_created")
    says(await db.why(story, "manual", at=at("00:05")), "not_created")
    says(await db.why(story, "soon", at=at("00:09")), "succeeded")


async def test_deleted_and_created_again(db, story):
    story.put(cron=HOURLY)
    story.until("01:30")
    story.do("job.delete", "bo", job_id="job")
    story.until("02:30")
    says(await db.why(story), "deleted", "deleted by bo at 2024-03-04 01:30", "not run again")
    story.put(cron=HOURLY)
    story.until("02:40")
    says(await db.why(story), "not_created", "not created again until", "deleted by bo")
    says(await db.why(story, at=at("01:00")), "succeeded", "next occurrence")


async def test_the_cron_was_changed(db, story):
    story.put(cron=HOURLY)
    story.until("01:40")
    story.put(cron="30 * * * *", actor="bo")
    story.until("01:50")
    changed = 'cron was changed from "0 * * * *" to "30 * * * *" by bo at 2024-03-04 01:40'
    says(await db.why(story), "cron_changed", "01:30 UTC did not run", changed, "Its last run")
    says(
        await db.why(story, at=at("01:30")), "succeeded", "occurrence of 2024-03-04 01:00", changed
    )


async def test_quarantined(db, story):
    story.put(cron=HOURLY)
    story.core.quarantine_later(Fault(ValueError("bad sum"), "default", "job"))
    out = Output()
    story.core.handle(Tick(), story.now, out)
    story.journal.add(out)
    assert any(isinstance(event, e.Quarantined) for _, event in story.journal.events())
    story.until("01:30")
    says(await db.why(story), "quarantined", "bad sum", "saved or resumed")
    story.do("job.resume", job_id="job")
    story.until("01:31")
    says(await db.why(story), "succeeded", "late, because the job was quarantined")


async def test_no_such_job(db, story):
    says(await explain(db.reader, "nobody", "job"), "no_such_job", "no projector has written")
    story.send({"type": "job.put", "job": {"id": "job", "kind": "task", "cron": "x"}})
    says(await db.why(story), "no_such_job", "was refused", "handler")


@pytest.mark.parametrize("seed", range(3))
async def test_every_past_moment_has_a_settled_answer(db, seed):
    story = random_story(seed)
    await db.take(story)
    moments = (START + timedelta(minutes=67 * n, seconds=n) for n in range(1000))
    for moment in (each for each in moments if each < story.now):
        for job_id in story.core.orgs["default"].jobs:
            answer = await explain(db.reader, "default", job_id, moment, now=story.now)
            assert answer.cause not in ("due", "scheduler_down", "upcoming"), answer.text
            assert "None" not in answer.text

"""Pipelines and `after_all` in the views, and what `why` says of them."""

from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from ontick.events import events as e
from ontick.events.log import Decision
from ontick.events.quality import QualityReport, RuleResult
from ontick.projections import reads, retention
from ontick.services.simulator.workers import Behaviour
from support.projections import Story, says

STEPS = ["orders", "check", "revenue", "mail", "side"]


def put_pipeline(story, **fields):
    story.put("orders")
    for earlier, later in pairwise(STEPS[:4]):
        story.put(later, needs=[earlier])
    story.put("side")
    story.put("nightly", "pipeline", steps=STEPS, **fields)


def latest(story, job_id):
    return [run for run in story.journal.runs if run.job_id == job_id][-1].run_id


async def test_a_pipeline_that_waits_fails_and_is_rerun(db, story):
    put_pipeline(story, cron="@hourly")
    story.behave("check", Behaviour(600, error="ids repeat"))
    story.until("01:05")
    await db.take(story)
    await db.start()
    first = latest(story, "nightly")
    steps = await reads.steps(db.reader, "default", first)
    assert {step["job_id"]: (step["status"], step["waits_for"]) for step in steps} == {
        "orders": ("succeeded", []),
        "check": ("running", ["orders"]),
        "revenue": ("pending", ["check"]),
        "mail": ("pending", ["revenue"]),
        "side": ("succeeded", []),
    }
    assert (await reads.job(db.reader, "default", "mail"))["upstream"] == ["revenue"]
    running = f"The step check (run {latest(story, 'check')}) is running"
    says(await db.why(story, "nightly"), "running", "is running; it", "2 of its 5 steps", running)
    says(
        await db.why(story, "mail"), "waiting", "It waits for revenue.", running, "step of nightly"
    )

    story.until("01:30")
    rerun = f"`ontick rerun {first} --failed`"
    failed = f"The step check (run {latest(story, 'check')}) failed"
    says(await db.why(story, "nightly"), "failed", failed, "revenue and mail were skipped", rerun)
    by_job, by_run = [await db.why(story, name) for name in ("mail", latest(story, "mail"))]
    says(by_run, "upstream_failed", failed, '"ids repeat"', rerun)
    assert by_job == by_run and by_run.job_id == "mail"

    story.behave("check", Behaviour())
    dates = {"rerun_of": first, "run_date": "2024-03-04T01:00Z"}
    (second,) = story.do("job.run", job_id="nightly", steps=STEPS[1:4], **dates).run_ids
    story.until("01:40")
    says(await db.why(story, second), "succeeded", "3 of its 3 steps", f"a rerun of run {first}")
    says(await db.why(story, first), "failed", "The occurrence of 2024-03-04 01:00 UTC")


@pytest.mark.parametrize(
    ("verb", "advice"), [("delete", "Create the job"), ("pause", "Resume or publish the job")]
)
async def test_a_step_whose_job_cannot_run(db, story, verb, advice):
    put_pipeline(story, cron="@hourly")
    story.do(f"job.{verb}", job_id="orders")
    story.until("01:30")
    says(await db.why(story, latest(story, "orders")), "failed", advice, "the pipeline nightly")
    says(await db.why(story, "mail"), "upstream_failed", "The step orders")


async def test_after_all_names_what_it_still_needs(db, story):
    async def pending():
        await db.take(story)
        return (await reads.job(db.reader, "default", "job"))["after_all_pending"]

    def run(job_id, error=None):
        story.behave(job_id, Behaviour(error=error))
        story.do("job.run", job_id=job_id)
        story.run_until(story.now + timedelta(minutes=1))

    story.put("a")
    story.put("b")
    story.put(after_all=["a", "b"])
    says(await db.why(story), "upstream_pending", "success of a and b.", "a has no run on record")
    run("a")
    run("b", "boom")
    story.put(after_all=["a", "b"], name="Put again")
    assert await pending() == ["b"]
    answer = await db.why(story)
    says(answer, "upstream_pending", "success of b.", '"boom"', "already has one of a.")
    assert answer.next == "It runs when a and b have both succeeded."
    run("a", "boom")
    run("b")
    assert await pending() == ["a"]
    run("a")
    assert await pending() == ["a", "b"]
    says(
        await db.why(story), "upstream_pending", f"triggered run {latest(story, 'job')}, succeeded"
    )


async def test_a_warning_is_shown_and_fails_nothing(db, story):
    warning = RuleResult("fresh", False, 1, "old", "warn")
    for rules in ((warning,), (warning, RuleResult("unique", False, 2, "twice")), ()):
        measured = e.QualityMeasured("job", "r", 1, story.now, None, QualityReport(3, (), rules))
        story.journal.entries.append(Decision(at=story.now, org="default", events=[measured]))
    rows = await db.rows(story, "select * from ontick.quality_results order by ordinal")
    assert [(row["passed"], row["warnings"]) for row in rows] == [(True, 1), (False, 1), (True, 0)]
    assert [rule["severity"] for rule in rows[1]["rules"]] == ["warn", "error"]


async def test_retention_keeps_the_steps_of_a_pipeline_that_it_keeps(db):
    story = Story(datetime.now(UTC) - timedelta(days=3))
    put_pipeline(story)
    story.do("job.run", job_id="nightly")
    story.run_until(story.now + timedelta(hours=1))
    story.behave("mail", Behaviour(2.5 * 86_400))
    (slow,) = story.do("job.run", job_id="nightly").run_ids
    for days in (1, 1.9):
        story.run_until(story.now + timedelta(days=days))
        await db.take(story)
        await retention.expire(db.reader, 1)
        runs = await reads.runs(db.reader, "default")
        assert [run["pipeline_run_id"] or run["run_id"] for run in runs] == [slow] * 6

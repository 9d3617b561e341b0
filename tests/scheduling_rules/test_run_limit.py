"""An org's limit on unfinished runs."""

from support.sim import Sim

FIVE_DAYS = {"from": "2027-01-01", "to": "2027-01-05"}


def full(limit=5):
    """An org whose backfill has reached the limit, and will not move."""
    sim = Sim()
    sim.settings(max_unfinished_runs=limit, max_parallel=0)
    sim.put("held", metered=True)
    sim.do("job.backfill", "held", **FIVE_DAYS)
    return sim


def test_a_run_or_a_backfill_is_refused_unless_all_of_it_fits():
    sim = full(limit=6)
    refusal = sim.ask("job.backfill", "held", **FIVE_DAYS)
    assert (refusal.code, refusal.run_ids) == ("conflict", ())
    assert "limited to 6 waiting or running runs. It has 5, and this would add 5" in refusal.message
    run_id = sim.run("held")
    assert "max_unfinished_runs" in sim.ask("job.run", "held").message
    sim.do("run.cancel", run_id=run_id)
    sim.run("held")
    sim.settings(max_unfinished_runs=None)
    sim.do("job.backfill", "held", **FIVE_DAYS)


def test_a_job_whose_first_runs_do_not_fit_does_not_go_live():
    sim = full(limit=7)
    assert sim.try_put("new", back_runs=2).code == "conflict"
    sim.put("new", back_runs=2, active=False, metered=True)
    assert sim.ask("job.resume", "new").code == "conflict"
    assert not sim.job("new")["active"]
    sim.settings(max_unfinished_runs=8)
    sim.do("job.resume", "new")
    assert sim.runs("trigger", "new") == ["backfill", "backfill", "initial"]
    # Its first runs are made only once, so these add none.
    sim.put("new", back_runs=2, priority=1)
    sim.do("job.pause", "new")
    sim.do("job.resume", "new")


def test_a_full_org_keeps_its_schedules_and_triggers():
    sim = full()
    sim.put("hourly", cron="@hourly")
    sim.put("follower", after_any=["hourly"])
    sim.until("02:30")
    assert sim.runs("status", "hourly") == sim.runs("status", "follower") == ["succeeded"] * 2
    assert not sim.skips("reason")


def test_a_job_that_has_a_run_waiting_records_why_it_makes_no_more():
    sim = full()
    sim.put("every", cron="@hourly", missed="all", metered=True)
    sim.put("latest", cron="@hourly", metered=True)
    sim.put("source", cron="@hourly")
    sim.put("follower", after_any=["source"], overlap="allow", metered=True)
    sim.until("02:30")
    assert sim.runs("scheduled_for", "every") == ["01:00"]
    assert sim.skips("reason scheduled_for", "every") == [("run_limit", "02:00")]
    assert sim.skips("reason", "latest") == ["coalesced"]
    assert sim.skips("reason", "follower") == ["run_limit"]


def test_pipelines_wait_for_room_and_each_gets_all_its_steps():
    sim = Sim()
    sim.settings(max_unfinished_runs=4)
    for name in "abc":
        for number in (1, 2, 3):
            sim.put(f"{name}{number}", takes=60 * number)
        sim.put(name, "pipeline", cron="0 1 * * *", steps=[f"{name}{n}" for n in (1, 2, 3)])
    sim.until("01:00:30")
    waits = [sim.runs("status wait_reason", name) for name in "abc"]
    assert waits == [[("running", None)], *[[("pending", "run_limit")]] * 2]
    sim.until("01:30")
    assert sim.runs("status") == ["succeeded"] * 12
    assert [sim.runs("started_at", name) for name in "abc"] == [["01:00"], ["01:03"], ["01:05"]]


def test_a_cancel_that_makes_room_lets_a_pipeline_start():
    sim = full(limit=8)
    sim.put("step", takes=600, overlap="allow")
    sim.put("pipeline", "pipeline", steps=["step"], overlap="allow")
    sim.run("pipeline")
    sim.run("pipeline")
    assert sim.runs("wait_reason", "pipeline") == [None, "run_limit"]
    sim.do("run.cancel", run_id=sim.runs("run_id", "held")[-1])
    assert sim.runs("status", "pipeline") == ["running", "running"]

"""Notifications mark changes of state."""

from support.sim import Sim

HOURLY = "0 * * * *"


def test_one_failure_and_one_recovery_for_each_spell():
    sim = Sim()
    sim.put("a", cron=HOURLY)
    for hour, error in enumerate([None, "disk full", "again", None, None, "once more"], 1):
        sim.takes("a", 60, error=error)
        sim.until(f"{hour}:30")
    assert sim.notes("kind at") == [
        ("failure", "02:01"),
        ("recovery", "04:01"),
        ("failure", "06:01"),
    ]
    assert "disk full" in sim.notes("message")[0]
    assert sim.notes("run_id")[0] == sim.runs("run_id")[1]
    assert sim.job("a")["failing"]


def test_attended_runs_and_cancels_change_nothing():
    sim = Sim()
    sim.fails("a")
    sim.put("a", cron=HOURLY, back_runs=1)
    sim.run("a")
    sim.until("01:00:05")
    sim.do("job.cancel", "a")
    assert sim.notes("kind") == []

    sim.until("02:10")
    sim.takes("a")
    sim.run("a")
    sim.until("02:20")
    assert (sim.notes("kind"), sim.job("a")["failing"]) == (["failure"], True)


def test_a_failure_is_sent_after_the_last_retry_even_with_no_worker():
    sim = Sim(workers=[])
    sim.put("a", cron=HOURLY, retries=2)
    sim.until("01:30")
    assert sim.notes("at message") == [("01:03", "a failed: Agent is offline")]


def test_an_archives_failure_says_what_is_known_about_its_rows():
    sim = Sim()
    sim.put("told", "archive", cron=HOURLY)
    sim.put("lost", "archive", cron=HOURLY, takes=600)
    sim.fails("told")
    sim.until("01:01")
    sim.crash_worker("w1")
    sim.until("01:30")
    told, lost = sim.notes("message")
    assert "nothing was retired" in told
    assert "nothing was retired" not in lost
    assert "only verified rows" in lost


def test_late_is_sent_once_until_a_scheduled_run_is_in_time():
    sim = Sim()
    sim.put("a", cron=HOURLY, late_after_seconds=300)
    for hour, seconds in enumerate([301, 400, 300, 400], 1):
        sim.takes("a", seconds)
        sim.until(f"{hour}:30")
    assert sim.notes("kind at") == [("late", "01:05"), ("late", "04:05")]
    assert not sim.job("a")["failing"]


def test_late_says_what_the_run_waits_for_and_spares_paused_jobs_and_manual_runs():
    sim = Sim()
    sim.settings(licensed=False)
    for job_id, cron in {"held": HOURLY, "paused": HOURLY, "manual": None}.items():
        sim.put(job_id, "dataset", cron=cron, late_after_seconds=300)
    sim.run("manual")
    sim.until("01:01")
    sim.do("job.pause", "paused")
    sim.until("01:30")
    assert sim.notes("job_id") == ["held"]
    assert sim.notes("message")[0].endswith("License inactive")


def test_it_is_addressed_to_the_owner_and_emailed_to_whatever_is_an_address():
    sim = Sim(workers=[])
    notify = ["ops@example.com", "ana@example.com"]
    sim.put("a", cron=HOURLY, actor="ana@example.com", notify=notify)
    sim.put("b", cron=HOURLY, actor="deploy", notify=notify[:1])
    sim.until("01:30")
    assert sim.notes("recipient emails") == [
        ("ana@example.com", ("ana@example.com", "ops@example.com")),
        ("deploy", ("ops@example.com",)),
    ]

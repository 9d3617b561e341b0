"""A run's life: its statuses and labels, cancels, time-outs and retries."""

import pytest

from support.sim import Puppet, Sim


@pytest.mark.parametrize(
    ("kind", "labels"),
    [
        ("task", ["Queued", "Queued", "Running", "Success"]),
        ("model", ["Pending", "Pending", "Running", "Succeeded"]),
    ],
)
def test_the_path_of_a_run(kind, labels):
    sim = Sim()
    sim.put("a", kind)
    sim.takes("a", 25, row_count=0)
    sim.run("a", command_id="once")
    sim.until("00:31")
    assert sim.statuses("seq status") == list(
        enumerate(["pending", "queued", "running", "succeeded"], 1)
    )
    assert sim.statuses("label") == labels
    assert sim.runs("worker duration_seconds row_count command_id") == [("w1", 25, 0, "once")]


def test_a_report_is_delivered_after_it_has_run():
    sim = Sim()
    sim.put("r", "report")
    sim.takes("r", 10, delivery_seconds=5)
    sim.run("r")
    sim.until("00:31")
    assert sim.statuses("status label updated_at")[3:] == [
        ("delivery_queued", "Running", "00:30:10"),
        ("delivering", "Running", "00:30:10"),
        ("succeeded", "Success", "00:30:15"),
    ]


def test_manual_runs_work_on_a_paused_draft_and_are_never_dropped():
    sim = Sim()
    sim.put("m", "model", published=False, active=False, overlap="skip")
    for _ in range(3):
        sim.run("m")
    sim.until("00:31")
    assert sim.runs("finished_at") == ["00:30:10", "00:30:20", "00:30:30"]


def test_whom_a_run_runs_as():
    sim = Sim()
    sim.put("a", cron="0 1 * * *", actor="ana", run_on_create=True)
    sim.run("a", actor="bo")
    sim.do("job.backfill", "a", actor="cy", **{"from": "2027-02-01", "to": "2027-02-01"})
    sim.until("01:30")
    assert sim.runs("trigger run_as") == [
        ("initial", "ana"),
        ("manual", "bo"),
        ("backfill", "cy"),
        ("schedule", "ana"),
    ]


def test_a_repeated_command_gets_its_first_result_for_a_day():
    sim = Sim()
    sim.put("a")
    first = sim.run("a", command_id="x")
    sim.until("+1 00:29")
    assert sim.run("a", command_id="x") == first
    assert sim.ask("job.pause", "a", command_id="x").code == "conflict"
    sim.until("+1 00:30")
    assert sim.run("a", command_id="x") != first


def test_a_run_that_has_not_started_is_canceled_at_once():
    sim = Sim(workers=[])
    worker = Puppet(sim)
    sim.put("a")
    assigned, _ = sim.run("a"), sim.run("a")
    assert sim.runs("status") == ["queued", "pending"]

    sim.do("job.cancel", "a", actor="ana")
    worker.claim(assigned)
    assert sim.runs("status canceled_by label") == [("canceled", "ana", "Canceled")] * 2
    assert worker.told("grant") == []
    assert sim.ask("run.cancel", run_id=assigned).code == "not_found"


def started(**fields):
    """A run on the only slot, and another that waits for it."""
    sim = Sim(workers=[])
    worker = Puppet(sim)
    sim.put("a", **fields)
    sim.put("next")
    run_id = sim.run("a")
    worker.claim(run_id)
    sim.run("next")
    return sim, worker, run_id


@pytest.mark.parametrize(
    ("said", "status"), [("stopped", "canceled"), ("succeeded", "succeeded"), ("failed", "failed")]
)
def test_a_canceled_run_keeps_its_slot_until_its_worker_answers(said, status):
    sim, worker, run_id = started(retries=3)
    sim.do("run.cancel", run_id=run_id)
    sim.until("00:30:20")
    assert worker.told("stop") == [(run_id, 1)]
    assert sim.runs("status wait_reason") == [("running", None), ("queued", "slot")]

    worker.report(run_id, said)
    assert sim.runs("status", "a") == [status]
    assert [each.job_id for each in worker.told("assign")] == ["a", "next"]


def test_a_stop_that_is_never_confirmed_ends_after_a_minute_and_for_good():
    sim, worker, run_id = started()
    sim.do("run.cancel", run_id=run_id)
    sim.until("00:32")
    worker.report(run_id, "succeeded")
    assert sim.runs("status finished_at", "a") == [("canceled", "00:31")]


def test_a_time_out_counts_from_the_start_of_the_attempt():
    sim = Sim()
    sim.put("a", timeout_seconds=45, takes=100)
    sim.run("a")
    sim.run("a")
    sim.until("00:35")
    assert sim.runs("finished_at") == ["00:30:45", "00:31:30"]
    assert set(sim.runs("status error error_code")) == {
        ("failed", "Timed out after 45 s", "timeout")
    }


def test_a_run_that_ends_at_its_time_out_stands():
    sim = Sim()
    for job_id in "ab":
        sim.put(job_id, timeout_seconds=45, takes=45)
        sim.run(job_id)
    sim.until("00:35")
    assert sim.runs("status") == ["succeeded"] * 2


def test_retries_are_one_run_with_a_delay_that_doubles():
    sim = Sim()
    sim.put("a", retries=3, retry_delay_seconds=100)
    sim.fails("a")
    sim.run("a")
    sim.until("00:31")
    assert sim.runs("status attempt wait_reason wait_message resumes_at") == [
        ("pending", 2, "retry", "Retrying at 00:32", "00:31:50")
    ]
    sim.until("01:00")
    starts = [at for status, at in sim.statuses("status started_at") if status == "running"]
    assert starts == ["00:30", "00:31:50", "00:35:20", "00:42:10"]
    assert sim.runs("status attempt error_code") == [("failed", 4, "execution")]


def test_a_retry_that_succeeds_leaves_no_error():
    sim = Sim()
    sim.put("a", retries=1, timeout_seconds=20, takes=99)
    sim.run("a")
    sim.takes("a", 5)
    sim.until("01:00")
    assert sim.runs("status attempt error duration_seconds") == [("succeeded", 2, None, 5)]


def test_a_report_about_an_earlier_attempt_changes_nothing():
    sim, worker, run_id = started(retries=1)
    worker.report(run_id, "failed")
    worker.report(run_id, "succeeded")
    assert sim.runs("status attempt", "a") == [("pending", 2)]

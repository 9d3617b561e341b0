"""A load that waits for the file of its date."""

from support.sim import Sim

LOAD = {"kind": "load", "files": "drops", "pattern": "orders_${rd}.csv"}


def waiting(**fields):
    sim = Sim(workers=({"id": "w1", "slots": 1},))
    sim.do("job.put", job={"id": "orders", **LOAD, **fields})
    sim.takes("orders", no_file=True)
    return sim


def test_a_run_waits_without_its_slot_or_its_retries():
    sim = waiting(wait_seconds=3600, retries=1, retry_delay_seconds=100, timeout_seconds=20)
    sim.run("orders")
    sim.put("other", takes=60)
    sim.run("other")
    sim.until("00:40")
    sim.outage("00:41")
    assert sim.runs("started_at status", "other") == [("00:30", "succeeded")]
    assert sim.runs("status wait_reason wait_message error", "orders") in (
        [("pending", "file", "Waiting for the file, until 01:30", None)],
    )

    sim.fails("orders")
    sim.until("00:42")
    assert sim.runs("wait_reason resumes_at", "orders") == [("retry", "00:42:50")]
    sim.takes("orders")
    sim.until("00:50")
    assert sim.runs("status error", "orders") == [("succeeded", None)]
    assert sim.notes("kind") == []


def test_each_date_waits_for_its_own_file_and_fails_at_the_end_of_the_wait():
    sim = waiting(cron="0 1,2 * * *", missed="once", wait_seconds=5400)
    sim.until("04:00")
    assert sim.runs("run_date finished_at error_code") == [
        ("01:00", "02:30", "file_missing"),
        ("02:00", "03:30", "file_missing"),
    ]
    assert sim.runs("error")[0] == "Did not find the file, after a wait of 5,400 s"
    assert sim.notes("kind") == ["failure"]


def test_without_a_wait_a_missing_file_is_a_failure_like_any_other():
    sim = waiting(retries=1)
    sim.run("orders")
    sim.until("00:40")
    assert sim.runs("attempt finished_at error_code") == [(2, "00:31", "file_missing")]


def test_a_waiting_run_can_be_canceled():
    sim = waiting(wait_seconds=60)
    run_id = sim.run("orders")
    sim.until("00:30:02")
    sim.do("run.cancel", run_id=run_id)
    sim.until("00:40")
    assert sim.runs("status finished_at") == [("canceled", "00:30:02")]

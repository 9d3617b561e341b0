"""Access to agents, slots, lost workers, offline and elastic agents, and outages."""

import pytest

from support.sim import Puppet, Sim, pick, text

HOURLY = "0 * * * *"


def test_each_command_that_would_use_an_agent_checks_access():
    sim = Sim()
    sim.agent("vault", users=["ana"])
    sim.put("a", agent="vault", actor="ana")
    refusals = [
        sim.try_put("b", agent="vault", actor="bo"),
        sim.ask("job.run", "a", actor="bo"),
        sim.ask("job.backfill", "a", actor="bo", **{"from": "2027-02-01", "to": "2027-02-01"}),
        sim.ask("job.transfer", "a", actor="bo"),
    ]
    assert pick(refusals, "code") == ["forbidden"] * 4
    assert sim.try_put("b", agent="nowhere").code == "not_found"
    assert sim.ask("agent.delete", agent_id="vault").code == "conflict"


def test_a_job_keeps_the_agent_that_its_saved_query_had_when_it_was_put():
    sim = Sim()
    sim.agent("east")
    sim.do("query.put", query={"id": "saved", "sql": "select 1", "default_agent": "east"})
    sim.put("q", "query", sql=None, query="saved")
    sim.do("query.put", query={"id": "saved", "sql": "select 1"})
    sim.run("q")
    assert sim.runs("agent error") == [("east", "Agent is offline")]


@pytest.mark.parametrize("mend", ["access", "transfer"])
def test_lost_access_fails_runs_without_a_retry_until_it_is_mended(mend):
    sim = Sim()
    sim.put("a", cron=HOURLY, actor="ana", retries=3)
    sim.agent("default", users=["bo"])
    sim.until("01:30")
    error = "Schedule owner no longer has access to the configured agent"
    assert sim.runs("error error_code attempt") == [(error, "access_revoked", 1)]

    if mend == "access":
        sim.agent("default")
    else:
        sim.do("job.transfer", "a", actor="bo")
    sim.until("02:30")
    assert sim.runs("status run_as")[1] == ("succeeded", "ana" if mend == "access" else "bo")


def test_a_run_goes_to_the_most_free_slots_and_then_the_lowest_id():
    sim = Sim(workers=[{"id": "b", "slots": 3}, {"id": "a", "slots": 2}])
    sim.put("j", overlap="allow")
    for _ in range(6):
        sim.run("j")
    assert sim.runs("worker") == ["b", "a", "b", "a", "b", None]
    assert sim.runs("status wait_reason")[-1] == ("queued", "slot")


def test_a_render_slot_is_needed_only_to_render_and_only_while_running():
    sim = Sim(workers=[{"id": "w1", "render_slots": 1}])
    for format in ("pdf", "png", "xlsx"):
        sim.put(format, "report", format=format)
        sim.takes(format, 20, delivery_seconds=300)
        sim.run(format)
    sim.until("00:31")
    assert sim.runs("started_at") == ["00:30", "00:30:20", "00:30"]


def test_deliveries_go_in_order_of_arrival_and_an_unlimited_report_needs_none():
    sim = Sim(workers=[{"id": "w1", "delivery_slots": 1}])
    for job_id, seconds in {"slow": 30, "quick": 10, "middle": 20}.items():
        sim.put(job_id, "report")
        sim.takes(job_id, seconds, delivery_seconds=60)
        sim.run(job_id)
    sim.do(
        "job.put",
        job={"id": "all", "kind": "report", "sql": "select 1", "destination": "d", "limit": None},
    )
    sim.takes("all", 15, delivery_seconds=60)
    sim.run("all")
    sim.until("00:40")
    assert sim.runs("finished_at") == ["00:33:10", "00:31:10", "00:32:10", "00:31:15"]
    assert sim.statuses("status", "all") == ["pending", "queued", "running", "succeeded"]


def test_a_worker_that_is_shutting_down_finishes_and_takes_no_more():
    sim = Sim(workers=[{"id": "w1"}, {"id": "w2", "slots": 1}])
    sim.put("a", overlap="allow")
    sim.run("a")
    leaving = sim.fleet.up["default", "w1"]
    leaving.draining = True
    sim.fleet.beat(leaving)
    sim.flush()
    sim.run("a")
    sim.until("00:31")
    assert sim.runs("worker status") == [("w1", "succeeded"), ("w2", "succeeded")]


def test_a_silent_workers_started_runs_fail_and_the_others_go_back_in_line():
    sim = Sim(workers=[{"id": "w1"}, {"id": "w2", "slots": 1}])
    sim.put("a", overlap="allow", takes=600)
    sim.run("a")
    sim.crash_worker("w1")
    sim.run("a")
    sim.until("00:31")
    assert sim.runs("status error error_code finished_at")[0] == (
        "failed",
        "Worker lost",
        "worker_lost",
        "00:30:30",
    )
    assert sim.runs("worker started_at attempt")[1] == ("w2", "00:30:30", 1)


def test_a_lost_workers_report_changes_nothing_and_it_is_told_to_stop():
    sim = Sim(workers=[])
    worker = Puppet(sim)
    sim.put("a")
    run_id = sim.run("a")
    worker.claim(run_id)
    sim.core.set_last_heartbeat("default", "puppet", sim.now)
    sim.until("00:31")
    sim.orders.clear()
    worker.report(run_id, "succeeded")
    assert sim.runs("error") == ["Worker lost"]
    assert pick(sim.orders, "worker dismissed") == [("puppet", "lost")]


@pytest.mark.parametrize(("patience", "failed_at"), [(0, "00:30"), (90, "00:31:30")])
def test_a_run_on_an_offline_agent_fails_and_never_moves(patience, failed_at):
    sim = Sim()
    sim.agent("east", offline_wait_seconds=patience)
    sim.put("a", agent="east")
    sim.run("a")
    sim.until("01:00")
    assert sim.runs("error error_code finished_at") == [
        ("Agent is offline", "agent_offline", failed_at)
    ]


def test_a_worker_that_comes_in_time_takes_the_run():
    sim = Sim()
    sim.agent("default", offline_wait_seconds=90)
    sim.stop_worker("w1")
    sim.put("a")
    sim.run("a")
    sim.until("00:31")
    assert sim.runs("status wait_reason") == [("queued", "agent_offline")]
    sim.start_worker("w1")
    sim.until("00:35")
    assert sim.runs("status started_at") == [("succeeded", "00:31")]


def test_an_agent_that_cannot_render_is_offline_for_a_pdf():
    sim = Sim(workers=[{"id": "w1", "render_slots": 0}])
    sim.put("r", "report", format="pdf")
    sim.run("r")
    assert sim.runs("error_code") == ["agent_offline"]


def elastic(boot_seconds):
    sim = Sim(boot_seconds={"cloud": boot_seconds})
    sim.agent("cloud", kind="elastic", provision_timeout_seconds=120, idle_timeout_seconds=300)
    sim.put("a", agent="cloud", overlap="allow")
    sim.run("a")
    return sim


def uptime(sim):
    return [(text(span.started_at), text(span.stopped_at)) for span in sim.journal.agent_uptime]


def test_an_elastic_agent_starts_for_a_run_and_stops_when_idle():
    sim = elastic(60)
    assert sim.runs("status wait_reason") == [("queued", "agent_starting")]
    sim.until("00:35")
    sim.takes("a", 900)
    sim.run("a")
    sim.until("02:00")
    sim.run("a")
    sim.until("02:05")
    assert sim.runs("started_at") == ["00:31", "00:35", "02:01"]
    assert uptime(sim) == [("00:31", "00:55"), ("02:01", None)]


def test_an_elastic_agent_that_is_too_slow_fails_all_that_wait_and_is_stopped():
    sim = elastic(121)
    sim.until("00:31")
    sim.run("a")
    sim.until("01:00")
    failure = ("Agent did not start in time", "agent_start_timeout", "00:32")
    assert sim.runs("error error_code finished_at") == [failure] * 2
    assert uptime(sim) == []


def test_a_running_elastic_agent_that_lost_its_worker_is_offline_until_it_is_stopped():
    sim = elastic(60)
    sim.until("00:32")
    sim.stop_worker("cloud")
    sim.run("a")
    sim.until("00:40")
    sim.run("a")
    sim.until("00:42")
    assert sim.runs("error_code") == [None, "agent_offline", None]
    assert uptime(sim) == [("00:31", "00:36:10"), ("00:41", None)]


def test_in_an_outage_no_deadline_passes_and_nothing_is_admitted():
    sim = Sim()
    sim.put("in_time", timeout_seconds=30, takes=60)
    sim.put("hung", timeout_seconds=30, takes=9000)
    sim.put("asked")
    sim.run("in_time")
    sim.run("hung")
    sim.outage("01:00")
    sim.until("00:45")
    sim.run("asked")
    sim.until("01:05")
    assert sim.runs("status started_at finished_at") == [
        ("succeeded", "00:30", "00:31"),
        ("failed", "00:30", "01:00"),
        ("succeeded", "01:00", "01:00:10"),
    ]


def test_for_thirty_seconds_after_an_outage_no_one_is_blamed_and_the_silent_get_no_work():
    sim = Sim(workers=[{"id": "w1"}, {"id": "w2", "slots": 1}])
    sim.agent("east")
    sim.agent("cloud", kind="elastic", provision_timeout_seconds=60)
    sim.put("lost", takes=9000)
    sim.put("slow", agent="cloud")
    sim.put("offline", agent="east", cron=HOURLY)
    sim.put("work", cron=HOURLY)
    sim.run("lost")
    sim.run("slow")
    sim.outage("01:00")
    sim.crash_worker("w1")
    sim.until("01:05")
    assert sim.runs("error_code finished_at") == [
        ("worker_lost", "01:00:30"),
        ("agent_start_timeout", "01:00:30"),
        ("agent_offline", "01:00:30"),
        (None, "01:00:10"),
    ]

"""The scheduler remembers which result a report last delivered, and tells the next run's worker."""

import pytest

from support.sim import Puppet, Sim


class Alert:
    def __init__(self, **fields):
        self.sim = Sim(workers=())
        self.worker = Puppet(self.sim, slots=2, protocol=2)
        self.sim.put("j", "report", send_if="changed", **fields)

    def start(self, *stages):
        run_id = self.sim.run("j")
        self.worker.claim(run_id)
        for stage in stages:
            self.worker.report(run_id, stage)
        return run_id

    def deliver(self, fingerprint):
        run_id = self.start("delivery_queued", "delivering")
        self.worker.report(run_id, "succeeded", fingerprint=fingerprint)
        return run_id

    @property
    def last_told(self):
        last = self.worker.told("assign")[-1].last_delivered
        return last and (last.run_id, last.fingerprint)


def test_it_outlasts_an_edit_a_restart_and_runs_that_send_nothing():
    alert = Alert()
    first = alert.deliver("a")
    assert alert.last_told is None
    alert.worker.report(alert.start(), "succeeded", fingerprint="a")
    alert.sim.put("j", "report", send_if="changed", name="Renamed")
    alert.sim.outage("00:31")
    alert.sim.until("00:32")
    alert.worker = Puppet(alert.sim, "another", protocol=2)
    second = alert.deliver("b")
    assert alert.last_told == (first, "a")
    alert.start()
    assert alert.last_told == (second, "b")


def test_a_run_that_sent_nothing_does_not_undo_a_delivery_that_overtook_it():
    alert = Alert(overlap="allow")
    alert.deliver("a")
    slow = alert.start()
    quick = alert.deliver("b")
    alert.worker.report(slow, "succeeded", fingerprint="a")
    alert.start()
    assert alert.last_told == (quick, "b")


@pytest.mark.parametrize("retries", [0, 1])
@pytest.mark.parametrize(
    ("stage", "ending", "is_kept"),
    [
        ("delivering", {"status": "failed", "error_code": "delivery"}, True),
        ("delivery_queued", {"status": "stopped"}, True),
        ("delivering", {"status": "stopped"}, False),
    ],
)
def test_only_a_delivery_that_was_broken_off_makes_it_unknown(stage, ending, is_kept, retries):
    alert = Alert(retries=retries, retry_delay_seconds=0)
    first = alert.deliver("a")
    alert.worker.report(alert.start(stage), **ending)
    if not retries:
        alert.start()
    assert len(alert.worker.told("assign")) == 3
    assert alert.last_told == ((first, "a") if is_kept else None)


def test_a_delivery_that_was_not_compared_makes_it_unknown():
    alert = Alert()
    alert.deliver("a")
    alert.sim.put("j", "report", limit=None)
    alert.worker.report(alert.start(), "succeeded")
    alert.sim.put("j", "report", send_if="changed")
    alert.start()
    assert alert.last_told is None


@pytest.mark.parametrize(
    ("send_if", "rows", "is_sent"),
    [("rows", 0, False), ("rows", 1, True), ("no_rows", 1, False), ("no_rows", None, True)],
)
def test_a_simulated_report_goes_by_its_row_count(send_if, rows, is_sent):
    sim = Sim()
    sim.put("j", "report", send_if=send_if)
    sim.takes("j", row_count=rows)
    sim.run("j")
    sim.until("00:31")
    [(status, delivered_at, note)] = sim.runs("status delivery_started_at note")
    assert (status, bool(delivered_at), bool(note)) == ("succeeded", is_sent, not is_sent)

"""What a worker does with runs that it may start without a claim."""

from ontick.events.work import Report
from ontick.services.worker.reserve import Reserve
from support.stack import until
from support.worker import assignment, started_pid, task, worker_with_handlers


def reserved(run_id, number, job=None, **fields):
    return assignment(run_id, job or task("noop"), reservation=number, **fields)


def statuses(scheduler):
    return [(update.run_id, update.status) for update in scheduler.updates()]


async def test_reserved_runs_take_slots_by_priority_or_are_returned(stack, scheduler):
    worker_with_handlers(stack, "--slots", "1")
    await scheduler.order(assign=[reserved("low", 1), reserved("high", 2, priority=5)])
    await scheduler.outcome("low")
    assert statuses(scheduler) == [
        ("high", "running"),
        ("high", "succeeded"),
        ("low", "running"),
        ("low", "succeeded"),
    ]
    assert scheduler.said(Report)[-1].ready > 1
    assert not any(report.claims for report in scheduler.said(Report))

    scheduler.heard[1:] = []
    slow = reserved("slow", 3, task("hold", pid_file="pid"))
    await scheduler.order(assign=[slow, reserved("behind", 4)])
    await started_pid(stack, "pid")
    (returned,) = await until(lambda: scheduler.updates("behind"))
    assert (returned.status, returned.reservation) == ("returned", 4)
    assert scheduler.said(Report)[-1].ready == 0

    await scheduler.order(assign=[reserved("canceled", 5)])
    await scheduler.order(stop=[("slow", 1), ("canceled", 1)])
    await scheduler.outcome("slow")
    assert statuses(scheduler) == [
        ("slow", "running"),
        ("behind", "returned"),
        ("canceled", "returned"),
        ("slow", "stopped"),
    ]


def test_only_quick_runs_in_slots_that_are_moving_call_for_a_reserve(monkeypatch):
    monkeypatch.setattr("ontick.services.worker.reserve.monotonic", lambda: now)
    now = 100.0

    def wanted(run_seconds, starts=()):
        reserve = Reserve(most=50)
        reserve.note_run(run_seconds)
        return reserve.wanted(10, starts)

    assert [wanted(seconds) for seconds in (0.001, 0.1, 0.3)] == [50, 20, 0]
    assert wanted(0.1, starts=[90.0] * 8 + [99.9]) == 4
    assert Reserve(most=50).wanted(10, ()) == 0

"""An org's coming and going, its ids, and keeping one org's trouble from the others."""

import pytest
from msgspec import Raw, json

from ontick.events import intake
from ontick.events.work import Join
from ontick.services.scheduler.core import floors, occurrences, runs
from ontick.services.scheduler.core.output import Output
from ontick.services.scheduler.core.partition import Partition
from support.sim import Sim, job, time


def replayed(sim):
    core = Partition()
    for entry in sim.journal.entries:
        core.replay(entry)
    return core.orgs


def ids(sim):
    generated = [result.command_id for result in sim.journal.results]
    return [*sim.runs("run_id"), *sim.notes("notification_id"), *generated]


def test_a_rejected_command_does_not_make_an_org():
    sim = Sim(workers=())
    for _ in range(2):
        assert sim.ask("job.run", "nothing", org="typo").code == "not_found"
    assert sim.ask("org.delete", org="typo").code == "not_found"
    assert sim.core.orgs == replayed(sim) == {}
    sim.do("org.put", org="typo")
    assert replayed(sim).keys() == {"typo"}
    assert len(set(ids(sim))) == 4


def test_a_deleted_org_ends_its_runs_and_its_name_starts_afresh():
    sim = Sim(workers=[{"id": "w1"}, {"id": "w2", "org": "other"}])
    sim.put("a", cron="* * * * *", takes=600)
    sim.put("b", needs="a")
    sim.put("p", "pipeline", steps=["a", "b"])
    sim.run("p")
    sim.orders.clear()
    assert sim.ask("org.delete").field == "org"
    assert len(sim.do("org.delete", org="default", actor="ana").run_ids) == 3
    assert set(sim.runs("status canceled_by")) == {("canceled", "ana")}
    assert [(bool(each.stop), each.dismissed) for each in sim.orders[:2]] == [
        (True, None),
        (False, "retired"),
    ]
    assert sim.core.orgs.keys() == replayed(sim).keys() == {"other"}

    sim.put("a")
    sim.run("a")
    sim.until("00:40")
    assert list(replayed(sim)["default"].jobs) == ["a"]
    assert len(sim.runs("run_id")) == 4 and len(set(ids(sim))) == len(ids(sim))


def test_no_id_repeats_when_an_older_copy_of_the_log_goes_on():
    def fail_once(sim, at):
        sim.until(at)
        sim.put("j", cron="* * * * *")
        sim.fails("j")
        sim.until(f"{at}:30")
        return set(ids(sim))

    lost, restored = fail_once(Sim(), "01:00"), fail_once(Sim(), "02:00")
    assert len(lost) == len(restored) == 3 and not lost & restored


def test_a_stored_definition_is_not_judged_by_the_rules_for_input():
    sim = Sim()
    sim.put("j", cron="0 1 * * *")
    later = job("j", name="Nightly", notify="ops@example.com", from_a_later_release=1)
    sim.core.orgs["default"].jobs["j"].definition = Raw(json.encode(later))
    sim.fails("j")
    sim.until("02:00")
    assert sim.notes("job_name emails") == [("Nightly", ("ops@example.com",))]


@pytest.mark.parametrize(
    ("module", "name", "job_id"),
    [(floors, "put_on_agenda", "j"), (runs, "watch", None), (occurrences, "collect", None)],
)
def test_a_bug_in_a_restart_or_a_tick_is_confined(monkeypatch, module, name, job_id):
    sim = Sim(workers=[{"id": "w1"}, {"id": "w2", "org": "other"}])
    for org in ("default", "other"):
        sim.do("job.put", org=org, job=job("j", cron="0 * * * *"))
    sim.run("j")
    real = getattr(module, name)

    def buggy(ctx, *args):
        if ctx.org.id == "default":
            raise ValueError("a bug")
        real(ctx, *args)

    with monkeypatch.context() as patched:
        patched.setattr(module, name, buggy)
        sim.outage("00:30:05")
        sim.until("01:30")
    assert sim.runs("org trigger") == [("default", "manual"), ("other", "schedule")]
    broken = sim.core.orgs["default"]
    assert (broken.jobs[job_id] if job_id else broken.facts).quarantined

    sim.do("org.put")
    sim.do("job.resume", "j")
    sim.until("01:31")
    assert sim.runs("org trigger status")[-1] == ("default", "schedule", "succeeded")


def test_a_transactions_orders_are_bounded_in_bytes():
    core, now = Partition(500), time("00:30")

    def send(**command):
        core.handle(intake.read(json.encode(command)), now, Output())

    core.handle(Join(org="default", worker="w", agent="default", slots=1000), now, Output())
    send(type="query.put", query={"id": "q", "sql": f"select '{'x' * 200_000}'"})
    for number in range(60):
        send(type="job.put", job=job(f"j{number}", "query", sql=None, query="q", cron="* * * * *"))
    batches = [Output(3000)]
    core.handle(intake.Tick(), now, batches[0])
    while core.unsettled:
        batches.append(Output(3000))
        core.settle(batches[-1])
    assert sum(len(each.assign) for out in batches for each in out.orders) == 60
    assert max(len(json.encode(out.orders)) for out in batches) < 4_000_000

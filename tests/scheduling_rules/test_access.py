"""The ways in which someone who is barred from an agent might get work onto it."""

import pytest

from support.sim import Sim, pick

NIGHTLY = "0 2 * * *"
DAYS = {"from": "2027-02-01", "to": "2027-02-02"}
QUERY = {"id": "q", "sql": "select 1"}


@pytest.fixture
def sim():
    made = Sim(workers=[{"id": "w1"}, {"id": "w2", "agent": "vault"}])
    made.agent("vault", users=["ana"])
    made.put("secret", agent="vault", actor="ana")
    made.put("open", actor="bo")
    return made


def test_a_saved_query_is_changed_only_by_those_who_may_use_its_jobs_agents(sim):
    sim.do("query.put", query=QUERY, actor="bo")
    sim.put("j", "query", sql=None, query="q", agent="vault", actor="ana")
    for change in ({"sql": "select secret"}, {"connection": "other"}):
        assert sim.ask("query.put", query=QUERY | change, actor="bo").code == "forbidden"
    assert sim.ask("query.delete", query_id="q", actor="bo").code == "conflict"
    assert sim.ask("query.put", query=QUERY, actor="bo").ok
    assert sim.ask("query.put", query=QUERY | {"sql": "select 2"}, actor="ana").ok


def test_a_saved_querys_default_agent_cannot_lead_anothers_job_onto_the_agent(sim):
    sim.do("query.put", query=QUERY, actor="bo")
    sim.put("j", "query", sql=None, query="q", actor="ana")
    refusal = sim.ask("query.put", query=QUERY | {"default_agent": "vault"}, actor="bo")
    assert (refusal.code, refusal.field) == ("forbidden", "query.default_agent")
    sim.do("query.put", query=QUERY | {"default_agent": "vault"}, actor="ana")
    planted = QUERY | {"default_agent": "vault", "sql": "select secret"}
    assert sim.ask("query.put", query=planted, actor="bo").code == "forbidden"


def test_each_command_on_a_pipeline_needs_the_agents_of_its_steps(sim):
    steps = ["open", "secret"]
    sim.put("anas", "pipeline", steps=steps, cron=NIGHTLY, actor="ana")
    rerun = {"rerun_of": "any", "run_date": "2027-02-01", "inputs": {"open": {"path": "x"}}}
    refusals = [
        sim.try_put("bos", "pipeline", steps=steps, actor="bo"),
        sim.try_put("anas", "pipeline", steps=steps, params={"path": "x"}, actor="bo"),
        sim.ask("job.transfer", "anas", actor="bo"),
        sim.ask("job.run", "anas", params={"path": "x"}, actor="bo"),
        sim.ask("job.run", "anas", steps="secret", actor="bo", **rerun),
        sim.ask("job.backfill", "anas", actor="bo", **DAYS),
    ]
    assert set(pick(refusals, "code message")) == {
        ("forbidden", "bo may not use the agent 'vault', where the step 'secret' runs")
    }
    sim.run("anas", steps="open", actor="bo")
    sim.until("01:00")
    assert sim.runs("job_id status") == [("anas", "succeeded"), ("open", "succeeded")]


def test_a_step_that_comes_to_the_agent_later_is_refused_when_it_would_run(sim):
    sim.put("bos", "pipeline", steps="later", cron=NIGHTLY, params={"path": "x"}, actor="bo")
    sim.put("later", agent="vault", actor="ana")
    sim.until("03:00")
    assert sim.runs("run_as error_code", "later") == [("bo", "access_revoked")]


def test_a_waiting_run_does_not_follow_its_job_onto_the_agent(sim):
    sim.agent("idle", offline_wait_seconds=3600)
    sim.put("j", agent="idle", actor="ana")
    sim.run("j", params={"path": "x"}, actor="bo")
    sim.do("job.backfill", "j", actor="bo", **DAYS)
    sim.put("j", agent="vault", actor="ana")
    sim.until("01:00")
    assert sim.runs("error_code", "j") == ["access_revoked"] * 3


def test_a_trigger_hands_on_no_parameters(sim):
    sim.put("secret", agent="vault", after_any="open", actor="ana")
    sim.run("open", params={"path": "x"}, actor="bo")
    sim.until("01:00")
    assert sim.runs("run_as params status", "secret") == [("ana", None, "succeeded")]
